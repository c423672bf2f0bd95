name: l2
alpha: 1.0e-4
