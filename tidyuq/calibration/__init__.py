"""Calibration: estimate a map from predictions to better ones, validate it, and apply it."""
