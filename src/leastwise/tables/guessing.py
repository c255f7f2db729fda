"""Work out from a column's cells which kind it is, and how it is written."""

from dataclasses import replace

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.dates import DATE_LIKE, are_times, date_order, two_way_dates
from leastwise.tables.numerals import NUMBER_LIKE, TWO_WAYS, Notation, common_symbol, decimal_mark
from leastwise.tables.readings import Reading, as_factor, stored_kind
from leastwise.tables.source import Kind, Place, nameless

_UNDECIDED = (Kind.ANY, Kind.LABEL)
# As numbers, 007 would lose its zeros, and a long identifier its last digits.
_CODE = r"^0\d+$|^\d{16,}$"
_WITH_UNIT = r"^[+\-−]?\d[\d.,]* ?(?<unit>[\pL°][\pL°/²³ ]{0,11})$"
_SPREADSHEET_ERROR = r"^#(?:N/A|[A-Z/0]+[!?]|#+)$"
_SAMPLE = 2_000


def guess(column: pl.Series, asked: Reading, place: Place) -> Reading:
    """Return how to read a column, as far as these rows of it show."""
    if asked.kind is Kind.VERBATIM:
        return asked
    column, stored = nameless(column), stored_kind(asked.name, column)
    if asked.kind is Kind.TEXT:
        return asked
    if column.dtype in (pl.Time, pl.Duration):
        asked = replace(asked, temporal=column.dtype.base_type())
    if asked.kind in _UNDECIDED and not (asked.written and stored is Kind.TEXT):
        if asked.kind is Kind.ANY and column.dtype == pl.String:
            _refuse_numbers_in_text(column, asked, place)
        return replace(asked, kind=stored, empty=column.null_count() == len(column))
    if stored is not Kind.TEXT:
        return asked
    return _guess_from_cells(column.cast(pl.String), asked, place)


def _guess_from_cells(column: pl.Series, asked: Reading, place: Place) -> Reading:
    asked = replace(asked, guessed=asked.kind is Kind.ANY)
    if asked.kind in (Kind.ANY, Kind.NUMBER) and (notation := _plain(column, asked.notation)):
        return replace(asked, kind=Kind.NUMBER, notation=notation)
    cells = asked.present(column).drop_nulls()
    if cells.is_empty():
        kind = Kind.NUMBER if asked.kind in _UNDECIDED else asked.kind
        return replace(asked, kind=kind, empty=True)
    kind = _kind_of(cells, asked.kind) if asked.kind in _UNDECIDED else asked.kind
    if kind is Kind.TEXT and asked.kind is Kind.ANY:
        _refuse_units(column, cells, asked, place)
    reading = _with_conventions(replace(asked, kind=kind), cells)
    if asked.kind is Kind.LABEL and not reading.doubtful and not _fits(reading, cells, place):
        return replace(asked, kind=Kind.TEXT)
    return reading


def _fits(reading: Reading, cells: pl.Series, place: Place) -> bool:
    try:
        reading.apply(cells, place)
    except LeastwiseError:
        return False
    return True


def _plain(column: pl.Series, stated: Notation) -> Notation | None:
    """Recognise whole numbers and plain decimals without the cost of the full rules."""
    if not column.count():
        return None
    if column.cast(pl.Int64, strict=False).null_count() == column.null_count():
        return stated
    proves_point = (
        stated.decimal != ","
        and column.head(_SAMPLE).str.contains(r"^-?0\.|\.(?:\d\d?|\d{4,})$").any()
        and column.cast(pl.Float64, strict=False).null_count() == column.null_count()
    )
    return replace(stated, decimal=".") if proves_point else None


def _kind_of(cells: pl.Series, asked: Kind) -> Kind:
    if asked is Kind.ANY:
        cells = cells.filter(~cells.str.contains(_SPREADSHEET_ERROR))
        if cells.is_empty():
            return Kind.NUMBER
    distinct = cells.unique()
    if distinct.str.contains(r"(?i)^(?:true|false)$").all():
        return Kind.BOOLEAN
    for kind, pattern in [(Kind.DATE, DATE_LIKE), (Kind.NUMBER, NUMBER_LIKE)]:
        if asked is Kind.ANY and _mostly(pattern, cells, distinct):
            return kind
        if distinct.str.contains(pattern).all():
            return Kind.TEXT if distinct.str.contains(_CODE).any() else kind
    return Kind.TEXT


def _mostly(pattern: str, cells: pl.Series, distinct: pl.Series) -> bool:
    """Tell whether half of the cells match, or most of the different ones."""
    matches = distinct.str.contains(pattern).sum()
    if matches == 0:
        return False
    return 2 * matches > len(distinct) or 2 * cells.str.contains(pattern).sum() >= len(cells)


def _with_conventions(reading: Reading, cells: pl.Series) -> Reading:
    if reading.kind is Kind.DATE and are_times(cells):
        return replace(reading, temporal=pl.Time)
    if reading.kind is Kind.DATE:
        order = reading.order or date_order(cells)
        # Even 01/01/2024 leaves the order open for the rows to come.
        doubtful = not order and two_way_dates(cells).count() > 0
        return replace(reading, order=order, doubtful=doubtful)
    if reading.kind is Kind.NUMBER:
        decimal = reading.notation.decimal or decimal_mark(cells)
        notation = replace(reading.notation, decimal=decimal, symbol=common_symbol(cells))
        doubtful = not decimal and cells.str.contains(TWO_WAYS).any()
        if doubtful and not reading.two_way_numbers(cells).any():
            notation = replace(notation, decimal=".")  # unless the rest of the file objects
        return replace(reading, notation=notation, doubtful=doubtful)
    return reading


def _refuse_units(column: pl.Series, cells: pl.Series, asked: Reading, place: Place) -> None:
    """Refuse measurements such as '12.5 kg', but not a few levels such as '36 months'."""
    distinct = cells.unique()
    units = distinct.str.extract(_WITH_UNIT).drop_nulls()
    if len(units) > max(12, len(distinct) / 2) and units.n_unique() <= 3:
        reason = f"has a unit. Remove the units, or write {as_factor(asked.name)} for levels."
        asked.refuse(column, column.str.strip_chars().str.contains(_WITH_UNIT), place, reason)


def _refuse_numbers_in_text(column: pl.Series, asked: Reading, place: Place) -> None:
    """Refuse a frame's text column that would make a level of every number."""
    sample = column.gather_every(len(column) // _SAMPLE) if len(column) > _SAMPLE else column
    if not sample.str.contains(r"^[^A-Za-z]*[0-9]").any():
        return
    cells = asked.present(sample).drop_nulls()
    if not _mostly(NUMBER_LIKE, cells, cells.unique()):
        return
    way_out = f"Convert the column to numbers, or write {as_factor(asked.name)} for levels."
    if (words := ~column.str.strip_chars().str.contains(NUMBER_LIKE)).any():
        asked.refuse(column, words, place, f"is not a number. {way_out}")
    raise LeastwiseError(
        f"column {asked.name!r} holds numbers as text, such as {cells[0]!r}. {way_out}"
    )
