"""The guard on every file that Leastwise writes."""

from os import PathLike
from pathlib import Path

from leastwise.errors import LeastwiseError
from leastwise.tables.source import Source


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
