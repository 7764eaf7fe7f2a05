"""From probabilities to decisions, and the diagnostics that inform them."""
