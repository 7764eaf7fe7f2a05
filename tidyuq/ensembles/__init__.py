"""Ensembles, as workflow models with a predictive distribution."""
