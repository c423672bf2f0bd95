name: double_moon
samples: 200
test_samples: 0
validation_samples: 0
margin: 1.0     # the gap between the moons; below 0 no line separates them
noise: 0.0      # the chance that a label is flipped
resample: true  # a draw of its own for each seed
fresh: false    # new samples in every epoch
load: null      # samples over features, in place of samples
