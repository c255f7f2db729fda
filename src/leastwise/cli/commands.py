"""The commands: the library's words, in the same order. `command` is the line as typed."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import polars as pl

import leastwise as lw
from leastwise.api.arguments import output_path
from leastwise.cli.advice import as_flags
from leastwise.cli.arguments import FLAGS
from leastwise.design.response import Transform
from leastwise.display.panels import Panel
from leastwise.errors import printable
from leastwise.inference.new_rows import with_inputs
from leastwise.tables.source import Source
from leastwise.tables.writing import together, write_table

Keywords = dict[str, Any]

# The attributes that a result has in JSON.
_FITS = ("coefficients", "statistics", "notes")
_FIT = ("formula", *_FITS)
_VALIDATION = ("scores", "training", "by_fold", "worst", "notes")

_ADJUSTED = {
    "tukey": "adjusted by Tukey's method",
    "dunnett": "adjusted by Dunnett's method",
    "holm": "with Holm's p-values and Bonferroni's intervals",
    "bonferroni": "adjusted by Bonferroni's method",
    "none": "not adjusted for their number",
}


def fit(
    command: str,
    formula: str,
    files: list[str],
    fitting: Keywords,
    comparing: Keywords,
    reading: Keywords,
    level: float | None = None,
    anova: bool = False,
    anova_type: int | None = None,
    check: bool = False,
    assumptions: bool = False,
    lack_of_fit: bool = False,
    boxcox: bool = False,
    estimate: list[str] | None = None,
    bootstrap: int | None = None,
    random_effects: bool = False,
    by: list[str] | None = None,
    window: int | None = None,
    output: Path | None = None,
    save: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    scheduler: str | None = None,
) -> None:
    data, tables = _opened(files, reading, save, report, output), _comparisons(comparing, level)
    coverage = 0.95 if level is None else level
    if anova or anova_type is not None:
        kind = 2 if anova_type is None else anova_type
        tables["anova", f"Analysis of variance, type {kind}"] = methodcaller("anova", kind)
    if assumptions:
        tables["assumptions", "Tests of the assumptions"] = methodcaller("assumptions")
    if lack_of_fit:
        tables["lack_of_fit", "Lack of fit"] = lambda one: pl.DataFrame([vars(one.lack_of_fit())])
    if boxcox:
        tables["boxcox", "Box-Cox power of the response"] = methodcaller("boxcox", coverage)
    if estimate:
        tables["estimate", "Functions of the coefficients"] = methodcaller(
            "estimate", *estimate, level=coverage
        )
    if random_effects:
        tables["random_effects", "Random effects"] = methodcaller("random_effects")
    if level is not None:
        tables["intervals", f"{100 * level:g}% intervals"] = partial(_intervals, level)
    if by is not None or window is not None:
        flag, one = ("--by", "group") if window is None else ("--window", "window")
        if tables or check or save or report or bootstrap is not None:
            raise lw.LeastwiseError(
                f"{flag} gives one long table of estimates. For more, fit one {one}."
            )
        if window is not None and (by is not None or scheduler is not None):
            raise lw.LeastwiseError("--window takes neither --by nor --scheduler. Use --series.")
        with _running(scheduler) as running:
            if window is not None:
                many = lw.fit_rolling(formula, data, window, **fitting, **running)
            else:
                many = lw.fit_by(formula, data, by or (), **fitting, **running)
            _print_many(many, output, as_json)
        return
    if output is not None:
        raise lw.LeastwiseError(
            "--output writes the table of --by or --window. For one fit, use --json."
        )
    with _running(scheduler) as running:
        result = lw.fit(formula, data, **fitting, **running)
        shown, record = [_in_flags(result)], _record(result, *_FIT)
        if result._model.estimate.random is not None:
            record["variances"] = result.variances()
        if result._model.estimate.instruments is not None:
            record["first_stage"] = result.first_stage()
        if "contrasts" in comparing:
            record["adjust"] = _adjustment(comparing)
        for (key, title), make in tables.items():
            table = make(result)
            shown.append(Panel(title, [table]).as_text())
            if key in record:
                table = pl.concat([record[key], table], how="diagonal_relaxed")
            record[key] = table
        if bootstrap is not None:
            drawn = result.bootstrap(bootstrap, fitting.get("seed", 0))
            found = {"coefficients": drawn.intervals(coverage)}
            found |= {"estimate": drawn.estimate(*estimate, level=coverage)} if estimate else {}
            shown.append(drawn._panel_of(coverage, *found.values()).as_text())
            record["bootstrap"] = {**found, "notes": drawn.notes}
        if check:
            findings = [replace(one, remedy=as_flags(one.remedy)) for one in result.check()]
            lines = [f"- {one}" for one in findings] or ["No check found a fault that matters."]
            shown.append(Panel("Checks", lines).as_text())
            record["checks"] = findings
        _keep(result, save, report, command)
    _print(record if as_json else shown)


def learn(
    command: str,
    files: list[str],
    learning: Keywords,
    assessing: Keywords,
    reading: Keywords,
    no_assess: bool = False,
    save: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    scheduler: str | None = None,
) -> None:
    _refuse_unused(assessing, no_assess)
    data = _opened(files, reading, save, report)
    with _running(scheduler) as running:
        result = lw.learn(data, **learning, **running)
        record = _record(result, *_FIT) | {"importance": result.importance()}
        shown = [_in_flags(result), Panel("Importance", [record["importance"]]).as_text()]
        if not no_assess:
            honest = result.assess(**assessing)
            panel = replace(honest._panel(), title="The error to expect on new rows")
            shown.append(panel.as_text())
            record["assessment"] = _record(honest, *_VALIDATION)
        _keep(result, save, report, command)
    _print(record if as_json else shown)


def predict(
    command: str,
    model: str,
    predicting: Keywords,
    reading: Keywords,
    files: list[str] | None = None,
    steps: int | None = None,
    output: Path | None = None,
) -> None:
    if bool(files) == (steps is not None):
        raise lw.LeastwiseError(
            "give either a FILE of rows to predict, or --steps N for a forecast."
        )
    loaded = _loaded(model, output)
    if steps is not None:
        _forecast(loaded, steps, predicting | reading, output)
        return
    data = _opened(files or [], reading, output)
    to_screen = output is None and sys.stdout.isatty()
    notes = loaded.write_predictions(
        data,
        output,
        **predicting,
        progress=sys.stderr.isatty() and not to_screen,
        refuse_empty=True,
    )
    transform = Transform.of(loaded._model.recipe.formula.response)
    if predicting.get("scale") == "original" and transform and not transform.is_linear:
        notes += ("the prediction is a median, not a mean; for that, use --scale mean.",)
    for note in notes:
        print(f"Note: {printable(as_flags(note))}", file=sys.stderr)


def invert(
    command: str,
    model: str,
    files: list[str],
    inverting: Keywords,
    reading: Keywords,
    output: Path | None = None,
) -> None:
    loaded, data = _loaded(model, output), _opened(files, reading, output)
    if len(at := dict(pairs := inverting.pop("at", ()))) < len(pairs):
        raise lw.LeastwiseError("--at names a column twice. Give each one value.")
    found = loaded.invert(data, at=at, **inverting)
    write_table(with_inputs(data, iter([found])), output and output_path(output))


def export(command: str, model: str, output: Path, exporting: Keywords) -> None:
    with warnings.catch_warnings(record=True, action="always") as notes:
        written = _loaded(model, output).export(output, **exporting)
    print(f"Wrote {printable(str(written))}")
    for note in notes or ():
        print(f"Note: {note.message}", file=sys.stderr)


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
    _print({"formula": formula, **_record(result, *_VALIDATION)} if as_json else [str(result)])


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
    _refuse_unused(assessing, no_assess)
    data = _opened(files, reading, save, report)
    held_out = None if validation is None else _opened([validation], reading, save, report)
    with _running(scheduler) as running:
        choice = lw.select(formula, data, validation=held_out, **choosing, **running)
        estimates = choice.best.coefficients.select("term", "estimate")
        shown = [str(choice), Panel("Estimates", [estimates]).as_text()]
        record = {"formula": formula, **_record(choice, "method", "proven")}
        record |= {"best": _record(choice.best, *_FIT), **_record(choice, "candidates", "ties")}
        honest = None if no_assess else choice.assess(**assessing)
        if honest is not None:
            shown.append(str(honest))
            record["assessment"] = _record(honest, *_VALIDATION, "optimistic", "frequencies")
        with together():
            if save is not None:
                choice.best.save(save)
            if report is not None:
                choice.report(report, assessment=honest if assessing else None, command=command)
    _print(record | {"notes": choice.notes} if as_json else shown)


def report(command: str, files: list[str], reporting: Keywords, reading: Keywords) -> None:
    data = _opened(files, reading)
    written = lw.report(data, **reporting, progress=sys.stderr.isatty(), command=command)
    paths = filter(None, [written, reporting.get("save")])
    print(f"Wrote {' and '.join(printable(str(path)) for path in paths)}")


def _forecast(loaded: lw.Fit, steps: int, keywords: Keywords, output: Path | None) -> None:
    if keywords.get("interval") == "prediction":
        del keywords["interval"]
    if idle := keywords.keys() - {"level", "scale"}:
        raise lw.LeastwiseError(f"{FLAGS[min(idle)]} does not apply with --steps; leave it out.")
    path = None if output is None else output_path(output)
    write_table(iter([loaded.forecast(steps, **keywords)]), path)


def _comparisons(
    comparing: Keywords, level: float | None
) -> dict[tuple[str, str], Callable[[lw.Fit], pl.DataFrame]]:
    """Return a way to make each table that was asked for, under its key in JSON and its title."""
    takes = {"effects": ("scale", "over"), "contrasts": ("versus", "adjust", "scale"), "slopes": ()}
    titles = {
        "effects": "Averages along" if comparing.get("over") == "rows" else "Adjusted means along",
        "contrasts": "Contrasts of",
        "slopes": "Slope along",
    }
    used = {word for name in takes if name in comparing for word in (name, "within", *takes[name])}
    if idle := comparing.keys() - used:
        owners = " or ".join(f"--{name}" for name in takes if min(idle) in ("within", *takes[name]))
        raise lw.LeastwiseError(f"--{min(idle)} only applies with {owners}; leave it out.")
    shared = {"by": comparing.get("within"), "level": 0.95 if level is None else level}
    manner = (
        {"contrasts": f", {_ADJUSTED[_adjustment(comparing)]}"} if "contrasts" in comparing else {}
    )
    return {
        (name, f"{titles[name]} {column}{manner.get(name, '')}"): methodcaller(
            name, column, **shared, **{key: comparing[key] for key in own if key in comparing}
        )
        for name, own in takes.items()
        for column in comparing.get(name, ())
    }


def _adjustment(comparing: Keywords) -> str:
    from leastwise.inference.effects.adjusted_means import adjustment_for

    return adjustment_for(comparing.get("adjust"), comparing.get("versus"))


def _intervals(level: float, result: lw.Fit) -> pl.DataFrame:
    return result.intervals(level).select("term", "low", "high")


def _refuse_unused(assessing: Keywords, no_assess: bool) -> None:
    if assessing and no_assess:
        raise lw.LeastwiseError(f"--{min(assessing)} belongs to the assessment; drop --no-assess.")


def _keep(result: lw.Fit, save: Path | None, report: Path | None, command: str) -> None:
    with together():
        if save is not None:
            result.save(save)
        if report is not None:
            result.report(report, command=command)


def _opened(files: list[str], reading: Keywords, *outputs: Path | None) -> Source:
    """Open the files, refusing before any work an output that would overwrite one."""
    source = lw.table(files, **reading)
    if len({output.resolve() for output in outputs if output}) < sum(map(bool, outputs)):
        raise lw.LeastwiseError("--save and --report name the same file. Give each its own.")
    for output in filter(None, outputs):
        output_path(output, source)
    return source


def _loaded(model: str, output: Path | None) -> lw.Fit:
    loaded, path = lw.load(model), Path(model).expanduser()
    if output is not None and output.expanduser().exists() and output.expanduser().samefile(path):
        raise lw.LeastwiseError(f"{output} is the model, and would be lost. Write to another file.")
    return loaded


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


def _in_flags(result: lw.Fit) -> str:
    panel = result._panel()
    return replace(panel, notes=[as_flags(note) for note in panel.notes]).as_text()


def _record(result: object, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def _print(result: dict[str, Any] | list[str]) -> None:
    """Print blocks of text, or one JSON record."""
    if isinstance(result, list):
        print("\n\n".join(result))
    else:
        # An interval may be unbounded. JSON has no word for that, but its readers take 1e999 so.
        text = json.dumps(result, indent=2, default=_plain)
        print(re.sub(r"Infinity(?=,?$)", "1e999", text, flags=re.MULTILINE))


def _print_many(fits: Any, output: Path | None, as_json: bool) -> None:
    if output is not None:
        write_table(iter([fits.coefficients]), output)
    if as_json:
        _print(_record(fits, *_FITS))
    else:
        print(fits if output is None else Panel(f"Wrote {output}", [], fits.notes).as_text())


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return value.to_dicts()
    return vars(value) if is_dataclass(value) else str(value)
