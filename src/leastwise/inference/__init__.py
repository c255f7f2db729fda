"""Conclusions from an estimate: its errors, tests, effects and diagnostics."""
