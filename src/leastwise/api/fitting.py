"""The calls that fit models, and compare them."""

from dataclasses import replace
from typing import Any, Never

import polars as pl

from leastwise.api.fit import Fit
from leastwise.api.given_values import with_values
from leastwise.api.training_data import TrainingData
from leastwise.design.request import Request
from leastwise.display.frames import readable
from leastwise.display.progress import watching
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.estimators.choice import estimator_for
from leastwise.estimators.estimate import Estimator
from leastwise.estimators.model import Model
from leastwise.estimators.options import Options
from leastwise.inference import comparison
from leastwise.inference.covariances.choice import with_stated_errors
from leastwise.moments import blas
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.training import TrainingSet
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source


def fit(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    gaps: str | None = None,
    errors: str | None = None,
    lags: int | None = None,
    cluster: Any = None,
    loss: str = "squared",
    delta: float | None = None,
    quantile: float | None = None,
    penalty: str | None = None,
    strength: float | str | None = None,
    mix: float | None = None,
    standardize: bool | None = None,
    tuning_folds: int | str | None = None,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    executor: Any = None,
    progress: bool | Progress | None = None,
    **unknown: Never,
) -> Fit:
    """Fit a formula, such as "y ~ x + x^2 + g", to a table of any size.

    Args:
        data: a path, a glob, a folder or a list of paths; a Polars, pandas or Arrow table; a
            mapping of names to arrays; or the result of `table` or `split`.
        weights: a column of precisions. A row of weight 0 is not counted. Here and in `cluster`,
            `groups` and `time`, a column is given by its name or by its values.
        gaps: "drop" (the default) leaves out a row with a gap. With "fill", a number takes its
            training median and an indicator, and a factor the level "(missing)". Filling biases the
            estimates, so a fit that filled a gap has no standard errors.
        errors: "classical" (the default); "HC0" to "HC3" for non-constant variance; "HAC" for
            serial correlation too; with `cluster`, "jackknife" (the default) or "CR1".
        lags: how far apart rows may correlate under "HAC". By default it grows with the rows.
        cluster: a column of labels, or several, for errors that allow correlation within each.
        loss: "squared", "huber", "absolute" (the median) or "quantile".
        delta: where Huber's loss turns linear, in the response's units. By default it is estimated.
        quantile: between 0 and 1, for `loss="quantile"`.
        penalty: "lasso", "ridge" or "elastic-net".
        strength: a number, or "best" (the default) or "one-se" to tune it by validation.
        mix: the lasso's share of an elastic net; 0.5 by default.
        standardize: whether the penalty sees columns of unit deviation; True by default.
        tuning_folds: how many folds tune the strength (10), "loo", or a column of fold labels.
        groups: a column whose rows stay together in every fold; by default, `cluster`.
        time: a column of dates or numbers: in every fold, rows are predicted from earlier ones.
        seed: fixes the folds.
        executor: a `dask.distributed.Client`, whose workers then read the rows.
        progress: True shows a bar for work over a second; or a function of (what, done, total).
    """
    source, columns = with_values(
        data, {"weights": weights, "cluster": cluster, "groups": groups, "time": time}
    )
    options = Options.of(
        **columns,
        gaps=gaps,
        errors=errors,
        lags=lags,
        loss=loss,
        delta=delta,
        quantile=quantile,
        penalty=penalty,
        strength=strength,
        mix=mix,
        standardize=standardize,
        tuning_folds=tuning_folds,
        seed=seed,
        **unknown,
    )
    request = options.request(formula, source, options.labels())
    estimator = estimator_for(options, request.formula)
    return fit_with(estimator, formula, request, source, options, executor, progress)


def fit_with(
    estimator: Estimator,
    formula: str,
    request: Request,
    source: Source,
    options: Options,
    executor: Any = None,
    progress: bool | Progress | None = None,
) -> Fit:
    """Fit by any estimator."""
    with watching(progress) as callback:
        scan = learn_recipe(request, source.read(request.wanted), Runner(executor, callback))
        rows = TrainingSet.of(scan, options.fold_rule)
        return fitted(estimator, formula, rows, source, options, progress)


def fitted(
    estimator: Estimator,
    formula: str,
    rows: TrainingSet,
    source: Source,
    options: Options,
    progress: bool | Progress | None,
) -> Fit:
    table = rows.whole.table  # an estimator may swap it for a temporary copy
    estimate, rows = driver.run(estimator, rows)
    model = Model.of(formula, options, estimator, estimate, rows)
    with blas.threads_for(len(model.recipe.names)):
        model = with_stated_errors(model, model.own_rows(rows.whole))
    return Fit(model, TrainingData(source, replace(rows.whole, table=table), progress))


def compare(*fits: Fit, data: Any = None) -> pl.DataFrame:
    """Return a row for each fit: `formula, df_residual, rss, aic, bic, f, p_value`.

    `f` tests each fit against the row above where one is nested in the other, under the larger
    one's errors. The fits must have the same rows and weights. The likelihoods of a column and its
    logarithm are put on the column's own scale. Loaded models need their training `data`.
    """
    if len(fits) < 2 or not all(isinstance(one, Fit) for one in fits):
        raise LeastwiseError("compare takes two or more fits, as compare(small, large).")
    source = None if data is None else open_source(data)
    models = [comparison.Fitted(one._model, one._rows(source)) for one in fits]
    return readable(comparison.compare(models))
