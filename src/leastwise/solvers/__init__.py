"""Coefficients from moments: least squares, subsets and penalty paths."""
