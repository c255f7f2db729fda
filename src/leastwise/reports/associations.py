"""Which columns matter to most rows, which of them overlap, and which the data show clearly."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.layout import TermLayout
from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import names_in
from leastwise.frame.ranks import explained_by, rank_bins, ranks
from leastwise.inference import summary
from leastwise.inference.hypotheses import joint_test
from leastwise.model.absent import Absent
from leastwise.model.coefficients import entangled
from leastwise.model.model import Model
from leastwise.model.parts import term_parts
from leastwise.reports.row_sample import RowSample
from leastwise.results import ratio

MEASURED = 12
_MOST_COMPARED = 500
# Columns overlap from this rank correlation, or if levels explain this share of a column's ranks.
_OVERLAP, _NESTED = 0.75, 0.8
# The largest moves count for no more than this quantile, so that a few rows rank nothing.
_MOST_ROWS = 0.95
_FALSE_DISCOVERIES, _TOGETHER = 0.05, 0.005


@dataclass(frozen=True)
class Association:
    """One column, with any that overlap it, through all the terms that use them."""

    columns: tuple[str, ...]
    """The first stands for them all."""
    terms: Sequence[TermLayout]
    size: float
    """How far a prediction typically moves if they take another row's values.

    For the first `MEASURED` it is in the response's own units.
    """
    idle: bool
    """Whether no prediction depends on them."""
    clear: bool | None = None
    """Whether they stand out from chance; None where no valid test can tell."""
    part: str | None = None
    """The part of the first column's dates along which they are described."""

    @property
    def name(self) -> str:
        return self.part or self.columns[0]

    @property
    def slope(self) -> int | None:
        """The model's column, if this is one number that enters once and as it is."""
        alone = len(self.terms) == len(self.columns) == 1 and self.terms[0].bare is not None
        return self.terms[0].columns[0] if alone else None

    @property
    def partners(self) -> list[str]:
        """The other columns that share a term with these."""
        names = names_in(*(node for term in self.terms for node in term.variables))
        return [name for name in names if name not in self.columns]


def associations(sample: RowSample) -> list[Association]:
    """Return them from the largest down."""
    model, using = sample.model, dict[str, list[TermLayout]]()
    for term in model.recipe.layout.terms:
        for name in names_in(*term.variables):
            using.setdefault(name, []).append(term)
    predictor, parts = model.estimate.predictor, dict[str, Floats]()
    by_name: dict[str, list[str]] = {name: [] for name in using}
    for label, names, part in term_parts(predictor, predictor.columns(sample.rows, False)):
        parts[label] = np.nan_to_num(part)
        for name in names:
            by_name.setdefault(name, []).append(label)

    def part_of(names: Sequence[str]) -> Floats:
        labels = dict.fromkeys(label for name in names for label in by_name[name])
        return sum((parts[label] for label in labels), np.zeros(len(sample)))

    others, found = np.random.default_rng(0).permutation(len(sample)), []
    for names in _overlapping(sample, {name: part_of([name]) for name in by_name}):
        part = part_of(names)
        terms = {term.label: term for name in names for term in using.get(name, ())}
        columns = _led(sample, names, part) if len(names) > 1 else tuple(names)
        size, idle = _typical(part - part[others]), bool(np.ptp(part) <= sample.rounding)
        found.append(Association(columns, list(terms.values()), 0.0 if idle else size, idle))
    found.sort(key=lambda one: -one.size)
    # A pair's part holds some of each side's, so the leaders are measured by their predictions.
    leaders = [replace(one, size=_measured(sample, one)) for one in found[:MEASURED]]
    return _tested(model, [*sorted(leaders, key=lambda one: -one.size), *found[MEASURED:]])


def clear_together(model: Model, found: Sequence[Association]) -> bool:
    """Predictors can each be spared, although not all of them can."""
    terms = {term.label: term for one in found for term in one.terms}
    p_value = _joint_p_value(model, list(terms.values())) if len(found) > 1 else None
    return p_value is not None and p_value < _TOGETHER


def _bins_of(sample: RowSample, name: str) -> Indices:
    """Return a factor's levels, or runs of a number that hold like shares of the rows."""
    if name not in sample.ranged:
        return sample.levels(name)[0]
    return rank_bins(sample.numbers(name), min(max(len(sample) // 8, 2), 20))


def _overlapping(sample: RowSample, parts: Mapping[str, Floats]) -> Iterator[list[str]]:
    """Gather round each column, from the largest part down, those that nearly repeat it."""
    ranked = sorted(parts, key=lambda name: -float(parts[name].std()))
    names = ranked[:_MOST_COMPARED]
    # A factor's levels have no order but that of their effects.
    scores = [ranks(sample.numbers(n) if n in sample.ranged else parts[n]) for n in names]
    table = np.reshape(scores, (len(names), len(sample)))
    table -= table.mean(axis=1, keepdims=True)
    table = np.nan_to_num(ratio(table, np.linalg.norm(table, axis=1, keepdims=True)))
    overlap = np.abs(table @ table.T) >= _OVERLAP
    nested = np.eye(len(names), dtype=np.bool_)
    for place, name in enumerate(names):
        if name not in sample.ranged:
            nested[place] |= explained_by(sample.levels(name)[0], table) >= _NESTED
    for related in _exactly_related(sample.model):
        marks = np.isin(names, related)
        nested[np.ix_(marks, marks)] = True
    overlap |= nested | nested.T
    free = np.ones(len(names), np.bool_)
    for place in range(len(names)):
        if free[place]:
            # A column brings along all that it determines.
            taken = overlap[place] & free
            while ((more := nested[taken].any(axis=0) & free) != taken).any():
                taken = more
            members = np.flatnonzero(taken)
            free[members] = False
            yield [names[member] for member in members]
    yield from ([name] for name in ranked[_MOST_COMPARED:])


def _exactly_related(model: Model) -> Iterator[list[str]]:
    """Yield sets of numbers of which none can move alone, such as a total and its parts."""
    coefficients = model.estimate.coefficients
    numeric = [term for term in model.recipe.layout.terms if not term.factors]
    for place in range(min(coefficients.null_space.shape[1], _MOST_COMPARED)):
        shares = entangled(coefficients.null_space[:, place : place + 1], coefficients.sizes)
        yield names_in(
            *(n for term in numeric if shares[term.columns].any() for n in term.variables)
        )


def _led(sample: RowSample, names: list[str], part: Floats) -> tuple[str, ...]:
    """Put first the one that tells their joint part best; in a near tie, the table's first."""
    shares = {name: float(explained_by(_bins_of(sample, name), part)) for name in names}
    best = max(shares.values())
    leader = next(name for name in sample.columns if shares.get(name, -1) >= best - 0.02)
    return leader, *(name for name in names if name != leader)


def _measured(sample: RowSample, one: Association) -> float:
    if one.idle:
        return 0.0
    count = min(len(sample) ** 2, sample.most_made_up)
    background = np.arange(count) % len(sample)
    donors = np.random.default_rng(0).permutation(background)
    after = sample.in_own_units(sample.swapped(background, one.columns, donors)[0])
    moves = after - sample.in_own_units(sample.fitted)[background]
    return _typical(moves[known]) if (known := np.isfinite(moves)).any() else one.size


def _typical(moves: Floats) -> float:
    sizes = np.abs(moves)
    return float(sizes.clip(max=np.quantile(sizes, _MOST_ROWS)).mean())


def _tested(model: Model, found: list[Association]) -> list[Association]:
    """Benjamini and Hochberg's rule, since among many variables some always look clear."""
    if isinstance(model.estimate.covariance, Absent):
        return found
    singly = summary.coefficients(model.estimate, 0.95)["p_value"].to_list()
    chances = [
        _joint_p_value(model, one.terms) if one.slope is None else singly[one.slope]
        for one in found
    ]
    known = sorted(p for p in chances if p is not None)
    passing = (p for rank, p in enumerate(known, 1) if p <= _FALSE_DISCOVERIES * rank / len(known))
    bar = max(passing, default=-1.0)
    return [
        replace(one, clear=None if p is None else p <= bar)
        for one, p in zip(found, chances, strict=True)
    ]


def _joint_p_value(model: Model, terms: Sequence[TermLayout]) -> float | None:
    formula = model.recipe.formula
    if not formula.has_constant and any(term.factors for term in terms):
        return None  # the test would be that the levels are 0, not that they are alike
    try:
        return joint_test(model.estimate, (), [term.label for term in terms]).p_value
    except LeastwiseError:
        return None
