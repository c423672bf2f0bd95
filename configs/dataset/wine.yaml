# Wines of three cultivars: 178 rows, 13 features.
# file.yaml explains the keys.
name: wine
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
