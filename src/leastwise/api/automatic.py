"""`report`: from a table and the name of one column to a document and a model, with no formula."""

import shlex
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from leastwise.api.arguments import output_path
from leastwise.api.fit import Fit
from leastwise.api.learning import offered, with_formula, with_time
from leastwise.api.reporting import python_call
from leastwise.errors import LeastwiseError
from leastwise.estimators.learning.bounds import stated_limits
from leastwise.estimators.learning.learner import Learner, LearningOptions
from leastwise.estimators.learning.usable_columns import Stated
from leastwise.model.options import Options
from leastwise.passes.progress import watching
from leastwise.passes.runner import Progress, Runner
from leastwise.plots.plot_data import PlotData
from leastwise.prediction.held_out import scatter_of
from leastwise.reports import document
from leastwise.reports.comparison import Staged, compare, winner
from leastwise.reports.report_data import ReportData, attempt
from leastwise.tables.opening import open_source
from leastwise.tables.writing import together
from leastwise.training_rows import TrainingRows
from leastwise.validation.cross_validation import cross_validate

_ONE_EACH = {"factors": "factor", "numbers": "number"}


def report(
    data: Any,
    *,
    target: str,
    output: str | PathLike[str] = "report.html",
    ignore: Sequence[str] | str = (),
    factors: Sequence[str] | str = (),
    numbers: Sequence[str] | str = (),
    bounds: tuple[float | None, float | None] | None = None,
    save: str | PathLike[str] | None = None,
    time: str | None = None,
    series: str | Sequence[str] | None = None,
    horizon: int | None = None,
    groups: str | None = None,
    seed: int = 0,
    progress: bool | Progress | None = None,
    command: str | None = None,
) -> Path:
    """Write one HTML file on what predicts a column, and return its path.

    It learns straight lines, curves, pairs and a surface, as `learn` does, and describes the
    simplest that predicts held-out rows as well as any.

    Args:
        ignore: columns to leave out, such as those known only after the target. None of their
            values is shown.
        save: where to write that model, for `load`.
        command: what the report shows as the way to reproduce it, in place of this call.

    The other arguments are those of `learn`.
    """
    source = open_source(data)
    path = output_path(output, source)
    if save is not None and output_path(save, source).resolve() == path.resolve():
        raise LeastwiseError("save and output name the same file. Give each its own.")
    rows_are: dict[str, Any] = {
        "time": time,
        "series": series,
        "horizon": horizon,
        "groups": groups,
    }
    options, limits = LearningOptions(**Options.given(**rows_are), seed=seed), stated_limits(bounds)
    with watching(progress) as callback, together():
        stated = Stated(ignore, factors, numbers)
        columns, options, scan = offered(source, target, stated, options, Runner(None, callback))
        learner = Learner(
            columns.target, tuple(columns.terms.values()), columns.stated, bounds=limits
        )
        estimator, options, scan = with_time(learner, columns, options, scan)
        if isinstance(estimator, Staged):
            contenders = compare(estimator, options, scan)
            validation = winner(contenders).validation
        else:
            contenders, validation = [], cross_validate("", options, estimator, scan, None)
        saved = None if save is None else fspath(save)
        rows = TrainingRows(with_formula(validation.model, columns), source, scan)
        if save is not None:
            if options.horizon is None:  # a forecaster finds its intervals in its own way
                found = attempt(
                    lambda: scatter_of(rows.model, validation, rows.known_blind_spots())
                )
                rows = rows if isinstance(found, LeastwiseError) else rows.knowing(scatter=found)
            Fit(rows).save(save)
        keywords: dict[str, Any]
        keywords = {"target": target, "output": fspath(output), "ignore": columns.ignored}
        keywords |= {key: stated.as_keywords()[key] for key in _ONE_EACH}
        rows_are["series"] = list(series) if isinstance(series, tuple) else series
        keywords |= {"bounds": None if bounds is None else tuple(bounds), "save": saved}
        command = command or _command(data, keywords | rows_are | {"seed": seed or None})
        plot_data = PlotData(rows, hidden=columns.ignored)
        contents = ReportData(plot_data, validation, command, columns, contenders, saved=saved)
        document.write(contents, path)
    return path


def _command(data: Any, keywords: dict[str, Any]) -> str:
    files = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(file, str | PathLike) for file in files):
        return python_call("report", ["data"], keywords)
    words = ["leastwise", "report", *map(fspath, files)]
    for key, given in keywords.items():
        if isinstance(given, tuple):  # a negative bound would be taken for a flag
            words.append(f"--{key}={','.join('' if end is None else str(end) for end in given)}")
        elif given is not None:
            for value in given if isinstance(given, list) else [given]:
                words += [f"--{_ONE_EACH.get(key, key)}", str(value)]
    return shlex.join(words)
