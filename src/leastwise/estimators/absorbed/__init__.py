"""Least squares with absorbed factors, y ~ x | firm + year."""
