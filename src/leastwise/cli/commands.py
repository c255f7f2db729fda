"""The commands: the library's words, in the same order. `command` is the line as typed."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

import leastwise as lw
from leastwise.api.outputs import output_path
from leastwise.display.panels import Panel
from leastwise.errors import printable
from leastwise.tables.source import Source

Keywords = dict[str, Any]


def fit(
    command: str,
    formula: str,
    files: list[str],
    fitting: Keywords,
    reading: Keywords,
    level: float | None = None,
    anova: bool = False,
    anova_type: int | None = None,
    check: bool = False,
    save: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    scheduler: str | None = None,
) -> None:
    data = _opened(files, reading, save, report)
    with _running(scheduler) as running:
        result = lw.fit(formula, data, **fitting, **running)
        shown, record = [str(result)], _fit_record(result)
        if level is not None:
            table = result.intervals(level).select("term", "low", "high")
            shown.append(Panel(f"{100 * level:g}% intervals", [table]).as_text())
            record["intervals"] = table
        if anova or anova_type is not None:
            kind = 2 if anova_type is None else anova_type
            table = result.anova(kind)
            shown.append(Panel(f"Analysis of variance, type {kind}", [table]).as_text())
            record["anova"] = table
        if check:
            findings = result.check()
            lines = [f"- {one}" for one in findings] or ["No check found a fault that matters."]
            shown.append(Panel("Checks", lines).as_text())
            record["checks"] = findings
        if save is not None:
            result.save(save)
        if report is not None:
            result.report(report, command=command)
    _print(record if as_json else shown)


def predict(
    command: str,
    model: str,
    files: list[str],
    predicting: Keywords,
    reading: Keywords,
    output: Path | None = None,
) -> None:
    loaded, data = lw.load(model), _opened(files, reading, output)
    if output is not None and _same_file(output, Path(model)):
        raise lw.LeastwiseError(f"{output} is the model, and would be lost. Write to another file.")
    to_screen = output is None and sys.stdout.isatty()
    loaded.write_predictions(
        data, output, **predicting, progress=sys.stderr.isatty() and not to_screen
    )
    if predicting.get("scale") == "original" and re.match(r"[^~]*log\w*\s*\(", loaded.formula):
        print("Note: a logged response's prediction is a median, not a mean.", file=sys.stderr)


def cv(
    command: str,
    formula: str,
    files: list[str],
    validating: Keywords,
    fitting: Keywords,
    reading: Keywords,
    as_json: bool = False,
    scheduler: str | None = None,
) -> None:
    data = _opened(files, reading)
    with _running(scheduler) as running:
        result = lw.cross_validate(formula, data, **validating, **fitting, **running)
    _print({"formula": formula, **_validation_record(result)} if as_json else [str(result)])


def select(
    command: str,
    formula: str,
    files: list[str],
    choosing: Keywords,
    assessing: Keywords,
    reading: Keywords,
    validation: str | None = None,
    no_assess: bool = False,
    save: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    scheduler: str | None = None,
) -> None:
    if assessing and no_assess:
        raise lw.LeastwiseError(f"--{min(assessing)} belongs to the assessment; drop --no-assess.")
    data = _opened(files, reading, save, report)
    held_out = None if validation is None else _opened([validation], reading, save, report)
    with _running(scheduler) as running:
        choice = lw.select(formula, data, validation=held_out, **choosing, **running)
        estimates = choice.best.coefficients.select("term", "estimate")
        shown = [str(choice), Panel("Estimates", [estimates]).as_text()]
        record = {"formula": formula, "method": choice.method, "proven": choice.proven}
        record |= {
            "best": _fit_record(choice.best),
            "candidates": choice.candidates,
            "ties": choice.ties,
        }
        honest = None if no_assess else choice.assess(**assessing)
        if honest is not None:
            shown.append(str(honest))
            extras = {"optimistic": honest.optimistic, "frequencies": honest.frequencies}
            record["assessment"] = _validation_record(honest) | extras
        if save is not None:
            choice.best.save(save)
        if report is not None:
            choice.report(report, assessment=honest if assessing else None, command=command)
    _print(record | {"notes": choice.notes} if as_json else shown)


def report(command: str, files: list[str], reporting: Keywords, reading: Keywords) -> None:
    data = _opened(files, reading)
    written = lw.report(data, **reporting, progress=sys.stderr.isatty(), command=command)
    print(f"Wrote {printable(str(written))}")


def _opened(files: list[str], reading: Keywords, *outputs: Path | None) -> Source:
    """Open the files, refusing before any work an output that would overwrite one."""
    source = lw.table(files, **reading)
    if len({output.resolve() for output in outputs if output}) < sum(map(bool, outputs)):
        raise lw.LeastwiseError("--save and --report name the same file. Give each its own.")
    for output in filter(None, outputs):
        output_path(output, source)
    return source


def _same_file(one: Path, other: Path) -> bool:
    one, other = one.expanduser(), other.expanduser()
    return one.exists() and one.samefile(other)


@contextmanager
def _running(scheduler: str | None) -> Iterator[Keywords]:
    """Yield the keywords that say where the work runs, and whether anyone is watching it."""
    watched = {"progress": sys.stderr.isatty()}
    if scheduler is None:
        yield watched
        return
    try:
        from distributed import Client
    except ImportError:
        raise lw.LeastwiseError(
            "--scheduler needs Dask: install Leastwise with its extra 'dask'."
        ) from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise lw.LeastwiseError(
            f"cannot reach a Dask scheduler at {scheduler!r}: {failure}"
        ) from None
    with client:
        yield watched | {"executor": client}


def _fit_record(result: lw.Fit) -> dict[str, Any]:
    return {
        name: getattr(result, name) for name in ("formula", "coefficients", "statistics", "notes")
    }


def _validation_record(result: "lw.Validation") -> dict[str, Any]:
    return {
        name: getattr(result, name) for name in ("scores", "training", "by_fold", "worst", "notes")
    }


def _print(result: dict[str, Any] | list[str]) -> None:
    if isinstance(result, list):
        print("\n\n".join(result))
        return
    print(
        json.dumps(
            result,
            indent=2,
            default=lambda v: v.to_dicts() if isinstance(v, pl.DataFrame) else vars(v),
        )
    )
