# @package _global_
order: fixed
fit_bias: false
hold: 1  # in a fixed order there is no noise for a lucky epoch to come from
lr: 0.0001,0.001,0.01,0.02,0.08,1
max_epochs: 1,1000
sweep:
  dataset: four_points
  rule: delta
  init: zeros
study:
  title: The one-weight perceptron y = w x
  source: Kitani, CMU 16-385 lecture
  figures: [epochs_against_rate]
  checks:
    - {what: "lr 1: w after one epoch", column: weights, where: {lr: 1.0, max_epochs: 1}, reference: [-577.55], within: 0.005}
    - {what: lr 1 diverges, column: status, where: {lr: 1.0, max_epochs: 1000}, reference: diverged}
    - {what: epochs at the five stable rates, column: epochs, take: list, where: {status: converged, max_epochs: 1000},
       reference: [291, 28, 1, 11, 4]}
