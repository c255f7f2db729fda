"""A column as it is stored: its kind, its values as text, and messages about them."""

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.source import Kind

TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def stored_kind(name: str, column: pl.Series) -> Kind:
    """Return the kind that a column's type stands for, or refuse the type."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        return Kind.NUMBER
    if dtype in TEXT_TYPES:
        return Kind.TEXT
    if dtype == pl.Boolean:
        return Kind.BOOLEAN
    if dtype.is_temporal():
        return Kind.DATE
    raise LeastwiseError(
        f"column {name!r} holds {dtype}. A model needs one number, text, truth value "
        "or date in each row."
    )


def as_text(column: pl.Series) -> pl.Series:
    """Write values as a file would: 7.0 is '7', for a gap turns whole numbers into floats."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)


def widened(column: pl.Series) -> pl.Series:
    """Return float32 values as the float64 of the same spelling, so that 0.1 stays 0.1."""
    return column.cast(pl.String).cast(pl.Float64) if column.dtype == pl.Float32 else column


def as_factor(name: str) -> str:
    """Show how a formula asks for a column's levels."""
    return as_call("C", name)


def as_call(function: str, name: str) -> str:
    return f"{function}({name})" if name.isidentifier() else f"{function}(`{name}`)"


def tidy(cells: pl.Series) -> pl.Series:
    """Remove the differences between cells that cannot be seen."""
    if cells.str.contains(r"[^ -~]").any():
        cells = cells.str.normalize("NFC").str.replace_many(["\xa0", "\0", "\r\n"], [" ", "", "\n"])
    return cells.str.strip_chars()


def misfit(column: str, place: str, cell: str, reason: str) -> LeastwiseError:
    """Return the failure for one cell."""
    shown = cell if len(cell) <= 60 else f"{cell[:57]}..."
    failure = LeastwiseError(f"column {column!r}, {place}: {shown!r} {reason}")
    failure.place = str(place)
    return failure
