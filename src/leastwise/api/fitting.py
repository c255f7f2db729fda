"""The calls that fit models, and compare them."""

from collections.abc import Sequence, Sized
from typing import Any

import polars as pl

from leastwise.api.fit import Fit
from leastwise.design.request import bind
from leastwise.display.progress import watching
from leastwise.errors import LeastwiseError, listed
from leastwise.estimators import each
from leastwise.estimators.least_squares import fit_least_squares
from leastwise.estimators.options import Options
from leastwise.formula.parser import parse_expression, parse_formula
from leastwise.formula.syntax import names_in, quoted
from leastwise.inference import comparison
from leastwise.inference.sandwich import with_robust_errors
from leastwise.passes.recipes import with_scan, with_scans
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.scan import Scan
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source


def fit(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    errors: str | None = None,
    cluster: str | None = None,
    loss: str = "squared",
    delta: float | None = None,
    quantile: float | None = None,
    penalty: str | None = None,
    strength: float | str | None = None,
    mix: float | None = None,
    standardize: bool | None = None,
    tuning_folds: int | str | None = None,
    groups: str | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: bool | Progress | None = None,
) -> Fit:
    """Fit a formula, such as "y ~ x + x^2 + g", to a table of any size.

    Args:
        data: a path, a glob, a folder or a list of paths; a Polars, pandas or Arrow table; a
            mapping of names to arrays; or the result of `table` or `split`.
        weights: a column of precisions. A row of weight 0 is not counted.
        errors: "classical" (the default), or "HC0" to "HC3" for non-constant variance.
        cluster: a column of labels, for errors that allow correlation within each cluster.
        loss: "squared", "huber", "absolute" (the median) or "quantile".
        delta: where Huber's loss turns linear, in the response's units. By default it is estimated.
        quantile: between 0 and 1, for `loss="quantile"`.
        penalty: "lasso", "ridge" or "elastic-net".
        strength: a number, or "best" (the default) or "one-se" to tune it by validation.
        mix: the lasso's share of an elastic net; 0.5 by default.
        standardize: whether the penalty sees columns of unit deviation; True by default.
        tuning_folds: how many folds tune the strength (10), "loo", or a column of fold labels.
        groups: a column whose rows stay together in every fold; by default, `cluster`.
        seed: fixes the folds.
        executor: a `dask.distributed.Client`, whose workers then read the rows.
        progress: True shows a bar for work over a second; or a function of (what, done, total).
    """
    options = Options.of(
        weights=weights,
        errors=errors,
        cluster=cluster,
        loss=loss,
        delta=delta,
        quantile=quantile,
        penalty=penalty,
        strength=strength,
        mix=mix,
        standardize=standardize,
        tuning_folds=tuning_folds,
        groups=groups,
        seed=seed,
    )
    source = open_source(data)
    request = bind(formula, source, options.weights, options.labels())
    with watching(progress) as callback:
        table, runner = source.read(request.wanted), Runner(executor, callback)
        return with_scan(request, table, runner, lambda scan: _fit(formula, scan, options, source))


class Fits(tuple[Fit, ...]):
    """A fit for each response, in order. A response's name also works as an index."""

    _responses: Sequence[str]

    def keys(self) -> Sequence[str]:
        return self._responses

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if index not in self._responses:
                raise LeastwiseError(f"no response {index!r}; there are {listed(self._responses)}.")
            index = self._responses.index(index)
        return super().__getitem__(index)


def fit_each(
    responses: Sequence[str],
    formula: str,
    data: Any,
    *,
    executor: Any = None,
    progress: bool | Progress | None = None,
    **options: Any,
) -> Fits:
    """Fit several responses to one right-hand side, such as "~ a + b", in one pass.

    Each fit equals its own separate `fit`, and takes the same options. `.` leaves out all the
    responses. Robust errors, other losses and penalties take their own passes for each response.
    """
    if (
        isinstance(responses, str)
        or not isinstance(responses, Sized)
        or not len(responses)
        or not all(isinstance(r, str) for r in responses)
    ):
        raise LeastwiseError('responses must be a list of columns or expressions, as ["y1", "y2"].')
    if parse_formula(formula)[0] is not None:
        raise LeastwiseError('give fit_each only the right-hand side, as "~ a + b".')
    settled, source = Options.of(**options), open_source(data)
    spellings = [quoted(name) if source.match(name) else name for name in responses]
    texts = [f"{response} {formula.strip()}" for response in spellings]
    unswept = names_in(*map(parse_expression, spellings))
    requests = [bind(text, source, settled.weights, settled.labels(), unswept) for text in texts]
    table = source.read({name: kind for one in requests for name, kind in one.wanted.items()})

    def job(scans: list[Scan]) -> list[Fit]:
        if not settled.is_least_squares:
            return [_fit(t, scan, settled, source) for t, scan in zip(texts, scans, strict=True)]
        models = zip(each.fit_each(texts, scans, settled), scans, strict=True)
        return [Fit(with_robust_errors(model, scan), scan, source) for model, scan in models]

    with watching(progress) as callback:
        fits = Fits(with_scans(requests, table, Runner(executor, callback), job))
    fits._responses = tuple(responses)
    return fits


def compare(*fits: Fit, data: Any = None) -> pl.DataFrame:
    """Return a row for each fit: `formula, df_residual, rss, aic, bic, f, p_value`.

    `f` tests each fit against the row above where one is nested in the other, under the larger
    one's errors. The fits must have the same rows and weights. The likelihoods of a column and its
    logarithm are put on the column's own scale. Loaded models need their training `data`.
    """
    if len(fits) < 2 or not all(isinstance(one, Fit) for one in fits):
        raise LeastwiseError("compare takes two or more fits, as compare(small, large).")
    source = None if data is None else open_source(data)
    return comparison.compare([(one._model, one._rows(source)) for one in fits])


def _fit(text: str, scan: Scan, options: Options, source: Source) -> Fit:
    if scan.recipe.formula.absorbed:
        raise LeastwiseError("'|' is not supported; add a group as + C(g).")
    if options.penalty is not None:
        from leastwise.validation.tuning import fit_penalised

        model = fit_penalised(text, scan, options)
    elif options.loss != "squared":
        from leastwise.estimators.robust.losses import fit_robust

        model = fit_robust(text, scan, options)
    else:
        model = with_robust_errors(fit_least_squares(text, scan, options), scan)
    return Fit(model, scan, source)
