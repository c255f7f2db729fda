"""Short names for the few rows that a plot points out."""

from collections.abc import Sequence

from leastwise.inference.naming import find_identifier, row_names
from leastwise.passes.scan import Scan
from leastwise.tables.source import Kind, Source
from leastwise.tables.spool import spool


class RowNamer:
    """Names rows by a stated column, the table's own identifier, its index or their places."""

    def __init__(self, scan: Scan, source: Source | None, column: str | None = None) -> None:
        self._index = None if source is None or column is not None else source.row_labels
        if source is not None and (self._index is None or self._index.dtype.is_numeric()):
            stated = None if column is None else source.find(column)
            column = stated or find_identifier(source, scan.recipe.kinds)
        self._column = column
        table = source.read({column: Kind.VERBATIM}) if source and column else None
        self._table = scan.table if table is None else spool(table)
        self._suffix = f" of {source.name}" if source else ""

    def __call__(self, positions: Sequence[int]) -> list[str]:
        if self._column is None and self._index is not None:
            found = [str(self._index[position]) for position in positions]
        else:
            names = row_names(self._table, self._column, set(positions))
            found = [names[position].removesuffix(self._suffix) for position in positions]
        # A bare number beside a point would be read as its value.
        return [f"#{name}" if name.isdigit() else name for name in found]
