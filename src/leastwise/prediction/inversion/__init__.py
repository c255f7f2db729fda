"""Calibration: from a measured response back to the value of a variable that gives it."""
