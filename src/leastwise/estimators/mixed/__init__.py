"""Random intercepts and slopes. Start at `fitting.py`; the mathematics is in `solvers/mixed/`."""
