"""Two or more ways of fitting, compared on the same held-out rows."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.rows import Rows
from leastwise.model.model import Model
from leastwise.results import frame, ratio, t_quantile
from leastwise.validation import outcomes
from leastwise.validation.cross_validation import CrossValidation

_LEVEL = 0.95


def compare_validations(validations: Sequence[CrossValidation]) -> pl.DataFrame:
    """Return each RMSE less the first's, with an interval by the jackknife.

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
    dependent = first.rule.groups is not None or first.rule.time is not None
    units = tables[0]["fold"].to_numpy()[scored] if dependent else np.arange(len(shares))
    without = _without_each_unit(squares, shares, np.unique(units, return_inverse=True)[1])
    margins = np.array([np.nan, *(_margin(one - without[0]) for one in without[1:])])
    differences = rmse - rmse[0]
    return frame(
        {
            "formula": _names([one.model for one in validations]),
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
        if (usual := getattr(first.rule, keyword)) != (odd := getattr(other.rule, keyword)):
            raise LeastwiseError(
                f"the assessments hold out rows differently: one has the {keyword} {usual!r}, "
                f"and another {odd!r}. Give both the same {keyword}= in assess()."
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
            "the assessments are of different rows or responses, or of rows in another order. If "
            "a response is transformed, assess it in its own units, with scale='mean'."
        )
    if not agree(rows["weight"], own["weight"]):
        raise LeastwiseError("the assessments have different weights. Fit both with the same.")


def _names(models: Sequence[Model]) -> list[str]:
    """Fits of one formula are told apart by their methods."""
    uses = Counter(model.text for model in models)
    return [
        one.text if uses[one.text] == 1 else f"{one.text} ({one.description.title})"
        for one in models
    ]


def _without_each_unit(squares: Floats, shares: Floats, units: Indices) -> Floats:
    """Return each model's RMSE, as each independent unit of rows is left out."""
    totals, own = (
        np.array([np.bincount(units, shares * one) for one in squares]),
        np.bincount(units, shares),
    )
    others = ratio(totals.sum(axis=1, keepdims=True) - totals, own.sum() - own)
    return np.asarray(np.sqrt(others.clip(0)))


def _margin(differences: Floats) -> float:
    """A variance that a few large misses make has few degrees of freedom (Satterthwaite)."""
    if (count := len(differences)) < 2:
        return math.nan
    squares = np.square(differences - differences.mean())
    if not (total := squares.sum()):
        return 0.0
    degrees = 2 / max(count * np.var(squares / total), 2 / (count - 1))
    return float(t_quantile(_LEVEL, degrees) * math.sqrt(total * (count - 1) / count))
