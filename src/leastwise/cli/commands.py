"""The commands: the library's words, in the same order."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer
from typer.core import TyperGroup

import leastwise as lw
from leastwise.api.outputs import output_path
from leastwise.cli.flags import (
    CLUSTER,
    ESTIMATOR,
    READING,
    ROWS,
    TUNING,
    Flags,
    connected,
    mixed_flag,
    with_flags,
)
from leastwise.display.panels import Panel, printable
from leastwise.tables.source import Source


class _Commands(TyperGroup):
    """Keeps the command line as it was given, for a report to show."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["leastwise", *args])
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Commands,
    help="Linear regression that is right, fast and honest.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Formula = Annotated[str, typer.Argument(help='Such as "y ~ x + x^2 + g".', metavar="FORMULA")]
Files = Annotated[
    list[str],
    typer.Argument(help="CSV, Parquet, Arrow or xlsx; - is standard input.", metavar="FILE..."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, at full precision.")]
Save = Annotated[Path | None, typer.Option(help="Write the model to this JSON file.")]
Report = Annotated[Path | None, typer.Option(help="Write a report to this HTML file.")]
Scale = Annotated[str, typer.Option(help="'original' undoes a logged response.")]
FOLDS: Flags = {
    "folds": mixed_flag("Held-out folds; 10 by default.", "N|loo|COLUMN"),
    "repeats": Annotated[int | None, typer.Option(help="How many times to shuffle the folds.")],
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"leastwise {version('leastwise')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Linear regression that is right, fast and honest."""


@app.command()
@with_flags(options=ROWS | ESTIMATOR | TUNING, reading=READING, cluster_flags=CLUSTER)
def fit(
    context: typer.Context,
    formula: Formula,
    files: Files,
    options: Flags,
    reading: Flags,
    cluster_flags: Flags,
    errors: Annotated[str | None, typer.Option(help="classical, or HC0 to HC3.")] = None,
    anova: Annotated[bool, typer.Option("--anova", help="Add the analysis of variance.")] = False,
    anova_type: Annotated[int | None, typer.Option(help="1, 2 (the default) or 3.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Check the assumptions.")] = False,
    save: Save = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Fit a formula and print its table."""
    data = _opened(files, reading, save, report)
    with connected(**cluster_flags) as executor:
        result = lw.fit(formula, data, errors=errors, **options, **_running(executor))
        shown, record = [str(result)], _fit_record(result)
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
            result.report(report, command=context.meta["command"])
    _print(record if as_json else shown)


@app.command()
@with_flags(reading=READING)
def predict(
    model: Annotated[Path, typer.Argument(help="A file from --save.", metavar="MODEL")],
    files: Files,
    reading: Flags,
    interval: Annotated[str | None, typer.Option(help="confidence or prediction.")] = None,
    level: Annotated[float, typer.Option(help="The interval's coverage.")] = 0.95,
    scale: Scale = "model",
    output: Annotated[Path | None, typer.Option(help="A CSV, TSV or Parquet file.")] = None,
) -> None:
    """Add a saved model's predictions to each row."""
    loaded, data = lw.load(model), _opened(files, reading, output)
    if output is not None and output.exists() and output.samefile(model):
        raise lw.LeastwiseError(f"{output} is the model, and would be lost. Write to another file.")
    to_screen = output is None and sys.stdout.isatty()
    loaded.write_predictions(
        data, output, interval, level, scale, sys.stderr.isatty() and not to_screen
    )
    if scale == "original":
        print("Note: a logged response's prediction is a median, not a mean.", file=sys.stderr)


@app.command()
@with_flags(options=FOLDS | ROWS | ESTIMATOR | TUNING, reading=READING, cluster_flags=CLUSTER)
def cv(
    formula: Formula,
    files: Files,
    options: Flags,
    reading: Flags,
    cluster_flags: Flags,
    scale: Scale = "model",
    as_json: AsJson = False,
) -> None:
    """Score a way of fitting on held-out rows."""
    with connected(**cluster_flags) as executor:
        data = _opened(files, reading)
        result = lw.cross_validate(formula, data, scale=scale, **options, **_running(executor))
    _print({"formula": formula, **_validation_record(result)} if as_json else [str(result)])


@app.command()
@with_flags(options=ROWS | TUNING, assessing=FOLDS, reading=READING, cluster_flags=CLUSTER)
def select(
    context: typer.Context,
    formula: Formula,
    files: Files,
    options: Flags,
    assessing: Flags,
    reading: Flags,
    cluster_flags: Flags,
    by: Annotated[str, typer.Option(help="bic, aic, adj_r2 or cv.")] = "bic",
    method: Annotated[
        str, typer.Option(help="auto, exhaustive, forward, backward or stepwise.")
    ] = "auto",
    keep: Annotated[list[str] | None, typer.Option(help="A term to keep; repeat for more.")] = None,
    validation: Annotated[str | None, typer.Option(help="A file that chooses the size.")] = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds for each search.")] = None,
    assess: Annotated[bool, typer.Option(help="Find the error of choosing this way.")] = True,
    save: Save = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Choose among a formula's terms, and score the choice on rows that took no part in it."""
    if assessing and not assess:
        raise lw.LeastwiseError("--folds and --repeats belong to the assessment; drop --no-assess.")
    data = _opened(files, reading, save, report)
    held_out = None if validation is None else _opened([validation], reading, save, report)
    with connected(**cluster_flags) as executor:
        choice = lw.select(
            formula,
            data,
            by=by,
            method=method,
            keep=keep or (),
            validation=held_out,
            time_limit=time_limit,
            **options,
            **_running(executor),
        )
        estimates = choice.best.coefficients.select("term", "estimate")
        shown = [str(choice), Panel("Estimates", [estimates]).as_text()]
        record = {"formula": formula, "method": choice.method, "proven": choice.proven}
        record |= {
            "best": _fit_record(choice.best),
            "candidates": choice.candidates,
            "ties": choice.ties,
        }
        if assess:
            honest = choice.assess(**assessing)
            shown.append(str(honest))
            extras = {"optimistic": honest.optimistic, "frequencies": honest.frequencies}
            record["assessment"] = _validation_record(honest) | extras
        if save is not None:
            choice.best.save(save)
        if report is not None:
            choice.report(report, command=context.meta["command"])
    _print(record | {"notes": choice.notes} if as_json else shown)


@app.command()
@with_flags(reading=READING)
def report(
    context: typer.Context,
    files: Files,
    reading: Flags,
    target: Annotated[str, typer.Option(help="The column to predict.", metavar="COLUMN")],
    output: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    ignore: Annotated[
        list[str] | None, typer.Option(help="A column to leave out; repeat for more.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the folds.")] = 0,
) -> None:
    """Write a report on what predicts a column. It needs no formula."""
    written = lw.report(
        _opened(files, reading),
        target=target,
        output=output,
        ignore=ignore or (),
        seed=seed,
        progress=sys.stderr.isatty(),
        command=context.meta["command"],
    )
    print(f"Wrote {printable(str(written))}")


def _opened(files: list[str], reading: Flags, *outputs: Path | None) -> Source:
    """Open the files, refusing before any work an output that would overwrite one."""
    source = lw.table(files, **reading)
    if len({output.resolve() for output in outputs if output}) < sum(map(bool, outputs)):
        raise lw.LeastwiseError("--save and --report name the same file. Give each its own.")
    for output in filter(None, outputs):
        output_path(output, source)
    return source


def _running(executor: Any) -> Flags:
    return {"executor": executor, "progress": sys.stderr.isatty()}


def _fit_record(result: lw.Fit) -> dict[str, Any]:
    return {
        name: getattr(result, name) for name in ("formula", "coefficients", "statistics", "notes")
    }


def _validation_record(result: lw.Validation) -> dict[str, Any]:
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
