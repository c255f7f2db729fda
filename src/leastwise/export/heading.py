"""What an exported model says of itself, in any language."""

from collections.abc import Iterator
from dataclasses import dataclass

from leastwise.design.response import Transform
from leastwise.errors import counted
from leastwise.export.expressions import Stage
from leastwise.export.program import Program
from leastwise.export.spellings import can_read
from leastwise.formula.syntax import spelled
from leastwise.model.model import Model
from leastwise.tables.source import Kind

STAGES = {
    Stage.INPUT: "The inputs. A date is its days since 1970, and a truth value 0 or 1.",
    Stage.WORKING: "What the terms are made of.",
    Stage.CHECK: "The checks for rows that cannot be predicted. One that fails is 1.",
    Stage.TERM: "The terms.",
    Stage.RESULT: "The prediction.",
}
_KINDS = {Kind.NUMBER: "a number", Kind.TEXT: "text", Kind.BOOLEAN: "true or false"}
_TIMES = {"time": "a time of day", "duration": "a duration"}


@dataclass(frozen=True)
class Heading:
    summary: str
    formula: str
    columns: dict[str, str]
    """What each one must hold."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, model: Model, program: Program, scale: str, notes: tuple[str, ...]) -> "Heading":
        description, formula = model.description, model.recipe.formula
        transform = None if scale == "model" else Transform.of(formula.response)
        subject = spelled(formula.response) if transform is None else transform.column
        estimand = description.estimand
        if description.predicts_mean and scale == "original" and model.estimate.needs_smearing:
            estimand = "the median"
        summary = (
            f"Predicts {estimand} of {subject}. {description.title} on {counted(model.n, 'row')}, "
            "by Leastwise."
        )
        columns = {cell.column: ", ".join(_demands(program, cell.column)) for cell in program.cells}
        return cls(summary, model.text, columns, notes)


def _demands(program: Program, column: str) -> Iterator[str]:
    known, recipe = program.inputs.conventions(column), program.writer.recipe
    yield _KINDS.get(program.inputs.kinds[column]) or _TIMES.get(str(known.temporal), "a date")
    if known.unit:
        yield f"in {known.unit}"
    if known.layout and can_read(known.layout) and not known.local_zone:
        yield f"also written as {known.layout}"
    if known.zone:
        yield f"in the zone {known.zone}"
    if column in recipe.optional or column not in recipe.formula.predictors:
        yield "which may be missing"
