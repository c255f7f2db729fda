"""`Fit.export`, and the quick way to one row's prediction."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from leastwise.errors import LeastwiseError, one_of
from leastwise.export.expressions import Value
from leastwise.export.heading import Heading
from leastwise.export.one_row import OneRow
from leastwise.export.program import Program
from leastwise.model.absent import optional
from leastwise.model.estimate import Estimate
from leastwise.model.outlook import LastResiduals
from leastwise.tables.writing import atomic
from leastwise.training_rows import TrainingRows

_SUFFIXES = (".py", ".sql", ".xlsx")
_USUAL_DIALECT, _USUAL_TABLE = "postgres", "data"
_DIGITS = 10
# Making a program of a larger model would take longer than many predictions.
_MOST_COEFFICIENTS = 100_000


def export(
    rows: TrainingRows, path: Path, scale: str | None, dialect: str, table: str, unseen: str
) -> None:
    from leastwise.export.dialects import DIALECTS
    from leastwise.export.python import to_python
    from leastwise.export.sql import to_sql

    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise LeastwiseError(f"cannot export to {path.name!r}: end it in .py, .sql or .xlsx.")
    one_of("dialect", dialect, list(DIALECTS))
    if not isinstance(table, str):
        raise LeastwiseError(f"table is the name of a table in the database, not {table!r}.")
    if suffix != ".sql" and (dialect, table) != (_USUAL_DIALECT, _USUAL_TABLE):
        raise LeastwiseError("dialect and table only apply to a .sql file; leave them out.")
    scale = scale or rows.model.description.scale
    program, notes = _program(rows, scale, unseen), _on_digits(rows.model.estimate)
    heading = Heading.of(rows.model, program, scale, notes)
    with atomic(path) as temporary:
        if suffix == ".xlsx":
            from leastwise.export.workbook import write_workbook

            write_workbook(program, heading, _example(rows), temporary)
        elif suffix == ".sql":
            temporary.write_bytes(to_sql(program, heading, DIALECTS[dialect], table).encode())
        else:
            temporary.write_bytes(to_python(program, heading).encode())
    for note in notes:
        warnings.warn(note, stacklevel=4)


def one_row(rows: TrainingRows, scale: str | None, unseen: str) -> OneRow | None:
    """Return None for a model whose rows need more than its program: a leverage, or their past."""
    estimate = rows.model.estimate
    recipe, in_series = estimate.recipe, isinstance(estimate.outlook, LastResiduals)
    if (
        optional(estimate.basis)
        or recipe.lags
        or in_series
        or not estimate.predictor.always_determined
    ):
        return None
    if len(recipe.names) > _MOST_COEFFICIENTS or _on_digits(estimate, 13):
        return None
    task = rows.prediction_task(None, 0.95, scale, unseen)
    program = _program(rows, scale or rows.model.description.scale, unseen)
    return OneRow.of(program, task.training_range, task.rescaling.holds_in)


def _program(rows: TrainingRows, scale: str, unseen: str) -> Program:
    estimate = rows.model.estimate
    estimate.description.refuse_other_estimand(scale)
    predictor = estimate.predictor.taking_unseen(unseen, lambda: rows.kept_range.require_counts())
    smearing = estimate.smearing_on(scale, lambda: rows.smearing)
    return Program.of(estimate, predictor, rows.additive_form(predictor), scale, smearing)


def _on_digits(estimate: Estimate, wanted: int = _DIGITS) -> tuple[str, ...]:
    """Terms that cancel lose digits in float64, where `predict` carries twice as many."""
    coefficients = estimate.coefficients
    sizes = np.abs(coefficients.estimates) @ coefficients.sizes[:-1]
    share = np.finfo(float).eps * sizes / (coefficients.sizes[-1] or 1.0)
    if share <= 10.0**-wanted:
        return ()
    return (
        f"The terms are so large beside their sum that the export agrees with predict to only about "
        f"{max(int(-np.log10(share)), 0)} digits. Write powers with poly() or center(), and fit again.",
    )


def _example(rows: TrainingRows) -> Mapping[str, Value]:
    """Return a made-up row of middling numbers and common levels."""
    return {}
