"""`predict` for one row of plain values, by a model's program."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.export.expressions import Step
from leastwise.export.interpreter import Interpreter
from leastwise.export.program import Program
from leastwise.formula.syntax import Name
from leastwise.frame.levels import Levels
from leastwise.inference.terms.additive import LevelSide, Product
from leastwise.model.training_range import TrainingRange
from leastwise.tables.cells.readings import BLANK_TEXTS
from leastwise.tables.cells.units import ignores_case
from leastwise.tables.source import Conventions, Kind

_NUMBERS = (float, int, np.float64, np.int64)
_READ_OTHERWISE = (*BLANK_TEXTS, "true", "false")
_PLAIN_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class OneRow:
    """It answers only where no guess, note or refusal is called for."""

    program: Program
    interpreter: Interpreter
    is_plain: Mapping[str, Callable[[Any], object]]
    ranges: list[tuple[Step, float, float]]
    new_levels: list[Step]
    holds_in: Callable[[Any], Any]

    @classmethod
    def of(cls, program: Program, known: TrainingRange, holds_in: Callable[[Any], Any]) -> "OneRow":
        recipe, inputs = program.writer.recipe, program.inputs
        columns = recipe.formula.predictors
        tests = {name: _test_of(inputs.kinds[name], inputs.conventions(name)) for name in columns}
        ranges = [(inputs.value(n), r.low, r.high) for n, r in known.ranges.items() if n in tests]
        marked = recipe.column_factors.values() if recipe.takes_new_levels else ()
        new_levels = [_is_new(program, name, levels) for name, levels in marked]
        results = [program.result, *(step for step, _, _ in ranges), *new_levels]
        return cls(program, Interpreter(*results), tests, ranges, new_levels, holds_in)

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the columns of `predict`; or None, if it cannot tell."""
        for name, is_plain in self.is_plain.items():
            if name not in row or not ((cell := row[name]) is None or is_plain(cell)):
                return None
        try:
            values = self.interpreter(row)
        except (OverflowError, ValueError):
            return None
        if not math.isfinite(prediction := values[self.program.result]):
            return None
        outside = any(values[step] < low or values[step] > high for step, low, high in self.ranges)
        new = any(values[step] for step in self.new_levels)
        held = self.holds_in(np.array([values[self.program.total]]))[0]
        return {"prediction": [prediction], "extrapolated": [bool(outside or new or held)]}


def _is_new(program: Program, column: str, levels: Levels) -> Step:
    side = LevelSide(column, Name(column), levels)
    marks = np.append(np.zeros(len(levels)), [side.gap_level is None, 1.0])
    return Step("new level", next(program.writer.summands(Product((side,), marks), column)))


def _test_of(kind: Kind, known: Conventions) -> Callable[[Any], object]:
    """Return what tells that a cell can be read in only one way."""
    if known.missing is not None or known.missing_ranges or known.codes or known.zone:
        return lambda _: False
    if kind is Kind.TEXT:
        return _is_plain_label
    if kind is Kind.BOOLEAN:
        return lambda cell: type(cell) is bool
    if kind is Kind.DATE:
        return _is_plain_date if known.temporal == "date" else lambda _: False
    if known.unit and known.decimal != ",":
        flags = re.ASCII | re.IGNORECASE if ignores_case(known.unit) else re.ASCII
        measure = re.compile(rf"\d+(\.\d+)? {re.escape(known.unit)}", flags)
        return lambda cell: (
            type(cell) in _NUMBERS or (type(cell) is str and measure.fullmatch(cell))
        )
    return lambda cell: type(cell) in _NUMBERS


def _is_plain_label(cell: Any) -> bool:
    if type(cell) is not str or cell in _READ_OTHERWISE or not cell.isprintable():
        return False
    return cell == cell.strip() and unicodedata.is_normalized("NFC", cell)


def _is_plain_date(cell: Any) -> object:
    if type(cell) is str:
        return _PLAIN_DATE.fullmatch(cell)
    return type(cell) is dt.date or (type(cell) is dt.datetime and cell.tzinfo is None)
