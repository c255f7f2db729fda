"""Training rows in memory, over which a prediction is averaged as some columns are set."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.smooths import margin_values
from leastwise.formula.functions import YEARLY_PARTS
from leastwise.formula.syntax import Call, Node, names_in
from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample
from leastwise.inference.effects.date_parts import date_parts
from leastwise.inference.effects.partial_dependence import PartialDependence
from leastwise.model.predictor import Predictor
from leastwise.passes.scan import Scan
from leastwise.tables.source import nameless

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 2000, 2**20
# The work of averaging along every column, in a group's products with a row. There are at least
# so many columns to share it, and so many rows in any average.
_WORK, _FEWEST_COLUMNS, _FEWEST_AVERAGED = 2**26, 8, 64
_COPIES = 20  # of a row on average, where copies stand for weights


@dataclass(frozen=True)
class Background:
    predictor: Predictor
    rows: Rows

    @classmethod
    def of(cls, predictor: Predictor, scan: Scan) -> "Background":
        size = int(np.clip(_MOST_CELLS // len(scan.table.kinds), _FEWEST_ROWS, _MOST_ROWS))
        drawn: Sample = scan.reduce(partial(Sample.of, size, 0), placed=True)
        return cls(predictor, drawn.rows(scan.row_filter))

    @cached_property
    def fitted(self) -> Floats:
        """On the model's scale."""
        return self.predictor.predictions(self.rows)

    @cached_property
    def parts(self) -> dict[str, Call]:
        """The parts of dates that the model uses. Each can be set as if it were a column."""
        return date_parts(self.predictor.recipe)

    def series(self, name: str) -> pl.Series:
        if name not in self.parts:
            return nameless(self.rows.series(name))
        evaluator = replace(self.predictor.recipe.evaluator(self.rows), rows=self.rows)
        return pl.Series(margin_values(evaluator, self.parts[name], as_levels=False))

    def in_cycle(self, date: str, part: str) -> list[str]:
        """Return the parts that must move together, as a month and a day of the year must."""
        cycle = YEARLY_PARTS if part in YEARLY_PARTS else (part,)
        return [
            n for n, one in self.parts.items() if one.function in cycle and names_in(one) == [date]
        ]

    def standing_for(self, among: Indices, names: Collection[str], points: int) -> Indices:
        """Return rows to average with equal weights, as some columns take so many values.

        If there is no time for all, rows at even steps through the predictions have their mean.
        """
        recipe = self._using(names).recipe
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
        part = self._using(settings.columns)
        before = self.made_up(rows, pl.DataFrame(), part).predictions(part)[0]
        return np.asarray(
            self.fitted[rows] - before + self.made_up(rows, settings, part).predictions(part)
        )

    def made_up(self, rows: Indices, settings: pl.DataFrame, needs: Predictor) -> PartialDependence:
        frame = pl.DataFrame(
            {name: self.series(name).gather(rows) for name in needs.recipe.formula.predictors},
            height=len(rows),
        )
        stated: dict[Node, str] = {
            self.parts[name]: name for name in settings.columns if name in self.parts
        }
        return PartialDependence.of(frame, settings if settings.width else frame, stated)

    def _using(self, names: Collection[str]) -> Predictor:
        dates = names_in(*(self.parts[name] for name in names if name in self.parts))
        return self.predictor.using([*names, *dates])


def evenly(rows: Indices, count: int) -> Indices:
    return rows[((np.arange(count) + 0.5) * len(rows) / count).astype(np.intp)]
