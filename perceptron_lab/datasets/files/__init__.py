"""The user's data files as tables."""

from perceptron_lab.datasets.files.reading import read_files

__all__ = ["read_files"]
