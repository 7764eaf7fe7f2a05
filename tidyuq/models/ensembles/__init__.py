"""Ensembles, as models with a predictive distribution."""
