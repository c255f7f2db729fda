"""The calls that fit models, and compare them."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from leastwise.api.arguments import request_for, with_values
from leastwise.api.fit import Fit
from leastwise.design.request import Request
from leastwise.display.frames import readable
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.estimators.choice import estimator_for
from leastwise.estimators.least_squares import LeastSquares
from leastwise.inference import comparison
from leastwise.inference.covariances.choice import with_stated_errors
from leastwise.inference.likelihood_ratios import Refit, compare_likelihoods
from leastwise.model.absent import require
from leastwise.model.estimate import Estimator
from leastwise.model.model import Model
from leastwise.model.options import Options
from leastwise.passes.progress import watching
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.training import TrainingSet
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source
from leastwise.training_rows import TrainingRows

if TYPE_CHECKING:
    from leastwise.api.validation import Validation

Function = TypeVar("Function", bound=Callable[..., Any])


def _with_options(function: Function) -> Function:
    """Show the keywords of `Options` in a function's signature and help."""
    signature = inspect.signature(function)
    formula, data, *running, _ = signature.parameters.values()
    kind, lines = inspect.Parameter.KEYWORD_ONLY, [(function.__doc__ or "").rstrip()]
    keywords = [inspect.Parameter(one.name, kind, default=one.default) for one in fields(Options)]
    for one in fields(Options):
        text = f"{one.name}: {one.metadata['meaning']}"
        lines.append(textwrap.fill(text, 100, initial_indent=" " * 8, subsequent_indent=" " * 12))
    vars(function)["__signature__"] = signature.replace(
        parameters=[formula, data, *keywords, *running]
    )
    function.__doc__ = "\n".join(lines)
    return function


@_with_options
def fit(
    formula: str,
    data: Any,
    *,
    executor: Any = None,
    progress: bool | Progress | None = None,
    **keywords: Any,
) -> Fit:
    """Fit a formula, such as "y ~ x + x^2 + g", to a table of any size.

    `weights`, `counts`, `cluster`, `groups` and `time` take a column's name, or its values.

    Args:
        data: a path, a glob, a folder or a list of paths; a Polars, pandas or Arrow table; a
            mapping of names to arrays; or the result of `table` or `split`.
        executor: a `dask.distributed.Client`, whose workers then read the rows.
        progress: True shows a bar for work over a second; or a function of (what, done, total).
    """
    source, keywords = with_values(data, keywords)
    options = Options.of(**keywords)
    request = request_for(options, formula, source, options.labels())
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
        scan = learn_recipe(request, request.read(source), Runner(executor, callback))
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
    model = with_stated_errors(model, rows.whole)
    return Fit(TrainingRows(model, source, replace(rows.whole, table=table), progress))


def compare(*fits: "Fit | Validation", data: Any = None) -> pl.DataFrame:
    """Return a row for each fit: `formula, df_residual, rss, aic, bic, f, p_value`.

    `f` tests each fit against the row above where one is nested in the other, under the larger
    one's errors. The fits must have the same rows and weights. The likelihoods of a column and its
    logarithm are put on the column's own scale. Loaded models need their training `data`.

    Mixed models are fitted again by maximum likelihood, and tested by likelihood ratios. The
    columns are then `formula, parameters, log_likelihood, aic, bic, chi_squared, df, p_value`.

    Given assessments, as in `compare(a.assess(), b.assess())`, it returns `formula, rmse,
    difference, low, high`: each RMSE less the first's, with a 95% interval from the paired rows.
    """
    from leastwise.api.validation import Validation
    from leastwise.validation.paired import compare_validations

    assessed = [one._validation for one in fits if isinstance(one, Validation)]
    fitted = [one for one in fits if isinstance(one, Fit)]
    if len(fits) < 2 or len(fits) not in (len(assessed), len(fitted)):
        raise LeastwiseError(
            "compare takes two or more fits, as compare(small, large); or their assessments."
        )
    if assessed and data is not None:
        raise LeastwiseError("assessments hold their own rows, so leave data out.")
    if assessed:
        return readable(compare_validations(assessed))
    source = None if data is None else open_source(data)
    models = [comparison.ModelAndRows(one._model, one._rows.used(source)) for one in fitted]
    if all(model.estimate.random is None for model, _ in models):
        return readable(comparison.compare(models))
    return readable(compare_likelihoods(list(map(_by_maximum_likelihood, models))))


def _by_maximum_likelihood(fit: comparison.ModelAndRows) -> Refit:
    from leastwise.estimators.shrinking import Shrinking

    model, scan = fit
    if model.estimate.random is None or model.recipe.fixed.formula.smooths:
        require(model.estimate.likelihood, "a likelihood")
        return Refit(fit, model.estimate)
    fixed = scan.through(model.recipe.fixed)
    plain = replace(model, estimate=driver.run(LeastSquares(), TrainingSet.of(fixed))[0])
    likeliest = driver.run(Shrinking(restricted=False), TrainingSet.of(scan))[0]
    return Refit(comparison.ModelAndRows(plain, fixed), likeliest)
