"""A study as a page: the plain words first, and then the evidence for them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from leastwise.display import plots, report_tables, sentences
from leastwise.display.claims import claim, target_name
from leastwise.display.evidence import Evidence
from leastwise.display.page import Block, Gallery, Page, Picture, Text, picture
from leastwise.display.plots import Sketch
from leastwise.display.study import Study
from leastwise.display.summaries import method_name
from leastwise.errors import LeastwiseError, counted
from leastwise.tables.writing import atomic
from leastwise.validation.outlook import Outlook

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


def write(study: Study, path: Path) -> None:
    html = _page(study).as_html()
    with atomic(path) as temporary:
        temporary.write_text(html, "utf-8")


def _page(study: Study) -> Page:
    sections = {
        "The data": report_tables.audit(study),
        **(
            {"Four models compared": report_tables.comparison(study)}
            if study.contenders
            else {"Validation": report_tables.validation(study)}
        ),
        "Coefficients": _coefficients(study),
        "Effects": _effects(study.evidence),
        "Checks": _checks(study),
        "How complex a model?": _complexity(study),
        "To reproduce": iter([Text(study.command, "code")]),
    }
    return Page(
        title=f"What predicts {target_name(study.model)}",
        subtitle=_subtitle(study),
        lead=sentences.lead(study),
        figures=list(_figures(study)),
        associations=list(sentences.associations(study.evidence)),
        caveat=sentences.caveat(study.model),
        error=sentences.expected_error(study),
        doubts=list(sentences.doubts(study)),
        picture=_predictions(study),
        sections=[(name, shown) for name, blocks in sections.items() if (shown := list(blocks))],
    )


def _subtitle(study: Study) -> str:
    model, source = study.model, study.evidence.source
    predictors = counted(len(study.evidence.associations), "predictor")
    method = method_name(model) + " regression" * (model.options.loss == "huber")
    method += f" on {predictors}" * bool(study.evidence.associations)
    if model.selected:
        method += ", selected"
    elif study.contenders:
        method += " (the full model)" if model.is_least_squares else " (the shrunk model)"
    if model.options.weights is not None:
        method += f", weighted by {model.options.weights}"
    return f"{source.name} · {method}" if source is not None and source.paths else method


def _figures(study: Study) -> Iterator[tuple[str, str]]:
    if isinstance(study.outlook, Outlook):
        yield sentences.typical_miss(study.outlook.scores)[0], "typical miss on held-out rows"
        yield report_tables.explained(study.outlook.scores), "of their variance explained"
    used = study.model.solution.n
    yield f"{used:,}", "rows used" + f", of {study.rows_read:,}" * (used < study.rows_read)


def _predictions(study: Study) -> Picture | Text:
    if isinstance(study.outlook, LeastwiseError):
        return _plot(study.evidence, "predicted")
    caption = "Each row is predicted by a fit that never saw it."
    return picture(plots.held_out(study.outlook, study.evidence.namer), caption)


def _coefficients(study: Study) -> Iterator[Block]:
    evidence = study.evidence
    yield from report_tables.coefficients(study)
    if len(study.model.recipe.names) - study.model.recipe.formula.intercept > 1:
        caption = "So that sizes compare, a number's coefficient is per standard deviation (SD)."
        sized = partial(plots.of_fit, evidence, "coefficients", standardize=True)
        ranking = _attempt("coefficients", lambda: sized()[0], caption)
        yield Gallery([ranking, _plot(evidence, "correlations")])


def _effects(evidence: Evidence) -> Iterator[Block]:
    try:
        variables = plots.leading(evidence)
        sketches = plots.effects(evidence, variables)
    except LeastwiseError as failure:
        yield Text(f"Left out: {failure}", "omitted")
        return
    leaders = (one for one in evidence.associations if one.variable in variables)
    captions = {one.variable: str(claim(evidence, one)) for one in leaders}
    band = "" if evidence.model.spread is None else ", with its 95% interval"
    yield Text(
        f"Blue is the model's prediction along one variable{band}: other numbers stand at their "
        "means, and other levels count equally. Grey points add each row's miss to it."
    )
    yield Gallery(
        [
            _attempt(name, partial(sketches.__getitem__, index), captions[name])
            for index, name in enumerate(variables)
        ]
    )


def _checks(study: Study) -> Iterator[Block]:
    yield from report_tables.checks(study)
    kinds = [k for k in plots.DIAGNOSTICS if k != "leverage" or study.model.is_least_squares]
    yield Gallery([_plot(study.evidence, kind) for kind in kinds])


def _complexity(study: Study) -> Iterator[Block]:
    shown = []
    if (selected := study.selected) is not None:
        yield from report_tables.choice(selected)
        caption = "Too few terms underfit. With too many, only the training error still falls."
        shown.append(
            _attempt("errors", lambda: plots.by_size(selected.curve(), selected.model), caption)
        )
        if study.frequencies is not None:
            caption = "The choice was made again in each fold. A term chosen seldom is in doubt."
            shown.append(
                picture(plots.frequencies(study.frequencies, selected.rule.recipe), caption)
            )
    if study.shrunk is not None:
        evidence = replace(study.evidence, model=study.shrunk)
        shown += [_plot(evidence, "curve"), _plot(evidence, "path")]
    if shown:
        yield Gallery(shown)


def _plot(evidence: Evidence, kind: str) -> Picture | Text:
    return _attempt(kind, lambda: plots.of_fit(evidence, kind)[0], _CAPTIONS[kind])


def _attempt(subject: str, sketch: Callable[[], Sketch], caption: str) -> Picture | Text:
    try:
        return picture(sketch(), caption)
    except LeastwiseError as failure:
        return Text(f"The {subject} plot is left out: {failure}", "omitted")
