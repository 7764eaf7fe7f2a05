"""Several methods or models, judged on the same splits."""
