"""Standard errors that allow for non-constant variance, or for correlation within clusters."""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.levels import as_labels
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.fitting.model import Model, Spread
from leastwise.inference.leverage import NEARLY_PINNED, Whitening, with_exact_slack
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.columns import Combinations, Group
from leastwise.moments.sums import FULL, PLAIN, totals_by
from leastwise.passes.merging import merge
from leastwise.passes.scan import Scan

_LEVERAGE_POWER = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}


def with_robust_errors(model: Model, scan: Scan) -> Model:
    """Replace the classical errors by those that the options ask for, in one more pass."""
    options = model.options
    if model.spread is None or (options.cluster is None and options.errors not in _LEVERAGE_POWER):
        return model
    scan = scan.after(model.tally)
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


def _heteroskedastic(model: Model, scan: Scan) -> Spread:
    solution, name = model.solution, str(model.options.errors)
    meat, *columns = with_exact_slack(
        model, scan, lambda whitening: scan.reduce(partial(_meat, whitening, _LEVERAGE_POWER[name]))
    )
    pinned, extreme = map(np.hstack, columns)
    factor = (solution.n / solution.df_residual if name == "HC1" else 1.0) * (solution.rss > 0)
    dwarfing = extreme * factor**0.5 if extreme.size else None
    return Spread(name, solution.df_residual, meat * factor, _span(pinned), dwarfing)


def _meat(
    whitening: Whitening, power: float, rows: Rows
) -> tuple[Floats, list[Floats], list[Floats]]:
    """Return the scores' products, the pinned rows, and apart, the nearly pinned rows' scores."""
    parts = []
    for run in whitening.runs(whitening.columns(rows)):
        scores, pinned = run.coordinates, run.pinned
        blind = scores[:, np.flatnonzero(pinned)]
        scores *= run.residuals / np.where(pinned, 1.0, run.slack) ** power
        near = np.flatnonzero((run.slack < NEARLY_PINNED) & ~pinned)
        extreme, scores[:, near] = scores[:, near], 0.0
        parts.append((products_of_rows(scores, scores), [blind], [extreme]))
    return reduce(merge, parts)


@dataclass(frozen=True)
class _Clusters:
    """For each cluster, in a column: its weight, its whitened score, and its whitened sum."""

    labels: pl.Series
    sums: Floats

    def __add__(self, other: "_Clusters") -> "_Clusters":
        labels, codes = _coded(pl.concat([self.labels, other.labels]))
        sums = np.zeros((len(self.sums), len(labels)))
        sums[:, codes[: len(self.labels)]] = self.sums
        sums[:, codes[len(self.labels) :]] += other.sums
        return _Clusters(labels, sums)


def _clustered(model: Model, scan: Scan, column: str) -> Spread:
    solution, rank = model.solution, model.solution.rank
    task = partial(
        _cluster_sums,
        Whitening(model.recipe, model.combinations(solution.residual)),
        model.combinations(solution.whitener),
        column,
    )
    sums = scan.reduce(task, width=model.recipe.layout.coding.raw_width).sums
    weights, scores, totals = sums[0], sums[1 : rank + 1], sums[rank + 1 :]
    count = len(weights)
    if count < 2:
        raise LeastwiseError(
            f"column {column!r} has {counted(count, 'cluster')}; clustered errors need at least 2."
        )
    correction = count / (count - 1) * (solution.n - 1) / solution.df_residual
    # A cluster's indicator lies among the columns exactly when projecting it loses no length.
    own = (totals**2).sum(axis=0) > (1 - 1e-10) * weights
    meat = correction * scores @ scores.T * (solution.rss > 0)
    return Spread("clustered", count - 1, meat, _span(totals[:, own]))


def _cluster_sums(fit: Whitening, whitener: Combinations, column: str, rows: Rows) -> _Clusters:
    labels, codes = _coded(as_labels(rows.series(column)))
    columns = fit.columns(rows)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    scale = whitener.scale[:, None]
    onto = dd.rescaled(whitener.coefficients, scale).T
    sums: list[Floats] = [np.bincount(codes, weights).astype(np.float64)[None, :]]
    for values in (weights * columns.times(fit.combinations)[0], weights):
        by = Group(codes, len(labels), values, family=-1)
        totals = totals_by(columns, by, FULL if whitener.precise else PLAIN)
        sums.append(dd.rounded(dd.matmul(onto, dd.rescaled(totals, 1 / scale))))
    return _Clusters(labels, np.vstack(sums))


def _coded(labels: pl.Series) -> tuple[pl.Series, Indices]:
    distinct = labels.unique().sort()
    return distinct, labels.rank("dense").to_numpy().astype(np.intp) - 1


def _span(orthogonal: Floats) -> Floats | None:
    return orthogonal / np.linalg.norm(orthogonal, axis=0) if orthogonal.shape[1] else None
