"""The flags that several commands share. Each is a keyword of the library, under the same name."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any

import typer

from leastwise.errors import LeastwiseError

Flags = dict[str, Any]
Command = Callable[..., None]


def _number_or_word(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def flag(kind: Any, text: str, panel: str | None = None, **settings: Any) -> Any:
    return Annotated[kind | None, typer.Option(help=text, rich_help_panel=panel, **settings)]


def mixed_flag(text: str, metavar: str, panel: str | None = None) -> Any:
    """A flag that takes a number or a word."""
    return flag(str, text, panel, parser=_number_or_word, metavar=metavar)


_MODEL, _READING, _RUNNING = "Model", "Reading files", "Running"
ROWS: Flags = {
    "weights": flag(str, "A column of precisions.", _MODEL),
    "groups": flag(str, "A column whose rows stay together in every fold.", _MODEL),
    "seed": flag(int, "Fixes the folds; 0 by default.", _MODEL),
}
TUNING: Flags = {
    "tuning_folds": mixed_flag("Folds for tuning; 10 by default.", "N|loo|COLUMN", _MODEL)
}
ESTIMATOR: Flags = {
    "cluster": flag(str, "A column of cluster labels.", _MODEL),
    "loss": flag(str, "squared, huber, absolute or quantile.", _MODEL),
    "delta": flag(float, "Where Huber's loss turns linear, in the response's units.", _MODEL),
    "quantile": flag(float, "Between 0 and 1, for the quantile loss.", _MODEL),
    "penalty": flag(str, "lasso, ridge or elastic-net.", _MODEL),
    "strength": mixed_flag("Of the penalty; tuned by default.", "NUMBER|best|one-se", _MODEL),
    "mix": flag(float, "The lasso's share of an elastic net; 0.5 by default.", _MODEL),
    "standardize": flag(bool, "Penalise columns of unit deviation; on by default.", _MODEL),
}
READING: Flags = {
    "separator": flag(str, "The sign between cells, or 'tab'.", _READING),
    "decimal": flag(str, "The decimal mark.", _READING),
    "thousands": flag(str, "The mark between thousands.", _READING),
    "encoding": flag(str, "Such as cp1251.", _READING),
    "sheet": flag(str, "A workbook's sheet, by name or by number from 1.", _READING),
    "missing": flag(list[str], "A cell that means a missing value; repeat for more.", _READING),
    "header": flag(int, "The line of the column names, from 1.", _READING),
    "first_row": flag(int, "The line on which the data start.", _READING),
    "names": flag(
        str,
        "Column names, between commas, for a file that has none.",
        _READING,
        parser=lambda text: text.split(","),
        metavar="A,B,...",
    ),
    "dates": flag(str, "day-first or month-first.", _READING),
    "total": flag(str, "drop or keep a last row labelled as a total.", _READING),
}
CLUSTER: Flags = {"scheduler": flag(str, "The address of a Dask scheduler.", _RUNNING)}


def with_flags(**families: Flags) -> Callable[[Command], Command]:
    """Stand each family of flags in for the parameter of its name, which gets those given."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> None:
            for name, flags in families.items():
                values = {key: given.pop(key) for key in flags}
                given[name] = {key: value for key, value in values.items() if value is not None}
            command(**given)

        own = inspect.signature(command).parameters
        parameters = [parameter for name, parameter in own.items() if name not in families] + [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for flags in families.values()
            for key, kind in flags.items()
        ]
        vars(gathered)["__signature__"] = inspect.Signature(parameters)
        gathered.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return gathered

    return decorate


@contextmanager
def connected(scheduler: str | None = None) -> Iterator[Any]:
    """Yield a Dask client for the scheduler, or None if there is none."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise LeastwiseError(
            "--scheduler needs Dask: install Leastwise with its extra 'dask'."
        ) from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise LeastwiseError(f"cannot reach a Dask scheduler at {scheduler!r}: {failure}") from None
    with client:
        yield client
