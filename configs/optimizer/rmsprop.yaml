name: rmsprop
beta: 0.99  # which torch calls alpha
eps: 1.0e-8
