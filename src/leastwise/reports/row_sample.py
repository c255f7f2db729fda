"""Random training rows in memory, on which a report tries the model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.dates import date_part
from leastwise.display.wording import spoken
from leastwise.formula.functions import DATE_PARTS
from leastwise.formula.syntax import Call, Name, walk
from leastwise.frame.labels import label
from leastwise.frame.level_index import coded
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.frame.rows import Rows, as_numbers
from leastwise.frame.sample import Sample
from leastwise.inference.effects.partial_dependence import PartialDependence
from leastwise.inference.plot_sample import RANDOM_ROWS
from leastwise.model.model import Model
from leastwise.model.predictor import Predictor
from leastwise.passes.scan import Scan
from leastwise.tables.source import nameless
from leastwise.validation.held_out_summary import own_scale

_MOST_ROWS, _MOST_ENTRIES = 4000, 2**22
# A value is common if so many rows have it, or this share of a small table.
_MANY, _SHARE_OF_FEW = 20, 0.05
# Beside the spread of the response, a smaller move is rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class RowSample:
    model: Model
    columns: Mapping[str, pl.Series]
    _levels: dict[str, tuple[Indices, list[str]]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: Model, scan: Scan) -> "RowSample":
        drawn: Sample = scan.reduce(partial(Sample.of, RANDOM_ROWS, 0), placed=True)
        return cls(model, {name: nameless(drawn.frame[name]) for name in scan.table.kinds})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def many(self) -> float:
        return max(2, min(_MANY, _SHARE_OF_FEW * len(self)))

    @cached_property
    def most_made_up(self) -> int:
        """How many made-up rows to predict at once."""
        return min(_MOST_ROWS, _MOST_ENTRIES // max(1, len(self._needed)))

    @cached_property
    def ranged(self) -> frozenset[str]:
        parts = (part for some in self.date_parts.values() for part in some)
        return frozenset([*self.model.recipe.ranged_columns, *parts])

    @cached_property
    def date_parts(self) -> dict[str, dict[str, pl.Series]]:
        """For a column of dates, the parts that the model uses, such as its hour."""
        found: dict[str, dict[str, pl.Series]] = {}
        for node in (n for root in self.model.recipe.formula.variables for n in walk(root)):
            match node:
                case Call(function=part, arguments=(Name(name=name),)) if part in DATE_PARTS:
                    known = self.model.recipe.conventions.get(name)
                    values = date_part(part, name, nameless(self.columns[name]), known)
                    found.setdefault(name, {})[spoken(node)] = pl.Series(values)
        return found

    def series(self, name: str) -> pl.Series:
        """Return a column, or a part of a date."""
        owners = (self.columns, *self.date_parts.values())
        return next(owner[name] for owner in owners if name in owner)

    def numbers(self, name: str) -> Floats:
        return as_numbers(self.series(name))

    def levels(self, name: str) -> tuple[Indices, list[str]]:
        """Return each row's place among the column's sorted values, and their names."""
        if name not in self._levels:
            labels, codes = coded(self.series(name))
            names = [label(value) for value in labels]
            if self.series(name).dtype == pl.Boolean:
                names = [one.capitalize() for one in names]
            self._levels[name] = np.where(codes < 0, len(names), codes), [*names, MISSING_LEVEL]
        return self._levels[name]

    @cached_property
    def rows(self) -> Rows:
        return Rows.of_frame(pl.DataFrame(dict(self.columns)))

    @cached_property
    def fitted(self) -> Floats:
        """On the model's scale."""
        return self._predictor.predictions(self.rows)

    @cached_property
    def residuals(self) -> Floats:
        return self._predictor.residuals(self._predictor.columns(self.rows))

    @cached_property
    def rounding(self) -> float:
        """The largest move of a prediction that is only rounding."""
        return _ROUNDING * float(np.nanstd(self.fitted + self.residuals))

    def swapped(self, background: Indices, names: Collection[str], donors: Indices) -> Floats:
        """Predict some rows again for each run of donors, with their values in some columns."""
        needed = pl.DataFrame({name: self.columns[name] for name in self._needed})
        settings = pl.DataFrame({name: self.columns[name][donors] for name in names})
        return PartialDependence.of(needed[background], settings).predictions(self._predictor)

    def in_own_units(self, values: Floats) -> Floats:
        return self.model.estimate.way_back(own_scale(self.model))(values)

    @cached_property
    def _needed(self) -> list[str]:
        return self._predictor.recipe.formula.predictors

    @property
    def _predictor(self) -> Predictor:
        return self.model.estimate.predictor
