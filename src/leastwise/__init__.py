"""Linear regression that is right, fast and honest."""

from leastwise.api.fit import Fit, load
from leastwise.api.fitting import compare, fit, fit_each
from leastwise.errors import LeastwiseError
from leastwise.tables.opening import table

__all__ = ["Fit", "LeastwiseError", "compare", "fit", "fit_each", "load", "table"]
