"""Linear regression that is right, fast and honest."""

from leastwise.api.automatic import report
from leastwise.api.fit import Fit, load
from leastwise.api.fitting import compare, fit, fit_each
from leastwise.api.selection import Assessment, Selection, select
from leastwise.api.validation import Validation, cross_validate, split
from leastwise.display.markup import to_latex, to_markdown
from leastwise.errors import LeastwiseError
from leastwise.tables.opening import table

__all__ = [
    "Assessment",
    "Fit",
    "LeastwiseError",
    "Selection",
    "Validation",
    "compare",
    "cross_validate",
    "fit",
    "fit_each",
    "load",
    "report",
    "select",
    "split",
    "table",
    "to_latex",
    "to_markdown",
]
