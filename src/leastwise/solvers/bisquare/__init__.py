"""Tukey's bisquare, and the search for the fit that gives it the least scale: an S-estimate."""
