"""Passes over the rows: map a function over batches, and merge."""
