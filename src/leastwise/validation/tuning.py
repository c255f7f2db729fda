"""Penalised fits, with the strength stated or tuned by validation."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.fitting import notes
from leastwise.fitting.estimate import first_precision, refuse_underflow
from leastwise.fitting.model import Curve, Model
from leastwise.fitting.options import Options
from leastwise.inference.results import frame
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.moments.gram import Gram
from leastwise.passes.scan import Scan
from leastwise.solvers import penalties
from leastwise.solvers.least_squares import Solution
from leastwise.validation.curves import simplest_within, validation_curve
from leastwise.validation.folds import Dealer, Folds
from leastwise.validation.samples import Sample, whole_sample


@dataclass(frozen=True)
class Shrunk:
    solution: Solution
    strength: float
    curve: Curve | None


def tuning_folds(dealer: Dealer, options: Options) -> Folds | None:
    return dealer.tuning(options.tuning_folds, options.seed) if options.tuned else None


def fit_penalised(text: str, scan: Scan, options: Options) -> Model:
    inner = tuning_folds(Dealer(scan.table, scan.runner, options.grouping), options)
    sample, tally = whole_sample(scan, first_precision(scan), inner)
    refuse_underflow(scan, sample.total)
    shrunk = shrink(options, sample)
    told = [*notes.on_data(scan, tally)]
    if shrunk.curve is not None:
        rule = "within one standard error of the least" if options.strength == "one-se" else "least"
        told.append(f"The strength was tuned by validation: its held-out error is {rule}.")
    told.append(
        "Penalised estimates are biased on purpose, and have no standard errors or p-values."
    )
    return Model(
        text,
        scan.recipe,
        scan.screen,
        options,
        sample.total,
        tally,
        shrunk.solution,
        spread=None,
        notes=tuple(told),
        details={"strength": shrunk.strength},
        curve=shrunk.curve,
    )


def shrink(options: Options, sample: Sample) -> Shrunk:
    """Each training set, inner ones too, is standardised by its own rows."""
    gram = sample.scan.gram(sample.total)
    curve = None
    if isinstance(options.strength, str | None):
        strengths = _strengths(options, gram)
        curve = validation_curve(sample, strengths, partial(_slopes, options, strengths))
        strength = float(strengths[simplest_within(curve, options.strength == "one-se")])
    else:
        strength = float(options.strength)
    residual = gram.with_best_intercept(_slopes(options, np.array([strength]), gram))
    nothing = np.empty((len(gram), 0))
    solution = Solution(
        residual=dd.extended(residual) if gram.precision else residual,
        whitener=nothing,
        null_space=nothing,
        aliased=np.zeros(len(gram) - 1, np.bool_),
        effects=np.empty(0),
        rss=float(gram.squares(residual)[0]),
        n=gram.n,
        shift=gram.traits.shift,
        digits=None,
    )
    return Shrunk(solution, strength, curve)


def path_table(model: Model) -> pl.DataFrame:
    strengths, slopes = _path(model)
    names = model.recipe.names[model.gram.intercept :]
    deviations = np.sqrt(model.gram.centred().diagonal()[:-1] / model.moments.weight)
    return frame(
        {
            "strength": np.repeat(strengths, len(names)),
            "term": pl.Series(list(names) * len(strengths), dtype=pl.String),
            "estimate": slopes.ravel(),
            "standardized": (slopes * deviations).ravel(),
        }
    )


def curve_table(model: Model) -> pl.DataFrame:
    (strengths, slopes), gram, curve = _path(model), model.gram, model.curve
    untuned = np.full(len(strengths), np.nan)
    return frame(
        {
            "strength": strengths,
            "size": np.count_nonzero(slopes, axis=1),
            "training_mse": gram.squares(gram.with_best_intercept(slopes)) / model.moments.weight,
            "validation_mse": untuned if curve is None else curve.mse,
            "std_error": untuned if curve is None else curve.std_error,
        }
    )


def _path(model: Model) -> tuple[Floats, Floats]:
    if model.options.penalty is None:
        raise LeastwiseError(
            'only a penalised fit has a path of strengths; fit with penalty="lasso".'
        )
    strengths = model.curve.complexity if model.curve else _strengths(model.options, model.gram)
    return strengths, _slopes(model.options, strengths, model.gram)


def _penalty(options: Options) -> penalties.Penalty:
    mix = 0.5 if options.mix is None else options.mix
    return penalties.Penalty(str(options.penalty), mix, options.standardize is not False)


def _strengths(options: Options, gram: Gram) -> Floats:
    return penalties.strengths(_penalty(options), gram.centred() / gram.weight, gram.n)


def _slopes(options: Options, strengths: Floats, gram: Gram) -> Floats:
    with blas.threads_for(len(gram)):
        return penalties.path(_penalty(options), gram.centred() / gram.weight, strengths)
