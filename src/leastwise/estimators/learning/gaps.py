"""Which gaps have an effect of their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Indices
from leastwise.estimators.learning.variables import Variable
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.frame.ranks import explained_by, rank_bins

# Gaps are explained if another variable's levels, or its bins, tell this share of their variance,
# and leave too few exceptions from which to learn an effect of the gap itself.
_EXPLAINED, _FEWEST_EXCEPTIONS, _BINS, _ROWS_FOR_GAPS = 0.8, 3, 20, 5000


def without_explained_gaps(variables: Sequence[Variable]) -> list[Variable]:
    """Give no effect to a gap where another variable tells which rows have it.

    If four countries always lack a column, whatever sets them apart belongs to those countries. It
    must not move every forecast when that column is blank in a new year.
    """
    rows = slice(0, None, len(variables[0].values) // _ROWS_FOR_GAPS + 1) if variables else slice(0)
    gaps = np.array([variable.gaps[rows] for variable in variables])
    if not len(gappy := np.flatnonzero(gaps.any(axis=-1))):
        return list(variables)
    marks, explained = gaps[gappy].astype(np.float64), np.zeros(len(variables), np.bool_)
    for variable, own in zip(variables, gaps, strict=True):
        if not own.all():  # its own gaps tell nothing, as they may be blank for the same reason
            shares = explained_by(_bins(variable, rows)[~own], marks[:, ~own])
            shares *= marks[:, ~own].sum(axis=1) / marks.sum(axis=1)
            exceptions = (1 - shares) * marks.var(axis=1) * len(own)
            explained[gappy] |= (shares > _EXPLAINED) & (exceptions < _FEWEST_EXCEPTIONS)
    each = zip(variables, explained, strict=True)
    kept = [_with_idle_gaps(one) if mark else one for one, mark in each]
    return [one for one in kept if one.varies]


def _with_idle_gaps(variable: Variable) -> Variable:
    if (levels := variable.levels) is not None:
        levels = replace(levels, values=tuple(v for v in levels.values if v != MISSING_LEVEL))
    return replace(variable, levels=levels, gaps_explained=True)


def _bins(variable: Variable, rows: slice) -> Indices:
    if isinstance(values := variable.values[rows], np.ndarray):
        return rank_bins(values, _BINS)
    return variable.codes[rows] + 1
