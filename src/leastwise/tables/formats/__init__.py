"""A reader for each format of file, and the rows in it that are not data."""
