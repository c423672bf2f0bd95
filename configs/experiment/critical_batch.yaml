# @package _global_
# Three steps, each on a new batch. The mean of a longer run has too heavy a tail to measure.
lr: logspace(-1.4,0.1,16)
seed: range(20000)
batch_size: 1,4,11,44
max_epochs: 3
fit_bias: false
order: fixed
save_weights: false
history_seeds: 0
sweep:
  dataset: regression
  dataset.fresh: true
  dataset.samples: ${batch_size}
  dataset.test_samples: 20
  dataset.noise: 0
  rule: delta
  init: zeros
study:
  title: The best rate grows with the batch size B as B / (B + d + 1)
  source: after Ma, Bassily and Belkin
  figures: [best_rate_against_numbers, fit_against_rate]
  checks:
    - {what: "best rate at B = 1, 4, 11, 44", column: test_loss, take: best_rate, by: batch_size, relative: 0.04,
       formula: batch_size / (batch_size + dataset.features + 1)}
