"""Straight lines for a table with too many columns for curves: the lasso or ridge, as folds say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, spans_of
from leastwise.design.knots import Knots
from leastwise.design.smooths import Margin, Smooth
from leastwise.estimators.learning import constants, scales
from leastwise.estimators.learning.criterion import deviance
from leastwise.estimators.learning.form import Form, LearntTerm
from leastwise.estimators.learning.scales import Scale
from leastwise.estimators.learning.variables import Variable
from leastwise.moments.packed import Packed
from leastwise.solvers import penalties
from leastwise.solvers.penalties import Penalty
from leastwise.solvers.wide_table import WideTable

_RIDGE, _LASSO = Penalty("ridge"), Penalty("lasso")


@dataclass(frozen=True)
class _Trial:
    scale: Scale
    table: WideTable
    penalty: Penalty
    strengths: Floats
    """Down to the best."""
    held_out: Floats

    @classmethod
    def of(cls, scale: Scale, table: WideTable, penalty: Penalty, folds: Indices) -> "_Trial":
        strengths = penalties.strengths(penalty, table, table.n, constants.WIDE_STRENGTHS)
        held_out = np.zeros((len(strengths), len(folds)))
        for fold in np.unique(folds):
            if (training := table.only(folds != fold)).n:
                held_out[:, folds == fold] = _fitted(
                    training, penalties.path(penalty, training, strengths), folds == fold
                )
        best = int(((held_out - table.response) ** 2 @ table.weights).argmin())
        return cls(scale, table, penalty, strengths[: best + 1], held_out[best])

    @property
    def deviations(self) -> Floats:
        residuals = (self.scale.values - self.held_out) * np.sqrt(self.table.weights)
        return residuals / scales.deviation(residuals, self.scale)


def shrunk_lines(
    variables: Sequence[Variable],
    offered: Sequence[Scale],
    weights: Floats,
    folds: Indices,
    stop: Callable[[], bool],
) -> Form:
    margins = [variable.line() for variable in variables]
    parts = [_columns(*pair) for pair in zip(variables, margins, strict=True)]
    columns = np.vstack(parts)
    zeros = np.zeros(len(columns))
    trials: list[_Trial] = []
    for scale in offered:
        if trials and stop():
            break
        # Held-out residuals cannot single out a wild row that is in the other folds' training.
        size = scales.deviation(scale.values, scale)
        tame = weights * ~scales.is_wild(scale.values / size)
        table = WideTable(columns, scale.values, tame, True, zeros, zeros)
        trials.append(_Trial.of(scale, table, _RIDGE, folds))
    unused = np.all([trial.table.weights == 0 for trial in trials], axis=0)

    def cost(trial: _Trial) -> float:
        return deviance(trial.scale, trial.held_out, weights * ~unused)

    best = min(trials, key=cost)
    wild = (best.table.weights == 0) | scales.is_wild(best.deviations)
    table = replace(best.table, weights=weights * ~wild)
    if (table.weights != best.table.weights).any():
        best = _Trial.of(best.scale, table, _RIDGE, folds)
    if not stop():
        lasso = _Trial.of(best.scale, table, _LASSO, folds)
        best = lasso if cost(lasso) < cost(best) + constants.RIDGE_COST else best

    spans, signs = spans_of([len(part) for part in parts]), np.zeros(len(columns))
    signs[[span.start for span in spans]] = [one.sign for one in variables]
    slopes = penalties.path(best.penalty, table, best.strengths)[-1]
    while (contrary := slopes * signs < 0).any():
        table = replace(table, columns=table.columns * ~contrary[:, None])
        slopes = penalties.path(best.penalty, table, best.strengths)[-1]
    terms = [
        LearntTerm(
            (variable,),
            Smooth((margin,)),
            _at_cells(margin, slopes[span]),
            float(np.count_nonzero(slopes[span])),
        )
        for variable, margin, span in zip(variables, margins, spans, strict=True)
        if slopes[span].any()
    ]
    constant = table.means[-1] - slopes @ table.means[:-1]
    return Form(best.scale, constant, terms, True, wild, ~wild, wide=True)


def _fitted(table: WideTable, slopes: Floats, rows: Mask) -> Floats:
    return np.asarray(table.means[-1] + slopes @ (table.columns[:, rows] - table.means[:-1, None]))


def _columns(variable: Variable, margin: Margin) -> Floats:
    """Return centred indicators, or a line as its distance from the middle, and its gaps."""
    if not isinstance(margin, Knots):
        indicators = Packed.of_groups(variable.groups(margin)).as_dense()
        return np.asarray(indicators - indicators.mean(axis=0))  # so a new level is their average
    assert isinstance(variable.values, np.ndarray)
    gaps, low, high = np.isnan(variable.values), margin.values[0], margin.values[-1]
    line = np.where(gaps, 0.0, variable.values.clip(low, high) - (low + high) / 2)
    return np.array([line, gaps][: 1 + margin.gap])


def _at_cells(margin: Margin, slopes: Floats) -> Floats:
    if not isinstance(margin, Knots):
        return np.asarray(slopes - slopes.mean())
    return np.append(slopes[0] * (np.array(margin.values) - np.mean(margin.values)), slopes[1:])
