"""From the arguments of a call to its source, its request and the files that it may write."""

from collections.abc import Mapping, Sequence, Sized
from os import PathLike
from pathlib import Path
from typing import Any

from leastwise.design.request import Request, bind
from leastwise.design.weighting import weighed
from leastwise.errors import LeastwiseError
from leastwise.model.options import Options
from leastwise.tables.attached import Attached
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source

_TAKE_VALUES = ("weights", "counts", "cluster", "groups", "time", "series")


def with_values(data: Any, options: Mapping[str, Any]) -> tuple[Source, dict[str, Any]]:
    """Open data as some options see them: with their values as columns, and counts written out."""
    source, named, columns = open_source(data), dict(options), dict[str, Any]()

    def name_of(option: str, values: Any) -> Any:
        if isinstance(values, str | Mapping) or not isinstance(values, Sized):
            return values
        name = option
        while name in columns or source.match(name) is not None:
            name += "_"
        columns[name] = values
        return name

    for option in filter(named.__contains__, _TAKE_VALUES):
        value = named[option]
        if option in ("cluster", "series") and _are_several(value, source):
            named[option] = [name_of(option, one) for one in value]
        else:
            named[option] = name_of(option, value)
    source = Attached(source, columns) if columns else source
    weights, counts = named.get("weights"), named.get("counts")
    if named.get("ar") and isinstance(weights, str) and source.match(weights) is None:
        raise LeastwiseError(f"with ar=1, weights must be a column, and {weights!r} is none.")
    return source if weights is None and counts is None else weighed(source, weights, counts), named


def _are_several(cluster: Any, source: Source) -> bool:
    """Tell a list of columns from one label for each row."""
    if not isinstance(cluster, list | tuple) or not all(isinstance(one, Sized) for one in cluster):
        return False
    return len(cluster) <= 3 or all(not isinstance(c, str) or source.match(c) for c in cluster)


def request_for(
    options: Options,
    formula: str,
    source: Source,
    labels: Sequence[str],
    unswept: Sequence[str] = (),
) -> Request:
    wide, time, series = options.shrinks, options.time, options.series_columns
    weights, gaps = options.weights, options.gaps
    request = bind(
        formula, source, weights, labels, unswept, gaps, wide=wide, time=time, series=series
    )
    if options.counts is not None and (request.lags is not None or options.ar is not None):
        raise LeastwiseError("lags and ar need one row for each time, so counts does not apply.")
    return request


def output_path(path: str | PathLike[str], *sources: Source | None) -> Path:
    """Refuse a path that is one of the inputs, under any name."""
    if not isinstance(path, str | PathLike):
        raise LeastwiseError(f"expected the path of a file to write, not {type(path).__name__}.")
    output = Path(path).expanduser()
    if not output.parent.is_dir():
        raise LeastwiseError(f"cannot write {output}: there is no folder {output.parent}.")
    inputs = [one for source in sources if source is not None for one in source.paths]
    if output.exists() and any(one.exists() and output.samefile(one) for one in inputs):
        raise LeastwiseError(f"{output} is an input, and would be lost. Write to another file.")
    return output
