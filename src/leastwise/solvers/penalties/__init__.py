"""The lasso, ridge regression and the elastic net, from a covariance matrix or a wide table."""

from leastwise.solvers.penalties.paths import Penalty, path, polished, strengths

__all__ = ["Penalty", "path", "polished", "strengths"]
