"""What predictions need to know of the training rows, noted in a pass that the fit makes anyway."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.passes.merging import merge

_SAMPLED_ROWS, _FEWEST_SAMPLED, _SAMPLED_VALUES = 500, 11, 2**13  # of each batch
_MOST_SAMPLES = 16


@dataclass(frozen=True)
class Outline:
    names: Sequence[str]
    """The recipe's ranged columns."""
    low: Floats
    high: Floats
    level_counts: Mapping[str, Floats]
    samples: list[Mapping[str, Floats | pl.Series]]
    """Rows from all along the table, to show how high leverages go. A very wide one has none."""

    @classmethod
    def of(cls, recipe: Recipe, rows: Rows, extremes: Sequence[Floats] = ()) -> "Outline":
        """The `extremes` of blocks of the shifted columns spare a second read of the plain ones."""
        names, known = recipe.ranged_columns, _plain_ends(recipe, extremes) if extremes else {}
        ends = np.reshape([known.get(name) or _ends(rows, name) for name in names], (-1, 2))
        size = min(_SAMPLED_ROWS, _SAMPLED_VALUES // rows.batch.frame.width)
        samples = [_copied(rows.thinned(size))] if size >= _FEWEST_SAMPLED else []
        return cls(names, ends[:, 0], ends[:, 1], recipe.level_counts(rows), samples)

    def __add__(self, later: "Outline") -> "Outline":
        low, high = np.fmin(self.low, later.low), np.fmax(self.high, later.high)
        counts, samples = merge(self.level_counts, later.level_counts), self.samples + later.samples
        return Outline(self.names, low, high, counts, samples[:: len(samples) // _MOST_SAMPLES + 1])


class Extremes(list[Floats]):
    """The least and the greatest of each dense raw column, in each block that it is shown."""

    def note(self, block: Real) -> None:
        self.append(np.array([dd.rounded(block).min(axis=1), dd.rounded(block).max(axis=1)]))


def _plain_ends(recipe: Recipe, extremes: Sequence[Floats]) -> dict[str | None, list[float]]:
    shifted = np.array([np.min(extremes, axis=0)[0], np.max(extremes, axis=0)[1]])
    ends = shifted + np.append(0.0, recipe.shift)[: shifted.shape[1]]
    # Taking the shift away and adding it back may each have rounded inwards.
    margins = np.spacing(abs(ends)) + np.spacing(abs(shifted))
    pairs = np.transpose([ends[0] - margins[0], ends[1] + margins[1]]).tolist()
    return {t.bare: pairs[t.raw.start] for t in recipe.layout.terms if t.bare in recipe.bare}


def _ends(rows: Rows, name: str) -> list[float]:
    values = rows.raw_numbers(name)
    low = values.min()
    return (
        [np.fmin.reduce(values), np.fmax.reduce(values)] if np.isnan(low) else [low, values.max()]
    )


def _copied(rows: Rows) -> Mapping[str, Floats | pl.Series]:
    """Gathering a whole frame would wake Polars' threads, and those would hold up ours."""
    floats, names = rows.batch.floats, rows.batch.frame.columns
    return {n: rows.raw_numbers(n) if n in floats else rows.series(n) for n in names}
