"""Penalised fits, with the strength stated or tuned by validation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators import notes
from leastwise.estimators.least_squares import first_precision, refuse_underflow
from leastwise.estimators.model import Curve, Model
from leastwise.estimators.options import Options
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL, PLAIN, Imprecise, at_needed_precision
from leastwise.passes.folds import FoldMaker, Folds
from leastwise.passes.scan import RowCounts, Scan
from leastwise.passes.training import Sample, whole_sample
from leastwise.solvers import penalties
from leastwise.solvers.least_squares import PROMISED_DIGITS, Solution, least_squares
from leastwise.validation.curves import simplest_within, validation_curve

_REMEDY = f"some {notes.COLLINEAR}"


@dataclass(frozen=True)
class Shrunk:
    solution: Solution
    strength: float
    curve: Curve | None
    optimal: bool


def tuning_folds(fold_maker: FoldMaker, options: Options) -> Folds | None:
    return fold_maker.tuning(options.tuning_folds, options.seed) if options.tuned else None


def fit_penalised(text: str, scan: Scan, options: Options) -> Model:
    inner = tuning_folds(FoldMaker(scan.table, scan.runner, options.grouping), options)

    def attempt(precision: int) -> tuple[Sample, RowCounts, Solution | None, Shrunk]:
        sample, counts = whole_sample(scan, precision, inner)
        refuse_underflow(scan, sample.total)
        # Where least squares is defined, it settles the precision for every strength.
        tall = sample.total.n > 2 * len(scan.recipe.names)
        plain = least_squares(scan.gram(sample.total)) if tall else None
        return sample, counts, plain, shrink(options, sample)

    sample, counts, plain, shrunk = at_needed_precision(attempt, first_precision(scan))
    told = [*notes.on_data(scan, counts)]
    if shrunk.curve is not None:
        rule = "within one standard error of the least" if options.strength == "one-se" else "least"
        told.append(f"The strength was tuned by validation: its held-out error is {rule}.")
        if plain is not None and _ends_early(options, scan.gram(sample.total), shrunk.curve, plain):
            told.append(f"Even the weakest strength tried fits worse than least squares: {_REMEDY}")
    if not shrunk.optimal:
        told.append(f"No digit of the separate estimates can be vouched for: {_REMEDY}")
    told.append(
        "Penalised estimates are biased on purpose, and have no standard errors or p-values."
    )
    return Model(
        text,
        scan.recipe,
        scan.row_filter,
        options,
        sample.total,
        counts,
        shrunk.solution,
        spread=None,
        notes=tuple(told),
        details={"strength": shrunk.strength},
        curve=shrunk.curve,
    )


def shrink(options: Options, sample: Sample) -> Shrunk:
    """Each training set, inner ones too, is standardised by its own rows."""
    with blas.threads_for(len(sample.scan.recipe.names)):
        return _shrink(options, sample)


def _shrink(options: Options, sample: Sample) -> Shrunk:
    gram = sample.scan.gram(sample.total)
    curve = None
    if isinstance(options.strength, str | None):
        strengths = strengths_for(options, gram)
        curve = validation_curve(sample, strengths, partial(slopes_along, options, strengths))
        strength = float(strengths[simplest_within(curve, options.strength == "one-se")])
    else:
        strength = float(options.strength)
    slopes = slopes_along(options, np.array([strength]), gram)[0]
    exact = slopes if gram.precision == PLAIN else _polished(options, strength, gram, slopes)
    residual = gram.with_best_intercept((slopes if exact is None else exact)[None, :])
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
    return Shrunk(solution, strength, curve, optimal=exact is not None)


def _penalty(options: Options) -> penalties.Penalty:
    mix = 0.5 if options.mix is None else options.mix
    return penalties.Penalty(str(options.penalty), mix, options.standardize is not False)


def strengths_for(options: Options, gram: Gram) -> Floats:
    return penalties.strengths(_penalty(options), gram.centred() / gram.weight, gram.n)


def slopes_along(options: Options, strengths: Floats, gram: Gram) -> Floats:
    return penalties.path(_penalty(options), gram.centred() / gram.weight, strengths)


def _polished(options: Options, strength: float, gram: Gram, slopes: Floats) -> Floats | None:
    def pull(slopes: Floats) -> Floats:
        products = dd.rounded(gram.times(gram.with_best_intercept(slopes[None, :])))[:-1, 0]
        if gram.intercept:  # which was rounded, so the residuals' mean is not quite zero
            products = (products - products[0] * dd.rounded(gram.values)[0, :-1] / gram.weight)[1:]
        return products / gram.weight

    covariance = gram.centred() / gram.weight
    return penalties.polished(_penalty(options), covariance, strength, slopes, pull)


def _ends_early(options: Options, gram: Gram, curve: Curve, plain: Solution) -> bool:
    """A path is found in float64, which cannot follow the faintest directions of the columns."""
    with blas.threads_for(len(gram)):
        weakest = gram.with_best_intercept(slopes_along(options, curve.complexity[-1:], gram))
        rss = gram.squares(weakest)[0]
    return bool(rss > 1.05 * plain.rss + 1e-9 * gram.centred()[-1, -1])
