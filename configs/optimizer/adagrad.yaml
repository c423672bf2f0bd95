name: adagrad
eps: 1.0e-10
