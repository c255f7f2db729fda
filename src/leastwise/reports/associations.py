"""Which columns matter most, which of them overlap, and which the data show clearly."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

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

LEADING = 12
_SWAPS = 8  # for each row
_MOST_COMPARED, _MOST_IN_CYCLE = 500, 24
# Columns overlap from this rank correlation, or if levels explain this share of a column's ranks.
_OVERLAP, _NESTED = 0.75, 0.8
_ALIKE = 0.99  # From this rank correlation, each determines the other.
_TELLS = 0.75  # of what the best of them tells
_FALSE_DISCOVERIES, _TOGETHER = 0.05, 0.005


@dataclass(frozen=True)
class Association:
    """One column, with any that overlap it, through all the terms that use them."""

    columns: tuple[str, ...]
    """The first stands for them all."""
    terms: Sequence[TermLayout]
    importance: float
    """As `importance()` gives it; for several columns, as they take another row's values together.

    It is 0 if no prediction depends on them.
    """
    clear: bool | None = None
    """Whether they stand out from chance; None where no valid test can tell."""
    part: str | None = None
    """The part of the first column along which they are described."""
    moved: tuple[str, ...] = ()
    """What takes other values in describing them, if that is not just the columns."""
    held: tuple[str, ...] = ()
    """The cycles of a date that stay as they are while its trend is described."""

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


def associations(sample: RowSample, importances: Mapping[str, float]) -> list[Association]:
    """Return them from the largest down."""
    model, using = sample.model, dict[str, list[TermLayout]]()
    # Random terms are the background, and would swallow any treatment that whole groups were given.
    random = {term.label for term in model.recipe.layout.terms if term.is_random}
    for term in (term for term in model.recipe.layout.terms if term.label not in random):
        for name in names_in(*term.variables):
            using.setdefault(name, []).append(term)
    predictor, parts = model.estimate.predictor, dict[frozenset[str], Floats]()
    for label, names, part in term_parts(predictor, predictor.columns(sample.rows, False)):
        if label not in random:
            parts[frozenset(names)] = parts.get(frozenset(names), 0.0) + np.nan_to_num(part)
    ranked = dict.fromkeys([*using, *(name for names in parts for name in sorted(names))])
    nothing, found = np.zeros(len(sample)), []
    own = {
        name: parts.get(frozenset([name]), nothing)
        for name in sorted(ranked, key=lambda name: -importances.get(name, 0.0))
    }
    for names in _overlapping(sample, own):
        terms = {term.label: term for name in names for term in using.get(name, ())}
        columns, importance = tuple(names), importances.get(names[0], 0.0)
        if len(names) > 1:
            part = sum((one for used, one in parts.items() if used <= set(names)), nothing)
            columns = _led(sample, names, part)
            # Such columns cannot move alone, so their terms' spread must do where swaps fail.
            moves = _moves(sample, columns, np.positive)
            importance = float(np.sqrt(np.mean(moves**2) / 2) if len(moves) else part.std())
        importance = importance if importance > sample.rounding else 0.0
        found.append(Association(columns, list(terms.values()), importance))
    return _tested(model, sorted(found, key=lambda one: -one.importance))


def typical_move(sample: RowSample, one: Association) -> float:
    """Return how far a prediction moves, in the response's units, with another row's values."""
    moves = _moves(sample, one.columns, sample.in_own_units)
    return float(np.abs(moves).mean()) if len(moves) else 0.0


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
    """Gather round each column, in order, those that nearly repeat it. `parts` are their own."""
    ranked = list(parts)
    names = ranked[:_MOST_COMPARED]
    # A factor's levels have no order but that of their effects.
    scores = [ranks(sample.numbers(n) if n in sample.ranged else parts[n]) for n in names]
    table = np.reshape(scores, (len(names), len(sample)))
    table -= table.mean(axis=1, keepdims=True)
    table = np.nan_to_num(ratio(table, np.linalg.norm(table, axis=1, keepdims=True)))
    correlations = np.abs(table @ table.T)
    overlap, nested = correlations >= _OVERLAP, correlations >= _ALIKE
    np.fill_diagonal(nested, True)
    for place, name in enumerate(names):
        if name not in sample.ranged:
            # A car's full name fixes nearly all else, so such a text counts by its first word.
            coarse = next(iter(sample.parts.get(name, ())), name)
            nested[place] |= explained_by(sample.levels(coarse)[0], table) >= _NESTED
        elif sample.series(name).dtype in (pl.Date, pl.Datetime):
            nested[place] |= overlap[place] | [
                cycle_of(sample, name, other) is not None for other in names
            ]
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


def cycle_of(sample: RowSample, date: str, other: str) -> str | None:
    """Return the part of a date from which a column follows, as a season does from the month."""
    codes, names = sample.levels(other)
    if not 2 < len(names) <= _MOST_IN_CYCLE + 1:
        return None
    for part in ("month", "weekday", "hour"):
        cycle = np.nan_to_num(sample.date_part(date, part)).astype(np.intp)
        table = np.zeros((cycle.max() + 1, len(names)))
        np.add.at(table, (cycle, codes), 1)
        # The misses in guessing it from the part, and in guessing its commonest value.
        misses, blind = len(codes) - table.max(axis=1).sum(), len(codes) - table.sum(axis=0).max()
        if len(codes) > 2 * len(table) and misses <= (1 - _NESTED) * blind:
            return part
    return None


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
    """Put first a date with cycles, or else the most important that tells their joint part."""
    if dates := [name for name in names if name in sample.parts and name in sample.ranged]:
        return dates[0], *(name for name in names if name != dates[0])
    shares = {name: float(explained_by(_bins_of(sample, name), part)) for name in names}
    leader = next(name for name in names if shares[name] >= _TELLS * max(shares.values()))
    return leader, *(name for name in names if name != leader)


def _moves(sample: RowSample, names: Sequence[str], rescale: Callable[[Floats], Floats]) -> Floats:
    """Return the changes in those predictions that can be made with other rows' values."""
    rows = sample.background.standing_for(np.arange(len(sample)), names, _SWAPS)
    generator = np.random.default_rng(0)
    donors = np.concatenate([generator.permutation(rows) for _ in range(_SWAPS)])
    moves = rescale(sample.swapped(rows, names, donors)) - rescale(sample.fitted[rows])
    return np.asarray(moves[np.isfinite(moves)])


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
