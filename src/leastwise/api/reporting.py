"""Gathering what the report on a fit or a selection needs."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TypeVar

from leastwise.api.outputs import output_path
from leastwise.api.training_data import TrainingData
from leastwise.api.validation import assessed
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Absent
from leastwise.estimators.model import Model
from leastwise.inference.checks import check
from leastwise.plots.plot_data import PlotData
from leastwise.reports.report_data import ReportData, python_call, stated_options
from leastwise.tables.source import Source
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import folds_for, own_scale
from leastwise.validation.selection import Candidates

T = TypeVar("T")


def attempt(work: Callable[[], T]) -> T | LeastwiseError:
    """Return a refusal in place of raising it, for the report to give as a reason."""
    try:
        return work()
    except LeastwiseError as failure:
        return failure


def report_fit(
    plot_data: PlotData, data: TrainingData, path: str | PathLike[str], command: str | None
) -> Path:
    model, output = plot_data.model, output_path(path, data.source)
    call = python_call("fit", [repr(model.text), "data"], stated_options(model.options))
    call = "selection.best" if model.estimate.choice == "choosing" else call
    contents = ReportData(
        plot_data,
        _usual_validation(model, data),
        attempt(lambda: check(model, plot_data.scan)),
        command or _script(call, data.source, path),
        shrunk=None if isinstance(model.estimate.path, Absent) else model,
    )
    return written(contents, output)


def report_selection(
    formula: str,
    candidates: Candidates,
    plot_data: PlotData,
    data: TrainingData,
    path: str | PathLike[str],
    given: CrossValidation | None,
    command: str | None,
) -> Path:
    model, search = plot_data.model, candidates.search
    output = output_path(path, data.source, search.validation)
    names = ("by", "method", "tuning_folds", "time_limit", "max_size")
    keywords = {name: getattr(search, name) for name in names} | {"keep": list(search.keep)}
    call = python_call(
        "select",
        [repr(formula), "data", *["validation=validation"] * (search.validation is not None)],
        keywords | stated_options(model.options),
    )
    honest = given or _usual_validation(model, data)
    contents = ReportData(
        plot_data,
        honest,
        attempt(lambda: check(model, plot_data.scan)),
        command or _script(call, data.source, path),
        candidates,
        None if isinstance(honest, LeastwiseError) else honest.frequency_table(),
    )
    return written(contents, output)


def _usual_validation(model: Model, data: TrainingData) -> CrossValidation | LeastwiseError:
    folds, scale = folds_for(model, data.scan), own_scale(model)
    return attempt(lambda: assessed(model, data, folds, None, None, scale, None))


def written(report_data: ReportData, output: Path) -> Path:
    from leastwise.reports import document

    document.write(report_data, output)
    return output


def _script(call: str, source: Source | None, path: str | PathLike[str]) -> str:
    origin = f"  # data: {source.name!r}" if source is not None and source.paths else ""
    return f"{call}.report({Path(path).name!r}){origin}"
