"""Each module here lists its comparisons with plain code in `CASES`."""
