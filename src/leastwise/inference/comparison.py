"""Models of the same rows side by side: information criteria and nested F tests."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import spelled, unwrapped
from leastwise.frame.rows import Rows
from leastwise.frame.sample import lots
from leastwise.model.absent import optional, require
from leastwise.model.likelihood import Likelihood
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.merging import merge
from leastwise.passes.scan import Scan
from leastwise.results import f_tail, frame, ratio


class ModelAndRows(NamedTuple):
    model: Model
    scan: Scan


class _Signature(NamedTuple):
    """What tells apart two sets of rows."""

    responses: Fingerprint
    positions: Fingerprint
    weights: Fingerprint
    log_jacobian: float


def compare(fits: Sequence[ModelAndRows]) -> pl.DataFrame:
    models = [model for model, _ in fits]
    fitted = [_likelihood(model) for model in models]
    jacobians = 2 * log_jacobians(fits)
    tests = [(math.nan, math.nan), *map(_nested_test, fits, fits[1:])]
    return frame(
        {
            "formula": [model.text for model in models],
            "df_residual": [one.df_residual for one in fitted],
            "rss": [one.rss for one in fitted],
            "aic": np.array([one.aic for one in fitted]) - jacobians,
            "bic": np.array([one.bic for one in fitted]) - jacobians,
            "f": np.array(tests)[:, 0],
            "p_value": np.array(tests)[:, 1],
        }
    )


def log_jacobians(fits: Sequence[ModelAndRows]) -> Floats:
    """Return what puts the log likelihoods on one scale, once the rows prove to be the same."""
    models = [model for model, _ in fits]
    differ = _responses_differ(models)
    signatures = [scan.reduce(partial(_signature, m.recipe), placed=True) for m, scan in fits]
    _require_same_rows(models, signatures)
    jacobians = np.array([one.log_jacobian if differ else 0.0 for one in signatures])
    return np.where(np.isfinite(jacobians), jacobians, np.nan)


def _likelihood(model: Model) -> Likelihood:
    return require(model.estimate.likelihood, "a likelihood")


def _responses_differ(models: Sequence[Model]) -> bool:
    responses = list(dict.fromkeys(unwrapped(model.recipe.formula.response) for model in models))
    columns = {(transform := Transform.of(node)) and transform.column for node in responses}
    if len(responses) > 1 and (None in columns or len(columns) > 1):
        raise LeastwiseError(
            f"the responses {spelled(responses[0])} and {spelled(responses[1])} differ, so their "
            "likelihoods cannot be compared. Only a column, its logarithms and its powers can."
        )
    return len(responses) > 1


def _signature(recipe: Recipe, rows: Rows) -> _Signature:
    transform = Transform.of(recipe.formula.response)
    if transform is None:
        response, slopes = recipe.response(rows), 0.0
    else:
        response = rows.numbers(transform.column)
        slopes = float(transform.log_slopes(response).sum())
    probes = np.array([np.ones(len(rows)), response, np.abs(response)])
    positions = Fingerprint.of_values(lots(rows.positions)[None])
    weighted = Fingerprint.of_values(probes, rows.weights)
    return _Signature(Fingerprint.of_values(probes), positions, weighted, slopes)


def _require_same_rows(models: Sequence[Model], signatures: Sequence[_Signature]) -> None:
    first, mark = models[0], signatures[0]
    for model, signature in zip(models, signatures, strict=True):
        # Positions can only be compared if both fits started from a table of the same length.
        same_gaps = model.rows_read != first.rows_read or mark.positions.agrees_with(
            signature.positions, 1e-13
        )
        if not same_gaps or not mark.responses.agrees_with(signature.responses, 1e-12):
            if model.counts.singletons != first.counts.singletons:
                raise LeastwiseError(
                    f"the models were fitted on different rows ({first.n:,} and {model.n:,} of "
                    "them), as absorbed factors drop a row that is alone in a level. Refit all "
                    "without such rows: those whose fitted() is null."
                )
            if any(one.recipe.lags for one in models):
                raise LeastwiseError(
                    f"the models were fitted on different rows ({first.n:,} and {model.n:,} of "
                    "them), as a lag drops the rows that have no earlier step. Refit all on those "
                    "of the longest lag's fit: weights=longest.fitted().is_not_null().cast(int)."
                )
            columns = sorted({name for one in models for name in one.row_filter.required})
            raise LeastwiseError(
                f"the models were fitted on different rows ({first.n:,} and "
                f"{model.n:,} of them). Refit all on the rows that they share: "
                f"data.dropna(subset={columns}) in pandas, or in Polars "
                f"data.fill_nan(None).drop_nulls({columns})."
            )
        if not mark.weights.agrees_with(signature.weights, 1e-12):
            raise LeastwiseError("the models have different weights; refit them with the same.")


def _nested_test(above: ModelAndRows, below: ModelAndRows) -> tuple[float, float]:
    small, large = sorted((above, below), key=lambda fit: _likelihood(fit.model).rank)
    covariance = optional(large.model.estimate.covariance)
    if covariance is None or _likelihood(small.model).rank == _likelihood(large.model).rank:
        return math.nan, math.nan
    if small.model.options.constraints and optional(small.model.estimate.covariance) is None:
        return math.nan, math.nan  # the rows chose which inequalities bind
    if (added := added_columns(small, large)) is not None:
        test = covariance.test(*added)
        return test.f, test.p_value
    if _absorb_alike(small, large) or not (covariance.spherical and _may_nest(small, large)):
        return math.nan, math.nan
    return _test_of_factors(small, large)


def added_columns(small: ModelAndRows, large: ModelAndRows) -> tuple[Floats, Floats] | None:
    """Return the directions that a fit adds to one that is nested in it, and the values along them.

    Nesting is judged by what the columns span, so `x` is nested in `poly(x, 3)`.
    """
    if not (_may_nest(small, large) and _absorb_alike(small, large)):
        return None
    crossed, squares = _overlap(small, large)
    # The small model's residuals differ from the large one's only within the large one's columns.
    lost = squares - (crossed[1:] ** 2).sum(axis=0)
    lost[0] -= _likelihood(large.model).rss
    expected = np.append(_likelihood(small.model).rss, np.ones(len(squares) - 1))
    if (np.abs(lost) > 1e-9 * expected).any() or not np.allclose(squares, expected, 1e-8, 0):
        return None
    added = np.linalg.qr(crossed[1:, 1:], mode="complete")[0][:, len(squares) - 1 :].T
    return added, added @ crossed[1:, 0]


def _may_nest(small: ModelAndRows, large: ModelAndRows) -> bool:
    few, many = small.model.recipe.formula, large.model.recipe.formula
    return (
        unwrapped(few.response) == unwrapped(many.response) and not small.model.description.selected
    )


def _absorb_alike(small: ModelAndRows, large: ModelAndRows) -> bool:
    return set(small.model.recipe.formula.absorbed) == set(large.model.recipe.formula.absorbed)


def _test_of_factors(small: ModelAndRows, large: ModelAndRows) -> tuple[float, float]:
    """Absorbed levels have no coordinates. Unless the formulas show the nesting, the residuals do.

    Those of the large model are orthogonal to the small one's columns and fitted values.
    """
    inner, outer = _likelihood(small.model), _likelihood(large.model)
    few, many = small.model.recipe.formula, large.model.recipe.formula
    written = {*few.terms, *few.absorbed} <= {*many.terms, *many.absorbed}
    if not (written and few.offsets == many.offsets and few.has_constant <= many.has_constant):
        crossed, squares = _overlap(small, large)
        crossed[0, 0] -= outer.rss
        if (np.abs(crossed[0]) > 1e-9 * np.sqrt(outer.rss * squares)).any():
            return math.nan, math.nan
    df = outer.rank - inner.rank
    f = float(ratio(max(inner.rss - outer.rss, 0.0) / df, outer.variance))
    return f, f_tail(f, df, outer.df_residual)


def _overlap(small: ModelAndRows, large: ModelAndRows) -> tuple[Floats, Floats]:
    """Return the products of two models' residuals and coordinates, and the small one's squares."""
    (inner, own), (outer, scan) = (
        (Whitening.of(m.estimate.coefficients), rows) for m, rows in (small, large)
    )
    width, recipe = 2 * len(large.model.recipe.names), small.model.recipe
    if all(scan.table.kinds.get(name) == recipe.kinds[name] for name in recipe.formula.predictors):
        summed: tuple[Floats, Floats] = scan.total(partial(_on_rows, inner, outer), width)
        return summed
    # Each model has columns that only its own table holds, so the two are read side by side.
    runs = _abreast(own.stream(inner.values, width), scan.stream(outer.values, width))
    return reduce(merge, (_products(*values) for values in runs))


def _on_rows(small: Whitening, large: Whitening, rows: Rows) -> tuple[Floats, Floats]:
    return _products(small.values(rows), large.values(rows))


def _products(inner: Floats, outer: Floats) -> tuple[Floats, Floats]:
    return outer @ inner.T, (inner**2).sum(axis=1)


def _abreast(left: Iterator[Floats], right: Iterator[Floats]) -> Iterator[tuple[Floats, Floats]]:
    """Cut two streams of the same rows, given in columns, into runs of equal length."""
    waiting = np.empty((0, 0))
    for values in left:
        while values.shape[1]:
            if not waiting.shape[1]:
                waiting = next(right)
            length = min(values.shape[1], waiting.shape[1])
            yield values[:, :length], waiting[:, :length]
            values, waiting = values[:, length:], waiting[:, length:]
