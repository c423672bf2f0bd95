name: regression
samples: 100
test_samples: 0
validation_samples: 0
features: 10
noise: 0.1      # the standard deviation of the noise on each target
resample: true  # a draw of its own for each seed
fresh: false    # new samples in every epoch
load: null      # samples over features, in place of samples
