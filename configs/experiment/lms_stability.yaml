# @package _global_
# The tolerances are the grid's spacing, 0.46%.
order: fixed
batch_size: full
reduction: sum
hold: 1
lr: logspace(-4,-1.5,1251)
max_epochs: 5000
history_seeds: 0
sweep:
  dataset: iris
  dataset.columns: [0, 2]
  dataset.standardize: false,true
  rule: delta
  init: zeros
study:
  title: Batch LMS is stable below 2 over the largest eigenvalue of X'X
  source: the convergence condition of gradient descent on a quadratic
  figures: [epochs_against_rate]
  checks:
    - {what: "raw: last stable rate", column: lr, take: last_stable_rate, where: {dataset.standardize: false},
       reference: 4.939e-4, within: 2.3e-6}
    - {what: "standardized: last stable rate", column: lr, take: last_stable_rate, where: {dataset.standardize: true},
       reference: 0.011035, within: 5.1e-5}
