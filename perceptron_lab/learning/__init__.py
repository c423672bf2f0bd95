"""What a learner is, as formulas that know nothing of devices."""
