name: l1
alpha: 1.0e-4
