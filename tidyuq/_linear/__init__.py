"""Generalised linear models and splines for blocks of weights, on NumPy and SciPy alone."""
