# @package _global_
# An OR of 5 of n bits, true half of the time. Winnow starts at 1, fires at n or more, and doubles or halves.
lr: 0.34657359027997264  # ln(2) / 2
seed: range(40)
max_epochs: 20
order: fixed
save_weights: false
vars:
  sgd: {start: 0, threshold: 0, tie: mistake}
  exponentiated: {start: 1, threshold: -1, tie: positive}
sweep:
  dataset: boolean
  dataset.features: 64,256,1024
  dataset.l: 1
  dataset.m: 5
  dataset.chance: 0.129449
  dataset.samples: 1000
  dataset.fresh: true
  optimizer: sgd,exponentiated
  rule.tie: ${vars.${optimizer.name}.tie}
  init: given
  init.weights: ${vars.${optimizer.name}.start}
  init.bias: ${mul:${vars.${optimizer.name}.threshold},${dataset.features}}
study:
  title: Winnow's mistakes grow with the logarithm of the irrelevant bits, and the perceptron's with their number
  source: after Littlestone, in a set-up of our own
  figures: [updates_against_numbers]
  checks:
    - {what: "Winnow: mistakes at n = 64, 256, 1024", column: updates, take: mean, by: dataset.features,
       where: {optimizer: exponentiated}, reference: [37.4, 58.3, 81.7], relative: 0.04}
    - {what: "perceptron: mistakes", column: updates, take: mean, by: dataset.features,
       where: {optimizer: sgd}, reference: [130, 411, 1427], relative: 0.04}
