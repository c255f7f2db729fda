"""The guard on every file that Leastwise writes."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from leastwise.errors import LeastwiseError


def output_path(path: str | PathLike[str], inputs: Iterable[str | PathLike[str]]) -> Path:
    """Refuse a path that is one of the inputs, under any name."""
    if not isinstance(path, str | PathLike):
        raise LeastwiseError(f"expected the path of a file to write, not {type(path).__name__}.")
    output = Path(path).expanduser()
    if output.exists() and any(Path(one).exists() and output.samefile(one) for one in inputs):
        raise LeastwiseError(f"{output} is an input, and would be lost. Write to another file.")
    return output
