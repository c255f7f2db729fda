"""Settle one reading of each column in each part, on as few rows as will do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.arrow import merged_order
from leastwise.tables.cells.dates import date_order
from leastwise.tables.cells.guessing import asked_as, conclude, guess, informed
from leastwise.tables.cells.numerals import sole_decimal_mark
from leastwise.tables.cells.readings import Reading
from leastwise.tables.cells.stored_values import as_factor
from leastwise.tables.frames import framed
from leastwise.tables.parts import FilePart, RawBlock
from leastwise.tables.source import PLAIN_COLUMN, Conventions, Kind, find_column, nameless

_CELLS_AT_ONCE = 20_000
_PLURALS: dict[object, str] = {
    Kind.NUMBER: "numbers",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "true and false",
    pl.Datetime: "dates",
    pl.Time: "times of day",
    pl.Duration: "durations",
}


@dataclass
class ReadPlan:
    """How to read the wanted columns from one part."""

    part: FilePart
    columns: dict[str, str]
    """The part's own name for each."""
    readings: dict[str, Reading]
    stored: dict[str, pl.DataType]

    def blocks(self) -> Iterator[RawBlock]:
        """Yield the part's blocks, with its plain numbers already parsed if it can."""
        textual = {self.columns[name] for name, how in self.readings.items() if not how.plain}
        columns = list(self.columns.values())
        return self.part.blocks(columns, set(columns) - textual)

    def apply(self, block: RawBlock) -> pl.DataFrame:
        """Return a block's columns under the names and kinds asked for."""
        pairs = zip(self.readings.items(), block.columns, strict=True)
        columns = [how.apply(column, block.place).alias(name) for (name, how), column in pairs]
        return framed(columns, block.height)


def own_names(part: FilePart, wanted: Iterable[str]) -> dict[str, str]:
    """Return what a part calls each wanted column."""
    known = set(part.columns)
    return {n: n if n in known else find_column(n, part.columns, part.name) for n in wanted}


def plan_reading(
    part: FilePart,
    wanted: Mapping[str, Kind],
    known: Mapping[str, Conventions] | None,
    blocks: Iterable[RawBlock],
) -> ReadPlan:
    """Look at a part's blocks of the wanted columns until no doubt is left."""
    plan = ReadPlan(part, own_names(part, wanted), {}, {})
    asked = {
        name: asked_as(
            part.reading(plan.columns[name], kind),
            None if known is None else known.get(name, PLAIN_COLUMN),
        )
        for name, kind in wanted.items()
    }
    settled: set[str] = set()
    for block in blocks:
        for name, column in zip(wanted, block.columns, strict=True):
            if name not in settled:
                later = guess(column, asked[name], block.place)
                reading = _revised(plan.readings.get(name), later, wanted[name])
                plan.readings[name], plan.stored[name] = reading, column.dtype
                if _is_final(reading, column):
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
    if later.unit and later.unit != earlier.unit:
        if earlier.unit:
            raise LeastwiseError(
                f"column {earlier.name!r} is in {earlier.unit} at first, and then in {later.unit}. "
                "Write all the cells in one unit."
            )
        earlier = replace(earlier, unit=later.unit)
    earlier = replace(earlier, clues=earlier.clues | later.clues)
    if (earlier.temporal, later.temporal) == (pl.Time, pl.Duration):
        return replace(earlier, temporal=pl.Duration)
    return earlier if later.doubtful else informed(earlier, later.notation.decimal, later.order)


def _is_final(reading: Reading, column: pl.Series) -> bool:
    if column.dtype != pl.String or reading.kind is Kind.TEXT:
        return True
    if reading.unit is not None:  # any later cell may be in another
        return False
    # Any later word would make a label text.
    if reading.empty or reading.label or (reading.doubtful and not reading.notation.decimal):
        return False
    clues = reading.clues
    open_ended = clues.lacks_century or clues.offsets or reading.temporal is pl.Time
    return not open_ended or bool(reading.known and reading.known.temporal)


def reconcile(plans: Sequence[ReadPlan], wanted: Mapping[str, Kind], *, sampled: bool) -> None:
    """Make the parts agree on each column, or refuse."""
    for plan in plans:
        _consult_other_columns(plan, sampled)
    for name, asked in wanted.items():
        if len(plans) > 1:
            _agree(plans, name, asked)
        readings = conclude([plan.readings[name] for plan in plans])
        for plan, reading in zip(plans, readings, strict=True):
            plan.readings[name] = reading


def _consult_other_columns(plan: ReadPlan, sampled: bool) -> None:
    """Let the rest of a file settle 1,200 or 03/04/2024 where its own column does not."""
    part = plan.part
    # Whole numbers at the top of a long file may be followed by doubtful ones.
    unsettled = {
        name: how
        for name, how in plan.readings.items()
        if how.doubtful or (sampled and how.kind is Kind.NUMBER and not how.notation.decimal)
    }
    if not unsettled or not part.written:
        return
    kinds = {how.kind for how in unsettled.values()}
    decimal = order = None
    for index, block in enumerate(part.blocks(part.columns)):
        texts = [nameless(column) for column in block.columns if column.dtype == pl.String]
        cells = pl.concat([pl.Series(dtype=pl.String), *texts])
        cells = cells.filter(cells.str.contains(r"\d[-/.,]\d"))
        turns = len(cells) // _CELLS_AT_ONCE + 1
        # Each turn takes some of every column, and the first mostly settles it.
        for turn in range(turns):
            some = cells.gather_every(turns, turn).str.strip_chars()
            if Kind.NUMBER in kinds and (decimal := sole_decimal_mark(some)):
                kinds.remove(Kind.NUMBER)
            if Kind.DATE in kinds and (order := date_order(some)):
                kinds.remove(Kind.DATE)
            if not kinds:
                break
        if not index and Kind.NUMBER in kinds and not part.may_have_decimal_commas():
            kinds.remove(Kind.NUMBER)
        if not kinds:
            break
    for name, how in unsettled.items():
        plan.readings[name] = informed(how, decimal, order)


def _agree(plans: Sequence[ReadPlan], name: str, asked: Kind) -> None:
    filled = [plan for plan in plans if not plan.readings[name].empty] or plans
    if {plan.readings[name].temporal for plan in filled} == {pl.Time, pl.Duration}:
        for plan in filled:
            plan.readings[name] = replace(plan.readings[name], temporal=pl.Duration)
    readings = [plan.readings[name] for plan in filled]
    kind, temporal = readings[0].kind, readings[0].temporal
    if asked is Kind.LABEL and len({(how.kind, how.temporal) for how in readings}) > 1:
        kind = Kind.TEXT
    else:
        _refuse_disagreement(filled, name)
    decimal = _sole(reading.notation.decimal for reading in readings if not reading.doubtful)
    order = _sole(reading.order for reading in readings)
    for plan in plans:
        reading = informed(plan.readings[name], decimal, order)
        plan.readings[name] = replace(reading, kind=kind, temporal=temporal)
    levels = _common_order(plans, name) if kind is Kind.TEXT else None
    dtype = levels or _common_type(plans, name)
    for plan in plans:
        plan.readings[name] = replace(plan.readings[name], dtype=dtype)


def _common_order(plans: Sequence[ReadPlan], name: str) -> pl.Enum | None:
    """Return the levels of all the parts in one order, if any of them states one."""
    orders, others = [], []
    for plan in plans:
        if isinstance(stored := plan.stored[name], pl.Enum):
            orders.append(stored.categories.to_list())
        else:
            orders.append(list(plan.readings[name].value_labels.values()))
            others.append(plan)
    if not any(orders):
        return None
    rest = {
        level
        for plan in others
        for block in plan.part.blocks([plan.columns[name]])
        for level in plan.readings[name].apply(block.columns[0].unique(), block.place).drop_nulls()
    }
    return pl.Enum([*merged_order(orders), *sorted(rest.difference(*orders))])


def _refuse_disagreement(plans: Sequence[ReadPlan], name: str) -> None:
    holders: dict[str, str] = {}
    for plan in plans:
        reading = plan.readings[name]
        symbol = reading.unit or reading.notation.symbol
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


def _common_type(plans: Sequence[ReadPlan], name: str) -> pl.DataType | None:
    """Return the type that every part must end in, if they would differ."""
    stored, first = {plan.stored[name] for plan in plans}, plans[0].readings[name]
    kind = first.kind
    if len(stored) == 1 or kind is Kind.BOOLEAN:
        return None
    if kind is Kind.DATE:
        return first.temporal()
    numeric = [dtype for dtype in stored if dtype.is_numeric()]
    if kind is Kind.TEXT or (kind is Kind.VERBATIM and len(numeric) < len(stored)):
        return pl.String()
    whole = all(dtype.is_integer() and dtype != pl.UInt64 for dtype in stored)
    return pl.Int64() if whole else pl.Float64()
