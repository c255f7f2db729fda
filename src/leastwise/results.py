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
    if isinstance(below, int | float):
        return above / np.float64(below or np.nan)
    return above / np.where(below == 0, np.nan, below)


def frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, v, nan_to_null=True) for name, v in columns.items()])


def t_quantile(level: float, df: Floats | float) -> Any:
    """Return how many standard errors either side of an estimate cover `level`."""
    if not isinstance(df, np.ndarray) or df.size == 0:
        return -special.stdtrit(df, (1 - level) / 2)
    if (df == df.flat[0]).all():  # each takes a search
        return -special.stdtrit(df.flat[0], (1 - level) / 2)
    distinct, places = np.unique(df, return_inverse=True)
    return -special.stdtrit(distinct, (1 - level) / 2)[places]


def t_table(values: Floats, errors: Floats, df: Floats, level: float) -> dict[str, Floats]:
    """Return `estimate, std_error, statistic, df, p_value, low, high`."""
    statistics, margins = ratio(values, errors), t_quantile(level, df) * errors
    return {
        "estimate": values,
        "std_error": errors,
        "statistic": statistics,
        "df": df,
        "p_value": t_tail(statistics, df),
        "low": values - margins,
        "high": values + margins,
    }


def t_tail(statistics: Floats | float, df: Floats | float) -> Any:
    return 2 * special.stdtr(df, -np.abs(statistics))


def f_tail(f: float, df: int, df_residual: float) -> float:
    return float(special.fdtrc(df, df_residual, f))
