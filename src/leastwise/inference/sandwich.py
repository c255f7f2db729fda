"""Standard errors that allow for non-constant variance, or for correlation within clusters."""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.levels import as_labels
from leastwise.design.recipe import Recipe
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.model import Covariance, Model
from leastwise.inference.leverage import NEARLY_PINNED, Whitening, with_exact_leverages
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.columns import Combinations, Group
from leastwise.moments.sums import FULL, PLAIN, Moments, sum_moments, totals_by
from leastwise.passes.merging import merge
from leastwise.passes.scan import Scan

_LEVERAGE_POWER = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}


def with_robust_errors(model: Model, scan: Scan) -> Model:
    """Replace the classical errors by those that the options ask for, in one more pass."""
    options = model.options
    if model.spread is None or (options.cluster is None and options.errors not in _LEVERAGE_POWER):
        return model
    scan = scan.after(model.counts)
    if options.cluster is None:
        spread, cause = _heteroskedastic(model, scan), "a row of leverage 1"
    else:
        spread, cause = _clustered(model, scan, options.cluster), "one cluster alone"
    undefined = np.isnan(spread.variances(model.solution.loadings))
    notes = model.notes
    if undefined.any():
        names = listed(model.recipe.names_of(undefined))
        notes += (f"No {spread.name} error exists for estimates that rest on {cause}: {names}.",)
    return replace(model, spread=spread, notes=notes)


def _heteroskedastic(model: Model, scan: Scan) -> Covariance:
    solution, name = model.solution, str(model.options.errors)
    meat, *columns = with_exact_leverages(
        model, scan, lambda whitening: scan.reduce(partial(_meat, whitening, _LEVERAGE_POWER[name]))
    )
    pinned, extreme = map(np.hstack, columns)
    factor = (solution.n / solution.df_residual if name == "HC1" else 1.0) * (solution.rss > 0)
    extremes = extreme * factor**0.5 if extreme.size else None
    return Covariance(name, solution.df_residual, meat * factor, _span(pinned), extremes)


def _meat(
    whitening: Whitening, power: float, rows: Rows
) -> tuple[Floats, list[Floats], list[Floats]]:
    """Return the scores' products, the pinned rows, and apart, the nearly pinned rows' scores."""
    parts = []
    for run in whitening.runs(whitening.columns(rows)):
        scores, pinned = run.coordinates, run.pinned
        inestimable = scores[:, np.flatnonzero(pinned)]
        scores *= run.residuals / np.where(pinned, 1.0, run.one_minus_leverage) ** power
        near = np.flatnonzero((run.one_minus_leverage < NEARLY_PINNED) & ~pinned)
        extreme, scores[:, near] = scores[:, near], 0.0
        parts.append((products_of_rows(scores, scores), [inestimable], [extreme]))
    return reduce(merge, parts)


@dataclass(frozen=True)
class _Clusters:
    """Each cluster's whitened score, in a column."""

    labels: pl.Series
    sums: Floats

    def __add__(self, other: "_Clusters") -> "_Clusters":
        labels, codes = _coded(pl.concat([self.labels, other.labels]))
        sums = np.zeros((len(self.sums), len(labels)))
        sums[:, codes[: len(self.labels)]] = self.sums
        sums[:, codes[len(self.labels) :]] += other.sums
        return _Clusters(labels, sums)


def _clustered(model: Model, scan: Scan, column: str) -> Covariance:
    solution = model.solution
    task = partial(
        _cluster_scores,
        model.recipe,
        model.combinations(solution.residual),
        model.combinations(solution.whitener),
        column,
    )
    scores = scan.reduce(task, width=model.recipe.layout.coding.raw_width).sums
    if (count := scores.shape[1]) < 2:
        raise LeastwiseError(
            f"column {column!r} has {counted(count, 'cluster')}; clustered errors need at least 2."
        )
    correction = count / (count - 1) * (solution.n - 1) / solution.df_residual
    meat = correction * scores @ scores.T * (solution.rss > 0)
    variances = np.linalg.eigvalsh(meat)
    singular = len(meat) and variances[0] <= 1e-10 * max(variances[-1], solution.variance)
    return Covariance(
        "clustered", count - 1, meat, _confined(model, scan, column) if singular else None
    )


def _cluster_scores(
    recipe: Recipe, residual: Combinations, whitener: Combinations, column: str, rows: Rows
) -> _Clusters:
    labels, codes = _coded(as_labels(rows.series(column)))
    columns = recipe.columns(rows, whitener.precise)
    pulls = columns.times(residual)[0] * (1.0 if rows.weights is None else rows.weights)
    by = Group(codes, len(labels), pulls, family=-1)
    totals, scale = (
        totals_by(columns, by, FULL if whitener.precise else PLAIN),
        whitener.scale[:, None],
    )
    onto = dd.rescaled(whitener.coefficients, scale).T
    return _Clusters(labels, dd.rounded(dd.matmul(onto, dd.rescaled(totals, 1 / scale))))


def _confined(model: Model, scan: Scan, column: str) -> Floats | None:
    """Find the combinations of columns that are zero outside one cluster, whose scores are 0.

    Give each cluster a random number t. Just those combinations are eigenvectors of the whitened
    Σt zz' over whose rows t does not vary.
    """
    whitener = model.combinations(model.solution.whitener).coefficients
    task = partial(_marked_moments, model.recipe, model.moments.precision, column)
    first, second = (moments.inner(whitener, whitener) for moments in scan.reduce(task))
    means, vectors = np.linalg.eigh(first)
    spreads = np.einsum("ij,ij->j", vectors, second @ vectors) - means**2
    return _span(vectors[:, spreads < 1e-10])


def _marked_moments(recipe: Recipe, precision: int, column: str, rows: Rows) -> tuple[Moments, ...]:
    # Whole numbers may be stored as integers in one file, and as floats in the next.
    marks = as_labels(rows.series(column)).cast(pl.String).str.strip_suffix(".0").hash()
    shares, weights = marks.to_numpy() / 2**64, 1.0 if rows.weights is None else rows.weights
    columns = recipe.columns(rows, precision > PLAIN)
    return tuple(
        sum_moments(replace(columns, weights=weights * shares**k), precision) for k in (1, 2)
    )


def _coded(labels: pl.Series) -> tuple[pl.Series, Indices]:
    distinct = labels.unique().sort()
    return distinct, labels.rank("dense").to_numpy().astype(np.intp) - 1


def _span(orthogonal: Floats) -> Floats | None:
    return orthogonal / np.linalg.norm(orthogonal, axis=0) if orthogonal.shape[1] else None
