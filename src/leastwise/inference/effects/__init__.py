"""Adjusted means, contrasts and slopes, as tables and as curves to draw."""
