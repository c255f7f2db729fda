"""A file of Stata, SPSS or SAS. pyreadstat gives its values as they are stored."""

import io
import mmap
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import polars as pl
import pyreadstat

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.readings import Reading
from leastwise.tables.cells.stored_values import as_text, misfit
from leastwise.tables.cells.value_labels import spelt
from leastwise.tables.files import File
from leastwise.tables.formats.statistical import layout
from leastwise.tables.formats.statistical.times import Scale, scale_of
from leastwise.tables.formats.typed import TypedFile
from leastwise.tables.options import FileOptions, override
from leastwise.tables.parts import RawBlock
from leastwise.tables.source import Kind, Place, file_place

_OWN_OPTIONS = {"xport": ("encoding", "sheet", "codes"), "por": ("codes",)}
_FAILURES = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError)


class StatisticalFile(TypedFile):
    """The columns asked for are read whole. `suffix` is that of pyreadstat's reader."""

    size = 0

    def __init__(self, file: File, options: FileOptions, suffix: str) -> None:
        self.file, self.name, self.options, self._suffix = file, file.name, options, suffix
        own = _OWN_OPTIONS.get(suffix, ("encoding", "codes"))
        self.ignored = [option for option in TypedFile.ignored if option not in own]
        self._encoding = options.encoding if "encoding" in own else None
        self._member: layout.Member | None = None
        self._release_digit: int | None = None
        if suffix == "xport":
            self._choose_member()
        # Only SPSS declares codes as missing. The others' .a to .z are no numbers anyway.
        declared = {"user_missing": True} if suffix == "sav" else {}
        self._about = about = self._read(metadataonly=True, **declared)[1]
        self._stored_names = {self._decoded(name): name for name in about.column_names}
        self.columns = list(self._stored_names)
        self.kinds = {name: self._kind(name) for name in self.columns}
        if suffix == "sas7bdat":
            self._settle_alignment()
        self.case_weight = self._case_weight()
        height = about.number_rows or self._read(usecols=about.column_names[:1])[0].height
        self.rows = range(height)

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        stored = [self._stored_names[name] for name in dict.fromkeys(columns or self.columns[:1])]
        frame, _ = self._read(usecols=stored, row_offset=self.rows.start, row_limit=len(self.rows))
        place = file_place("row", self.name, range(self.rows.start + 1, self.rows.stop + 1))
        typed = [self._typed(name, frame[self._stored_names[name]], place) for name in columns]
        yield RawBlock(typed, frame.height, place)

    def reading(self, column: str, kind: Kind) -> Reading:
        reading = super().reading(column, kind)
        if self.kinds[column] is Kind.DATE:
            return reading
        spans = self._about.missing_ranges.get(self._stored_names[column], ())
        codes = [self._decoded(spelt(span["lo"])) for span in spans if span["lo"] == span["hi"]]
        largest = sys.float_info.max  # stands for LOWEST and HIGHEST, as JSON has no infinity
        ranges = [(s["lo"], s["hi"]) for s in spans if s["lo"] != s["hi"]]
        return replace(
            reading,
            missing=(*(reading.missing or ()), *codes) or reading.missing,
            missing_ranges=tuple((max(lo, -largest), min(hi, largest)) for lo, hi in ranges),
            value_labels=self._labels(column),
        )

    def _labels(self, column: str) -> dict[str, str]:
        """Return the label of each code, in the codes' order."""
        labels = self._about.variable_value_labels.get(self._stored_names[column], {})
        if self.options.takes_as_codes(column):
            return {}
        # A numeric column's labels of .a to .z name gaps.
        codes = (c for c in labels if isinstance(c, str) == (self.kinds[column] is Kind.TEXT))
        return {self._decoded(spelt(c)): self._decoded(labels[c]).strip() for c in sorted(codes)}

    def _kind(self, name: str) -> Kind:
        if self._about.readstat_variable_types[self._stored_names[name]] == "string":
            return Kind.TEXT
        return Kind.NUMBER if self._scale(name) is None else Kind.DATE

    def _scale(self, name: str) -> Scale | None:
        return scale_of(self._about.original_variable_types[self._stored_names[name]], self._suffix)

    def _typed(self, name: str, stored: pl.Series, place: Place) -> pl.Series:
        column = stored.alias("")
        if self.kinds[name] is Kind.TEXT:
            column = column.cast(pl.String)
            if self._encoding:
                texts = column.drop_nulls().unique()
                column = column.replace(texts, [self._decoded(text) for text in texts])
            # These programs have no other way to leave text out.
            column = column.set(column.str.strip_chars() == "", None)
        elif scale := self._scale(name):
            column = scale.convert(self._times(name, column.cast(pl.Float64), scale, place))
        elif self._about.readstat_variable_types[stored.name] == "float":
            column = column.cast(pl.Float32)
        return column.alias(name)

    def _times(self, name: str, numbers: pl.Series, scale: Scale, place: Place) -> pl.Series:
        """Return the numbers of a column of dates, refusing any that stands for something else."""
        numbers = super().reading(name, Kind.NUMBER).apply(numbers, place).fill_nan(None)
        wrong = ~numbers.is_between(*scale.span)
        if labels := self._labels(name):
            wrong |= as_text(numbers).is_in(list(labels))
        if wrong.any():
            code = as_text(numbers)[row := wrong.arg_true()[0]]
            reason = f"is a code, not a date. If it means missing, use {override('missing', code)}."
            raise misfit(name, place(row), code, reason)
        return numbers

    def _case_weight(self) -> str | None:
        with self.file.open() as stream:
            if self._suffix == "por":
                return layout.por_weight(stream)
            position = layout.sav_weight(stream) if self._suffix == "sav" else None
        numeric = [name for name, kind in self.kinds.items() if kind is not Kind.TEXT]
        return None if position is None else numeric[position]

    def _choose_member(self) -> None:
        with self._bytes() as content:
            if not (members := layout.members_of(content)):
                raise self._damaged()
            member = members[self.options.sheet_among([one.name for one in members], self.name)]
            if len(members) > 1:
                self._member, self.name = member, f"table {member.name!r} of {self.name}"
            if len(members) > 1 and self.options.sheet is None:
                self.notes = [f"Read {self.name}. For another, use {override('sheet', 2)}."]
            widths = self._read(metadataonly=True)[1].variable_storage_width
            if member.is_cut_short(content, sum(widths.values()) or 1):
                raise self._damaged()

    def _settle_alignment(self) -> None:
        """Where the first rows may start at either of two places, let their numbers decide."""
        with self.file.open() as stream:
            digit = layout.release_digit(stream.read(256))
        if digit is None:
            return
        readings = {}
        for self._release_digit in (None, digit):
            with suppress(LeastwiseError):
                readings[self._release_digit] = self._read(row_limit=1_000)[0]
        wild = {choice: _wild_numbers(rows) for choice, rows in readings.items()}
        if (
            len(wild) == 2
            and wild[None] == wild[digit]
            and not readings[None].equals(readings[digit])
        ):
            raise LeastwiseError(
                f"the first rows of {self.name} can be read in two ways, as SAS and Stat/Transfer "
                "lay them out differently. Save it again from SAS, or as CSV."
            )
        self._release_digit = min(wild, key=wild.__getitem__, default=None)

    def _read(self, **how: Any) -> tuple[pl.DataFrame, Any]:
        if self._encoding:  # every byte is a letter of Latin-1, so Python can decode them later
            how["encoding"] = "ISO-8859-1"
        read = getattr(pyreadstat, f"read_{self._suffix}")
        try:
            frame, about = read(
                self._content(), output_format="polars", disable_datetime_conversion=True, **how
            )
        except _FAILURES as error:
            reason = str(error).rstrip(".")
            if "encoding" in reason or isinstance(error, UnicodeError):
                reason += f". State its encoding: {override('encoding', 'cp1252')}"
            raise LeastwiseError(f"cannot read {self.name}: {reason}.") from None
        return frame, about

    def _content(self) -> str | io.BytesIO:
        """Return the file, changed where pyreadstat would otherwise misread it."""
        if self._member is None and self._release_digit is None:
            whole = self.file.whole()
            return io.BytesIO(whole) if isinstance(whole, bytes) else str(whole)
        with self._bytes() as content:
            stream = io.BytesIO(content if self._member is None else self._member.alone(content))
        if self._release_digit is not None:
            stream.getbuffer()[self._release_digit] = ord("1")
        return stream

    @contextmanager
    def _bytes(self) -> Iterator[layout.Content]:
        whole = self.file.whole()
        if isinstance(whole, bytes):
            yield whole
            return
        with whole.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            yield mapped

    def _decoded(self, text: str) -> str:
        try:
            return text.encode("latin-1").decode(self._encoding) if self._encoding else text
        except UnicodeError:
            raise LeastwiseError(
                f"the text of {self.name} is not in {self._encoding}. State another encoding."
            ) from None

    def _damaged(self) -> LeastwiseError:
        return LeastwiseError(f"{self.name} is cut short or damaged. Copy or export it again.")


def _wild_numbers(rows: pl.DataFrame) -> int:
    """Count numbers of sizes that no one measures, as most are when their bytes are out of step."""
    sizes = [column.alias("").abs() for column in rows if column.dtype.is_float()]
    return sum(int(((size > 0) & ~size.is_between(1e-100, 1e100)).sum()) for size in sizes)
