"""One file for each calibration method, with the map that it fits."""
