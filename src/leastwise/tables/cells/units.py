"""Numbers that are written with a unit, such as 74 bhp or 120,000 km."""

import polars as pl

from leastwise.tables.cells.numerals import NUMBER_LIKE

UNIT = r"[\pL°][\pL°/²³ ]{0,11}"
_MEASURE = rf"^(?<number>.*?\d) ?(?<unit>{UNIT})\.?$"
# Cells in another unit, or with no number, are gaps. Past this share, the column has no one unit.
MOST_STRAYS = 0.1
READ_AS_GAPS = "and were read as gaps."


def numbers_and_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split tidy cells. A bare number has the unit "", and any other cell has neither part."""
    bare = cells.str.contains(NUMBER_LIKE)
    numbers, units = cells.str.extract_groups(_MEASURE).struct.unnest()
    units = units.str.replace(r"^(\pL{3,})s$", "${1}").set(bare, "")  # 1 year, 2 years
    numbers = cells.zip_with(bare, numbers)
    unread = ~numbers.str.contains(NUMBER_LIKE).fill_null(False)
    return numbers.set(unread, None), units.set(unread, None)


def common_unit(cells: pl.Series) -> str:
    units = numbers_and_units(cells)[1]
    return str(units.filter(units != "").mode().min() or "")


def in_unit(cells: pl.Series, unit: str) -> pl.Series:
    """Return the numbers that have this unit or none, as text. All else becomes null."""
    numbers, units = numbers_and_units(cells)
    return numbers.set(~units.is_in(["", unit]).fill_null(False), None)
