"""The report on a fit or a selection: its validation, and the call that makes it again."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path

from leastwise.api.outputs import output_path
from leastwise.api.training_data import TrainingData
from leastwise.api.validation import assessed
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Absent
from leastwise.estimators.model import Model
from leastwise.estimators.options import Options
from leastwise.formula.parser import parse_formula
from leastwise.formula.syntax import names_in
from leastwise.inference.plot_data import PlotData
from leastwise.reports import document
from leastwise.reports.comparison import Staged, compare
from leastwise.reports.report_data import ReportData, attempt
from leastwise.tables.source import Source
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import folds_for, on_every_row, own_scale
from leastwise.validation.selection import Candidates


def report_fit(
    plot_data: PlotData, data: TrainingData, path: str | PathLike[str], command: str | None
) -> Path:
    model, output, columns = plot_data.model, output_path(path, data.source), data.columns
    stated = _stated(model.options)
    if columns is not None and isinstance(model.estimator, Staged):
        call = python_call(
            "learn", ["data", repr(columns.target)], {"ignore": columns.ignored, **stated}
        )
        contenders = compare(model.estimator, model.options, data.scan)
        command = command or _script(call, data.source, path)
        validation = contenders[-1].validation
        contents = ReportData(plot_data, validation, command, columns.ignored, columns, contenders)
    else:
        call = python_call("fit", [repr(model.text), "data"], stated)
        call = "selection.best" if model.estimate.selected else call
        command = command or _script(call, data.source, path)
        # The formula of a selected or loaded model may not be the one that the user wrote.
        written = not model.estimate.selected and not isinstance(model.estimator, Absent)
        ignored = _ignored(model.text if written else None, data)
        contents = ReportData(plot_data, _usual_validation(model, data), command, ignored)
    document.write(contents, output)
    return output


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
        keywords | _stated(model.options),
    )
    contents = ReportData(
        plot_data,
        _usual_validation(model, data) if given is None else on_every_row(given),
        command or _script(call, data.source, path),
        _ignored(formula, data),
        selected=candidates,
    )
    document.write(contents, output)
    return output


def python_call(name: str, arguments: Sequence[str], keywords: Mapping[str, object]) -> str:
    stated = [f"{key}={value!r}" for key, value in keywords.items() if value not in (None, [])]
    return f"lw.{name}({', '.join([*arguments, *stated])})"


def _usual_validation(model: Model, data: TrainingData) -> CrossValidation | LeastwiseError:
    folds, scale = folds_for(model, data.scan), own_scale(model)
    found = attempt(lambda: on_every_row(assessed(model, data, folds, None, None, scale, None)))
    if isinstance(found, LeastwiseError) and model.options.clusters and not model.options.groups:
        # With a term for each cluster, the model is for further rows of the same clusters.
        options = model.options.unclustered()
        return _usual_validation(replace(model, options=options), data)
    return found


def _ignored(formula: str | None, data: TrainingData) -> set[str]:
    """Return the columns that a formula takes away, as in `. - email`; with none, all unused."""
    source = data.source
    named = source.columns if formula is None else names_in(parse_formula(formula)[1])
    used = set(map(source.match, data.scan.table.kinds))
    return {name for name in map(source.match, named) if name is not None and name not in used}


def _stated(options: Options) -> dict[str, object]:
    values = ((field, getattr(options, field.name)) for field in fields(Options))
    return {field.name: value for field, value in values if value != field.default}


def _script(call: str, source: Source, path: str | PathLike[str]) -> str:
    origin = f"  # data: {source.name!r}" if source.paths else ""
    return f"{call}.report({Path(path).name!r}){origin}"
