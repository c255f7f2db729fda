"""Random training rows in memory, on which a report tries the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.dates import date_part
from leastwise.design.layout import subject
from leastwise.formula.functions import DATE_PARTS, YEARLY_PARTS, margins_of, words_of
from leastwise.formula.syntax import Call, Name, names_in, unwrapped, walk
from leastwise.frame.labels import first_words, label, without_nan
from leastwise.frame.level_index import coded
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.frame.names import sounds_like_month
from leastwise.frame.rows import Rows, as_numbers
from leastwise.frame.time.names import MONTHS, WEEKDAYS
from leastwise.inference.effects.background import Background
from leastwise.model.model import Model
from leastwise.model.parts import term_parts
from leastwise.model.predictor import Predictor
from leastwise.tables.source import nameless
from leastwise.validation.held_out_summary import own_scale

# A value is common if so many rows have it, or this share of a small table.
_MANY, _SHARE_OF_FEW = 20, 0.05
# Beside the spread of the response, a smaller move is rounding.
_ROUNDING = 1e-6
_NAMES = {"month": MONTHS, "weekday": WEEKDAYS}


@dataclass(frozen=True)
class RowSample:
    model: Model
    background: Background
    rare_levels: bool = False
    """Whether to describe every level that may be named."""
    _levels: dict[str, tuple[Indices, list[str]]] = field(default_factory=dict, init=False)

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        return {name: nameless(one) for name, one in self.rows.frame().to_dict().items()}

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def many(self) -> float:
        return max(2, min(_MANY, _SHARE_OF_FEW * len(self)))

    @cached_property
    def ranged(self) -> frozenset[str]:
        parts = (
            name
            for some in self.parts.values()
            for name, one in some.items()
            if one.dtype.is_float()
        )
        curved = filter(self._is_mostly_curve, self.model.recipe.curved_factors)
        return frozenset([*self.model.recipe.ranged_columns, *parts, *curved])

    def _is_mostly_curve(self, name: str) -> bool:
        """Tell whether a column's curve varies at least twice as much as its levels' terms do."""
        own, curve, levels = self._predictor.using([name]), 0.0, 0.0
        each = term_parts(own, own.columns(self.rows, response=False))
        for term, (_, _, part) in zip(own.recipe.layout.terms, each, strict=False):
            sides = margins_of(term.variables[0]) if term.smooth else ()
            if Name(name) in map(unwrapped, sides):
                curve += float(part.var())
            elif Name(name) in map(subject, sides):
                levels += float(part.var())
        return curve > 2**2 * levels

    @cached_property
    def parts(self) -> dict[str, dict[str, pl.Series]]:
        """What the model uses of a column: a date's month or hour, or a text's first words."""
        found: dict[str, dict[str, pl.Series]] = {}
        for node in (n for root in self.model.recipe.formula.variables for n in walk(root)):
            match node:
                case Call(function=part, arguments=(inner,)) if part in DATE_PARTS:
                    # A yearly cycle is told by the month, whichever part holds it.
                    name, part = names_in(inner)[0], "month" if part in YEARLY_PARTS else part
                    found.setdefault(name, {})[f"{part}({name})"] = self._named(name, part)
                case Call(arguments=(Name(name=name), *_)) if words_of(node) == 1:
                    words = first_words(self.columns[name], 1)
                    found.setdefault(name, {})[f"first word of {name}"] = words
        return found

    def date_part(self, name: str, part: str) -> Floats:
        known = self.model.recipe.conventions.get(name)
        return date_part(part, name, self.columns[name], known)

    def _named(self, name: str, part: str) -> pl.Series:
        values = pl.Series(self.date_part(name, part), nan_to_null=True)
        return _by_name(values, _NAMES[part]) if part in _NAMES else values

    def series(self, name: str) -> pl.Series:
        """Return a column, or a part of one."""
        owners = (self.columns, *self.parts.values())
        return next(owner[name] for owner in owners if name in owner)

    def numbers(self, name: str) -> Floats:
        return as_numbers(self.series(name))

    def holds_months(self, name: str) -> bool:
        """Tell whether it is called a month, and runs from 1 to 12."""
        column = self.series(name)
        named = sounds_like_month(name) and column.dtype.is_numeric()
        return named and set(without_nan(column).drop_nulls().unique()) == set(range(1, 13))

    def levels(self, name: str) -> tuple[Indices, list[str]]:
        """Return each row's place among the column's sorted values, and their names."""
        if name not in self._levels:
            labels, codes = coded(self.series(name))
            names = [label(value) for value in labels]
            if self.holds_months(name):
                names = [MONTHS[int(value) - 1] for value in labels]
            if self.series(name).dtype == pl.Boolean:
                names = [one.capitalize() for one in names]
            self._levels[name] = np.where(codes < 0, len(names), codes), [*names, MISSING_LEVEL]
        return self._levels[name]

    @property
    def rows(self) -> Rows:
        return self.background.rows

    @property
    def fitted(self) -> Floats:
        """On the model's scale."""
        return self.background.fitted

    @cached_property
    def residuals(self) -> Floats:
        return self._predictor.residuals(self._predictor.columns(self.rows))

    @cached_property
    def rounding(self) -> float:
        """The largest move of a prediction that is only rounding."""
        return _ROUNDING * float(np.nanstd(self.fitted + self.residuals))

    def swapped(
        self,
        background: Indices,
        names: Collection[str],
        donors: Indices,
        held: Collection[str] = (),
    ) -> Floats:
        """Predict some rows again for each run of donors, with their values in some columns.

        The `held` parts of a date stay each row's own, although the date changes.
        """
        own, series = np.resize(background, len(donors)), self.background.series
        settings = {name: series(name).gather(donors) for name in names}
        settings |= {name: series(name).gather(own) for name in held}
        return self.background.predictions(background, pl.DataFrame(settings))

    def in_own_units(self, values: Floats) -> Floats:
        return self.model.estimate.way_back(own_scale(self.model))(values)

    @property
    def _predictor(self) -> Predictor:
        return self.model.estimate.predictor


def _by_name(numbers: pl.Series, names: Sequence[str]) -> pl.Series:
    return pl.Series(names, dtype=pl.Enum(names)).gather(numbers.cast(pl.Int64) - 1)
