"""What a user can state about a file, where a guess will not do."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.errors import LeastwiseError, listed, one_of
from leastwise.tables.source import match_column


@dataclass(frozen=True)
class FileOptions:
    """The keywords of `table`. None leaves a matter to be worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] | None = None
    missing_in: tuple[tuple[str, str], ...] = ()
    """Pairs of a column and a cell that means a missing value in it alone."""
    header: int | None = None
    first_row: int | None = None
    last_row: int | None = None
    names: tuple[str, ...] | None = None
    dates: str | None = None
    total: str | None = None
    codes: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            if getattr(self, option) is not None:
                one_of(option, getattr(self, option), choices)
        if self.thousands is not None and self.thousands == self.decimal:
            raise LeastwiseError(f"decimal and thousands cannot both be {self.decimal!r}.")
        if self.separator is not None and self.separator not in tuple("\t ,;|:!#$%&*/=@^~\x01\x1f"):
            raise LeastwiseError(
                f"separator must be one sign, such as ';' or 'tab', not {self.separator!r}."
            )
        _check_line("header", self.header, 0)
        _check_line("first_row", self.first_row, (self.header or 0) + 1)
        _check_line("last_row", self.last_row, self.first_row or (self.header or 0) + 1)
        if self.header == 0 and not self.names:
            raise LeastwiseError(f"a file with no header needs {override('names', ['y', 'x'])}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise LeastwiseError(
                f"{self.encoding!r} is not a known encoding, such as 'utf-8' or 'cp1252'."
            ) from None

    def missing_of(self, column: str) -> tuple[str, ...] | None:
        own = [cell for name, cell in self.missing_in if match_column(name, [column])]
        return (*(self.missing or ()), *own) if own else self.missing

    def takes_as_codes(self, column: str) -> bool:
        """Tell whether a column is wanted as it is stored, whatever its labels and format."""
        return any(match_column(name, [column]) for name in self.codes or ())

    def sheet_among(self, names: Sequence[str], owner: str) -> int:
        """Return the position of the sheet that is stated, or else of the first."""
        if self.sheet is None:
            return 0
        if self.sheet in names:
            return names.index(self.sheet)
        if str(self.sheet) in map(str, range(1, len(names) + 1)):
            return int(self.sheet) - 1
        sheets = listed([repr(name) for name in names], 12)
        raise LeastwiseError(f"no sheet {self.sheet!r} in {owner}. Its sheets are {sheets}.")

    def on_sheet(self, name: str) -> list[str]:
        """Return a note on which of several sheets was read, unless it was stated."""
        return [] if self.sheet else [f"Read {name}. For another, use {override('sheet', 2)}."]


def override(option: str, value: object) -> str:
    """Show how to state an option, in Python and on the command line."""
    written = json.dumps(value, ensure_ascii=False)
    return f"lw.table(..., {option}={written}) or --{option.replace('_', '-')}"


_CHOICES = {
    "decimal": (".", ","),
    "thousands": (",", ".", " ", "'", ""),
    "dates": ("day-first", "month-first"),
    "total": ("drop", "keep"),
}


def _check_line(option: str, line: object, least: int) -> None:
    if line is not None and (type(line) is not int or line < least):
        raise LeastwiseError(f"{option} must be a line number of at least {least}, not {line!r}.")
