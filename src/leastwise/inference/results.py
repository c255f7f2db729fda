"""The conventions of every result: a value that does not exist is null, never NaN or 0."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from leastwise.arrays import Floats


def number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def ratio(above: Any, below: Any) -> Any:
    """Divide, giving NaN for division by zero."""
    return above / np.where(below == 0, np.nan, below)


def frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, v, nan_to_null=True) for name, v in columns.items()])


def t_quantile(level: float, df: int) -> float:
    """Return how many standard errors either side of an estimate cover `level`."""
    return -float(special.stdtrit(df, (1 - level) / 2))


def t_tail(statistics: Floats | float, df: int) -> Any:
    return 2 * special.stdtr(df, -np.abs(statistics))


def f_tail(f: float, df: int, df_residual: int) -> float:
    return float(special.fdtrc(df, df_residual, f))
