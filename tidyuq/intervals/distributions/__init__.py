"""What each kind of model itself says about how far off its predictions may be."""
