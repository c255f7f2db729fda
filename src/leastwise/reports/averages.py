"""The rows' average prediction as one column, and those that overlap it, take common values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.estimators.learning.constants import FEWEST_IN_LEVEL
from leastwise.inference.effects.background import evenly
from leastwise.reports.associations import Association
from leastwise.reports.row_sample import RowSample

_POINTS, _MOST_VALUES, _FEWEST_IN_RUN = 21, 32, 6
_TAIL = 0.025
_MOST_LEVELS, _MOST_SIDES = 2000, 4
# A partner is named once its sides' curves differ by this share of the average curve: in the
# response's units, and on the model's scale.
_DIFFERENT, _RESHAPED = 0.75, 0.5


@dataclass(frozen=True)
class Side:
    """The rows at one level of a column, or at one end of its numbers."""

    column: str
    rows: Mask
    level: str | None = None
    bound: float = 0.0
    upper: bool = False


@dataclass(frozen=True)
class Averages:
    at: Floats | None
    """None for levels."""
    levels: Sequence[str]
    shares: Floats
    """Of the rows, at each value."""
    background: Indices
    """The rows over which the average is taken."""
    predictions: Floats
    """The values by the background rows, on the model's scale."""
    own_units: Floats
    """The same, in the response's."""
    donors: Sequence[Indices]
    """The rows at or near each value."""
    at_gap: float | None
    """The average where a number is missing, if that is common."""
    side: Side | None = None

    @property
    def means(self) -> Floats:
        return np.asarray(self.own_units.mean(axis=1))

    def spread(self, values: Floats) -> float:
        return float(np.sqrt(self.shares @ (values - self.shares @ values) ** 2))


def averages(sample: RowSample, one: Association, side: Side | None = None) -> Averages | None:
    """Return None unless the model determines two values that many rows have."""
    among = np.arange(len(sample)) if side is None else np.flatnonzero(side.rows)
    at, levels, donors, gaps = _values(sample, one, among)
    if len(donors) < 2:
        return None
    sources = [*donors, gaps] if len(gaps) >= sample.many else donors
    background = sample.background.standing_for(among, one.moved or one.columns, len(sources))
    generator = np.random.default_rng(0)
    alone = _stands_alone(one) and at is not None
    taken = [
        np.full(len(background), rows[0])
        if alone
        else generator.permutation(evenly(rows, len(background)))
        for rows in sources
    ]
    table = sample.swapped(background, one.moved or one.columns, np.concatenate(taken), one.held)
    finite = np.isfinite(sample.in_own_units(table))
    if at is None:
        # A level may occur only with one of another factor, as "no garage" does.
        usable = np.flatnonzero(finite.mean(axis=1) > 0.5)
        table, finite = table[usable], finite[usable]
        donors = sources = [donors[place] for place in usable]
        levels = [levels[place] for place in usable]
    if len(donors) < 2 or not (known := finite.all(axis=0)).any():
        return None
    table, counts = table[:, known], np.array([len(rows) for rows in donors])
    own = sample.in_own_units(table)
    at_gap, size = float(own[-1].mean()) if sources is not donors else None, len(donors)
    shares = counts / counts.sum()
    return Averages(
        at, levels, shares, background[known], table[:size], own[:size], donors, at_gap, side
    )


def by_partner(sample: RowSample, one: Association, whole: Averages) -> list[Averages]:
    """Return the averages on the two sides of a partner that differ most, if they differ much."""
    if len(whole.levels) > _MOST_SIDES:
        return []  # each side would have other common levels
    best, largest = list[Side](), 1.0
    for partner in one.partners:
        sides = [side for side in sides_of(sample, partner) if side.rows[whole.background].any()]
        for pair in combinations(sides, 2):
            # On a logarithm's scale, a curve that is only in proportion is the same curve.
            own, modelled = (_apart(whole, t, pair) for t in (whole.own_units, whole.predictions))
            if (difference := min(own / _DIFFERENT, modelled / _RESHAPED)) > largest:
                best, largest = list(pair), difference
    found = [each for side in best if (each := averages(sample, one, side)) is not None]
    return found if len(found) == 2 else []


def sides_of(sample: RowSample, name: str) -> Iterator[Side]:
    """Yield a column's commonest levels, or the lowest and the highest third of its numbers."""
    codes, names = sample.levels(name)
    if name not in sample.ranged or len(names) <= 3:
        for code in _commonest(codes, _MOST_SIDES, max(2 * sample.many, 0.1 * len(sample))):
            yield Side(name, codes == code, names[code])
        return
    values = sample.numbers(name)
    low, high = np.nanquantile(values, [1 / 3, 2 / 3], method="nearest")
    if low < high:
        yield Side(name, values <= low, bound=low)
        yield Side(name, values >= high, bound=high, upper=True)


def _apart(whole: Averages, table: Floats, sides: Sequence[Side]) -> float:
    """Return how much two sides' curves differ, beside the spread of the average curve."""
    one, other = (table[:, side.rows[whole.background]].mean(axis=1) for side in sides)
    return whole.spread(one - other) / (whole.spread(table.mean(axis=1)) or np.inf)


def _values(
    sample: RowSample, one: Association, among: Indices
) -> tuple[Floats | None, list[str], list[Indices], Indices]:
    """Return numbers or levels, the rows at or near each, and the rows with no number."""
    codes, names = sample.levels(one.name)
    if one.name not in sample.ranged or len(names) <= 3 or sample.holds_months(one.name):
        fewest = FEWEST_IN_LEVEL if sample.rare_levels else _usual_count(codes[among], sample.many)
        common = _commonest(codes[among], _MOST_LEVELS, fewest)
        donors = [among[codes[among] == code] for code in common]
        return None, [names[code] for code in common], donors, among[:0]
    values = sample.numbers(one.name)
    gaps, ordered = among[np.isnan(values[among])], among[np.argsort(values[among], kind="stable")]
    ordered = ordered[: len(among) - len(gaps)]
    x = values[ordered]
    tail = int(max(_TAIL * len(x), min(sample.many - 1, len(x) / 10)))
    distinct = np.unique(x[tail : len(x) - tail])
    if len(distinct) < 2:
        return None, [], [], gaps
    alone = _stands_alone(one)
    if len(distinct) > _MOST_VALUES or (not alone and len(x) < _FEWEST_IN_RUN * len(distinct)):
        count = _POINTS if alone else np.clip(len(x) // _FEWEST_IN_RUN, 2, _POINTS // 2)
        distinct = np.unique(x[np.linspace(tail, len(x) - 1 - tail, count).round().astype(np.intp)])
    # Each value stands for the rows that are nearer to it in rank than to any other.
    firsts, lasts = np.searchsorted(x, distinct), np.searchsorted(x, distinct, "right")
    edges = [max(firsts[0] - tail, 0), *(lasts[:-1] + firsts[1:]) // 2, lasts[-1] + tail]
    runs = [ordered[start:stop] for start, stop in pairwise(edges)]
    if alone:
        runs = [
            run[np.argsort(np.abs(values[run] - at))]
            for run, at in zip(runs, distinct, strict=True)
        ]
        return distinct, [], runs, gaps
    middles = np.array([values[run].mean() for run in runs])
    return middles if (x % 1).any() else middles.round(), [], runs, gaps


def _usual_count(codes: Indices, many: float) -> float:
    """Return the rows that make a level common: fewer, unless two levels and half the rows are."""
    counts = np.bincount(codes)
    second = np.sort(np.append(counts, 0))[-2]
    return min(many, max(min(float(np.median(counts[codes])), second), FEWEST_IN_LEVEL))


def _commonest(codes: Indices, most: int, fewest_rows: float) -> Indices:
    counts = np.bincount(codes)
    common = np.sort(np.argsort(-counts, kind="stable")[:most])
    return np.asarray(common[counts[common] >= fewest_rows])


def _stands_alone(one: Association) -> bool:
    """Tell whether one row can lend its value to all, which it cannot if others move with it."""
    return len(one.moved or one.columns) == 1
