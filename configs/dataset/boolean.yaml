# Random bits, positive where at least l of the first m are on.
name: boolean
samples: 100
test_samples: 0
validation_samples: 0
features: 20
l: 3
m: 5
chance: 0.5     # that a bit is on
noise: 0.0      # the chance that a label is flipped
resample: true  # a draw of its own for each seed
fresh: false    # new samples in every epoch
load: null      # samples over features, in place of samples
