"""The report on a fit or a selection: its validation, and the call that makes it again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path

from leastwise.api.arguments import output_path
from leastwise.api.validation import assessed
from leastwise.errors import LeastwiseError
from leastwise.formula.parser import parse_formula
from leastwise.formula.syntax import names_in
from leastwise.model.absent import Absent
from leastwise.model.options import Options
from leastwise.passes.scan import Scan
from leastwise.plots.plot_data import PlotData
from leastwise.reports import document
from leastwise.reports.comparison import Contender, Staged, compare
from leastwise.reports.report_data import ReportData, attempt
from leastwise.tables.source import Source
from leastwise.training_rows import TrainingRows
from leastwise.validation.candidates import Candidates
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import folds_for, on_every_row, own_scale


def report_fit(plot_data: PlotData, path: str | PathLike[str], command: str | None) -> Path:
    model, rows, columns = plot_data.model, plot_data.rows, plot_data.rows.columns
    source, scan = rows.on_offer(plot_data.given)
    output, stated = output_path(path, source), _stated(model.options)
    contenders, validation = list[Contender](), None
    if columns is not None:
        hidden: Collection[str] = columns.ignored
        call = python_call("learn", ["data", repr(columns.target)], {**rows.keywords, **stated})
        if isinstance(model.estimator, Staged):
            contenders = compare(model.estimator, model.options, scan)
            validation = contenders[-1].validation
    else:
        call = python_call("fit", [repr(model.text), "data"], stated)
        call = "selection.best" if model.description.selected else call
        # The formula of a selected or loaded model may not be the one that the user wrote.
        written = not model.description.selected and not isinstance(model.estimator, Absent)
        hidden = _ignored(model.text if written else None, source, scan)
    contents = ReportData(
        replace(plot_data, hidden=hidden),
        validation or _usual_validation(rows, source, scan),
        command or _script(call, source, path),
        columns,
        contenders,
    )
    document.write(contents, output)
    return output


def report_selection(
    formula: str,
    candidates: Candidates,
    plot_data: PlotData,
    path: str | PathLike[str],
    given: CrossValidation | None,
    command: str | None,
) -> Path:
    model, search = plot_data.model, candidates.search
    source, scan = plot_data.rows.checked()
    output = output_path(path, source, search.validation)
    names = ("by", "method", "tuning_folds", "time_limit", "max_size")
    keywords = {name: getattr(search, name) for name in names} | {"keep": list(search.keep)}
    call = python_call(
        "select",
        [
            repr(formula),
            "data",
            *(["validation=validation"] if search.validation is not None else []),
        ],
        keywords | _stated(model.options),
    )
    contents = ReportData(
        replace(plot_data, hidden=_ignored(formula, source, scan)),
        _usual_validation(plot_data.rows, source, scan) if given is None else on_every_row(given),
        command or _script(call, source, path),
        selected=candidates,
    )
    document.write(contents, output)
    return output


def python_call(name: str, arguments: Sequence[str], keywords: Mapping[str, object]) -> str:
    stated = [f"{key}={value!r}" for key, value in keywords.items() if value not in (None, [])]
    return f"lw.{name}({', '.join([*arguments, *stated])})"


def _usual_validation(
    rows: TrainingRows, source: Source, scan: Scan
) -> CrossValidation | LeastwiseError:
    model = rows.model
    folds, scale = folds_for(model, scan), own_scale(model)
    found = attempt(lambda: on_every_row(assessed(rows, source, scan, folds, None, None, scale)))
    if isinstance(found, LeastwiseError) and model.options.clusters and not model.options.groups:
        # With a term for each cluster, the model is for further rows of the same clusters.
        model = replace(model, options=model.options.unclustered())
        return _usual_validation(replace(rows, model=model), source, scan)
    return found


def _ignored(formula: str | None, source: Source, scan: Scan) -> set[str]:
    """Return the columns that a formula takes away, as in `. - email`; with none, all unused."""
    named = source.columns if formula is None else names_in(parse_formula(formula)[1])
    used = set(map(source.match, scan.table.kinds))
    return {name for name in map(source.match, named) if name is not None and name not in used}


def _stated(options: Options) -> dict[str, object]:
    values = ((field, getattr(options, field.name)) for field in fields(Options))
    return {field.name: value for field, value in values if value != field.default}


def _script(call: str, source: Source, path: str | PathLike[str]) -> str:
    origin = f"  # data: {source.name!r}" if source.paths else ""
    return f"{call}.report({Path(path).name!r}){origin}"
