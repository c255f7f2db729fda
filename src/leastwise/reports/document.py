"""A report as a page: the plain words first, and then the evidence for them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from leastwise.display.wording import percent, response_name
from leastwise.errors import LeastwiseError, counted
from leastwise.model.absent import Absent, optional
from leastwise.plots import average_plots, sketches
from leastwise.plots.canvas import tall_enough
from leastwise.plots.plot_data import PlotData
from leastwise.plots.sketches import Sketch
from leastwise.prediction.coverage import LEVEL, Coverage
from leastwise.reports import doubts, sentences, tables
from leastwise.reports.associations import LEADING, Association
from leastwise.reports.effect_sentences import EffectDescription, subject_of
from leastwise.reports.forecasts import ForecastSection
from leastwise.reports.page import Gallery, Page, PageItem, Paragraph, Picture, picture
from leastwise.reports.report_data import ReportData
from leastwise.reports.term_tables import term_tables
from leastwise.tables.writing import atomic
from leastwise.validation.cross_validation import CrossValidation

_CAPTIONS = {
    "predicted": "Each point is a row that the model was fitted on, which flatters it.",
    "residuals": "A curve or a funnel here is a pattern that the model misses.",
    "qq": "Normal errors follow the line. Ends that peel away are unusually large misses.",
    "scale-location": "A level trend means that misses are of like size throughout.",
    "leverage": "Rows far to the right and far from zero have the most say in the fit.",
    "coefficients": "So that sizes compare, a number's coefficient is per standard deviation (SD).",
    "correlations": "Predictors that move together, either way, are hard to tell apart.",
    "curve": "Too strong a penalty underfits. Too weak a one may fit the noise.",
    "path": "Coefficients leave zero as the penalty weakens. The dashed line is the one chosen.",
}


def write(report_data: ReportData, path: Path) -> None:
    html = _page(report_data).as_html()
    with atomic(path) as temporary:
        temporary.write_text(html, "utf-8")


def _page(report_data: ReportData) -> Page:
    compared = bool(report_data.contenders)
    scored = tables.comparison if compared else tables.validation
    forecast = ForecastSection.of(report_data)
    sections = {
        "The forecast": forecast.tables() if forecast else iter(()),
        "Effects": _effects(report_data),
        "What curves and pairs gain" if compared else "Validation": scored(report_data),
        "To get predictions": tables.predicting(report_data),
        "The model": _coefficients(report_data),
        "Its terms as tables": term_tables(report_data),
        "The data": tables.audit(report_data),
        "Checks": _checks(report_data),
        "How complex a model?": _complexity(report_data),
        "To reproduce": iter([Paragraph(report_data.command, "code")]),
    }
    return Page(
        title=f"{'A forecast of' if forecast else 'What predicts'} {report_data.target}",
        subtitle=_subtitle(report_data),
        lead=forecast.lead if forecast else sentences.lead(report_data),
        opening=forecast.gallery if forecast else None,
        alerts=list(doubts.alerts(report_data)),
        figures=[*(forecast.figures if forecast else ()), *_figures(report_data, forecast is None)],
        associations=list(sentences.statements(report_data)),
        caveat=" ".join(sentences.caveats(report_data)),
        error=list(sentences.expected_error(report_data)),
        doubts=list(doubts.doubts(report_data)),
        picture=_predictions(report_data),
        sections=[(name, shown) for name, items in sections.items() if (shown := list(items))],
    )


def _subtitle(report_data: ReportData) -> str:
    model, source = report_data.model, report_data.source
    method = model.description.title
    for one in report_data.contenders:
        if one.validation is report_data.validation:
            method += f" {one.name.lower()}"
    if predictors := len(model.recipe.formula.predictors):
        method += f" on {counted(predictors, 'predictor')}"
    if model.description.selected:
        method += ", selected"
    if model.options.counts is not None:
        method += f", counted by {model.options.counts}"
    if model.options.weights is not None:
        method += f", weighted by {model.options.weights}"
    return f"{source.name} · {method}" if source.paths else method


def _figures(report_data: ReportData, with_variance: bool) -> Iterator[tuple[str, str]]:
    if (scores := report_data.scores) is not None:
        yield sentences.typical_miss(report_data), "median miss on held-out rows"
        if with_variance:
            yield tables.explained(scores), "of their variance explained"
        if not sentences.is_exact(scores) and isinstance(report_data.coverage, Coverage):
            yield percent(report_data.coverage.share), f"inside their {LEVEL:.0%} intervals"
    used, read = report_data.model.n, report_data.model.rows_read
    yield f"{used:,}", f"rows used, of {read:,}" if used < read else "rows used"


def _predictions(report_data: ReportData) -> Picture | Paragraph:
    if isinstance(report_data.validation, LeastwiseError):
        return _plot(report_data.plot_data, "predicted")
    caption = "Each row is predicted by a fit that never saw it."
    return picture(sketches.held_out(report_data.validation, report_data.plot_data.namer), caption)


def _coefficients(report_data: ReportData) -> Iterator[PageItem]:
    plot_data, estimate = report_data.plot_data, report_data.model.estimate
    yield from tables.coefficients(report_data)
    several = len(estimate.recipe.names) - estimate.recipe.formula.intercept > 1
    smooths = estimate.description.effective_df
    if several and not smooths and not isinstance(estimate.moments, Absent):
        ranking = _plot(plot_data, "coefficients", standardize=True)
        yield Gallery([ranking, _plot(plot_data, "correlations")])


def _effects(report_data: ReportData) -> Iterator[PageItem]:
    if report_data.has_failed or not report_data.effects:
        return
    shown = [_effect(report_data, one) for one in report_data.effects if one.curves]
    if len(leaders := [one for one in report_data.associations[:LEADING] if one.importance]) > 2:
        shown.insert(
            0, _sizes(leaders, f"Importance, in {response_name(report_data.model.recipe)}")
        )
    if shown:
        yield Gallery(shown)


def _sizes(leaders: Sequence[Association], measure: str) -> Picture:
    names = [
        f"{one.name} +{len(one.columns) - 1}" if len(one.columns) > 1 else one.name
        for one in leaders
    ]
    sizes, height = [one.importance for one in leaders], tall_enough(len(leaders))
    return picture(
        Sketch(lambda ax: average_plots.sizes(ax, names, sizes, measure), height),
        "How far a prediction moves if a column, with any that overlap it (+), takes another "
        "row's value.",
    )


def _effect(report_data: ReportData, effect: EffectDescription) -> Picture | Paragraph:
    """A single coefficient is drawn with its interval and its rows, and all else as it is said."""
    name, first, caption = effect.association.name, effect.curves[0], effect.sentence
    if len(effect.association.columns) > 1:
        caption = f"{subject_of(effect.association)}. {caption}"
    if effect.has_one_coefficient and not isinstance(report_data.model.estimate.covariance, Absent):
        caption += " Blue is the model, with its 95% interval; grey points add each row's miss."
        return _attempt(name, lambda: sketches.effects(report_data.plot_data, [name])[0], caption)
    named = {"" if one.side is None else effect.side_words(one.side): one for one in effect.curves}
    words = name, "" if first.side is None else first.side.column, f"Average {report_data.target}"
    if first.at is None:
        dots = {side: dict(zip(c.levels, c.means, strict=True)) for side, c in named.items()}
        height = tall_enough(min(len(first.levels), average_plots.MOST_LEVELS) + 2 * len(dots))
        return picture(Sketch(lambda ax: average_plots.across(ax, dots, *words), height), caption)
    lines = {side: (one.at, one.means) for side, one in named.items() if one.at is not None}
    dtype = report_data.sample.series(name).dtype
    return picture(Sketch(lambda ax: average_plots.along(ax, lines, *words, dtype), 2.9), caption)


def _checks(report_data: ReportData) -> Iterator[PageItem]:
    yield from tables.checks(report_data)
    if report_data.scores is None or not sentences.is_exact(report_data.scores):
        all_four = optional(report_data.model.estimate.row_model) is not None
        kinds = list(sketches.DIAGNOSTICS) if all_four else ["residuals", "qq"]
        yield Gallery([_plot(report_data.plot_data, kind) for kind in kinds])


def _complexity(report_data: ReportData) -> Iterator[PageItem]:
    validation = report_data.validation
    if (selected := report_data.selected) is not None:
        yield from tables.choice(selected)
        caption = "Too few terms underfit. With too many, only the training error still falls."
        shown = [
            _attempt("errors", lambda: sketches.by_size(selected.curve(), selected.model), caption)
        ]
        if isinstance(validation, CrossValidation):
            caption = "The choice was made again in each fold. A term chosen seldom is in doubt."
            sketch = sketches.frequencies(validation.frequency_table(), selected.offered)
            shown.append(picture(sketch, caption))
        yield Gallery(shown)
    elif optional(report_data.model.estimate.path) is not None:
        yield Gallery([_plot(report_data.plot_data, kind) for kind in ("curve", "path")])


def _plot(plot_data: PlotData, kind: str, standardize: bool = False) -> Picture | Paragraph:
    sketched = partial(sketches.of_fit, plot_data, kind, standardize=standardize)
    return _attempt(kind, lambda: sketched()[0], _CAPTIONS[kind])


def _attempt(subject: str, sketch: Callable[[], Sketch], caption: str) -> Picture | Paragraph:
    try:
        return picture(sketch(), caption)
    except LeastwiseError as failure:
        return Paragraph(f"The {subject} plot is left out: {failure}", "omitted")
