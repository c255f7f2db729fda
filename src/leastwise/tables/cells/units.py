"""Numbers that are written with a unit, such as 74 bhp or 120,000 km."""

import re

import polars as pl

from leastwise.tables.cells.numerals import NUMBER_LIKE

UNIT = r"[\pL°][\pL°/²³ ]{0,11}"
_MEASURE = rf"^(?<number>.*?\d) ?(?<unit>{UNIT})\.?$"
# Cells in another unit, or with no number, are gaps. Past this share, the column has no one unit.
MOST_STRAYS = 0.1
MULTIPLES = ("k", "K", "M", "B", "bn", "mn", "million", "thousand", "lakh", "crore")
# KM is km, but MW is not mW, and K or M alone may multiply.
_ANY_CASE = r"^[^Mm]."
READ_AS_GAPS = "and were read as gaps."


def numbers_and_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split tidy cells. A bare number has the unit "", and any other cell has neither part."""
    bare = cells.str.contains(NUMBER_LIKE)
    numbers, units = cells.str.extract_groups(_MEASURE).struct.unnest()
    units = units.str.replace(r"^(\pL{3,})s$", "${1}").set(bare, "")  # 1 year, 2 years
    units = units.str.to_lowercase().zip_with(units.str.contains(_ANY_CASE).fill_null(False), units)
    numbers = cells.zip_with(bare, numbers)
    unread = ~numbers.str.contains(NUMBER_LIKE).fill_null(False)
    return numbers.set(unread, None), units.set(unread, None)


def ignores_case(unit: str) -> bool:
    return re.match(_ANY_CASE, unit) is not None


def common_unit(cells: pl.Series) -> str:
    """Bare numbers have a say too, so that a few cells such as 1.2k set no unit."""
    numbers, units = numbers_and_units(cells)
    return str(units.filter(numbers != "0").mode().min() or "")  # 0 needs no unit


def in_unit(cells: pl.Series, unit: str) -> pl.Series:
    """Return the numbers that are in this unit, as text. All else becomes null.

    A bare number is taken to be in it, unless the unit only multiplies, as k does.
    """
    numbers, units = numbers_and_units(cells)
    taken = units.is_in([unit] if unit in MULTIPLES else ["", unit])
    return numbers.set(~taken.fill_null(False), None)
