name: exponentiated
