"""Numbers such as -200 or 9999, which probably stand for a missing value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.frame.rows import Rows, as_numbers
from leastwise.passes.scan import Scan
from leastwise.reports.row_sample import RowSample
from leastwise.tables.source import Kind

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_CODES = np.array(
    [
        *(sign * (nines + tail) for nines in _NINES for tail in (0, 0.9, 0.99) for sign in (1, -1)),
        *(-1, -9, -77, -88, -100, -200, -777, -888, -1000, -32_767, -32_768, 888, 8888, 65_535),
    ]
)


@dataclass(frozen=True)
class MissingCode:
    column: str
    value: float
    rows: int


def find_missing_codes(sample: RowSample, scan: Scan) -> Iterator[MissingCode]:
    """A usual code is suspected where it lies apart from all the column's other values."""
    labels = sample.model.options.labels()
    names = [n for n, kind in scan.table.kinds.items() if kind is Kind.NUMBER and n not in labels]
    counts: dict[tuple[str, float], int] = scan.reduce(partial(_counts, names))
    for (name, code), count in counts.items():
        values = sample.numbers(name)
        # A sample may lack the few true values that lie near a single one.
        if (count > 1 or len(sample) == sample.model.n) and _apart(code, count, values):
            yield MissingCode(name, code, count)


def _counts(names: list[str], rows: Rows) -> dict[tuple[str, float], int]:
    counts = {}
    for name in names:
        values = as_numbers(rows.series(name))
        ends = {np.fmin.reduce(values), np.fmax.reduce(values)}
        for end in filter(_CODES.__contains__, ends):
            counts[name, float(end)] = int((values == end).sum())
    return counts


def _apart(code: float, count: int, values: Floats) -> bool:
    others = values[np.isfinite(values) & (values != code)]
    distinct = np.unique(others)
    if len(distinct) < 2 or distinct[0] < code < distinct[-1]:
        return False
    gap, width = np.abs(distinct - code).min(), distinct[-1] - distinct[0]
    if code < 0 <= distinct[0] and count > 1 and len(distinct) > 5:
        # The only negative value is suspect even close by, unless it is just the next step down.
        nearest = (others == distinct[0]).mean() * len(values)
        return bool(
            gap > 3 * (distinct[1] - distinct[0]) or (values == code).sum() > 5 + 3 * nearest
        )
    return bool(gap > width * (0.5 if count > 2 else 2) and gap > 3 * np.diff(distinct).min())
