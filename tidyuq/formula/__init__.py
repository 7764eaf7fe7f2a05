"""R-style formulas: parsed by formulaic, and evaluated without running users' text."""
