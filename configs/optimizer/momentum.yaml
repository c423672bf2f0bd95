name: momentum
beta: 0.9
nesterov: false
