"""Polars frames that print whole, with no change to Polars' own settings."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import polars as pl

from leastwise.display.console import for_console
from leastwise.display.tabular import Tabular


def readable(table: pl.DataFrame | dict[str, Any]) -> pl.DataFrame:
    """Return the same columns as a frame that hides no term and cuts no name."""
    return ResultFrame(table)


class NamedFrames(dict[str, pl.DataFrame]):
    """A dict in all but how it prints."""

    def __repr__(self) -> str:
        return "\n\n".join(f"{for_console(name)}\n{table}" for name, table in self.items())


def _still_readable(method: Callable[..., pl.DataFrame]) -> Any:
    @wraps(method)
    def derive(self: pl.DataFrame, *arguments: Any, **keywords: Any) -> pl.DataFrame:
        return readable(method(self, *arguments, **keywords))

    return derive


class ResultFrame(pl.DataFrame):
    """A Polars frame in all but how it prints. `pl.DataFrame(frame)` gives a plain one."""

    def __str__(self) -> str:
        return Tabular.for_screen(self).as_text()

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        return Tabular.for_screen(self).as_html()

    # Polars answers these with a plain frame, and they are how a reader picks from a result.
    drop = _still_readable(pl.DataFrame.drop)
    filter = _still_readable(pl.DataFrame.filter)
    select = _still_readable(pl.DataFrame.select)
    sort = _still_readable(pl.DataFrame.sort)
