"""Prediction intervals for any model."""
