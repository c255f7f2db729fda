"""What a command prints: blocks of text, or one JSON record."""

import json
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

import leastwise as lw
from leastwise.cli.advice import as_flags
from leastwise.display.panels import Panel
from leastwise.tables.writing import write_table


def print_result(result: dict[str, Any] | list[str]) -> None:
    if isinstance(result, list):
        print("\n\n".join(result))
        return
    print(json.dumps(result, indent=2, default=_plain))


def print_many(fits: Any, output: Path | None, as_json: bool) -> None:
    if output is not None:
        write_table(iter([fits.coefficients]), output)
    if as_json:
        print_result(
            {name: getattr(fits, name) for name in ("coefficients", "statistics", "notes")}
        )
    elif output is None:
        print_result([str(fits)])
    else:
        print_result([Panel(f"Wrote {output}", [], fits.notes).as_text()])


def fit_in_flags(result: lw.Fit) -> str:
    panel = result._panel()
    return replace(panel, notes=[as_flags(note) for note in panel.notes]).as_text()


def fit_record(result: lw.Fit) -> dict[str, Any]:
    return {
        name: getattr(result, name) for name in ("formula", "coefficients", "statistics", "notes")
    }


def validation_record(result: "lw.Validation") -> dict[str, Any]:
    return {
        name: getattr(result, name) for name in ("scores", "training", "by_fold", "worst", "notes")
    }


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return value.to_dicts()
    return vars(value) if is_dataclass(value) else str(value)
