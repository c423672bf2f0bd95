"""The Perceptrons tab of TensorBoard."""
