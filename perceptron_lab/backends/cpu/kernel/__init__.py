"""What runs on a core: training, measuring and random streams."""
