# @package _global_
# An epoch is N = 200 new samples, so its number is alpha. The papers' eta is 200 lr. Hebb's rule and the perceptron
# start at zero, where the rate cannot matter, and the AdaTron at a random vector of length about 1.
lr: 0.005,0.0075,0.0175
seed: range(64)
max_epochs: 100
fit_bias: false
order: fixed
history_seeds: 64
vars:
  start: {hebb: 0, perceptron: 0, adatron: 0.0707}
sweep:
  dataset: teacher
  dataset.features: 200
  dataset.load: 1
  dataset.margin: 0
  dataset.fresh: true
  rule: hebb,perceptron,adatron
  init.scale: ${vars.start.${rule.name}}
study:
  title: On-line learning from a teacher, by three rules
  source: the large-N theory, after Biehl and Riegler, and Barkai, Seung and Sompolinsky
  figures: [learning_curves]
  checks:
    - &curve {what: "Hebb: error at alpha 1, 5, 20, 100", table: history, column: teacher_error, take: mean, by: epoch,
       where: {rule: hebb, lr: 0.005, epoch: [1, 5, 20, 100]}, relative: 0.03, reference_runs: .inf,
       formula: arccos(sqrt(2 * epoch / (2 * epoch + pi))) / pi}
    - {<<: *curve, what: perceptron, formula: null, reference: [0.3192, 0.1822, 0.1060, 0.0605],
       where: {rule: perceptron, lr: 0.005, epoch: [1, 5, 20, 100]}}
    - {<<: *curve, what: "AdaTron, eta 1", formula: null, reference: [0.4105, 0.2163, 0.0700, 0.0148],
       where: {rule: adatron, lr: 0.005, epoch: [1, 5, 20, 100]}}
    - {<<: *curve, what: "AdaTron, eta 1.5", formula: null, reference: [0.3809, 0.1857, 0.0607, 0.0131],
       where: {rule: adatron, lr: 0.0075, epoch: [1, 5, 20, 100]}}
    - {<<: *curve, what: "AdaTron, eta 3.5", formula: null, reference: [0.3529, 0.2690, 0.2496, 0.2493],
       where: {rule: adatron, lr: 0.0175, epoch: [1, 5, 20, 100]}}
