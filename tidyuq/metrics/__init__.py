"""Metrics, and the rules by which a frame's prediction columns are read."""
