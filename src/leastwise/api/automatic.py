"""`report`: from a table and the name of one column to a document, with no formula."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from leastwise.api.fit import Fit
from leastwise.api.fitting import fit
from leastwise.api.outputs import output_path
from leastwise.api.reporting import attempt, written
from leastwise.api.selection import Assessment, Selection, select
from leastwise.api.validation import Validation, cross_validate
from leastwise.display.progress import watching
from leastwise.errors import LeastwiseError
from leastwise.inference.checks import Finding
from leastwise.inference.preparation import Preparation, prepare
from leastwise.passes.runner import Progress, Runner
from leastwise.reports.report_data import Contender, ReportData, python_call
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source
from leastwise.validation.held_out_summary import folds_for

# The search is repeated twenty times, and an exhaustive one of many terms takes seconds.
_MOST_SEARCHED = 25
_METHODS = {
    "Full": "least squares on every usable column",
    "Selected": "least squares on the columns that BIC chooses",
    "Shrunk": "the lasso, which pulls estimates towards zero",
    "Robust": "Huber's loss, under which outliers count for less",
}


def report(
    data: Any,
    *,
    target: str,
    output: str | PathLike[str] = "report.html",
    ignore: Sequence[str] | str = (),
    seed: int = 0,
    progress: bool | Progress | None = None,
    command: str | None = None,
) -> Path:
    """Write one HTML file on what predicts a column, and return its path.

    Identifiers, constants, and columns that are mostly empty or unreadable are left out, with the
    reason. The full, selected, shrunk and robust models are compared on the same folds.

    Args:
        ignore: further columns to leave out, such as those known only after the target.
        command: what the report shows as the way to reproduce it, in place of this call.

    The other arguments are those of `fit`.
    """
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    if not all(isinstance(name, str) for name in (target, *ignored)):
        raise LeastwiseError('target and ignore take the names of columns, as target="price".')
    source = open_source(data)
    path = output_path(output, source)
    command = command or _command(data, target, fspath(output), ignored, seed)
    with watching(progress) as callback:
        prepared = prepare(source, target, ignored, Runner(progress=callback))
        report_data = _report_data(prepared, source, command, seed=seed, progress=callback)
        return written(report_data, path)


def _report_data(prepared: Preparation, source: Source, command: str, **running: Any) -> ReportData:
    full = attempt(partial(fit, prepared.formula, prepared.source, **running))
    if isinstance(full, Fit) and full.statistics.df_residual:
        prepared = prepared.without_aliased(full._model)

    def run(call: Callable[..., Any], **options: Any) -> Any:
        return call(prepared.formula, prepared.source, **running, **options)

    method = "auto" if len(prepared.predictors) <= _MOST_SEARCHED else "forward"
    shrunk: Fit | LeastwiseError = attempt(partial(run, fit, penalty="lasso"))
    choice: Selection | LeastwiseError = attempt(partial(run, select, method=method))
    described, findings = _described(full, shrunk, partial(run, fit))
    folds = folds_for(described._model, described._training(None).scan)
    validate = partial(run, cross_validate, folds=folds)
    scored: dict[str, Validation | LeastwiseError] = {
        "Full": attempt(validate),
        "Selected": attempt(partial(choice.assess, folds, 1))
        if isinstance(choice, Selection)
        else choice,
        "Shrunk": attempt(partial(validate, penalty="lasso")),
        "Robust": attempt(partial(validate, loss="huber")),
    }
    own, assessed = scored["Shrunk" if described is shrunk else "Full"], scored["Selected"]
    return ReportData(
        replace(described._plot_data(), source=source),
        own._validation if isinstance(own, Validation) else own,
        findings,
        command,
        choice._candidates if isinstance(choice, Selection) else None,
        assessed.frequencies if isinstance(assessed, Assessment) else None,
        shrunk._model if isinstance(shrunk, Fit) else None,
        prepared,
        [
            Contender(name, _METHODS[name], one.scores if isinstance(one, Validation) else one)
            for name, one in scored.items()
        ],
    )


def _described(
    full: Fit | LeastwiseError, shrunk: Fit | LeastwiseError, refit: Callable[..., Fit]
) -> tuple[Fit, Sequence[Finding] | LeastwiseError]:
    """Only the full model has honest intervals, so it is described if the rows can bear it."""
    if isinstance(full, LeastwiseError):
        if isinstance(shrunk, LeastwiseError):
            raise full
        return shrunk, attempt(shrunk.check)
    if isinstance(shrunk, Fit) and full.statistics.n < 2 * full.coefficients["estimate"].count():
        return shrunk, attempt(shrunk.check)
    findings = attempt(full.check)
    uneven = isinstance(findings, tuple) and "non-constant variance" in {f.kind for f in findings}
    if uneven or full._model.estimate.coefficients.aliased.any():
        full = refit(errors="HC3" if uneven else None)
        findings = attempt(full.check)
    return full, findings


def _command(data: Any, target: str, output: str, ignored: list[str], seed: int) -> str:
    files = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(file, str | PathLike) for file in files):
        keywords = {"target": target, "output": output, "ignore": ignored, "seed": seed or None}
        return python_call("report", ["data"], keywords)
    flags = ["--target", target, "--output", output]
    flags += [word for name in ignored for word in ("--ignore", name)]
    flags += ["--seed", str(seed)] * bool(seed)
    return shlex.join(["leastwise", "report", *map(fspath, files), *flags])
