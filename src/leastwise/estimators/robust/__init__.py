"""Huber and quantile fits, as repeated passes."""
