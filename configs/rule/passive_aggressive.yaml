name: passive_aggressive
loss: hinge
stop: separated
margin: 1.0
