# @package _global_
# The default sweep. From zero weights the perceptron rule ignores the rate; from random ones it speeds up with
# the rate. As its rate rises, the delta rule is too slow, then best, then hovers, and then diverges.
lr: logspace(-4.5,-0.5,25)
seed: range(512)
sweep:
  rule: perceptron,delta
  init: zeros,normal
