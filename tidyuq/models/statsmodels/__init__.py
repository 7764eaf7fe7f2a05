"""statsmodels' model classes, and their results."""
