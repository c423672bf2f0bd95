# @package _global_
# Chooses a rule, a rate and when to stop, on validation rows. Add dataset.path, and any validation and test files.
lr: logspace(-5,1,13)
seed: range(5)
max_epochs: 200
stop: patience
keep: best_validation
sweep:
  dataset: file
  dataset.standardize: true
  dataset.validation_fraction: 0.2
  rule: perceptron,hinge,logistic
  init: zeros
