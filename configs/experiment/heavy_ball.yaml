# @package _global_
# The eigenvalues of X'X / n are 0.016718 and 3.046344. The rates include one on each side of each limit.
lr: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.65, 0.652941, 0.656, 0.658, 0.8, 0.9, 0.984, 0.987, 1.05, 1.138171, 1.144,
     1.147, 1.2, 1.247, 1.25, 1.4]
order: fixed
batch_size: full
tol: 1.0e-10
hold: 1
max_epochs: 20000
sweep:
  dataset: iris
  dataset.standardize: true
  rule: delta
  optimizer: momentum
  optimizer.beta: 0,0.5,0.743144,0.9
  init: zeros
study:
  title: Momentum cuts the epochs ninefold, and widens the stable rates by 1 + beta
  source: Polyak's heavy ball on a quadratic
  figures: [epochs_against_rate, rate_by_momentum]
  checks:
    - {what: "no momentum, 2 over the eigenvalues' sum: epochs", column: epochs,
       where: {lr: 0.652941, optimizer.beta: 0.0}, reference: 1048, within: 1}
    - {what: "no momentum, lr 0.65: epochs", column: epochs, where: {lr: 0.65, optimizer.beta: 0.0}, reference: 739}
    - {what: "Polyak's rate and beta: epochs", column: epochs, where: {lr: 1.138171, optimizer.beta: 0.743144},
       reference: 114, within: 1}
    - {what: last stable rates, column: lr, take: last_stable_rate, by: optimizer.beta, relative: 0.001,
       formula: 2 * (1 + optimizer.beta) / 3.046344}
