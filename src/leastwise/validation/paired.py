"""Two or more ways of fitting, compared on the same held-out rows."""

import math
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.rows import Rows
from leastwise.results import frame, t_quantile
from leastwise.validation import outcomes
from leastwise.validation.cross_validation import CrossValidation

_LEVEL = 0.95


def compare_validations(validations: Sequence[CrossValidation]) -> pl.DataFrame:
    """Return each RMSE less the first's, with an interval by the delta method.

    A row that one model misses, the others mostly miss too. So the difference is far better known
    than either error, whose own standard errors would hide it.
    """
    first, tables = validations[0], list(map(_by_row, validations))
    for validation, table in zip(validations[1:], tables[1:], strict=True):
        _require_same_rows(first, tables[0], validation, table)
    squares = np.array([table["square"].to_numpy() for table in tables])
    if not (scored := ~np.isnan(squares).any(axis=0)).any():
        raise LeastwiseError("no held-out row could be predicted by all of the models.")
    if (np.isnan(squares).any(axis=0) & ~np.isnan(squares).all(axis=0)).any():
        lost = counted(int((~scored).sum()), "row")
        warnings.warn(
            f"These scores leave out {lost} that a model could not predict.", stacklevel=3
        )
    squares, shares = squares[:, scored], tables[0]["weight"].to_numpy()[scored]
    shares = shares / shares.sum()
    rmse = np.sqrt(squares @ shares)
    influences = shares * (squares - rmse[:, None] ** 2) / (2 * np.where(rmse, rmse, 1.0)[:, None])
    dependent = first.rule.groups is not None or first.rule.time is not None
    units = tables[0]["fold"].to_numpy()[scored] if dependent else np.arange(len(shares))
    margins = np.array([np.nan, *(_margin(one - influences[0], units) for one in influences[1:])])
    differences = rmse - rmse[0]
    return frame(
        {
            "formula": [one.model.text for one in validations],
            "rmse": rmse,
            "difference": differences,
            "low": differences - margins,
            "high": differences + margins,
        }
    )


def _by_row(validation: CrossValidation) -> pl.DataFrame:
    """Repeats reuse the rows, so each row's squared errors are averaged."""
    square = pl.col("residual").fill_null(math.nan).pow(2).mean()
    rows = outcomes.predictions(validation).group_by("row")
    table = rows.agg(pl.first("fold", "actual"), square=square).sort("row")
    if validation.model.options.weights is None:
        return table.with_columns(weight=1.0)
    weights = pl.concat(validation.rows().reduce(_weights, placed=True))
    return table.join(weights, "row", "left", maintain_order="left")


def _weights(rows: Rows) -> list[pl.DataFrame]:
    return [pl.DataFrame({"row": rows.positions, "weight": rows.weights_or_ones})]


def _require_same_rows(
    first: CrossValidation, rows: pl.DataFrame, other: CrossValidation, own: pl.DataFrame
) -> None:
    for keyword in ("groups", "time", "horizon"):
        if getattr(first.rule, keyword) != getattr(other.rule, keyword):
            raise LeastwiseError(
                f"the assessments hold rows out in different ways. Give both the same {keyword}=."
            )
    if not rows["row"].equals(own["row"]):
        raise LeastwiseError(
            f"the assessments are of different rows ({len(rows):,} and {len(own):,} of them), so "
            "their errors cannot be paired. Fit both models on the rows that they share, or keep "
            "rows with gaps by gaps='fill'."
        )
    agree = partial(np.allclose, rtol=1e-12, atol=0)
    if not agree(rows["actual"], own["actual"]):
        raise LeastwiseError(
            "the assessments are of different rows or responses. If a response is transformed, "
            "assess it in its own units, with scale='mean'."
        )
    if not agree(rows["weight"], own["weight"]):
        raise LeastwiseError("the assessments have different weights. Fit both with the same.")


def _margin(influences: Floats, units: Indices) -> float:
    totals = np.bincount(np.unique(units, return_inverse=True)[1], influences)
    if (count := len(totals)) < 2:
        return math.nan
    return float(t_quantile(_LEVEL, count - 1) * math.sqrt(totals @ totals * count / (count - 1)))
