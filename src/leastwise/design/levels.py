"""A factor's levels: their order, their codes and their contrasts."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.tables.cells.stored_values import widened
from leastwise.tables.source import nameless

Level = str | float | int | bool

# Numbers that agree this far are one level, as in R: 0.1 + 0.2 is 0.3.
_DIGITS = 15
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")


class UnseenLevel(LeastwiseError):
    """A level that the recipe was not taught."""


@dataclass(frozen=True)
class Levels:
    values: tuple[Level, ...]
    coding: str = "treatment"
    base: int = 0
    """The level that has no column of its own."""
    places: int | None = None
    """The decimals with which numbers are named, if they are serial ones such as 3.10."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def labels(self) -> list[str]:
        return [label(value, self.places) for value in self.values]

    @property
    def contrasted(self) -> Indices:
        return np.delete(np.arange(len(self)), self.base)

    def contrasts(self) -> Floats:
        """Return the levels by the coded columns."""
        if self.coding == "cumulative":
            return np.tri(len(self))[:, 1:]
        matrix = np.eye(len(self))[:, self.contrasted]
        matrix[self.base] = -1.0 if self.coding == "sum" else 0.0
        return matrix

    def codes(self, series: pl.Series, name: str, place: Callable[[int], str]) -> Indices:
        codes = positions_among(series, self.values)
        if codes.min(initial=0) < 0:
            row = int(codes.argmin())
            unseen = label(comparable(series)[row])
            hint = did_you_mean(unseen, self.labels) or f" Its levels are {listed(self.labels)}."
            raise UnseenLevel(
                f"{name!r}, {place(row)}: the level {unseen!r} was not in the training data.{hint}"
            )
        return codes


def label(value: Level, places: int | None = None) -> str:
    if isinstance(value, float) and places is not None:
        return f"{value:.{places}f}"
    if isinstance(value, float):
        rounded = value if value.is_integer() else float(f"{value:.{_DIGITS}g}")
        return repr(rounded + 0.0).removesuffix(".0")
    return str(value)


def comparable(series: pl.Series) -> pl.Series:
    """Return values that are equal whenever the user would call them the same level."""
    if series.dtype.is_temporal():
        return _written_times(series)
    if not series.dtype.is_float():
        return series
    if series.dtype == pl.Float32:
        return widened(series)
    whole = series == series.floor()  # these may be identifiers, of 16 digits
    return series if whole.all() else series.zip_with(whole, series.round_sig_figs(_DIGITS))


def _written_times(times: pl.Series) -> pl.Series:
    """Write times as the clocks of their own zone showed them."""
    zone = getattr(times.dtype, "time_zone", None)
    clocks = times.dt.replace_time_zone(None) if zone else times
    text = clocks.dt.to_string("iso").str.replace(r"(:\d\d)\.0+$", "${1}")
    text = text.str.strip_suffix(" 00:00:00")
    if zone and (twice := clocks.dt.replace_time_zone(zone, ambiguous="null").is_null()).any():
        return (text + times.dt.to_string("%:z")).zip_with(twice, text)
    return text


def as_labels(series: pl.Series) -> pl.Series:
    """Return sortable labels of clusters, groups or folds, the same whatever their stored type."""
    series = comparable(nameless(series))
    if series.dtype.is_float():
        return series.fill_nan(None)
    return series if series.dtype.is_numeric() else series.cast(pl.String)


def distinct(series: pl.Series) -> list[Level]:
    """Return the values that occur."""
    if isinstance(series.dtype, pl.Enum):
        present = np.flatnonzero(np.bincount(series.to_physical().to_numpy()))
        return series.dtype.categories.gather(present).to_list()
    return comparable(series.drop_nulls().unique()).drop_nulls().unique().to_list()


def positions_among(series: pl.Series, values: Sequence[Level]) -> Indices:
    """Return where each of the series' values stands in `values`, or -1."""
    if series.dtype != pl.Float64:
        return _positions(comparable(series), values)
    found = _positions(series, values)
    if (missed := found < 0).any():  # rounding is slow, and seldom needed
        found = found.copy()  # Polars lends its memory read-only
        found[missed] = _positions(comparable(series.filter(missed)), values)
    return found


def _positions(series: pl.Series, values: Sequence[Level]) -> Indices:
    if series.dtype == pl.Boolean:
        table = [values.index(truth) if truth in values else -1 for truth in (False, True)]
        return np.asarray(np.array(table, np.intp)[series.to_numpy().astype(np.intp)])
    if isinstance(series.dtype, pl.Enum):
        table = positions_among(series.dtype.categories, values).tolist()
        physical = series.to_physical().to_numpy()
        if table == list(range(len(table))):
            return physical.astype(np.intp)
        return np.asarray(np.array(table, np.intp)[physical])
    if isinstance(values[0], str):
        coded = series.cast(pl.String).cast(pl.Enum(map(str, values)), strict=False).to_physical()
        return coded.cast(pl.Int64).fill_null(-1).to_numpy().astype(np.intp, copy=False)
    known = np.array(values)
    wanted: Any = (series if series.dtype.is_integer() else series.cast(pl.Float64)).to_numpy()
    order = known.argsort()
    nearest = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    return np.where(known[nearest] == wanted, nearest, -1)


def arrange(
    name: str, present: set[Level], dtype: pl.DataType, settings: dict[str, Any], places: int | None
) -> Levels:
    """Order the levels that occur, as the formula or else the column's own type states."""
    coding = settings.get("coding", "treatment")
    own = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []
    values = _in_order(
        present, [label(level, places) for level in settings.get("order") or own], places
    )
    labels = [label(value, places) for value in values]
    if coding == "cumulative":
        stated = [label(level, places) for level in settings["order"]]
        if len(set(stated)) < len(stated):
            raise LeastwiseError(f"ordinal({name}, ...) states a level twice.")
        if stated and (strays := [level for level in labels if level not in stated]):
            raise LeastwiseError(
                f"{name!r} has the level {strays[0]!r}, which ordinal() does not state. "
                "Add it in its place."
            )
        if not stated and not own and isinstance(values[0], str) and not dtype.is_temporal():
            example = listed([f'"{level}"' for level in labels])
            raise LeastwiseError(
                f"{name!r} is text with no order. State it, lowest first: "
                f"ordinal({name}, {example})."
            )
    if len(values) < 2:
        raise LeastwiseError(
            f"{name!r} has only the level {labels[0]!r} in the rows used, so it has no effect to "
            "estimate. Leave it out of the formula."
        )
    base = len(values) - 1 if coding == "sum" else 0
    if settings.get("base") is not None:
        wanted = label(settings["base"], places)
        if wanted not in labels:
            raise LeastwiseError(
                f"the base {wanted!r} is not a level of {name!r} in the rows used: "
                f"{listed(labels)}."
            )
        base = labels.index(wanted)
    return Levels(tuple(values), coding, base, places)


def look_alikes(levels: Levels) -> list[list[str]]:
    """Return the sets of levels that differ only by case, spacing, Unicode form or a full stop."""
    by_spelling: dict[str, list[str]] = {}
    for level in levels.values:
        if isinstance(level, str):
            folded = "".join(unicodedata.normalize("NFKC", level).casefold().split())
            by_spelling.setdefault(folded.removesuffix("."), []).append(level)
    return [alike for alike in by_spelling.values() if len(alike) > 1]


def _in_order(present: set[Level], order: Sequence[str], places: int | None) -> list[Level]:
    rank = {level: index for index, level in enumerate(order)}
    if _are_decimals(present):  # kept as text only for their spelling, as 3.10 is
        rank = rank or {
            str(v): i for i, v in enumerate(sorted(present, key=lambda v: (float(v), v)))
        }
    return sorted(present, key=lambda value: (rank.get(label(value, places), len(rank)), value))


def _are_decimals(levels: set[Level]) -> bool:
    numerals = all(isinstance(level, str) and _DECIMAL.fullmatch(level) for level in levels)
    return numerals and any("." in str(level) for level in levels)
