"""The rows on which a model's form is chosen: all of them, or a random sample of a long table."""

from functools import partial

import numpy as np

from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample
from leastwise.passes.training import TrainingSet

MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 50_000, 2**23, 2_000


def draw(rows: TrainingSet, target: str) -> tuple[Rows, int]:
    """Return the sample, and how many rows it stands for."""
    most = int(np.clip(_MOST_CELLS // len(rows.whole.table.kinds), _FEWEST_ROWS, MOST_ROWS))
    found: Sample = rows.first_pass(partial(_draw, target, most, rows.rule.seed))
    return rows.whole.row_filter(Rows.of_frame(found.frame.rechunk()).batch), found.total


def _draw(target: str, most: int, seed: int, rows: Rows) -> Sample:
    rows.numbers(target)  # refuses an infinity, while its place is known
    return Sample.of(most, seed, rows)
