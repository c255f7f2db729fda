"""From a formula, a source and options to a recipe and its solution."""
