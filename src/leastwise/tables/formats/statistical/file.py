"""The files of Stata, SPSS and SAS."""

import io
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import pyreadstat

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.readings import Reading
from leastwise.tables.files import File
from leastwise.tables.options import FileOptions
from leastwise.tables.parts import TEXT_OPTIONS, FilePart, RawBlock
from leastwise.tables.source import Kind, file_place


class StatisticalFile(FilePart):
    """The columns asked for are read whole. `suffix` is that of pyreadstat's reader."""

    file: File
    ignored = tuple(option for option in TEXT_OPTIONS if option != "encoding")
    size = 0

    def __init__(self, file: File, options: FileOptions, suffix: str) -> None:
        self.file, self.name, self.options, self._suffix = file, file.name, options, suffix
        # Only SPSS declares codes as missing. The others' .a to .z are no numbers anyway.
        _, about = self._read(
            metadataonly=True, **({"user_missing": True} if suffix == "sav" else {})
        )
        self.columns = about.column_names
        self._types, self._labels = about.readstat_variable_types, about.variable_value_labels
        self._missing = about.missing_ranges

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        frame, _ = self._read(usecols=list(dict.fromkeys(columns or self.columns[:1])))
        place = file_place("row", self.name, range(1, frame.height + 1))
        yield RawBlock([self._typed(frame[name]) for name in columns], frame.height, place)

    def reading(self, column: str, kind: Kind) -> Reading:
        reading = super().reading(column, kind)
        ranges = self._missing.get(column, ())
        declared = [_spelt(span["lo"]) for span in ranges if span["lo"] == span["hi"]]
        labels = self._labels.get(column, {})
        if self._types[column] != "string":
            labels = {code: label for code, label in labels.items() if not isinstance(code, str)}
        missing = (*(reading.missing or ()), *declared) or reading.missing
        return replace(reading, missing=missing, value_labels=_levels(labels))

    def _typed(self, column: pl.Series) -> pl.Series:
        if column.dtype == pl.String:  # these programs have no other way to leave text out
            return column.set(column.str.strip_chars() == "", None)
        single = self._types[column.name] == "float" and column.dtype.is_float()
        return column.cast(pl.Float32) if single else column

    def _read(self, **how: Any) -> tuple[pl.DataFrame, Any]:
        whole = self.file.whole()
        content = io.BytesIO(whole) if isinstance(whole, bytes) else str(whole)
        read = getattr(pyreadstat, f"read_{self._suffix}")
        try:
            frame, about = read(
                content, output_format="polars", encoding=self.options.encoding, **how
            )
        except (
            pyreadstat.ReadstatError,
            pyreadstat.PyreadstatError,
            ValueError,
            OverflowError,
        ) as error:
            raise LeastwiseError(f"cannot read {self.name}: {str(error).rstrip('.')}.") from None
        return frame, about


def _levels(labels: Mapping[Any, str]) -> dict[str, str]:
    """Return a different level for each code, in the codes' order."""
    times = Counter(label.strip() for label in labels.values())
    levels = {_spelt(code): labels[code].strip() for code in sorted(labels)}
    return {
        code: label if label and times[label] == 1 else f"{label} ({code})".strip()
        for code, label in levels.items()
    }


def _spelt(code: object) -> str:
    return str(code).removesuffix(".0") if isinstance(code, float) else str(code)
