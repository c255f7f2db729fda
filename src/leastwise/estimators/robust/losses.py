"""From a scan to a model under a loss that resists outliers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.estimators import notes
from leastwise.estimators.least_squares import fit_least_squares
from leastwise.estimators.model import Covariance, Model
from leastwise.estimators.options import Options
from leastwise.estimators.robust.estimate import Estimate
from leastwise.estimators.robust.huber import fit_huber
from leastwise.estimators.robust.quantile import fit_quantile
from leastwise.estimators.robust.whitened_rows import WhitenedRows
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.passes.scan import Scan
from leastwise.solvers.least_squares import Solution
from leastwise.tables.spool import spool


def fit_robust(text: str, scan: Scan, options: Options) -> Model:
    """Least squares settles which columns are aliased, and gives the coordinates and the start."""
    if scan.runner.executor is None:
        scan = replace(scan, table=spool(scan.table))
    start = fit_least_squares(text, scan, options)
    # Between passes come many small products, for which BLAS's threads only wait on each other.
    with blas.one_thread():
        name, estimate = _estimate(scan.after(start.counts), start, options)
    solution, spread = _solution(start, estimate), None
    if estimate.covariance is not None and solution.df_residual:
        spread = Covariance(name, solution.df_residual, estimate.covariance, estimate.inestimable)
    model = replace(start, solution=solution, spread=spread, details=estimate.details)
    return replace(model, notes=(*notes.on_data(scan, start.counts), *_notes(model)))


def _estimate(scan: Scan, start: Model, options: Options) -> tuple[str, Estimate]:
    """Under Huber's loss a weight is a precision; under a quantile's it multiplies the loss."""
    if options.loss == "huber":
        whitened = WhitenedRows(scan, start.moments, start.solution, power=0.5, seed=None)
        return "Huber", fit_huber(whitened, options.delta)
    whitened = WhitenedRows(scan, start.moments, start.solution, power=1.0, seed=options.seed)
    return "nid", fit_quantile(whitened, options.quantile or 0.5)


def _solution(start: Model, estimate: Estimate) -> Solution:
    solution = start.solution
    residual = -dd.matmul(solution.whitener, estimate.effects[:, None])
    residual[-1] = 1.0
    # Beside a huge outlier, effects found as a difference from least squares' would lose digits.
    return replace(solution.with_residual(residual, start.gram), effects=estimate.effects)


def _notes(model: Model) -> Iterator[str]:
    # With some residual left and no count of digits, only the notes on the columns remain.
    yield from notes.on_solution(model.recipe, model.gram, replace(model.solution, rss=np.inf))
    if not model.solution.df_residual or not model.solution.rank:
        return
    if model.spread is None and model.options.loss == "huber":
        yield (
            "There are no standard errors: at least half of the rows lie exactly on the fit."
            if not model.details["scale"]
            else "There are no standard errors: too few rows lie within delta of the fit. Use a "
            'larger delta, which is in the response\'s units, or loss="absolute".'
        )
    elif model.spread is None:
        yield (
            "There are no standard errors: the fits of the neighbouring quantiles coincide, as "
            "they do when the rows are few or many responses are tied."
        )
    elif model.spread.inestimable is not None:
        yield (
            "Some standard errors are missing: the fits of the neighbouring quantiles touch or "
            "cross on all the rows that those estimates rest on, as in a rare level or among ties."
        )
