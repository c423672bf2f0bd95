# @package _global_
# The period doubles at lr 22.222, 28.301 and 29.849. The weight stays positive, so weight_norm is the weight.
lr: range(20,38,0.05)
order: fixed
batch_size: full
fit_bias: false
stop: never
max_epochs: 1000
sweep:
  dataset: nine_in_ten
  rule: logistic
  init: given
  init.weights: [0.1]
study:
  title: Past its stable rate, logistic regression cycles, and the period doubles on the way to chaos
  source: after arXiv 2406.05033, on data of our own
  figures: [bifurcation]
  checks:
    - {what: "period on each side of each doubling, and at 36", table: history, column: weight_norm, take: period,
       by: lr, where: {lr: [22.0, 22.4, 28.15, 28.45, 29.75, 29.95, 36.0]}, reference: [1, 2, 2, 4, 4, 8, 3]}
    - {what: the cycle at lr 25, table: history, column: weight_norm, take: cycle, where: {lr: 25.0},
       reference: [1.677345, 3.113529], within: 1.0e-6}
