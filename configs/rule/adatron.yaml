name: adatron
loss: zero_one
stop: separated
