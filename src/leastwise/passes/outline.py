"""What predictions need to know of the training rows, noted in a pass that the fit makes anyway."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.frame.rows import Rows, as_numbers
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.passes.merging import merge

_SAMPLED_ROWS, _SAMPLED_VALUES = 2000, 2**16


@dataclass(frozen=True)
class Outline:
    names: Sequence[str]
    """The recipe's ranged columns."""
    low: Floats
    high: Floats
    level_counts: Mapping[str, Floats]
    sample: pl.DataFrame | None
    """Some of the first batch's rows, which show how high leverages go."""

    @classmethod
    def of(cls, recipe: Recipe, rows: Rows, extremes: Sequence[Floats] = ()) -> "Outline":
        """The `extremes` of blocks of the shifted columns spare a second read of the plain ones."""
        known = {}
        if extremes:
            shifted = np.array([np.min(extremes, axis=0)[0], np.max(extremes, axis=0)[1]])
            plain = shifted + np.append(0.0, recipe.shift)[: shifted.shape[1]]
            plain += [[-1], [1]] * (np.spacing(abs(plain)) + np.spacing(abs(shifted)))
            pairs, bare = plain.T.tolist(), recipe.bare
            known = {t.bare: pairs[t.raw.start] for t in recipe.layout.terms if t.bare in bare}
        names, size = (
            recipe.ranged_columns,
            min(_SAMPLED_ROWS, _SAMPLED_VALUES // rows.batch.frame.width),
        )
        ends = np.reshape([known.get(name) or _ends(rows, name) for name in names], (-1, 2))
        sample = rows.thinned(size).frame() if size > 30 and not rows.batch.start else None
        return cls(names, ends[:, 0], ends[:, 1], recipe.level_counts(rows), sample)

    def __add__(self, later: "Outline") -> "Outline":
        low, high = np.fmin(self.low, later.low), np.fmax(self.high, later.high)
        counts = merge(self.level_counts, later.level_counts)
        return Outline(self.names, low, high, counts, self.sample)


def extremes_of(block: Real) -> Floats:
    """Return the least and the greatest value in each row."""
    return np.array([dd.rounded(block).min(axis=1), dd.rounded(block).max(axis=1)])


def _ends(rows: Rows, name: str) -> list[float]:
    values = as_numbers(rows.series(name))
    return [np.fmin.reduce(values), np.fmax.reduce(values)]
