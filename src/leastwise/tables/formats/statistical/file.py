"""A file of Stata, SPSS or SAS. pyreadstat gives its values as they are stored."""

import io
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl
import pyreadstat

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.readings import Reading
from leastwise.tables.cells.stored_values import as_text, misfit
from leastwise.tables.cells.value_labels import code_text
from leastwise.tables.files import File
from leastwise.tables.formats.statistical import layout
from leastwise.tables.formats.statistical.times import TimeScale, periods_per_year, scale_of
from leastwise.tables.formats.summary_labels import is_summary_label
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
        self._mended: bytes | None = None  # read in place of a file that pyreadstat would misread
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
        labels = {name: self._labels(name) for name in self.columns if self._scale(name) is None}
        self.titles = {
            n: own for n, own in labels.items() if any(map(is_summary_label, own.values()))
        }
        self.case_weight = self._case_weight()
        height = about.number_rows or self._read(usecols=about.column_names[:1])[0].height
        self.rows = range(height)

    def _stored_blocks(self, columns: Sequence[str]) -> Iterator[RawBlock]:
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
        codes = [self._decoded(code_text(span["lo"])) for span in spans if span["lo"] == span["hi"]]
        largest = sys.float_info.max  # stands for LOWEST and HIGHEST, as JSON has no infinity
        ranges = [(s["lo"], s["hi"]) for s in spans if s["lo"] != s["hi"]]
        return replace(
            reading,
            missing=(*(reading.missing or ()), *codes) or reading.missing,
            missing_ranges=tuple((max(lo, -largest), min(hi, largest)) for lo, hi in ranges),
            value_labels=self._labels(column),
            periods=periods_per_year(self._display(column)),
        )

    def _labels(self, column: str) -> dict[str, str]:
        """Return the label of each code, in the codes' order."""
        labels = self._about.variable_value_labels.get(self._stored_names[column], {})
        if self.options.takes_as_codes(column):
            return {}
        # A numeric column's labels of .a to .z name gaps.
        codes = (c for c in labels if isinstance(c, str) == (self.kinds[column] is Kind.TEXT))
        return {
            self._decoded(code_text(c)): self._decoded(labels[c]).strip() for c in sorted(codes)
        }

    def _kind(self, name: str) -> Kind:
        if self._about.readstat_variable_types[self._stored_names[name]] == "string":
            return Kind.TEXT
        return Kind.NUMBER if self._scale(name) is None else Kind.DATE

    def _scale(self, name: str) -> TimeScale | None:
        return scale_of(self._display(name), self._suffix)

    def _display(self, name: str) -> str | None:
        formats: dict[str, str | None] = self._about.original_variable_types
        return None if self.options.takes_as_codes(name) else formats[self._stored_names[name]]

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

    def _times(self, name: str, numbers: pl.Series, scale: TimeScale, place: Place) -> pl.Series:
        """Return the numbers of a column of dates, refusing any that stands for something else."""
        numbers = super().reading(name, Kind.NUMBER).apply(numbers, place).fill_nan(None)
        wrong = numbers.abs() > 8_500 * scale.per_year  # past the year 9999, as a code of nines is
        if labels := self._labels(name):
            wrong |= as_text(numbers).is_in(list(labels))
        if wrong.any():
            code = as_text(numbers)[row := wrong.arg_true()[0]]
            way_out = override("missing", {name: code})
            reason = f"is a code, not a date. If it means missing, use {way_out}."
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
        content = self.file.mapped()
        members = layout.members_of(content)
        if len(members) > 1 or self.options.sheet is not None:
            chosen = self.options.sheet_among([one.name for one in members], self.name)
            members, self.name = members[chosen:], f"table {members[chosen].name!r} of {self.name}"
            self._mended, self.notes = members[0].alone(content), self.options.on_sheet(self.name)
        widths = self._read(metadataonly=True)[1].variable_storage_width if members else {}
        if not members or members[0].is_cut_short(content, sum(widths.values()) or 1):
            raise LeastwiseError(f"{self.name} is cut short or damaged. Copy or export it again.")

    def _settle_alignment(self) -> None:
        """Where the first rows may start at either of two places, let their numbers decide."""
        if (aligned := layout.as_later_release(self.file.mapped())) is None:
            return
        as_it_is = self._first_rows()
        self._mended = aligned
        after_filler = self._first_rows()
        wild, wild_after_filler = _wild_numbers(as_it_is), _wild_numbers(after_filler)
        if wild < wild_after_filler or as_it_is.equals(after_filler):
            self._mended = None
        elif wild == wild_after_filler:
            raise LeastwiseError(
                f"the first rows of {self.name} can be read in two ways, as SAS and Stat/Transfer "
                "lay them out differently. Save it again from SAS, or as CSV."
            )

    def _first_rows(self) -> pl.DataFrame:
        """Return no rows where bytes that are out of step cannot even be read."""
        with suppress(LeastwiseError):
            return self._read(row_limit=1_000)[0]
        return pl.DataFrame()

    def _read(self, **how: Any) -> tuple[pl.DataFrame, Any]:
        if self._encoding:  # every byte is a letter of Latin-1, so Python can decode them later
            how["encoding"] = "ISO-8859-1"
        read, whole = getattr(pyreadstat, f"read_{self._suffix}"), self._mended or self.file.whole()
        content = io.BytesIO(whole) if isinstance(whole, bytes) else str(whole)
        try:
            frame, about = read(
                content, output_format="polars", disable_datetime_conversion=True, **how
            )
        except _FAILURES as error:
            reason = str(error).rstrip(".")
            if "encoding" in reason or isinstance(error, UnicodeError):
                reason += f". State its encoding: {override('encoding', 'cp1252')}"
            raise LeastwiseError(f"cannot read {self.name}: {reason}.") from None
        return frame, about

    def _decoded(self, text: str) -> str:
        try:
            return text.encode("latin-1").decode(self._encoding) if self._encoding else text
        except UnicodeError:
            raise LeastwiseError(
                f"the text of {self.name} is not in {self._encoding}. State another encoding."
            ) from None


def _wild_numbers(rows: pl.DataFrame) -> float:
    """Count numbers of sizes that no one measures, as most are when their bytes are out of step."""
    if rows.is_empty():
        return math.inf
    sizes = [column.alias("").abs() for column in rows if column.dtype.is_float()]
    return sum(int(((size > 0) & ~size.is_between(1e-100, 1e100)).sum()) for size in sizes)
