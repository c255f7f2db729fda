"""Settle one reading of each column in each part, on as few rows as will do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.dates import date_order
from leastwise.tables.frames import framed
from leastwise.tables.guessing import guess
from leastwise.tables.numerals import Notation, sole_decimal_mark
from leastwise.tables.parts import Block, Part
from leastwise.tables.readings import Reading, as_factor
from leastwise.tables.source import Kind, find_column, nameless

_PLURALS: dict[object, str] = {
    Kind.NUMBER: "numbers",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "true and false",
    pl.Datetime: "dates",
    pl.Time: "times of day",
    pl.Duration: "durations",
}


@dataclass
class Plan:
    """How to read the wanted columns from one part."""

    part: Part
    columns: dict[str, str]
    """The part's own name for each."""
    readings: dict[str, Reading]
    stored: dict[str, pl.DataType]

    def blocks(self) -> Iterator[Block]:
        """Yield the part's blocks, with its plain numbers already parsed if it can."""
        textual = {self.columns[name] for name, how in self.readings.items() if not how.plain}
        columns = list(self.columns.values())
        return self.part.blocks(columns, set(columns) - textual)

    def apply(self, block: Block) -> pl.DataFrame:
        """Return a block's columns under the names and kinds asked for."""
        pairs = zip(self.readings.items(), block.columns, strict=True)
        columns = [how.apply(column, block.place).alias(name) for (name, how), column in pairs]
        return framed(columns, block.height)


def own_names(part: Part, wanted: Iterable[str]) -> dict[str, str]:
    """Return what a part calls each wanted column."""
    known = set(part.columns)
    return {n: n if n in known else find_column(n, part.columns, part.name) for n in wanted}


def settle(part: Part, wanted: Mapping[str, Kind], blocks: Iterable[Block]) -> Plan:
    """Look at a part's blocks of the wanted columns until no doubt is left."""
    plan = Plan(part, own_names(part, wanted), {}, {})
    settled: set[str] = set()
    for block in blocks:
        for name, column in zip(wanted, block.columns, strict=True):
            if name not in settled:
                later = guess(column, _asked(part, column.name, wanted[name]), block.place)
                reading = _revised(plan.readings.get(name), later, wanted[name])
                plan.readings[name], plan.stored[name] = reading, column.dtype
                if _is_final(reading, wanted[name], column):
                    settled.add(name)
        if len(settled) == len(wanted):
            break
    return plan


def _revised(earlier: Reading | None, later: Reading, asked: Kind) -> Reading:
    if earlier is None or earlier.empty:
        return later
    if later.empty:
        return earlier
    if later.kind is not earlier.kind:
        return replace(earlier, kind=Kind.TEXT if asked is Kind.LABEL else earlier.kind)
    return earlier if later.doubtful else _informed(earlier, later.notation.decimal, later.order)


def _is_final(reading: Reading, asked: Kind, column: pl.Series) -> bool:
    if column.dtype != pl.String or reading.kind is Kind.TEXT:
        return True
    # Any later word would make a label text.
    stuck = reading.doubtful and not reading.notation.decimal
    return not (reading.empty or stuck or asked is Kind.LABEL)


def reconcile(
    plans: Sequence[Plan], wanted: Mapping[str, Kind], *, sampled: bool
) -> dict[str, Kind]:
    """Make the parts agree on each column, or refuse; return the kinds."""
    for plan in plans:
        _consult_other_columns(plan, sampled)
    if len(plans) == 1:
        return {name: reading.kind for name, reading in plans[0].readings.items()}
    return {name: _agree(plans, name, asked) for name, asked in wanted.items()}


def _asked(part: Part, name: str, kind: Kind) -> Reading:
    options = part.options
    decimal = options.decimal or {",": ".", ".": ","}.get(options.thousands or "")
    notation = Notation(decimal, options.thousands)
    return Reading(
        name, kind, part.written, options.missing, notation, part.doubts_point, options.dates
    )


def _consult_other_columns(plan: Plan, sampled: bool) -> None:
    """Let the rest of a file settle 1,200 or 03/04/2024 where its own column does not."""
    # Whole numbers at the top of a long file may be followed by doubtful ones.
    unsettled = [
        name
        for name, how in plan.readings.items()
        if how.doubtful or (sampled and how.kind is Kind.NUMBER and not how.notation.decimal)
    ]
    if not unsettled or not plan.part.written:
        return
    block = next(iter(plan.part.blocks(plan.part.columns)))
    cells = pl.concat(nameless(c).head(10_000) for c in block.columns if c.dtype == pl.String)
    cells = cells.str.strip_chars()
    decimal, order = sole_decimal_mark(cells), date_order(cells)
    for name in unsettled:
        plan.readings[name] = _informed(plan.readings[name], decimal, order)


def _informed(reading: Reading, decimal: str | None, order: str | None) -> Reading:
    """Fill in what a column's own cells did not prove."""
    if reading.kind is Kind.DATE and order and not reading.order:
        return replace(reading, order=order, doubtful=False)
    if (
        reading.kind is Kind.NUMBER
        and decimal
        and (reading.doubtful or not reading.notation.decimal)
    ):
        return replace(reading, notation=replace(reading.notation, decimal=decimal), doubtful=False)
    return reading


def _agree(plans: Sequence[Plan], name: str, asked: Kind) -> Kind:
    filled = [plan for plan in plans if not plan.readings[name].empty] or plans
    readings = [plan.readings[name] for plan in filled]
    kind, temporal = readings[0].kind, readings[0].temporal
    if asked is Kind.LABEL and len({(how.kind, how.temporal) for how in readings}) > 1:
        kind = Kind.TEXT
    else:
        _refuse_disagreement(filled, name)
    decimal = _sole(reading.notation.decimal for reading in readings if not reading.doubtful)
    order = _sole(reading.order for reading in readings)
    dtype = _common_type(kind, temporal(), {plan.stored[name] for plan in plans})
    for plan in plans:
        reading = _informed(plan.readings[name], decimal, order)
        plan.readings[name] = replace(reading, kind=kind, temporal=temporal, dtype=dtype)
    return kind


def _refuse_disagreement(plans: Sequence[Plan], name: str) -> None:
    holders: dict[str, str] = {}
    for plan in plans:
        reading = plan.readings[name]
        symbol = reading.notation.symbol
        sort = reading.temporal if reading.kind is Kind.DATE else reading.kind
        held = f"numbers with {symbol!r}" if symbol else _PLURALS.get(sort, "")
        holders.setdefault(held, plan.part.name)
    if len(holders) > 1:
        (first, here), (second, there), *_ = holders.items()
        raise LeastwiseError(
            f"column {name!r} holds {first} in {here}, but {second} in {there}. "
            f"Make the files agree, or write {as_factor(name)} for levels."
        )


def _sole(values: Iterable[str | None]) -> str | None:
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def _common_type(kind: Kind, temporal: pl.DataType, stored: set[pl.DataType]) -> pl.DataType | None:
    """Return the type that every part must end in, if they would differ."""
    if len(stored) == 1 or kind is Kind.BOOLEAN:
        return None
    if kind is Kind.DATE:
        return temporal
    numeric = [dtype for dtype in stored if dtype.is_numeric()]
    if kind is Kind.TEXT or (kind is Kind.VERBATIM and len(numeric) < len(stored)):
        return pl.String()
    whole = all(dtype.is_integer() and dtype != pl.UInt64 for dtype in stored)
    return pl.Int64() if whole else pl.Float64()
