name: random_labels
samples: 30
test_samples: 0
validation_samples: 0
features: 20
resample: true  # a draw of its own for each seed
fresh: false    # new samples in every epoch
load: null      # samples over features, in place of samples
