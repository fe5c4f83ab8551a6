"""Both papers' theory as numerical experiments, in NumPy."""
