# Your own data: delimited text, LIBSVM, ARFF, Parquet, xlsx, npz, MATLAB or IDX.
# A column is given by its name or its 0-based index.
name: file
path: null           # the training data
labels_path: null    # its labels, if they are in a file of their own
label: null          # the column to predict; the last one, unless another could be it
one_hot: null        # in place of a label, the columns that each mark one class
columns: null        # the feature columns; all others but ids
drop: null           # columns to leave out
nominal: null        # columns to one-hot encode although they hold numbers
weight: null         # a column of the training rows' weights
text: null           # a column to read as a bag of words; it is the only feature, unless `columns` lists more
ngrams: 1            # of text: runs of up to this many words
binary: false        # of text: whether a word occurs, not how often
classes: null        # the classes whose rows to keep; all
positive: null       # the class that is +1; the later of two. Of more, this one against the rest
task: auto           # auto, classes or regression
spellings: null      # merge or keep values that differ only in case or a final full stop
missing: error       # error, drop (the row) or mean (of the training rows)
standardize: false   # mean 0 and standard deviation 1 over the training rows

# Held-out rows. Settings are chosen on validation rows or folds if there are any, or else on the test rows.
test_path: null      # a second file with the same columns
test_labels_path: null
test_fraction: null  # the share of each class that each seed holds out
folds: null          # stratified cross-validation with this many folds
validation_path: null
validation_fraction: null  # of the rows that are not test rows
train_size: null     # train on only this many of the remaining rows

# The layout, needed only where the file leaves doubt.
format: null         # text, libsvm, arff, parquet, xlsx, npz, mat or idx
encoding: utf-8      # of text, such as cp1252 or utf-16
header: null         # whether the first row names the columns
skip_rows: null      # rows above the header
separator: null      # comma, semicolon, tab, pipe or space
decimal: null        # point or comma
quotes: null         # of delimited text: true if double quotes enclose values, false if they are plain text
sheet: null          # the worksheet's name or 0-based index; the first with a table
