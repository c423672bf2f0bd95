# Wisconsin diagnostic breast cancer: 569 rows, 30 features. Malignant is positive.
# file.yaml explains the keys.
name: breast_cancer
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
