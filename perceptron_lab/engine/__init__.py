"""Takes rows of settings through a back end, from their start to their results."""
