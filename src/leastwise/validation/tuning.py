"""Penalised fits, with the strength stated or tuned by validation."""

from dataclasses import dataclass
from functools import partial
from typing import cast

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
from leastwise.moments.sums import FULL, PLAIN, Imprecise, at_needed_precision
from leastwise.passes.scan import Scan, Tally
from leastwise.solvers import penalties
from leastwise.solvers.least_squares import PROMISED_DIGITS, Solution, least_squares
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

    def attempt(precision: int) -> tuple[Sample, Tally, Solution | None, Shrunk]:
        sample, tally = whole_sample(scan, precision, inner)
        refuse_underflow(scan, sample.total)
        # Where least squares is defined, it settles the precision for every strength.
        tall = sample.total.n > 2 * len(scan.recipe.names)
        plain = least_squares(scan.gram(sample.total)) if tall else None
        return sample, tally, plain, shrink(options, sample)

    sample, tally, plain, shrunk = at_needed_precision(attempt, first_precision(scan))
    told = [*notes.on_data(scan, tally)]
    if shrunk.curve is not None:
        rule = "within one standard error of the least" if options.strength == "one-se" else "least"
        told.append(f"The strength was tuned by validation: its held-out error is {rule}.")
        if plain is not None and _ends_early(options, scan.gram(sample.total), shrunk.curve, plain):
            told.append(
                "Even the weakest strength tried fits these rows worse than least squares does, "
                "because some columns are very nearly collinear. Use center() or poly() on "
                "variables that lie far from 0."
            )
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
    residual = gram.with_best_intercept(_final_slopes(options, strength, gram)[None, :])
    rss = float(gram.squares(residual)[0])
    if gram.precision < FULL and gram.blurs(residual, rss, PROMISED_DIGITS):
        raise Imprecise(FULL)
    nothing = np.empty((len(gram), 0))
    solution = Solution(
        residual=dd.extended(residual) if gram.precision else residual,
        whitener=nothing,
        null_space=nothing,
        aliased=np.zeros(len(gram) - 1, np.bool_),
        effects=np.empty(0),
        rss=rss,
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


def _final_slopes(options: Options, strength: float, gram: Gram) -> Floats:
    slopes = _slopes(options, np.array([strength]), gram)[0]
    if gram.precision == PLAIN:
        return cast(Floats, slopes)

    def pull(slopes: Floats) -> Floats:
        products = dd.rounded(gram.times(gram.with_best_intercept(slopes[None, :])))[:-1, 0]
        if gram.intercept:  # which was rounded, so the residuals' mean is not quite zero
            products = (products - products[0] * dd.rounded(gram.values)[0, :-1] / gram.weight)[1:]
        return products / gram.weight

    covariance = gram.centred() / gram.weight
    return penalties.polished(_penalty(options), covariance, strength, slopes, pull)


def _ends_early(options: Options, gram: Gram, curve: Curve, plain: Solution) -> bool:
    """A path is found in float64, which cannot follow the faintest directions of the columns."""
    weakest = gram.with_best_intercept(_slopes(options, curve.complexity[-1:], gram))
    return bool(gram.squares(weakest)[0] > 1.05 * plain.rss + 1e-9 * gram.centred()[-1, -1])
