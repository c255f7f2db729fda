"""Predictions for new rows, and their intervals.

A row's predictive variance is the `scatter` of rows like it, plus what the model does not know of
it: its `blind_spots`, which are new levels and gaps.
"""
