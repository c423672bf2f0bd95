# @package _global_
# Labels from a column of text. Add dataset.path, dataset.text and dataset.label, and any validation and test files.
lr: logspace(-3,1,9)
seed: range(3)
max_epochs: 10
stop: never
keep: average
history_seeds: 1
sweep:
  dataset: file
  dataset.binary: true
  dataset.validation_fraction: 0.2
  rule: perceptron,hinge,logistic
  init: zeros
