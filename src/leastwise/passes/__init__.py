"""The only code that walks rows: map a function over batches, and merge."""
