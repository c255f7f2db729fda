"""The last rows of a frame, where a program added totals or means to it."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.formats.summaries import LABELLED
from leastwise.tables.formats.summary_labels import SUMMARY_LABEL
from leastwise.tables.formats.summary_odds import Runs, chance, last_places

_MOST_COLUMNS, _MOST_ROWS = 8, 8


def refuse_footer(labels: pl.Series, columns: Iterable[pl.Series], owner: str) -> None:
    """Refuse last rows whose labels and numbers both say that they sum up the others."""
    labels = labels.cast(pl.String)
    marked = labels.str.contains(SUMMARY_LABEL).fill_null(False).to_numpy()
    numeric = list(islice((c for c in columns if c.dtype.is_numeric()), _MOST_COLUMNS))
    if not numeric or marked.all():
        return
    numbers = np.column_stack([column.cast(pl.Float64).to_numpy() for column in numeric])
    body, start = numbers[~marked], int(np.flatnonzero(~marked)[-1]) + 1
    with np.errstate(all="ignore"):
        others, units = Runs.of(body, [0]).pooled([0]), last_places(body[:50]).min(0)
        for row in range(start, len(numbers))[:_MOST_ROWS]:
            if chance(numbers[row], others, units, ("sum", "mean"), marked=True) < LABELLED:
                raise LeastwiseError(
                    f"row {row} of {owner} is labelled {labels[row]!r}, and sums up the others: "
                    "a total or other summary is not an observation. Leave such rows out."
                )
