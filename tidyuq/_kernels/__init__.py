"""The mathematics, on NumPy and SciPy alone.

A resample is a vector of row weights. Kernels take a block of them, one per row of `weights`, so
that one piece of logic serves bootstraps, folds, the jackknife and case weights.
"""
