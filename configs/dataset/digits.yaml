# Handwritten digits of 8 x 8 pixels: 1,797 rows, ten classes.
# file.yaml explains the keys.
name: digits
label: null
columns: null
drop: null
classes: null
positive: null
task: auto
standardize: false
test_fraction: null
folds: null
validation_fraction: null
train_size: null
