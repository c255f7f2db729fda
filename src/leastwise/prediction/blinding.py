"""How large each blind spot is: hide a column from the training rows, and see the fit move."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np
import polars as pl
from scipy import special

from leastwise.arrays import Floats, Indices, Mask, as_divisors
from leastwise.design.knots import Knots
from leastwise.design.recipe import Recipe
from leastwise.design.repairs import gaps_in
from leastwise.formula.functions import MISSING, margins_of
from leastwise.formula.syntax import Call, Name, names_in
from leastwise.frame.levels import MISSING_LEVEL, Levels
from leastwise.frame.rows import KnownLabels, Rows
from leastwise.model.parts import term_parts
from leastwise.model.predictor import Predictor
from leastwise.prediction.blind_spots import PROBITS, BlindSpot, BlindSpots, Cause, marks_of
from leastwise.prediction.sample import FittedSample

# So many blind spots keep their shapes and correlations. Lesser ones are normal and independent.
_IN_DETAIL = 40
# With fewer degrees of freedom, an interval for a new level would be too wide to say anything.
_FEWEST_DEGREES = 3
# From so many rows that have a gap, their residuals cap its size, with so many errors to spare.
_FEWEST_GAPS, _SPARE_ERRORS = 10, 1.5

Found = tuple[BlindSpot, Floats, Floats]
"""With its shape, and how far it moves each row."""


def learn_blind_spots(sample: FittedSample, predictor: Predictor) -> BlindSpots:
    """The predictor must take a new level as the average one."""
    parts = _parts(predictor, sample.rows)
    found = [one for kind in (_gaps, _levels, _absorbed) for one in kind(sample, predictor, parts)]
    found.sort(key=lambda one: (-one[0].size, one[0].column, one[0].cause))
    leading = found[:_IN_DETAIL]
    shapes = np.reshape([shape for _, shape, _ in leading], (len(leading), len(PROBITS)))
    moves = np.reshape([moves for _, _, moves in leading], (len(leading), len(sample.rows)))
    moves /= as_divisors(np.linalg.norm(moves, axis=1))[:, None]
    correlations = moves @ moves.T
    np.fill_diagonal(correlations, 1.0)
    return BlindSpots([spot for spot, _, _ in found], shapes, correlations)


def _gaps(sample: FittedSample, predictor: Predictor, parts: Sequence[Floats]) -> Iterator[Found]:
    """A gap's size is the root mean square of a prediction less the same one with that gap.

    Where a gap has an effect of its own, that takes up the mean, and only the spread is left.
    """
    recipe, rows = predictor.recipe, sample.rows
    names = [name for name in recipe.formula.predictors if name in recipe.optional]
    gaps, with_effects = {name: gaps_in(rows, name) for name in names}, _with_gap_effects(recipe)
    complete = ~np.any([*gaps.values()], axis=0)
    for name, moves in _moves(predictor, rows, parts, names, _with_gaps).items():
        if (known := ~gaps[name]).any() and name in with_effects:
            moves = (moves - moves[known].mean()) * known
        size = float(np.sqrt(np.sum(moves**2) / max(known.sum(), 1)))
        quantiles = np.quantile(moves[known], special.ndtr(PROBITS)) if size else PROBITS
        shape = quantiles / (size or 1.0)
        if name in with_effects and gaps[name].sum() >= _FEWEST_GAPS:
            # A gap may hide nothing, as when a house has no garage whose age could be known.
            others = complete if complete.sum() >= _FEWEST_GAPS else known
            excess, error = _excess(sample, gaps[name], others)
            size = min(size, np.sqrt(excess + _SPARE_ERRORS * error))
        yield BlindSpot(name, Cause.GAP, float(size), float(gaps[name].mean())), shape, moves


def _levels(sample: FittedSample, predictor: Predictor, parts: Sequence[Floats]) -> Iterator[Found]:
    recipe, rows = predictor.recipe, sample.rows
    marks = marks_of(recipe, rows)
    # A shrunk effect varies less than the true one, by the error that is left in it.
    errors = sample.standardised**2 * sample.leverages / rows.weights_or_ones
    shrunk = np.nansum(errors) / max(int(np.isfinite(errors).sum()), 1)
    for factor, moves in _moves_by_factor(predictor, rows, parts):
        name, known = recipe.column_factors[factor]
        codes = np.where(gaps_in(rows, name), -1, rows.codes(known, name))
        variance, levels = _between_levels(codes, moves)
        if name in recipe.formula.only_smoothed and np.isfinite(shrunk):
            variance += shrunk
        # Rows whose labels were too rare to keep were fitted as new levels, and so show their miss.
        if (rare := marks.get((factor, Cause.LEVEL))) is not None:
            excess, rares = _excess(sample, rare, ~rare)[0], int(rare.sum())
            variance, levels = (
                (levels * variance + rares * excess) / (levels + rares),
                levels + rares,
            )
        share = np.mean(rare) if rare is not None else _share_alone(codes, sample)
        yield _new_level(factor, Cause.LEVEL, variance, levels, float(share), moves)


def _moves_by_factor(
    predictor: Predictor, rows: Rows, parts: Sequence[Floats]
) -> Iterator[tuple[str, Floats]]:
    """A text and its first word are hidden apart, since a new car may be of a known make."""
    by_words: dict[int, dict[str, str]] = {}
    for factor, (name, levels) in predictor.recipe.column_factors.items():
        by_words.setdefault(levels.words, {})[name] = factor
    for words, factors in by_words.items():
        moves = _moves(predictor, rows, parts, list(factors), partial(_WithNewLevels, words))
        yield from ((factors[name], own) for name, own in moves.items())


def _absorbed(
    sample: FittedSample, predictor: Predictor, parts: Sequence[Floats]
) -> Iterator[Found]:
    """An absorbed factor's part is centred already, on the level that a new one is given."""
    recipe, rows = predictor.recipe, sample.rows
    for index, moves in zip(recipe.absorbed, parts[len(recipe.layout.terms) :], strict=False):
        variance, levels = _between_levels(codes := index.codes(rows), moves)
        name, share = ":".join(index.names), _share_alone(codes, sample)
        yield _new_level(name, Cause.ABSORBED_LEVEL, variance, levels, share, moves)


def _new_level(
    name: str, cause: Cause, variance: float, levels: int, share: float, moves: Floats
) -> Found:
    """One more level is one more draw from a normal whose mean and spread are estimated.

    With v the mean square of k centred levels, that is √(v (k + 1)/(k - 1)) times t on k - 1.
    """
    degrees = max(levels - 1, _FEWEST_DEGREES)
    size = float(np.sqrt(variance * (degrees + 2) / degrees))
    return (
        BlindSpot(name, cause, size, share),
        special.stdtrit(degrees, special.ndtr(PROBITS)),
        moves,
    )


def _between_levels(codes: Indices, moves: Floats) -> tuple[float, int]:
    """Return the mean square with each level counted once, and how many levels there are."""
    counts = np.bincount(codes[codes >= 0])
    squares = np.bincount(codes[codes >= 0], moves[codes >= 0] ** 2)
    each = squares[counts > 0] / counts[counts > 0]
    return float(each.sum() / max(len(each), 1)), len(each)


def _share_alone(codes: Indices, sample: FittedSample) -> float:
    """Good and Turing: new levels come as often as levels that were seen once."""
    alone = np.count_nonzero(np.bincount(codes[codes >= 0]) == 1)
    return alone / max(sample.model.n, len(codes))


def _excess(sample: FittedSample, some: Mask, others: Mask) -> tuple[float, float]:
    """Return how much more some rows' residuals vary than others', and its standard error."""
    squares = sample.standardised**2 / sample.rows.weights_or_ones
    groups = [squares[marks & np.isfinite(squares)] for marks in (some, others)]
    if not all(map(len, groups)):
        return 0.0, np.inf
    error = np.sqrt(sum(group.var() / len(group) for group in groups))
    return max(float(groups[0].mean() - groups[1].mean()), 0.0), float(error)


def _moves(
    predictor: Predictor,
    rows: Rows,
    parts: Sequence[Floats],
    hidden: Sequence[str],
    hide: Callable[[Rows, Collection[str]], Rows],
) -> dict[str, Floats]:
    """Return how far each row's prediction falls when each of some columns is hidden."""
    terms = [names_in(*term.variables) for term in predictor.recipe.layout.terms]
    moves = {name: np.zeros(len(rows)) for name in hidden}
    for names in _sharing_no_term(hidden, terms):
        blind = _parts(predictor, hide(rows, names))
        for term, before, after in zip(terms, parts, blind, strict=False):
            for name in names.intersection(term):
                moves[name] += before - after
    return moves


def _parts(predictor: Predictor, rows: Rows) -> list[Floats]:
    each = term_parts(predictor, predictor.columns(rows, response=False))
    return [np.nan_to_num(part) for _, _, part in each]


def _sharing_no_term(names: Sequence[str], terms: Sequence[Sequence[str]]) -> list[set[str]]:
    """Divide columns into a few sets, each of which can be hidden at once."""
    neighbours: dict[str, set[str]] = {}
    for term in terms:
        for name in term:
            neighbours.setdefault(name, set()).update(term)
    sets: dict[int, set[str]] = {}
    for name in names:
        others = neighbours.get(name, set())
        free = next(place for place in count() if others.isdisjoint(sets.get(place, ())))
        sets.setdefault(free, set()).add(name)
    return list(sets.values())


def _with_gaps(rows: Rows, names: Collection[str]) -> Rows:
    blanks = {name: rows.series(name).clear(len(rows)) for name in names}
    return Rows.of_frame(pl.DataFrame(rows.frame().to_dict() | blanks))


class _WithNewLevels(Rows):
    """Some columns keep their values, which an expression may need, but match no level."""

    def __init__(self, words: int, rows: Rows, names: Collection[str]) -> None:
        super().__init__(rows.batch, rows.kept)
        self.words, self.hidden = words, names

    def codes(self, known: KnownLabels, *names: str) -> Indices:
        if isinstance(known, Levels) and known.words == self.words and names[0] in self.hidden:
            return np.full(len(self), -1)
        return super().codes(known, *names)


def _with_gap_effects(recipe: Recipe) -> set[str]:
    """Return the columns in which a gap has an effect of its own."""
    names = {n for n, levels in recipe.factor_columns.items() if MISSING_LEVEL in levels.values}
    for term in recipe.layout.terms:
        match term.variables:
            case (Call(function=function, arguments=(Name(name=name),)),) if function == MISSING:
                names.add(name)
            case (node,) if term.smooth is not None:
                for side, margin in zip(margins_of(node), term.smooth.margins, strict=True):
                    if isinstance(margin, Knots) and margin.gap:
                        names.update(names_in(side))
    return names
