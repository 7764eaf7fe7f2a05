"""Statistics, their bootstrap confidence intervals, and optimism."""
