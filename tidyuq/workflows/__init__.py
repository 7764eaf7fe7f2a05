"""Workflows, their fits, and the fits of a whole split table."""
