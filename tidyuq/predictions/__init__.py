"""Outcomes and predictions as arrays, and the columns in which frames hold them."""
