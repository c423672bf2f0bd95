# @package _global_
# An epoch is a tenth of alpha. The perceptron rule's g is 2 t, so eta is 400 lr: a constant 0.2, or
# 2 sqrt(2 pi) / (alpha + 5).
lr: ${vars.rate.${schedule.name}}
seed: range(64)
max_epochs: 1000
fit_bias: false
order: fixed
history_seeds: 64
vars:
  rate: {constant: 0.0005, inverse_epoch: 0.0025066}
sweep:
  dataset: teacher
  dataset.features: 200
  dataset.load: 0.1
  dataset.margin: 0
  dataset.fresh: true
  optimizer: spherical
  init.scale: 0.0707
  schedule: constant,inverse_epoch
  schedule.decay: 0.02
study:
  title: At a fixed length, a constant rate leaves a floor and a falling rate does not
  source: the large-N theory, after Barkai, Seung and Sompolinsky
  figures: [learning_curves]
  checks:
    - &curve {what: "constant: error at alpha 1, 5, 20, 100", table: history, column: teacher_error, take: mean,
       by: epoch, where: {schedule: constant, epoch: [10, 50, 200, 1000]}, relative: 0.03, reference_runs: .inf,
       reference: [0.4748, 0.3788, 0.1441, 0.0256]}
    - {<<: *curve, what: annealed, where: {schedule: inverse_epoch, epoch: [10, 50, 200, 1000]},
       reference: [0.3957, 0.2015, 0.0633, 0.0128]}
