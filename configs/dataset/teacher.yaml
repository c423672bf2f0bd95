name: teacher
samples: 100
test_samples: 0
validation_samples: 0
features: 10
margin: 0.1     # each point is moved this far away from the hyperplane
noise: 0.0      # the chance that a label is flipped
resample: true  # a draw of its own for each seed
fresh: false    # new samples in every epoch
load: null      # samples over features, in place of samples
