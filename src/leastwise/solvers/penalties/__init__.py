"""The lasso, ridge regression and the elastic net, from a covariance matrix or a wide table."""

from leastwise.solvers.penalties.paths import Penalty, path, polished, polished_on_rows, strengths

__all__ = ["Penalty", "path", "polished", "polished_on_rows", "strengths"]
