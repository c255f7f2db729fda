"""What all results share: they print as a table, and cannot be changed."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import polars as pl

from leastwise.display.panels import Panel
from leastwise.display.tabular import Tabular
from leastwise.tables.source import Source


class Result(ABC):
    def __init__(self, **state: Any) -> None:
        vars(self).update(state)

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
    """Put the labels of a pandas index beside the positions in `row`."""
    if (labels := source.row_labels) is None:
        return table
    own = labels.alias("index").gather(table["row"])
    return table.clone().insert_column(table.get_column_index("row") + 1, own)
