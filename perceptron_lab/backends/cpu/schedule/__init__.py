"""Which models run together, in which kind of block, on which thread. Only speed depends on it."""
