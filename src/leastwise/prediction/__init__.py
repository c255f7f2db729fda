"""Predictions for new rows, and their intervals.

A new row misses its prediction by s √(1/w + h) E + Σ uⱼ Bⱼ, and its interval is two quantiles of
that (`widening`). Its weight is w, and its leverage h. The size s and the shape E are the `scatter`
of rows like it; for plain least squares they are σ and Student's t. The sum is over the row's
`blind_spots`, which are its new levels and its gaps, each with a size u and a shape B.
"""
