"""Turn a stored column into one of a settled kind, or name the cell that does not fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import NoReturn

import polars as pl

from leastwise.tables.cells.clues import Clues
from leastwise.tables.cells.dates import (
    date_order,
    parse_dates,
    parse_durations,
    parse_times,
    two_way_dates,
    with_first_days,
)
from leastwise.tables.cells.numerals import NUMBER_LIKE, TWO_WAYS, Notation, decimal_mark
from leastwise.tables.cells.stored_values import (
    as_factor,
    as_text,
    misfit,
    stored_kind,
    tidy,
    widened,
)
from leastwise.tables.cells.units import READ_AS_GAPS, in_unit
from leastwise.tables.options import override
from leastwise.tables.source import Conventions, Kind, Place, nameless

# None of these can be a number, a date or a truth value; but "Na" and "-" can be levels.
NO_VALUE = ["", "na", "n/a", "nan", "null", "-", "–", "—", "."]
BLANK_TEXTS = ("", "NA")
"""What a file has for a missing label."""
_TRUTH = {"true": 1.0, "false": 0.0}
_EMPTY: dict[Kind, pl.DataType] = {
    Kind.NUMBER: pl.Float64(),
    Kind.TEXT: pl.String(),
    Kind.BOOLEAN: pl.Boolean(),
}
TEMPORALS: dict[str, type[pl.DataType]] = {
    "date": pl.Datetime,
    "time": pl.Time,
    "duration": pl.Duration,
}
_EXAMPLES = {
    pl.Datetime: "a date. Write it like 2024-01-31.",
    pl.Time: "a time of day. Write it like 14:30.",
    pl.Duration: "a duration. Write it like 36:30:00.",
}
_USUAL_CENTURY = 1950


@dataclass(frozen=True)
class Reading:
    """How one column of one file or frame is read."""

    name: str
    kind: Kind
    written: bool = False
    """Whether its text is cells of a file, to be tidied, and not values that a program made."""
    missing: tuple[str, ...] | None = None
    notation: Notation = field(default_factory=Notation)
    separator: str | None = None
    missing_ranges: tuple[tuple[float, float], ...] = ()
    percent: bool = False
    """Whether a workbook shows it in percent."""
    value_labels: Mapping[str, str] = field(default_factory=dict)
    """The label of each code, in order. Once the column is text, no two are alike."""
    periods: int | None = None
    known: Conventions | None = None
    """How a model's training data had it, if it is read for a model."""
    label: bool = False
    """Whether its values only name things."""
    clues: Clues = field(default_factory=Clues)
    century: int | None = None
    zone: str | None = None
    order: str | None = None
    temporal: type[pl.DataType] = pl.Datetime
    """What a column of dates holds: Datetime (a Date is its midnight), Time or Duration."""
    guessed: bool = False
    """Whether the kind was left to the cells."""
    empty: bool = False
    """Whether the kind is arbitrary, for want of any value."""
    doubtful: bool = False
    """Whether cells such as 1,200 or 03/04/2024 were seen, and nothing to settle them."""
    dtype: pl.DataType | None = None
    """The type to end in, where parts store the column in different ones."""
    unit: str | None = None
    """What may follow its numbers. A cell in any other unit is then a gap."""

    @property
    def doubts_point(self) -> bool:
        """Whether 1.200 needs proof that it is not 1200."""
        return self.separator == ";"

    @property
    def tidies(self) -> bool:
        """Whether text is taken as a file's cells are. A frame may hold such cells as they were."""
        return self.written or (self.known is not None and self.known.tidied)

    @property
    def exact(self) -> bool:
        """Whether whole numbers must keep all their digits, to be matched with a model's labels."""
        return self.known is not None and self.known.label

    @property
    def plain(self) -> bool:
        """Whether any cell that an ordinary parser takes for a number is that number."""
        decimal = self.notation.decimal or ("," if self.doubts_point else ".")
        adorned = self.notation.symbol or self.unit is not None
        return self.kind is Kind.NUMBER and decimal == "." and not (adorned or self.exact)

    def apply(self, column: pl.Series, place: Place) -> pl.Series:
        """Return the column as this kind, and nameless."""
        column = nameless(column)
        if self.kind is Kind.VERBATIM or self._is_ready(column):
            values = column
        elif stored_kind(self.name, column) is not self.kind and not column.count():
            values = pl.Series(dtype=_EMPTY.get(self.kind, self.temporal)).clear(len(column))
            values = self._dates(values, place) if self.kind is Kind.DATE else values
        elif self.kind is Kind.TEXT:
            values = self._text(column)
        elif self.kind is Kind.DATE:
            values = self._dates(column, place)
        elif self.kind is Kind.BOOLEAN:
            values = self._booleans(column, place)
        else:
            values = self._numbers(column, place)
        if self.dtype is None:
            return values
        if self.dtype == pl.Datetime:
            return values.cast(pl.Datetime("us", self.zone))
        return (widened(values) if self.dtype == pl.Float64 else values).cast(self.dtype)

    def _is_ready(self, column: pl.Series) -> bool:
        has_gaps = self.missing or self.missing_ranges
        return self.kind is Kind.NUMBER and not has_gaps and isinstance(column.dtype, pl.Float64)

    def conventions(self) -> Conventions:
        """Return what a model must remember, to read this column of new data alike."""
        if self.kind is Kind.NUMBER:
            decimal, percent = self.notation.decimal, self.percent or self.notation.symbol == "%"
            return Conventions(
                self.missing,
                self.missing_ranges,
                self.separator if decimal else None,
                decimal if self.separator or self.unit is not None else None,
                percent=(0.01 if self.notation.hundredths else 1.0) if percent else None,
                label=self.label,
                periods=self.periods,
                places=max(self.clues.places) if self.clues.serial else None,
                unit=self.unit,
                symbol=self.notation.symbol if self.clues.adorned else None,
            )
        if self.kind is Kind.DATE:
            temporal = next(name for name, dtype in TEMPORALS.items() if dtype is self.temporal)
            return Conventions(
                self.missing,
                temporal=temporal,
                order=self.order,
                century=self.century,
                zone=self.zone,
                layout=max(sorted(self.clues.layouts), key=len, default=None),
            )
        labels = self.value_labels if self.kind is Kind.TEXT else {}
        return Conventions(
            self.missing,
            self.missing_ranges,
            codes=tuple(labels),
            value_labels=tuple(labels.values()),
            tidied=self.kind is Kind.TEXT and self.tidies,
        )

    def notes(self) -> list[str]:
        """Return what the user must know about reading the column this way."""
        name, symbol = self.name, self.notation.symbol.strip()
        if self.clues.strays:
            numbers = f"numbers of {self.unit}" if self.unit else "numbers"
            which = "cells" if self.known is None else "new cells"
            return [f"Some {which} of {name!r} are not {numbers}, {READ_AS_GAPS}"]
        if symbol == "%":
            value = 0.05 if self.notation.hundredths else 5
            return [f"Column {name!r} is in percent: 5% was read as {value}."]
        if self.century and self.clues.lacks_century:
            years = [self.century + (y - self.century) % 100 for y in self.clues.years if y < 100]
            return [f"The two-digit years in {name!r} were read as {min(years)} to {max(years)}."]
        return [f"The sign {symbol!r} in column {name!r} was ignored."] if symbol else []

    def present(self, cells: pl.Series) -> pl.Series:
        """Tidy cells that should hold numbers, dates or truth values; null the missing ones."""
        cells = tidy(cells)
        absent = cells.str.to_lowercase().is_in(NO_VALUE)
        return cells.set(absent | cells.is_in(self.missing) if self.missing else absent, None)

    def refuse(
        self, cells: pl.Series, wrong: pl.Series, place: Place, reason: str, advice: str = ""
    ) -> NoReturn:
        """Refuse the first of the cells marked as wrong."""
        row = wrong.arg_true()[0]
        cell = as_text(cells.slice(row, 1)).item()
        failure = misfit(self.name, place(row), cell, reason + advice)
        failure.formula_advice = advice
        raise failure

    def _text(self, column: pl.Series) -> pl.Series:
        if stored_kind(self.name, column) is not Kind.TEXT:
            column = as_text(column)
        if self.missing_ranges:
            numbers = column.cast(pl.String).cast(pl.Float64, strict=False)
            column = column.set(self._in_missing_range(numbers), None)
        if self.written or (self.tidies and column.dtype == pl.String):
            column = tidy(column)
            blanks = BLANK_TEXTS if self.missing is None else ("", *self.missing)
            column = column.set(column.is_in(blanks), None)
        elif self.missing:
            column = column.set(column.cast(pl.String).is_in(self.missing), None)
        if not self.value_labels:
            return column
        levels = column.cast(pl.String).replace(self.value_labels)
        order = [*self.value_labels.values(), *levels.drop_nulls().unique().sort()]
        return levels.cast(pl.Enum(list(dict.fromkeys(order)))) if self.known is None else levels

    def _numbers(self, column: pl.Series, place: Place) -> pl.Series:
        kind = stored_kind(self.name, column)
        if kind is Kind.DATE:
            self.refuse(column, column.is_not_null(), place, "is not a number.")
        if kind is Kind.TEXT:
            column = column.cast(pl.String)
            if self.unit is not None:
                column = in_unit(self.present(column), self.unit)
            column = self._parse_numbers(column, place)
        elif kind is Kind.BOOLEAN or column.dtype.is_decimal() or column.dtype == pl.Null:
            column = column.cast(pl.Float64)
        if self.missing:
            stated = pl.Series(self.missing)
            codes = self.notation.parse(stated).fill_null(Notation().parse(stated)).drop_nulls()
            codes = codes.cast(column.dtype if column.dtype.is_float() else pl.Float64)
            column = column.set(column.cast(codes.dtype).is_in(codes.implode()), None)
        return column.set(self._in_missing_range(column), None) if self.missing_ranges else column

    def _in_missing_range(self, numbers: pl.Series) -> pl.Series:
        return reduce(or_, (numbers.is_between(*ends) for ends in self.missing_ranges))

    def _parse_numbers(self, column: pl.Series, place: Place) -> pl.Series:
        notation = self.notation
        if self.exact:
            cells = self.present(column)
            if (whole := cells.cast(pl.Int64, strict=False)).count() == cells.count():
                return whole
        if notation.decimal is None and self.doubts_point:
            notation = self._prove_decimal(column, place)
        values = notation.parse_plain(column)
        if values.null_count() == column.null_count():
            return values
        if notation.decimal is None and (notation := self._prove_decimal(column, place)).decimal:
            values = notation.parse_plain(column)
        rows = (values.is_null() & column.is_not_null()).arg_true()
        cells = self.present(column.gather(rows))
        rest = notation.parse(cells)
        if self.kind is Kind.BOOLEAN or values.null_count() == len(values):
            truth = cells.str.to_lowercase().replace_strict(_TRUTH, default=None)
            rest = rest.fill_null(truth)
        if (unread := rest.is_null() & cells.is_not_null()).any():
            reason, advice = self._why_not(cells.filter(unread).head(1), notation)
            self.refuse(cells, unread, lambda row: place(rows[row]), reason, advice)
        return values.scatter(rows, rest)

    def _prove_decimal(self, column: pl.Series, place: Place) -> Notation:
        """Settle the decimal mark on these cells, when the earlier ones were whole numbers."""
        if not column.str.contains("[.,]").any():
            return self.notation
        cells = self.present(column)
        mark = decimal_mark(cells)
        if mark is None and (doubtful := self.two_way_numbers(cells)).any():
            way_out = f"State the decimal mark: {override('decimal', '.')}."
            self.refuse(cells, doubtful, place, f"could have decimals or thousands. {way_out}")
        return replace(self.notation, decimal=mark)

    def two_way_numbers(self, cells: pl.Series) -> pl.Series:
        """Mark the cells that cannot be read without knowing the decimal mark."""
        doubtful = cells.str.contains(TWO_WAYS)
        return doubtful if self.doubts_point else doubtful & cells.str.contains(",")

    def _why_not(self, cell: pl.Series, notation: Notation) -> tuple[str, str]:
        """Also return any advice on the formula."""
        if self.kind is Kind.BOOLEAN:
            return "is not true or false.", ""
        levels = f" For levels, write {as_factor(self.name)}." if self.guessed else ""
        if cell.str.contains(NUMBER_LIKE).item():
            if cell.str.contains(r"\(.*\)|\d *-$").item():
                return "may be negative. If so, write it with a minus in front.", levels
            mark = "comma" if notation.decimal == "," else "point"
            sign = f"the sign {notation.symbol!r}" if notation.symbol else "no unit"
            how = f"a decimal {mark}" if self.unit else f"a decimal {mark} and {sign}"
            return f"is not a number like the others, with {how}.", levels
        if not self.written:
            return "is not a number.", ""
        way_out = override("missing", cell.item()[:40])
        return f"is not a number. Mend it, or if it means missing, use {way_out}.", levels

    def _booleans(self, column: pl.Series, place: Place) -> pl.Series:
        if column.dtype == pl.Boolean:
            return column
        values = self._numbers(column, place).cast(pl.Float64).fill_nan(None)
        if (odd := (values != 0) & (values != 1)).any():
            self.refuse(column, odd, place, "is not true or false.")
        return values.cast(pl.Boolean)

    def _dates(self, column: pl.Series, place: Place) -> pl.Series:
        if not column.dtype.is_temporal():
            return self._parse_dates(self.present(as_text(column)), place)
        if (column.dtype in (pl.Date, pl.Datetime)) != (self.temporal is pl.Datetime):
            self.refuse(column, column.is_not_null(), place, f"is not {_EXAMPLES[self.temporal]}")
        if column.dtype == pl.Time and self.temporal is pl.Duration:
            return column.cast(pl.Duration("us"))
        if self.temporal is not pl.Datetime:
            return column
        own = getattr(column.dtype, "time_zone", None)
        if own == self.zone:
            return column
        if own is None:
            return self._on_own_clocks(column, place)
        if self.zone is not None:
            return column.dt.convert_time_zone(self.zone)
        clocks = column.dt.replace_time_zone(None)
        offsets = clocks - column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return self._placed(column, clocks, offsets, place)

    def _parse_dates(self, cells: pl.Series, place: Place) -> pl.Series:
        offsets, what = None, _EXAMPLES[self.temporal]
        if self.temporal is pl.Datetime:
            cells = with_first_days(cells)
            order = self.order or self._prove_order(cells, place)
            century = self.century or _USUAL_CENTURY
            values, offsets = parse_dates(cells, order or "day-first", century)
            what = what.replace("date", f"{order} date") if order else what
        else:
            values = parse_times(cells) if self.temporal is pl.Time else parse_durations(cells)
        if values.null_count() > cells.null_count():
            self.refuse(cells, values.is_null() & cells.is_not_null(), place, f"is not {what}")
        return values if offsets is None else self._placed(cells, values, offsets, place)

    def _placed(
        self, cells: pl.Series, clocks: pl.Series, offsets: pl.Series, place: Place
    ) -> pl.Series:
        """Put times in the column's zone. Those with no offset are already on its clocks."""
        if not offsets.count():
            return self._on_own_clocks(clocks, place)
        if self.zone is None:
            if (shifted := offsets.to_physical() != 0).any():
                others = "the rows above" if self.known is None else "the model's training data"
                reason = f"has a time zone, but {others} had none. Give one to both, or to neither."
                self.refuse(cells, shifted, place, reason)
            return clocks
        stated = (clocks - offsets).dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        return stated.fill_null(self._on_own_clocks(clocks.set(offsets.is_not_null(), None), place))

    def _on_own_clocks(self, clocks: pl.Series, place: Place) -> pl.Series:
        if self.zone is None:
            return clocks
        clocks = clocks.cast(pl.Datetime("us")) if clocks.dtype == pl.Date else clocks
        moments = clocks.dt.replace_time_zone(self.zone, ambiguous="null", non_existent="null")
        if (unclear := moments.is_null() & clocks.is_not_null()).any():
            reason = f"is skipped or repeated in the zone {self.zone}. Add its offset, as +01:00."
            self.refuse(clocks, unclear, place, reason)
        return moments

    def _prove_order(self, cells: pl.Series, place: Place) -> str | None:
        order = date_order(cells)
        if order is None and (doubtful := two_way_dates(cells)).any():
            way_out = f"State the order: {override('dates', 'day-first')}."
            self.refuse(cells, doubtful, place, f"could have the day or the month first. {way_out}")
        return order
