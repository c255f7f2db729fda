"""A model of the size of residuals: a gamma regression with a log link, by Fisher's scoring.

Numbers get curves, which are penalised as any smooth is. Levels get shifts from a prior of any
shape, since a normal one would shrink away the one noisy level among many quiet ones.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.knots import Knots, ValueSample
from leastwise.design.smooths import Smooth, margin_groups
from leastwise.estimators.learning.additive import Additive, Block
from leastwise.frame.rows import Rows
from leastwise.prediction.scatter import BrokenLine, SizeModel
from leastwise.prediction.screening import WILD, Candidate, typical_size
from leastwise.solvers import evidence

# Columns are screened twice, as one may hide another, and each time so many may come in.
_ROUNDS, _MOST_ADDED, _STEPS = 2, 10, 6
# A column comes in at this p-value, or less where that many would come in by chance.
_P_VALUE, _BY_CHANCE = 0.02, 0.2
# A smaller gain in the loss often comes by chance, and is not worth the noise that it adds.
_LEAST_GAIN = 2.0
_FEWEST_ROWS, _SMALLEST, _MOST_KNOTS = 25, 1e-3, 12
# The residuals of a smaller level mirror each other, since they nearly sum to zero.
_FEWEST_IN_LEVEL = 5
_SHIFTS = np.linspace(-7, 5, 301)
_FIRST_GUESS = np.exp(-2 * abs(_SHIFTS)) / np.exp(-2 * abs(_SHIFTS)).sum()


def cross_fitted(
    sizes: Floats,
    predictions: Floats,
    rows: Rows,
    candidates: Mapping[str, Candidate],
    folds: Indices,
) -> tuple[SizeModel, Floats]:
    """Return a model, and the size that each row is given by one that never saw its fold.

    The model is a constant, unless the full one predicts those folds better.
    """
    size = typical_size(sizes)
    if size and len(sizes) >= _FEWEST_ROWS and np.ptp(folds):
        held_out = np.empty(len(sizes))
        for fold in np.unique(folds):
            own, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            theirs = {name: one.take(others) for name, one in candidates.items()}
            model = _fitted(sizes[others], size, predictions[others], theirs)
            held_out[own] = model.sizes(rows.take(own), predictions[own])
        if _loss(sizes, held_out) < _loss(sizes, size) - _LEAST_GAIN:
            return _fitted(sizes, size, predictions, candidates), held_out
    constant = BrokenLine(np.zeros(1), np.log([size or 1.0]))
    return SizeModel(by_prediction=constant), np.full(len(sizes), size or 1.0)


def _loss(sizes: Floats, expected: Floats | float) -> float:
    """Return the gamma's loss, which grows only slowly once a residual is wild."""
    ratios = sizes / expected
    beyond = WILD * np.log(np.maximum(ratios / WILD, 1.0))
    return float(np.sum(np.log(expected) + np.minimum(ratios, WILD) + beyond))


def _fitted(
    sizes: Floats, unit: float, predictions: Floats, candidates: Mapping[str, Candidate]
) -> SizeModel:
    sizes, logs = np.maximum(sizes / unit, _SMALLEST), np.zeros(len(sizes))
    numbers: dict[str, Floats] = {}
    factors: dict[str, _Shifts] = {}
    curves = None
    for _ in range(_ROUNDS):
        others = {n: one for n, one in candidates.items() if n not in numbers and n not in factors}
        added = _screened(_ratios(sizes, logs), others)
        if curves is not None and not added:
            break
        for name, candidate in added.items():
            if isinstance(candidate.values, pl.Series):
                factors[name] = _Shifts(candidate.values, candidate.bins)
            else:
                numbers[name] = candidate.values
        curves = _Curves([predictions, *numbers.values()], curves)
        parts: list[_Shifts | _Curves] = [*factors.values(), curves]
        for part in parts * _STEPS:
            logs -= part.logs
            part.update(_ratios(sizes, logs + part.logs))
            logs += part.logs
    assert curves is not None
    first, *further = curves.lines(np.log(unit))
    lines = dict(zip(numbers, further, strict=True))
    otherwise = {name: _pooled(line(numbers[name])) for name, line in lines.items()}
    return SizeModel(
        by_prediction=first,
        by_number=lines,
        by_level={name: factor.by_label() for name, factor in factors.items()},
        otherwise=otherwise | {name: factor.otherwise for name, factor in factors.items()},
        limits=(float(np.log(unit) + logs.min()), float(np.log(unit) + logs.max())),
    )


def _ratios(sizes: Floats, logs: Floats) -> Floats:
    return np.minimum(sizes / np.exp(logs), WILD)


def _screened(ratios: Floats, candidates: Mapping[str, Candidate]) -> dict[str, Candidate]:
    p_values = {name: one.tested(ratios, _FEWEST_IN_LEVEL)[0] for name, one in candidates.items()}
    threshold = min(_P_VALUE, _BY_CHANCE / max(len(candidates), 1))
    names = sorted(p_values, key=p_values.__getitem__)[:_MOST_ADDED]
    return {name: candidates[name] for name in names if p_values[name] < threshold}


def _pooled(logs: Floats) -> float:
    """Return the logarithm of the root mean square size, for a row that could be any of these."""
    return float(np.log(np.mean(np.exp(2 * logs))) / 2)


class _Curves:
    """A constant, and a curve in each of some numbers."""

    def __init__(self, numbers: list[Floats], before: "_Curves | None") -> None:
        ones = np.ones(len(numbers[0]))
        self.knots = [_knots(values) for values in numbers]
        blocks = [
            Block.of((), Smooth((knots,)), margin_groups(knots, values), ones)
            for knots, values in zip(self.knots, numbers, strict=True)
            if len(knots) > 1
        ]
        self.model = Additive.constant(ones).plus(blocks)
        self.strengths = np.full(len(self.model.variances.pools), 0.03)
        self.logs: Floats = 0 * ones if before is None else before.logs

    def update(self, ratios: Floats) -> None:
        products, variances = self.model.products(self.logs + ratios - 1), self.model.variances
        first = evidence.posterior(products, variances, self.strengths)
        self.posterior = evidence.maximise(products, variances, first, 2, 0.1)
        self.strengths, self.logs = self.posterior.strengths, self.model.fitted(self.posterior.mean)

    def lines(self, added: float) -> list[BrokenLine]:
        """The first takes the constant, and what is to be added to it."""
        mean, lines = self.posterior.mean, []
        terms = zip(self.model.blocks[1:], self.model.spans[1:], strict=True)
        for knots in self.knots:
            values = np.zeros(1)
            if len(knots) > 1:
                block, span = next(terms)
                values = block.values(mean[span])
            lines.append(BrokenLine(np.array(knots.values), values))
        return [BrokenLine(lines[0].knots, lines[0].values + mean[0] + added), *lines[1:]]


def _knots(numbers: Floats) -> Knots:
    """A curve is flat over the outermost rows, which would otherwise set its ends alone."""
    known = np.sort(numbers[np.isfinite(numbers)])
    tail = min(max(len(known) // 200, 2), len(known) // 4)
    inner = known.clip(known[tail], known[-1 - tail]) if len(known) else known
    sample = ValueSample.of(inner)
    few = len(sample.values) <= _MOST_KNOTS
    return sample.knots(_MOST_KNOTS if few else int(np.clip(len(known) ** 0.3, 3, _MOST_KNOTS)))


class _Shifts:
    """A shift for each level, as its posterior mean under a prior that EM finds on a grid."""

    def __init__(self, labels: pl.Series, bins: Indices) -> None:
        _, firsts, codes, counts = np.unique(
            bins, return_index=True, return_inverse=True, return_counts=True
        )
        common = counts >= _FEWEST_IN_LEVEL
        self.labels, self.counts, self.known = labels[firsts[common]], counts[common], common[codes]
        self.codes = (common.cumsum() - 1)[codes[self.known]]
        self.prior, self.logs = _FIRST_GUESS, np.zeros(len(bins))

    def update(self, ratios: Floats) -> None:
        totals = np.bincount(self.codes, (ratios * np.exp(self.logs))[self.known])
        losses = np.outer(self.counts, _SHIFTS) + np.outer(totals, np.exp(-_SHIFTS))
        gamma_shape = ratios.mean() ** 2 / max(ratios.var(), 0.01)
        likelihoods = np.exp(gamma_shape * (losses.min(axis=1)[:, None] - losses))
        for _ in range(5):
            levels = self.prior * ((1 / (likelihoods @ self.prior)) @ likelihoods)
            self.prior = (levels + _FIRST_GUESS) / (len(totals) + 1)
        means = likelihoods @ (self.prior * np.exp(_SHIFTS)) / (likelihoods @ self.prior)
        self.shifts = np.log(means)
        self.otherwise = _pooled(self.shifts)
        self.logs = np.full(len(self.known), self.otherwise)
        self.logs[self.known] = self.shifts[self.codes]

    def by_label(self) -> dict[str, float]:
        return dict(zip(self.labels, self.shifts.tolist(), strict=True))
