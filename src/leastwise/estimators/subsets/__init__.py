"""Least squares on the terms that a search chooses."""
