"""Confidence intervals from bootstrap resamples."""
