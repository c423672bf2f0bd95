from perceptron_lab.analysis.pictures import plane_edges  # noqa: F401  # TEMPORARY: this whole file
