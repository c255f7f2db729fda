"""A factor's levels: their codes and their contrasts."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.frame.coder import Coder
from leastwise.frame.labels import Level, comparable, distinct, first_words, label, without_nan

MISSING_LEVEL = "(missing)"


class UnseenLevel(LeastwiseError):
    """A level that the recipe was not taught."""


@dataclass(frozen=True)
class Levels:
    values: tuple[Level, ...]
    coding: str = "treatment"
    base: int = 0
    """The level that has no column of its own."""
    places: int | None = None
    """The decimals with which numbers are named, if they are serial ones such as 3.10."""
    words: int = 0
    """If not 0, a text has the level of so many of its first words."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def labels(self) -> list[str]:
        if self.values and not isinstance(self.values[0], float):  # there may be a million
            return list(map(str, self.values))
        return [label(value, self.places) for value in self.values]

    @property
    def contrasted(self) -> Indices:
        return np.delete(np.arange(len(self)), self.base)

    def contrasts(self) -> Floats:
        """Return the levels by the coded columns."""
        if self.coding == "cumulative":
            return np.tri(len(self))[:, 1:]
        matrix = np.eye(len(self))[:, self.contrasted]
        matrix[self.base] = -1.0 if self.coding == "sum" else 0.0
        return matrix

    def with_missing_level(self) -> "Levels":
        """Add a last level for gaps. All the levels are then text."""
        if MISSING_LEVEL in self.values:
            return self
        last_is_base = self.coding == "sum" and self.base == len(self) - 1
        base = len(self) if last_is_base else self.base
        return replace(self, values=(*self.labels, MISSING_LEVEL), base=base)

    def codes_of(self, column: pl.Series, /) -> Indices:
        """Return each row's level, or -1. A gap has the level for gaps, if there is one."""
        if self.words:
            column = first_words(column, self.words)
        if self._gap is None:
            return self._coder(column)
        column = without_nan(column)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            values = comparable(column)
            names = {value: label(value, self.places) for value in distinct(values)}
            column = values.replace_strict(names, default=None, return_dtype=pl.String)
        return np.where(column.is_null().to_numpy(), self._gap, self._coder(column))

    def refusal(self, name: str, place: str, column: pl.Series) -> UnseenLevel:
        """Return the error for the first value of a column, which is not among these."""
        unseen = label(comparable(first_words(column, self.words))[0])
        hint = did_you_mean(unseen, self.labels) or f" Its levels are {listed(self.labels)}."
        return UnseenLevel(
            f"{name!r}, {place}: the level {unseen!r} was not in the training data.{hint}"
        )

    @cached_property
    def _coder(self) -> Coder:
        return Coder(self.values)

    @cached_property
    def _gap(self) -> int | None:
        return self.values.index(MISSING_LEVEL) if MISSING_LEVEL in self.values else None
