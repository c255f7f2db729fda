"""Work out from a column's cells which kind it is, and how it is written."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.clues import Clues
from leastwise.tables.cells.dates import (
    DATE_LIKE,
    DURATION_LIKE,
    are_ratios,
    date_order,
    have_offsets,
    layouts_of,
    parse_dates,
    punctuated,
    temporal_type,
    two_way_dates,
    with_first_days,
    written_years,
)
from leastwise.tables.cells.numerals import (
    NUMBER_LIKE,
    TWO_WAYS,
    Notation,
    common_symbol,
    decimal_mark,
)
from leastwise.tables.cells.readings import TEMPORALS, Reading
from leastwise.tables.cells.stored_values import as_call, as_factor, stored_kind
from leastwise.tables.cells.units import MOST_STRAYS, UNIT, common_unit, in_unit
from leastwise.tables.cells.value_labels import (
    as_levels,
    for_model,
    no_answers,
    not_a_quantity,
    odd_codes,
)
from leastwise.tables.cells.zones import sample_offsets
from leastwise.tables.source import Conventions, Kind, Place, nameless

_UNDECIDED, _COMPUTED = (Kind.ANY, Kind.LABEL), (Kind.AMOUNT, Kind.CODE)
# As numbers, 007 would lose its zeros, a long identifier its last digits, and 1E3 be 1000.
_CODE = r"^[+-]?(?:0\d+(?:\.\d+)?|\d{16,}(?:\.0)?|\d+[eE]\d+)$"
_WITH_UNIT = rf"^[+\-−]?\d[\d.,]* ?(?<unit>{UNIT})$"
_SPREADSHEET_ERROR = r"^#(?:N/A|[A-Z/0]+[!?]|#+)$"
_SAMPLE, _MANY_IN_THREES = 2_000, 20


def asked_as(reading: Reading, known: Conventions | None) -> Reading:
    """Return the start for a guess: what was asked for, and what a model remembers."""
    if known is None or reading.kind in (*_UNDECIDED, *_COMPUTED, Kind.VERBATIM):
        return replace(reading, label=True) if reading.kind is Kind.LABEL else reading
    missing = reading.missing
    if known.missing is not None:
        missing = (*known.missing, *(missing or ()))
    return replace(
        reading,
        known=known,
        label=known.label,
        unit=known.unit,
        missing=missing,
        missing_ranges=(*known.missing_ranges, *reading.missing_ranges),
        notation=replace(reading.notation, hundredths=known.percent != 1),
        temporal=TEMPORALS[known.temporal or "date"],
    )


def guess(column: pl.Series, asked: Reading, place: Place) -> Reading:
    """Return how to read a column, as far as these rows of it show."""
    if asked.kind is Kind.VERBATIM:
        return asked
    column, stored = nameless(column), stored_kind(asked.name, column)
    if asked.kind is Kind.MEASURE or asked.unit is not None:
        return _guess_measures(column, asked, place)
    if asked.value_labels or (asked.known and asked.known.codes):
        asked = _with_value_labels(asked, column, place)
    if asked.kind is Kind.TEXT:
        return asked
    if asked.kind in _COMPUTED:
        asked = replace(asked, kind=Kind.ANY)
    if asked.kind is Kind.LABEL and _are_long_decimals(column):
        return replace(asked, kind=Kind.TEXT)
    if stored is Kind.DATE:
        asked = _with_stored_dates(asked, column)
    elif asked.kind is Kind.DATE and stored is Kind.NUMBER:
        asked = replace(asked, clues=Clues(layouts=frozenset(["99999999"])))
    elif asked.label and column.dtype.is_integer() and column.count():
        long = bool(column.cast(pl.Float64).abs().ge(2**53).any())
        asked = replace(asked, clues=Clues(long=long))
    if asked.kind in _UNDECIDED and not (asked.written and stored is Kind.TEXT):
        if asked.kind is Kind.ANY and column.dtype == pl.String:
            _refuse_numbers_in_text(column, asked, place)
        return replace(asked, kind=stored, empty=column.null_count() == len(column))
    if stored is not Kind.TEXT:
        return asked
    return _guess_from_cells(column.cast(pl.String), asked, place)


def conclude(readings: Sequence[Reading]) -> list[Reading]:
    """Settle what takes a whole column, for its readings in all the parts of a table."""
    readings = list(map(_remembering, readings))
    first = readings[0]
    clues = reduce(or_, (reading.clues for reading in readings))
    known = first.known
    if first.kind is Kind.DATE:
        century = (known and known.century) or clues.century()
        zone = known.zone if known and (known.temporal or known.zone) else clues.zone()
        return [replace(reading, century=century, zone=zone) for reading in readings]
    if first.kind is not Kind.NUMBER:
        return list(readings)
    if known and known.percent is None and any(r.notation.symbol == "%" for r in readings):
        raise LeastwiseError(
            f"column {first.name!r} is in percent, but the model's training data were not, so 5% "
            "could stand for 0.05 or 5. Write plain numbers, on the scale of the training data."
        )
    if known and clues.spelt:
        raise LeastwiseError(
            f"column {first.name!r} has labels such as 3.9 and 3.10, but the model knows it as "
            "numbers, where 3.10 is 3.1. Write each label as the training data did."
        )
    # Parts that store labels in different types could only meet in float64.
    if known is None and (clues.spelt or (clues.long and first.dtype == pl.Float64)):
        return [replace(reading, kind=Kind.TEXT, dtype=pl.String()) for reading in readings]
    return list(readings)


def _remembering(reading: Reading) -> Reading:
    """Let a model's training data settle what new cells leave open."""
    known = reading.known
    if known is None or not reading.doubtful:
        return reading
    decimal = known.decimal if known.separator == reading.separator else None
    return informed(reading, decimal, known.order)


def informed(reading: Reading, decimal: str | None, order: str | None) -> Reading:
    """Fill in what a column's own cells did not prove."""
    if reading.kind is Kind.DATE and order and not reading.order:
        return replace(reading, order=order, doubtful=False)
    unproven = reading.doubtful or not reading.notation.decimal
    if reading.kind is Kind.NUMBER and decimal and unproven:
        return replace(reading, notation=replace(reading.notation, decimal=decimal), doubtful=False)
    return reading


def _guess_measures(column: pl.Series, asked: Reading, place: Place) -> Reading:
    """Find the unit, unless a model knows it, and how the numbers before it are written."""
    unit, asked = asked.unit, replace(asked, kind=Kind.NUMBER, unit=None)
    if stored_kind(asked.name, column) is not Kind.TEXT:
        return replace(guess(column, asked, place), unit=unit or "")
    cells = asked.present(column.cast(pl.String))
    unit = common_unit(cells) if unit is None else unit
    numbers = in_unit(cells, unit)
    strays = numbers.is_null() & cells.is_not_null()
    if asked.known is None and strays.sum() > MOST_STRAYS * cells.count():
        what = f"a number of {unit}, as others are" if unit else "a number"
        asked.refuse(cells, strays, place, f"is not {what}. Write all the cells in one unit.")
    if not asked.notation.decimal and (decimal := _decimal_of_measures(numbers, asked)):
        asked = replace(asked, notation=replace(asked.notation, decimal=decimal))
    reading = _guess_from_cells(numbers, asked, place)
    return replace(
        reading, unit=unit, clues=Clues(strays=bool(strays.any()), adorned=reading.clues.adorned)
    )


def _decimal_of_measures(numbers: pl.Series, asked: Reading) -> str | None:
    """Return the model's mark, or the one that the cells prove, or the one that is not in 1,200.

    Decimals that have lost no zeros are all of one length. So if nearly all marks have three digits
    after them, and other numbers have no mark, those are thousands, whatever one typo may prove.
    """
    known, proven = asked.known, decimal_mark(numbers)
    if known and known.decimal and len({known.separator, asked.separator} - {None}) < 2:
        return known.decimal
    for mark, other in (",.", ".,"):
        marked = numbers.filter(numbers.str.contains(mark, literal=True))
        in_threes = marked.str.contains(TWO_WAYS).sum()
        clear = in_threes >= _MANY_IN_THREES and in_threes >= 0.98 * len(marked)
        if clear and (proven == mark or (len(marked) < numbers.count() and proven is None)):
            return other
    doubtful = proven is None and not asked.doubts_point and numbers.str.contains("[.,]").any()
    return "." if doubtful else proven


def _with_value_labels(asked: Reading, column: pl.Series, place: Place) -> Reading:
    """Give a labelled column its one meaning: levels, or quantities. Refuse if it is in doubt."""
    labels, known = asked.value_labels, asked.known
    codes = replace(asked, kind=Kind.TEXT, value_labels={}).apply(column, place)
    present = set(codes.drop_nulls().unique())
    textual = stored_kind(asked.name, column) is Kind.TEXT and not asked.written
    if known and asked.kind is Kind.TEXT:
        remembered = (
            known.labels if labels else for_model(asked.name, known.labels, present, textual)
        )
        return replace(asked, value_labels={**remembered, **as_levels(labels)})
    if textual:
        return replace(asked, kind=Kind.TEXT, value_labels=as_levels(labels))
    if asked.kind is Kind.CODE or (known and known.label):
        return replace(asked, value_labels={}, label=True)
    odd = no_answers(labels, present) if known else odd_codes(labels, present)
    unlabelled = present - labels.keys()
    if (asked.kind in _UNDECIDED and not unlabelled) or (asked.kind is Kind.LABEL and odd):
        return replace(asked, kind=Kind.TEXT, value_labels=as_levels(labels, unlabelled))
    if odd:  # the highest is the likeliest to stand for no answer
        row = (codes == odd[-1]).arg_true()[0]
        raise not_a_quantity(asked.name, place(row), odd[-1], labels[odd[-1]])
    return replace(asked, value_labels={})


def _are_long_decimals(column: pl.Series) -> bool:
    return column.dtype.is_decimal() and bool(column.cast(pl.String).str.contains(_CODE).any())


def _with_stored_dates(asked: Reading, column: pl.Series) -> Reading:
    if column.dtype in (pl.Time, pl.Duration):
        stated = asked.known and asked.known.temporal
        return asked if stated else replace(asked, temporal=column.dtype.base_type())
    zone = getattr(column.dtype, "time_zone", None)
    years = column.gather_every(len(column) // _SAMPLE + 1).dt.year().drop_nulls().unique()
    clues = Clues(frozenset(years.filter(years >= 100)), zones=frozenset([zone] if zone else []))
    return replace(asked, clues=clues)


def _guess_from_cells(column: pl.Series, asked: Reading, place: Place) -> Reading:
    asked = replace(asked, guessed=asked.kind is Kind.ANY)
    measured = asked.kind in (Kind.ANY, Kind.NUMBER) and not asked.label
    if measured and (notation := _plain(column, asked.notation)):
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
        replace(reading, zone=reading.clues.zone()).apply(cells, place)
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
    if distinct.str.contains(":", literal=True).all() and are_ratios(distinct):
        return Kind.TEXT
    temporal = f"(?:{DATE_LIKE})|{DURATION_LIKE}" if asked is Kind.ANY else DATE_LIKE
    for kind, pattern in [(Kind.DATE, temporal), (Kind.NUMBER, NUMBER_LIKE)]:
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
    if reading.kind is Kind.DATE:
        return _with_written_dates(reading, cells)
    if reading.kind is Kind.NUMBER:
        decimal = reading.notation.decimal or decimal_mark(cells)
        notation = replace(reading.notation, decimal=decimal, symbol=common_symbol(cells))
        doubtful = not decimal and cells.str.contains(TWO_WAYS).any()
        if doubtful and not reading.two_way_numbers(cells).any():
            notation = replace(notation, decimal=".")  # unless the rest of the file objects
        clues = _spelling(cells.unique(), notation) if reading.label else reading.clues
        clues = replace(clues, adorned=cells.cast(pl.Float64, strict=False).has_nulls())
        return replace(reading, notation=notation, doubtful=doubtful, clues=clues)
    return reading


def _with_written_dates(reading: Reading, cells: pl.Series) -> Reading:
    if not (reading.known and reading.known.temporal):
        reading = replace(reading, temporal=temporal_type(cells))
    if reading.temporal is not pl.Datetime:
        return reading
    layouts, cells = layouts_of(cells), punctuated(with_first_days(cells))
    order = reading.order or date_order(cells)
    # Even 01/01/2024 leaves the order open for the rows to come.
    doubtful = not order and two_way_dates(cells).count() > 0
    clues = Clues(written_years(cells), layouts=layouts)
    if cells.str.contains(r"(?i)\d ?(?:z|utc)$").all():
        clues = replace(clues, zones=frozenset(["UTC"]))
    elif have_offsets(cells):
        clocks, offsets = parse_dates(cells, order or "day-first", clues.century() or 0)
        if offsets.count():
            clues = replace(clues, offsets=sample_offsets(clocks - offsets, offsets))
    return replace(reading, order=order, doubtful=doubtful, clues=clues)


def _spelling(labels: pl.Series, notation: Notation) -> Clues:
    decimals = labels.str.extract(rf"[{notation.decimal or '.'}](\d+)$").fill_null("")
    padded = labels.filter(decimals.str.contains(r"\d0$"))
    return Clues(
        places=frozenset(decimals.str.len_bytes().unique()),
        padded=not padded.is_empty(),
        serial=(padded.str.head(-1) + "1").is_in(labels.implode()).any(),
    )


def _refuse_units(column: pl.Series, cells: pl.Series, asked: Reading, place: Place) -> None:
    """Refuse measurements such as '12.5 kg', but not a few levels such as '36 months'."""
    distinct = cells.unique()
    units = distinct.str.extract(_WITH_UNIT).drop_nulls()
    if len(units) > max(12, len(distinct) / 2) and units.n_unique() <= 3:
        number, levels = as_call("number", asked.name), as_factor(asked.name)
        reason = f"has a unit. Write {number} for its number, or {levels} for levels."
        asked.refuse(column, column.str.strip_chars().str.contains(_WITH_UNIT), place, reason)


class DigitsAsText(LeastwiseError):
    """A text column of whole numbers, which may be codes."""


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
    raise (DigitsAsText if cells.str.contains(r"^[0-9]+$").all() else LeastwiseError)(
        f"column {asked.name!r} holds numbers as text, such as {cells[0]!r}. {way_out}"
    )
