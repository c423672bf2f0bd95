"""Random mixes of every key that exists, and what must hold for each. `test_all_options.py` runs them."""
