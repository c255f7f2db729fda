"""The order of a factor's levels and its base, as a formula or a column states them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from leastwise.errors import LeastwiseError, listed
from leastwise.frame.labels import Level, label
from leastwise.frame.levels import Levels

_DECIMAL = re.compile(r"-?\d+(\.\d+)?")


def arrange(
    name: str, present: set[Level], dtype: pl.DataType, settings: dict[str, Any], places: int | None
) -> Levels:
    """Order the levels that occur, as the formula or else the column's own type states."""
    coding = settings.get("coding", "treatment")
    own = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []
    values = in_order(
        present, [label(level, places) for level in settings.get("order") or own], places
    )
    levels = Levels(tuple(values), coding, len(values) - 1 if coding == "sum" else 0, places)
    if len(values) > 1 and coding != "cumulative" and settings.get("base") is None:
        return levels
    labels = levels.labels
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
    if settings.get("base") is None:
        return levels
    if (wanted := label(settings["base"], places)) not in labels:
        raise LeastwiseError(
            f"the base {wanted!r} is not a level of {name!r} in the rows used: {listed(labels)}."
        )
    return replace(levels, base=labels.index(wanted))


def look_alikes(levels: Levels) -> list[list[str]]:
    """Return the sets of levels that differ only by case, spacing, Unicode form or a full stop."""
    by_spelling: dict[str, list[str]] = {}
    for level in levels.values:
        if isinstance(level, str):
            folded = "".join(unicodedata.normalize("NFKC", level).casefold().split())
            by_spelling.setdefault(folded.removesuffix("."), []).append(level)
    return [alike for alike in by_spelling.values() if len(alike) > 1]


def in_order(present: set[Level], order: Sequence[str], places: int | None) -> list[Level]:
    rank = {level: index for index, level in enumerate(order)}
    if _are_decimals(present):  # kept as text only for their spelling, as 3.10 is
        rank = rank or {
            str(v): i for i, v in enumerate(sorted(present, key=lambda v: (float(v), v)))
        }
    if not rank:
        return sorted(present)
    return sorted(present, key=lambda value: (rank.get(label(value, places), len(rank)), value))


def _are_decimals(levels: set[Level]) -> bool:
    numerals = all(isinstance(level, str) and _DECIMAL.fullmatch(level) for level in levels)
    return numerals and any("." in str(level) for level in levels)
