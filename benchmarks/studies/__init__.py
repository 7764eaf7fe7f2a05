"""Each module here lists its simulations in `STUDIES`."""
