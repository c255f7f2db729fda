"""Some rows' coordinates in a surface, and which of those rows are its centres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, spans_of
from leastwise.design.knots import Knots
from leastwise.design.smooths import Margin, Values, margin_groups
from leastwise.design.surfaces import Surface, coordinates_of, matern
from leastwise.estimators.smooth.metric import learnt_metric, whitened
from leastwise.moments.packed import Packed

CENTRES = 500
# With a centre at every row, each weight would be that row's residual, and give away its target.
_ROWS_FOR_CENTRE = 2
PILOT_ROWS, PILOT_CENTRES = 2000, 128
ROWS_FOR_METRIC = 1000  # On fewer, a learnt metric often fits the noise.
# The root mean square distance of a row from the middle. More centres can bear narrower functions.
_RADIUS, _NARROWING = 3**0.5, 1.4
_TAIL = 0.002  # of the rows at each end of a number, which all get the same coordinate
FEW_LEVELS = 6
"""Up to so many levels have a coordinate each."""


@dataclass(frozen=True)
class Geometry:
    """Some rows' coordinates, in single precision, and a metric for them."""

    margins: tuple[Margin, ...]
    heights: tuple[Floats, ...]
    coordinates: Floats
    metric: Floats
    order: Indices
    """The rows at random, with any that repeat an earlier one last. The first are the centres."""
    distinct: int
    metric_rows: int = 0
    """So many of the first rows shaped the metric, which flatters them."""

    @classmethod
    def of(
        cls,
        margins: Sequence[Margin],
        values: Sequence[Values],
        effects: Sequence[Floats | None],
        response: Floats,
        seed: int,
    ) -> "Geometry":
        """A factor of many levels is spaced by its own fitted `effects`."""
        each = map(partial(_coordinates, float(response.std())), margins, values, effects)
        heights, columns = zip(*each, strict=True)
        coordinates, generator = np.vstack(columns).T, np.random.default_rng(seed)
        # Shuffled from a sorted order, the centres do not depend on the order of the rows.
        keys = (coordinates @ generator.normal(size=coordinates.shape[1])).astype(np.float32)
        order = generator.permutation(np.lexsort([response, keys]))
        firsts = np.sort(np.unique(keys[order], return_index=True)[1])
        order = np.append(order[firsts], np.delete(order, firsts))
        metric = np.eye(coordinates.shape[1]) * _RADIUS / np.sqrt(len(margins))
        return cls(
            tuple(margins), heights, coordinates.astype(np.float32, "C"), metric, order, len(firsts)
        )

    @property
    def stretches(self) -> Floats:
        """How far a standard deviation of each variable moves a row."""
        squares = np.square(self.metric).sum(axis=1) * self.coordinates.var(axis=0)
        return np.sqrt([squares[span].sum() for span in self._spans])

    @property
    def unseen_rows(self) -> Mask:
        marks = np.ones(len(self.order), np.bool_)
        marks[self.order[: self.metric_rows]] = False
        return marks

    @property
    def _spans(self) -> list[slice]:
        return spans_of(list(map(len, self.heights)))

    def fitted_to(self, response: Floats, weights: Floats) -> "Geometry":
        rows = self.order[: min(PILOT_ROWS, len(response) * 2 // 3)]
        centres = min(PILOT_CENTRES, self.distinct)
        metric = learnt_metric(
            self.coordinates[rows], self.metric, centres, response[rows], weights[rows]
        )
        return replace(self, metric=metric * _NARROWING, metric_rows=len(rows))

    def only(self, kept: Indices) -> "Geometry":
        """Keep some variables, in that order, with no more axes than they span."""
        own = np.r_[*(self._spans[place] for place in kept)]
        axes, lengths, _ = np.linalg.svd(self.metric[own], full_matrices=False)
        return replace(
            self,
            margins=tuple(self.margins[place] for place in kept),
            heights=tuple(self.heights[place] for place in kept),
            coordinates=self.coordinates[:, own],
            metric=axes * lengths,
        )

    def surface(self, count: int) -> Surface:
        rows = self.order[: min(count, self.distinct, max(len(self.order) // _ROWS_FOR_CENTRE, 2))]
        return Surface(
            self.margins, self.heights, self.metric, self.coordinates[rows] @ self.metric
        )

    def features(self, centres: Floats, whitening: Floats) -> Floats:
        """Return the rows by the whitened basis functions."""
        positions = self.coordinates @ self.metric.astype(np.float32)
        return whitened(matern(positions, centres.astype(np.float32))[0], whitening)


def _coordinates(
    spread: float, margin: Margin, values: Values, effect: Floats | None
) -> tuple[Floats, Floats]:
    """Return the heights, and the rows' coordinates: of mean 0, and total variance 1 or 0.

    `spread` is the response's standard deviation.
    """
    groups, chance = margin_groups(margin, values), 0.0
    if isinstance(margin, Knots):
        heights = _value_and_rank(np.array(margin.values), np.asarray(values))[None]
    elif len(margin) == 2:
        heights = np.array([[0.0, 1.0]])
    elif len(margin) <= FEW_LEVELS:
        heights = np.eye(len(margin))
    else:
        levels, ones = Packed.of_groups(groups), np.ones(len(values))
        totals = levels.totals(0 * ones if effect is None else effect)
        heights = (totals / levels.totals(ones).clip(1))[None]
        # Effects that chance could give hold each row's own noise, and count as none.
        chance = spread * np.sqrt(len(margin) / len(values))
    placed = coordinates_of(margin, np.ones((1, len(margin))), groups)
    rows = coordinates_of(margin, heights, groups)
    means = rows.sum(axis=1, keepdims=True) / (placed.sum() or 1.0)
    rows -= means * placed
    size = np.sqrt(rows.var(axis=1).sum())
    varies = size > max(1e-9 * np.abs(heights).max(), chance / 2)
    unit = 1 / size if varies else 0.0
    return (heights - means) * unit, rows * unit


def _value_and_rank(knots: Floats, values: Floats) -> Floats:
    """Ranks spread out the crowded part of a skewed number, and values keep its tail apart."""
    x = np.sort(values[~np.isnan(values)])
    if not len(x):
        return np.zeros(len(knots))
    tail = int(_TAIL * len(x))
    x, knots = (one.clip(x[tail], x[-1 - tail]) for one in (x, knots))
    ranks = (np.searchsorted(x, knots) + np.searchsorted(x, knots, "right")) / 2
    rank_deviation = np.interp(x, knots, ranks).std()
    return np.asarray((knots - x.mean()) / (x.std() or 1.0) + ranks / (rank_deviation or 1.0))
