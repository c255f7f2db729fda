"""The command line: arguments in, results out."""

from leastwise.cli.running import main

__all__ = ["main"]
