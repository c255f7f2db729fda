"""One model for many groups of rows, or for many responses."""
