# @package _global_
lr: 0.003,0.01,0.02,0.05,0.1
seed: range(6000)
max_epochs: 30
fit_bias: false
order: fixed
save_weights: false
history_seeds: 32
sweep:
  dataset: regression
  dataset.fresh: true
  dataset.test_samples: 1000
  rule: delta
  init: zeros
study:
  title: On fresh samples, LMS settles above the noise by lr d / (2 - lr (d + 2))
  source: the steady state of the mean square, for Gaussian samples
  figures: [fit_against_rate, learning_curves]
  checks:
    - {what: "excess over the noise at lr 0.01, 0.05, 0.1", column: test_loss / dataset.noise ** 2 - 1, take: mean,
       by: lr, where: {lr: [0.01, 0.05, 0.1]}, relative: 0.05,
       formula: lr * dataset.features / (2 - lr * (dataset.features + 2))}
