"""The tables of a report, with the sentences that go with them."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

import numpy as np

from leastwise.arrays import Mask
from leastwise.display.validations import scheme
from leastwise.display.variances import group_counts, paper_rows, smooth_df
from leastwise.display.wording import (
    amount,
    chance,
    column_names,
    digits_apart,
    joined,
    percent,
    term_names,
    with_margin,
)
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.learning.usable_columns import UsableColumns
from leastwise.inference import summary
from leastwise.model.absent import optional
from leastwise.model.model import Model
from leastwise.model.notes import on_data
from leastwise.model.options import HETEROSKEDASTIC
from leastwise.passes.scan import RowCounts
from leastwise.reports.comparison import TIE, Contender, winner
from leastwise.reports.page import PageItem, PageTable, Paragraph
from leastwise.reports.report_data import ReportData
from leastwise.reports.sentences import rmse_of
from leastwise.tables.source import Kind
from leastwise.validation.candidates import Candidates
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import own_scale
from leastwise.validation.scores import Scores

_LONGEST_OPEN_TABLE, _LONGEST_OPEN_FORMULA = 30, 400
_SMOOTHS = (
    "s(x) is a curve in x, or a factor with its levels shrunk towards their average; s(a, b) is "
    "what a pair adds, and s(a, b, c) a surface in more. A straight line has one degree of freedom."
)
_SCORES = ("Root mean square error", "Average miss (MAE)", "Explained (R²)")


def audit(report_data: ReportData) -> Iterator[PageItem]:
    model, counts = report_data.model, report_data.model.counts
    some = "all" if model.n == model.rows_read else f"{model.n:,} of"
    used = f"The model uses {some} {counted(model.rows_read, 'row')}."
    if counts.incomplete:
        used += f" It drops {counts.incomplete:,} with gaps."
    if counts.weightless:
        used += f" It does not count {counts.weightless:,} of weight 0."
    yield Paragraph(used)
    if report_data.gaps:
        rows = [(name, f"{count:,}") for name, count in report_data.gaps]
        yield _folded(("Column", "Rows where it is missing"), rows, 1, "columns with gaps")
    scan = report_data.plot_data.scan
    if report_data.columns is not None:
        yield from _columns_left_out(report_data.columns)
    elif unused := report_data.source.columns_besides(scan.table.kinds):
        yield Paragraph(f"Left out, because the formula does not name them: {joined(unused, 20)}.")
    for note in on_data(scan.table, scan.recipe, RowCounts()):
        yield Paragraph(note, "aside")


def comparison(report_data: ReportData) -> Iterator[PageItem]:
    contenders, own = report_data.contenders, report_data.validation
    assert isinstance(own, CrossValidation)
    described = next(one for one in contenders if one.validation is own)
    yield Paragraph(_verdict(contenders, described))
    rows = [(one.name, *_cells(one.validation.scores)) for one in contenders]
    yield PageTable(("Model", *_SCORES), rows, 3)
    how = f"{scheme(own)}; ± is one standard error."
    if len(contenders) > 1:
        how += (
            " Every model is scored on the same rows and folds, and picking the least error is "
            "itself slightly optimistic."
        )
    yield Paragraph(how, "aside")


def validation(report_data: ReportData) -> Iterator[PageItem]:
    if isinstance(found := report_data.validation, LeastwiseError):
        yield Paragraph(f"Left out: {found}", "omitted")
        return
    yield Paragraph(f"{scheme(found)}. Only held-out rows tell the error to expect.")
    held_out, fitted = _cells(found.scores), _cells(found.training.scores(), margin=False)
    rows = [("Held out", *held_out), ("Fitted (optimistic)", *fitted)]
    yield PageTable(("Rows", *_SCORES), rows, 3)


def choice(found: Candidates) -> Iterator[PageItem]:
    selected, words = found.selected, term_names(found.offered)
    kept = [words[term.label] for term in selected.recipe.layout.terms]
    proof = "" if selected.search.proven else " The search was not exhaustive."
    yield Paragraph(
        f"Of {counted(len(words), 'term')}, selection by {selected.judge} keeps "
        f"{joined(kept, 12) or 'none'}.{proof}"
    )
    rivals = [
        joined([words[term] for term in terms], 12) or "no term"
        for terms in found.ties()["terms"].to_list()
        if [words[term] for term in terms] != kept
    ]
    if rivals:
        yield Paragraph(f"Nearly as good: {'; or '.join(rivals[:3])}.", "aside")


def coefficients(report_data: ReportData) -> Iterator[PageItem]:
    model, estimate = report_data.model, report_data.model.estimate
    terms = counted(len(model.recipe.layout.terms), "term")
    long = len(model.text) > _LONGEST_OPEN_FORMULA
    yield Paragraph(model.text, "code", f"The formula in full: {terms}" if long else "")
    shown, smooths = summary.shown_columns(estimate), smooth_df(estimate)
    remarks = list(model.description.notes)
    if shown.sum() > model.recipe.formula.intercept or not smooths:
        yield _estimates(report_data, shown)
        remarks = [*_remarks(model, report_data.plot_data.statistics), *remarks]
    if smooths:
        rows = [(term, f"{df:.1f}") for term, df in smooths.items()]
        yield _folded(("Term", "Effective degrees of freedom"), rows, 1, "smooth terms", 8)
        remarks.append(_SMOOTHS)
    if model.recipe.formula.random:
        cells = list(paper_rows(estimate, str, 3).items())
        yield _folded(("How much groups differ", "Estimate"), cells, 1, "variances")
        groups = joined([f"{name} ({count:,})" for name, count in group_counts(estimate).items()])
        remarks.append(f"The intervals allow for the groups of {groups}.")
    yield Paragraph(" ".join(remarks), "aside")


def predicting(report_data: ReportData) -> Iterator[PageItem]:
    model, saved = report_data.model, report_data.saved
    path, scale = saved or "model.json", own_scale(model)
    needs = "the columns of the formula"
    if model.options.weights is not None:
        needs += " and the weights"
    if saved is None:
        yield Paragraph(
            f"Save the model with --save {path}, or in Python with save. Then, for a table with "
            f"{needs}:"
        )
    else:
        yield Paragraph(f"The model is saved in {path}. For a table with {needs}:")
    words = ["leastwise", "predict", path, "new.csv", "--interval", "prediction"]
    keywords = 'interval="prediction"'
    if scale != model.description.scale:
        words += ["--scale", scale]
        keywords += f', scale="{scale}"'
    yield Paragraph(shlex.join([*words, "--output", "predictions.csv"]), "code")
    yield Paragraph(f'lw.load({json.dumps(path)}).predict("new.csv", {keywords})', "code")


def checks(report_data: ReportData) -> Iterator[PageItem]:
    if isinstance(findings := report_data.findings, LeastwiseError):
        yield Paragraph(f"The tests of assumptions are left out: {findings}", "omitted")
    elif findings:
        yield PageTable(("Finding", "Remedy"), [(one.sentence, one.remedy) for one in findings])
        yield Paragraph("Remedies are formulas and options for leastwise fit, or lw.fit.", "aside")
    elif findings is not None:
        yield Paragraph(
            "No check found a fault that is both beyond chance and large enough to matter."
        )


def _columns_left_out(columns: UsableColumns) -> Iterator[PageItem]:
    if rows := [(name, f"{p.missing:,}") for name, p in columns.profiles.items() if p.missing]:
        yield Paragraph("A gap in a predictor costs no row: it has an effect of its own.")
        yield _folded(("Column", "Gaps"), rows, 1, "columns with gaps", 8)
    if codes := columns.codes:
        yield Paragraph(f"Taken as levels, since their numbers measure nothing: {joined(codes)}.")
    if columns.left_out:
        yield _folded(("Left out", "Why"), list(columns.left_out.items()), 0, "columns left out")
    else:
        yield Paragraph("No column is left out.")


def _verdict(contenders: Sequence[Contender], described: Contender) -> str:
    if len(contenders) == 1:
        return "The search took no curve or pair, so the model is straight lines."
    told = []
    for simpler, one in pairwise(contenders):
        gain = 1 - one.error / (simpler.error or 1.0)
        change = f"{percent(abs(gain))} {'less' if gain > 0 else 'more'} than"
        change = change if abs(gain) >= TIE else "as much as"
        told.append(f"{one.name} miss by {change} {simpler.name.lower()}.")
    why = ", the simplest that is as good as any" if described is winner(contenders) else ""
    return f"{' '.join(told)} This report describes {described.name.lower()}{why}."


def _estimates(report_data: ReportData, shown: Mask) -> PageTable:
    model, table = report_data.model, report_data.plot_data.coefficients
    header = ["Term", "Estimate"]
    if optional(model.estimate.covariance):
        header += ["95% interval", "p\u2011value"]
    rows, names = [], column_names(model.recipe)
    named = zip(names, table.iter_rows(named=True), _noise(report_data), strict=True)
    for name, row, is_noise in compress(named, shown):
        value = row["estimate"]
        cells = _estimate(value), _interval(row["low"], row["high"]), chance(row["p_value"])
        if is_noise and value:
            cells = "0", "–", "–"
        rows.append([str(name), *cells][: len(header)])
    return _folded(header, rows, len(header) - 1, "coefficients")


def _noise(report_data: ReportData) -> Mask:
    """Mark the coefficients whose part in any prediction is only rounding."""
    model, sample = report_data.model, report_data.sample
    estimates = model.estimate.coefficients.estimates
    if np.nanstd(sample.residuals) > sample.rounding:
        return np.zeros(len(estimates), np.bool_)
    sizes = np.ones(len(estimates))
    for term in model.recipe.layout.terms:
        if term.bare is not None:
            sizes[term.columns[0]] = np.nanstd(sample.numbers(term.bare))
        elif not term.has_only_factors:
            sizes[term.columns] = model.estimate.coefficients.sizes[term.columns]
    return np.asarray(np.abs(estimates) * sizes <= sample.rounding)


def _remarks(model: Model, statistics: summary.Statistics) -> Iterator[str]:
    covariance = optional(model.estimate.covariance)
    yield "Each estimate is for one unit of its term, among rows alike in the other terms."
    if any(model.recipe.kinds[name] is Kind.DATE for name in model.recipe.formula.predictors):
        yield "The unit of a date is one day."
    if covariance is not None and model.options.cluster is not None:
        yield f"The intervals allow for correlation within each {joined(model.options.clusters)}."
    elif covariance is not None and model.options.errors in HETEROSKEDASTIC:
        yield f"The intervals allow for non-constant variance ({covariance.name})."
    elif covariance is not None and model.options.errors == "HAC":
        yield "The intervals allow for non-constant variance and for correlation in time (HAC)."
    if statistics.strength is not None:
        yield f"The penalty's strength is {amount(statistics.strength)}."
    if statistics.components is not None:
        components = counted(statistics.components, "component")
        yield f"Partial least squares reduced the columns to {components}."
    if model.options.loss == "mm":
        yield "Rows that lie far from what most rows say count for little, or for nothing."
    if statistics.delta is not None:
        yield f"Residuals beyond {amount(statistics.delta)} count for less."


def _cells(scores: Scores, margin: bool = True) -> tuple[str, str, str]:
    rmse, slack = rmse_of(scores)
    mae = "0" if rmse == "0" else with_margin(scores.mae, scores.rmse_std_error)[0]
    return f"{rmse} ± {slack}" if margin and slack else rmse, mae, explained(scores)


def explained(scores: Scores) -> str:
    if scores.r_squared is None:
        return "–"
    return percent(scores.r_squared) if scores.r_squared >= 0.0005 else "none"


def _estimate(value: float | None) -> str:
    return "not estimated" if value is None else amount(value, zeros=True)


def _interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "–"
    if math.isinf(low):
        return "no bounds"
    digits = min(digits_apart(low, high), 6)
    return f"{amount(low, digits, True)} to {amount(high, digits, True)}"


def _folded(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: int,
    what: str,
    longest: int = _LONGEST_OPEN_TABLE,
) -> PageTable:
    folded_under = f"All {len(rows):,} {what}" if len(rows) > longest else ""
    return PageTable(header, rows, numbers, folded_under)
