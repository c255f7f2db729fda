"""Training rows in memory, over which a prediction is averaged as some columns are set."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample
from leastwise.inference.effects.partial_dependence import PartialDependence
from leastwise.model.predictor import Predictor
from leastwise.passes.scan import Scan
from leastwise.tables.source import nameless

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 2000, 2**20
# The work of averaging along every column, in a group's products with a row. There are at least
# so many columns to share it, and so many rows in any average.
_WORK, _FEWEST_COLUMNS, _FEWEST_AVERAGED = 2**25, 8, 32
_COPIES = 20  # of a row on average, where copies stand for weights


@dataclass(frozen=True)
class Background:
    predictor: Predictor
    rows: Rows

    @classmethod
    def of(cls, predictor: Predictor, scan: Scan) -> "Background":
        size = int(np.clip(_MOST_CELLS // len(scan.table.kinds), _FEWEST_ROWS, _MOST_ROWS))
        drawn: Sample = scan.reduce(partial(Sample.of, size, 0), placed=True)
        return cls(predictor, scan.row_filter(Rows.of_frame(drawn.frame.rechunk()).batch))

    @cached_property
    def fitted(self) -> Floats:
        """On the model's scale."""
        return self.predictor.predictions(self.rows)

    def standing_for(self, among: Indices, names: Collection[str], points: int) -> Indices:
        """Return rows to average with equal weights, as some columns take so many values.

        If there is no time for all, rows at even steps through the predictions have their mean.
        """
        recipe = self.predictor.using(names).recipe
        columns = max(len(self.predictor.recipe.formula.predictors), _FEWEST_COLUMNS)
        most = max(_WORK // (columns * recipe.layout.work_for_row * points), _FEWEST_AVERAGED)
        ordered = among[np.argsort(self.fitted[among], kind="stable")]
        if self.rows.weights is None:
            return evenly(ordered, min(most, len(among)))
        shares, count = self.rows.weights[ordered].cumsum(), min(most, _COPIES * len(among))
        steps = (np.arange(count) + 0.5) * shares[-1] / count
        return np.asarray(ordered[np.searchsorted(shares, steps)])

    def predictions(self, rows: Indices, settings: pl.DataFrame) -> Floats:
        """Predict some rows again for each run of settings. Return the runs by the rows."""
        part = self.predictor.using(settings.columns)
        needed = {*part.recipe.formula.predictors, *settings.columns}
        frame = pl.DataFrame(
            {name: nameless(self.rows.series(name)).gather(rows) for name in needed}
        )
        rest = self.fitted[rows] - part.predictions(Rows.of_frame(frame))
        return np.asarray(rest + PartialDependence.of(frame, settings).predictions(part))


def evenly(rows: Indices, count: int) -> Indices:
    return rows[((np.arange(count) + 0.5) * len(rows) / count).astype(np.intp)]
