"""Gathering what the report on a fit or a selection needs."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from leastwise.api.outputs import output_path
from leastwise.errors import LeastwiseError
from leastwise.inference.checks import check
from leastwise.plots.plot_data import PlotData
from leastwise.reports.report_data import ReportData, python_call, stated_options
from leastwise.tables.source import Source
from leastwise.validation.held_out_summary import (
    HeldOutSummary,
    folds_for,
    own_scale,
    summarise_held_out,
)

if TYPE_CHECKING:
    from leastwise.api.selection import Assessment, Selection

T = TypeVar("T")


def attempt(work: Callable[[], T]) -> T | LeastwiseError:
    """Return a refusal in place of raising it, for the report to give as a reason."""
    try:
        return work()
    except LeastwiseError as failure:
        return failure


def report_fit(plot_data: PlotData, path: str | PathLike[str], command: str | None) -> Path:
    model, scan, output = plot_data.model, plot_data.scan, output_path(path, plot_data.source)
    call = python_call("fit", [repr(model.text), "data"], stated_options(model.options))
    held_out_summary: HeldOutSummary | LeastwiseError
    if model.selected:
        call = "selection.best"
        held_out_summary = LeastwiseError(
            "these rows chose the terms, so only repeating the choice can tell it. "
            "Use the selection's own report."
        )
    else:
        held_out_summary = attempt(lambda: summarise_held_out(model, scan))
    shrunk = None if model.options.penalty is None else model
    command = command or _script(call, plot_data.source, path)
    findings = attempt(lambda: check(model, scan))
    return written(
        ReportData(plot_data, held_out_summary, findings, command, shrunk=shrunk), output
    )


def report_selection(
    choice: "Selection", path: str | PathLike[str], given: "Assessment | None", command: str | None
) -> Path:
    selected, plot_data = choice._selected, choice.best._plot_data()
    model, scan, brief = selected.model, plot_data.scan, selected.brief
    output = output_path(path, choice._source, brief.validation)
    honest = given or attempt(lambda: choice.assess(folds_for(model, scan), scale=own_scale(model)))
    keywords = vars(brief) | {"keep": list(brief.keep), "validation": None}
    call = python_call(
        "select",
        [repr(choice.formula), "data", *["validation=validation"] * (brief.validation is not None)],
        keywords | stated_options(model.options),
    )
    report_data = ReportData(
        plot_data,
        honest if isinstance(honest, LeastwiseError) else honest._held_out_summary,
        attempt(lambda: check(model, scan)),
        command or _script(call, choice._source, path),
        selected,
        None if isinstance(honest, LeastwiseError) else honest.frequencies,
    )
    return written(report_data, output)


def written(report_data: ReportData, output: Path) -> Path:
    from leastwise.reports import document

    document.write(report_data, output)
    return output


def _script(call: str, source: Source | None, path: str | PathLike[str]) -> str:
    origin = f"  # data: {source.name!r}" if source is not None and source.paths else ""
    return f"{call}.report({Path(path).name!r}){origin}"
