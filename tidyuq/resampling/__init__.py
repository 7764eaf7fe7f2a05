"""Splits, resampling schemes and the split table."""
