# A Gaussian cloud for each class, about a random centre.
name: blobs
samples: 100
test_samples: 0
validation_samples: 0
features: 2
centers: 2      # the classes
spread: 1.0     # each cloud's standard deviation; the centres' is 3
resample: true  # a draw of its own for each seed
fresh: false    # new samples in every epoch
load: null      # samples over features, in place of samples
