"""The cross-products of a fit whose columns are too many to multiply them all."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.layout import MAX_COLUMNS
from leastwise.errors import LeastwiseError
from leastwise.model.absent import Absent
from leastwise.solvers.wide_table import WideTable

# Up to here a wide fit keeps its moments anyway, so that a saved one can still compare its columns.
MOST_KEPT_COLUMNS = 1000
_NO_MOMENTS = Absent(
    f"needs every pair of columns. With over {MOST_KEPT_COLUMNS:,} columns and fewer rows, a "
    "model does not keep them."
)


@dataclass(frozen=True)
class WideProducts:
    """They are worked out from the rows when asked for, and are not saved."""

    table: WideTable
    gram: Absent = _NO_MOMENTS
    moments: Absent = _NO_MOMENTS

    def with_intercept(self) -> Absent:
        return _NO_MOMENTS

    def covariances(self, columns: Indices) -> Floats:
        if len(columns) > MAX_COLUMNS:
            raise LeastwiseError(
                f"comparing the columns with each other takes at most {MAX_COLUMNS:,} of them. Use "
                "fewer terms."
            )
        return self._centred.covariance(columns - self.table.intercept)[:-1, :-1]

    def variances(self) -> Floats:
        return np.pad(self._centred.variances.clip(0), (int(self.table.intercept), 0))

    @cached_property
    def _centred(self) -> WideTable:
        return replace(self.table, intercept=True)
