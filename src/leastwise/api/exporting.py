"""`Fit.export`: its arguments, and the file that it writes."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from leastwise.errors import LeastwiseError, one_of
from leastwise.export.expressions import Value
from leastwise.export.program import Program, digits_kept
from leastwise.export.spellings import can_read
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.inference.terms.tables import OTHER_LEVEL
from leastwise.model.estimate import Estimate
from leastwise.tables.writing import atomic
from leastwise.training_rows import TrainingRows

_SUFFIXES = (".py", ".sql", ".xlsx")
_USUAL_DIALECT, _USUAL_TABLE = "postgres", "data"
_DIGITS = 10


def export(
    rows: TrainingRows, path: Path, scale: str | None, dialect: str, table: str, unseen: str
) -> None:
    from leastwise.export.dialects import DIALECTS
    from leastwise.export.heading import Heading
    from leastwise.export.python import to_python
    from leastwise.export.sql import to_sql

    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise LeastwiseError(f"cannot export to {path.name!r}: end it in .py, .sql or .xlsx.")
    one_of("dialect", dialect, list(DIALECTS))
    if not isinstance(table, str):
        raise LeastwiseError(f"table is the name of a table in the database, not {table!r}.")
    if suffix != ".sql" and (dialect, table) != (_USUAL_DIALECT, _USUAL_TABLE):
        raise LeastwiseError("dialect and table only apply to a .sql file; leave them out.")
    scale = rows.model.description.scale_for(scale)
    estimate = rows.model.estimate
    predictor = estimate.predictor.taking_unseen(unseen, lambda: rows.kept_range.require_counts())
    form = rows.additive_form(predictor)
    program = Program.of(estimate, predictor, form, scale, lambda: rows.smearing)
    notes = (*_on_digits(estimate), *_on_dates(program))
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


def _on_digits(estimate: Estimate) -> Iterator[str]:
    if (digits := digits_kept(estimate)) < _DIGITS:
        yield (
            "The terms are so large beside their sum that the export agrees with predict to only "
            f"about {max(int(digits), 0)} digits. Write powers with poly(), and fit again."
        )


def _on_dates(program: Program) -> Iterator[str]:
    for name in (cell.column for cell in program.cells):
        known = program.inputs.conventions(name)
        if known.layout and (known.local_zone or not can_read(known.layout)):
            yield (
                f"The export cannot read dates that are written as the training data's {name!r} "
                "were. Store them as dates, or write them as 2024-01-31 14:30."
            )


def _example(rows: TrainingRows) -> Mapping[str, Value]:
    """Return a made-up row of middling numbers and common levels."""
    recipe, example = rows.model.estimate.predictor.recipe, dict[str, Value]()
    for table in rows.term_tables[1].values():
        for name, label in table.commonest(1).points.to_dict().items():
            if label.dtype == pl.String and label[0] not in (MISSING_LEVEL, OTHER_LEVEL):
                example.setdefault(recipe.column_factors.get(name, (name,))[0], label[0])
    for name, known in rows.training_range.ranges.items():
        nearest = min(known.values or [known.mean], key=lambda one: abs(one - known.mean))
        example.setdefault(name, float(round(nearest) if known.deviation > 5 else f"{nearest:.4g}"))
    return example
