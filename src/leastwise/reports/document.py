"""A study as a page: the plain words first, and then the evidence for them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.estimate import optional
from leastwise.plots import sketches
from leastwise.plots.plot_data import PlotData
from leastwise.plots.sketches import Sketch
from leastwise.reports import sentences, tables
from leastwise.reports.effect_sentences import claim, target_name
from leastwise.reports.page import Block, Gallery, Page, Picture, Text, picture
from leastwise.reports.report_data import ReportData
from leastwise.tables.writing import atomic
from leastwise.validation.cross_validation import CrossValidation

_CAPTIONS = {
    "predicted": "Each point is a row that the model was fitted on, which flatters it.",
    "residuals": "A curve or a funnel here is a pattern that the model misses.",
    "qq": "Normal errors follow the line. Ends that peel away are unusually large misses.",
    "scale-location": "A level trend means that misses are of like size throughout.",
    "leverage": "Rows far to the right and far from zero have the most say in the fit.",
    "correlations": "Predictors that move together, either way, are hard to tell apart.",
    "curve": "Too strong a penalty underfits. Too weak a one may fit the noise.",
    "path": "Coefficients leave zero as the penalty weakens. The dashed line is the one chosen.",
}


def write(report_data: ReportData, path: Path) -> None:
    html = _page(report_data).as_html()
    with atomic(path) as temporary:
        temporary.write_text(html, "utf-8")


def _page(report_data: ReportData) -> Page:
    sections = {
        "The data": tables.audit(report_data),
        **(
            {"Four models compared": tables.comparison(report_data)}
            if report_data.contenders
            else {"Validation": tables.validation(report_data)}
        ),
        "Coefficients": _coefficients(report_data),
        "Effects": _effects(report_data.plot_data),
        "Checks": _checks(report_data),
        "How complex a model?": _complexity(report_data),
        "To reproduce": iter([Text(report_data.command, "code")]),
    }
    return Page(
        title=f"What predicts {target_name(report_data.model)}",
        subtitle=_subtitle(report_data),
        lead=sentences.lead(report_data),
        figures=list(_figures(report_data)),
        associations=list(sentences.associations(report_data.plot_data)),
        caveat=sentences.caveat(report_data.model),
        error=sentences.expected_error(report_data),
        doubts=list(sentences.doubts(report_data)),
        picture=_predictions(report_data),
        sections=[(name, shown) for name, blocks in sections.items() if (shown := list(blocks))],
    )


def _subtitle(report_data: ReportData) -> str:
    model, source = report_data.model, report_data.plot_data.source
    predictors = counted(len(report_data.plot_data.associations), "predictor")
    method = model.estimate.title + " regression" * (model.estimate.title == "Huber")
    method += f" on {predictors}" * bool(report_data.plot_data.associations)
    if model.estimate.choice == "choosing":
        method += ", selected"
    elif report_data.contenders:
        method += " (the full model)" if model.estimate.projects else " (the shrunk model)"
    if model.options.weights is not None:
        method += f", weighted by {model.options.weights}"
    return f"{source.name} · {method}" if source is not None and source.paths else method


def _figures(report_data: ReportData) -> Iterator[tuple[str, str]]:
    if isinstance(report_data.validation, CrossValidation):
        yield (
            sentences.typical_miss(report_data.validation.scores)[0],
            "typical miss on held-out rows",
        )
        yield tables.explained(report_data.validation.scores), "of their variance explained"
    used = report_data.model.n
    yield (
        f"{used:,}",
        "rows used" + f", of {report_data.rows_read:,}" * (used < report_data.rows_read),
    )


def _predictions(report_data: ReportData) -> Picture | Text:
    if isinstance(report_data.validation, LeastwiseError):
        return _plot(report_data.plot_data, "predicted")
    caption = "Each row is predicted by a fit that never saw it."
    return picture(sketches.held_out(report_data.validation, report_data.plot_data.namer), caption)


def _coefficients(report_data: ReportData) -> Iterator[Block]:
    plot_data = report_data.plot_data
    yield from tables.coefficients(report_data)
    if len(report_data.model.recipe.names) - report_data.model.recipe.formula.intercept > 1:
        caption = "So that sizes compare, a number's coefficient is per standard deviation (SD)."
        sized = partial(sketches.of_fit, plot_data, "coefficients", standardize=True)
        ranking = _attempt("coefficients", lambda: sized()[0], caption)
        yield Gallery([ranking, _plot(plot_data, "correlations")])


def _effects(plot_data: PlotData) -> Iterator[Block]:
    try:
        variables = sketches.leading(plot_data)
        drawings = sketches.effects(plot_data, variables)
    except LeastwiseError as failure:
        yield Text(f"Left out: {failure}", "omitted")
        return
    leaders = (one for one in plot_data.associations if one.variable in variables)
    captions = {one.variable: str(claim(plot_data, one)) for one in leaders}
    band = "" if not optional(plot_data.model.estimate.covariance) else ", with its 95% interval"
    yield Text(
        f"Blue is the model's prediction along one variable{band}: other numbers stand at their "
        "means, and other levels count equally. Grey points add each row's miss to it."
    )
    yield Gallery(
        [
            _attempt(name, partial(drawings.__getitem__, index), captions[name])
            for index, name in enumerate(variables)
        ]
    )


def _checks(report_data: ReportData) -> Iterator[Block]:
    yield from tables.checks(report_data)
    kinds = [
        k
        for k in sketches.DIAGNOSTICS
        if k != "leverage" or optional(report_data.model.estimate.leverage) is not None
    ]
    yield Gallery([_plot(report_data.plot_data, kind) for kind in kinds])


def _complexity(report_data: ReportData) -> Iterator[Block]:
    shown = []
    if (selected := report_data.selected) is not None:
        yield from tables.choice(selected)
        caption = "Too few terms underfit. With too many, only the training error still falls."
        shown.append(
            _attempt("errors", lambda: sketches.by_size(selected.curve(), selected.model), caption)
        )
        if report_data.frequencies is not None:
            caption = "The choice was made again in each fold. A term chosen seldom is in doubt."
            shown.append(
                picture(sketches.frequencies(report_data.frequencies, selected.offered), caption)
            )
    if report_data.shrunk is not None:
        plot_data = replace(report_data.plot_data, model=report_data.shrunk)
        shown += [_plot(plot_data, "curve"), _plot(plot_data, "path")]
    if shown:
        yield Gallery(shown)


def _plot(plot_data: PlotData, kind: str) -> Picture | Text:
    return _attempt(kind, lambda: sketches.of_fit(plot_data, kind)[0], _CAPTIONS[kind])


def _attempt(subject: str, sketch: Callable[[], Sketch], caption: str) -> Picture | Text:
    try:
        return picture(sketch(), caption)
    except LeastwiseError as failure:
        return Text(f"The {subject} plot is left out: {failure}", "omitted")
