# Fisher's irises: 150 rows, 4 features. Setosa against versicolor, unless classes or positive is set.
# file.yaml explains the keys.
name: iris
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
