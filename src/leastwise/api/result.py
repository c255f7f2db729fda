"""What all results share: they print as a table, and cannot be changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, NoReturn

import polars as pl

from leastwise.display.panels import Panel
from leastwise.display.tabular import Tabular
from leastwise.moments import blas
from leastwise.tables.source import Source


class Result(ABC):
    def __init__(self, **state: Any) -> None:
        vars(self).update(state)

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _on_suitable_threads(member))

    @property
    def _width(self) -> int:
        """The size of the square matrices that its methods work on, if they can be large."""
        return 0

    @abstractmethod
    def _panel(self) -> Panel | Tabular: ...

    def __repr__(self) -> str:
        return self._panel().as_text()

    def _repr_html_(self) -> str:
        return self._panel().as_html()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")


def with_row_labels(table: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Number the rows as the user's own data do, with the labels of any pandas index beside."""
    rows = table["row"]
    table = table.with_columns(row=pl.Series(source.origins(rows.to_numpy()), dtype=rows.dtype))
    if (labels := source.row_labels) is not None:
        table.insert_column(table.get_column_index("row") + 1, labels.alias("index").gather(rows))
    return table


def _on_suitable_threads(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def run(result: Result, /, *arguments: Any, **keywords: Any) -> Any:
        with blas.threads_for(result._width):
            return method(result, *arguments, **keywords)

    return run
