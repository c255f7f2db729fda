"""The tables of a report, with the sentences that go with them."""

import json
import shlex
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

import numpy as np

from leastwise.arrays import Mask
from leastwise.display.validations import scheme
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
from leastwise.model.absent import Absent, optional
from leastwise.model.model import Model
from leastwise.model.notes import on_data
from leastwise.model.options import HETEROSKEDASTIC
from leastwise.passes.scan import RowCounts
from leastwise.reports.associations import ROUNDING
from leastwise.reports.comparison import TIE, Contender, winner
from leastwise.reports.page import PageItem, PageTable, Paragraph
from leastwise.reports.report_data import ReportData
from leastwise.reports.sentences import typical_miss
from leastwise.tables.source import Kind
from leastwise.validation.candidates import Candidates
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import own_scale
from leastwise.validation.scores import Scores

_LONGEST_OPEN_TABLE, _LONGEST_OPEN_FORMULA = 30, 400
_SMOOTHS = (
    "s(x) is a curve in x, or a factor with its levels shrunk towards their average; s(a, b) is "
    "what a pair adds. A straight line has one degree of freedom."
)
_SCORES = ("Typical miss (RMSE)", "Average miss (MAE)", "Explained (R²)")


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
    if report_data.columns is None:
        yield from _unused_columns(report_data)
    else:
        yield from _columns_left_out(report_data.columns)
    yield from (
        Paragraph(note, "aside")
        for note in on_data(
            report_data.plot_data.scan.table, report_data.plot_data.scan.recipe, RowCounts()
        )
    )


def comparison(report_data: ReportData) -> Iterator[PageItem]:
    contenders, own = report_data.contenders, report_data.validation
    assert isinstance(own, CrossValidation)
    described = next(one for one in contenders if one.validation is own)
    yield Paragraph(_verdict(contenders, described))
    rows = [(one.name, *_cells(one.validation.scores)) for one in contenders]
    yield PageTable(("Model", *_SCORES), rows, 3)
    several = (
        " Every model is scored on the same rows and folds, and picking the least error is "
        "itself slightly optimistic."
    )
    yield Paragraph(
        f"{scheme(own)}; ± is one standard error.{several * (len(contenders) > 1)}", "aside"
    )


def validation(report_data: ReportData) -> Iterator[PageItem]:
    if isinstance(report_data.validation, LeastwiseError):
        yield Paragraph(f"Left out: {report_data.validation}", "omitted")
        return
    scores = report_data.validation.scores
    yield Paragraph(
        f"{scheme(report_data.validation)}. Only held-out rows tell the error to expect."
    )
    training = report_data.validation.training.scores()
    rows = [("Held out", *_cells(scores)), ("Fitted (optimistic)", *_cells(training, False))]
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
    shown = summary.shown_columns(estimate)
    if (
        listed := shown.sum() > model.recipe.formula.intercept
        or not estimate.description.effective_df
    ):
        yield _estimates(report_data, shown)
    if estimate.description.effective_df:
        rows = [(term, f"{df:.1f}") for term, df in estimate.description.effective_df.items()]
        yield _folded(("Term", "Effective degrees of freedom"), rows, 1, "smooth terms", 8)
    remarks = [*(_remarks(model) if listed else ()), *estimate.description.notes]
    if estimate.description.effective_df:
        remarks.append(_SMOOTHS)
    yield Paragraph(" ".join(remarks), "aside")


def predicting(report_data: ReportData) -> Iterator[PageItem]:
    model, saved = report_data.model, report_data.saved
    path, scale = saved or "model.json", own_scale(model)
    stated = scale != model.description.scale
    needs = "the columns of the formula" + (
        " and the weights" if model.options.weights is not None else ""
    )
    if saved is None:
        yield Paragraph(
            f"Save the model with --save {path}, or in Python with save. Then, for a table with "
            f"{needs}:"
        )
    else:
        yield Paragraph(f"The model is saved in {path}. For a table with {needs}:")
    words = ["leastwise", "predict", path, "new.csv", "--interval", "prediction"]
    words += [*(["--scale", scale] if stated else []), "--output", "predictions.csv"]
    yield Paragraph(shlex.join(words), "code")
    keywords = 'interval="prediction"' + (f', scale="{scale}"' if stated else "")
    yield Paragraph(f'lw.load({json.dumps(path)}).predict("new.csv", {keywords})', "code")


def checks(report_data: ReportData) -> Iterator[PageItem]:
    if report_data.findings is None:
        return
    if isinstance(report_data.findings, LeastwiseError):
        yield Paragraph(f"The tests of assumptions are left out: {report_data.findings}", "omitted")
    elif report_data.findings:
        yield PageTable(
            ("Finding", "Remedy"), [(one.sentence, one.remedy) for one in report_data.findings]
        )
        yield Paragraph("Remedies are formulas and options for leastwise fit, or lw.fit.", "aside")
    else:
        yield Paragraph(
            "No check found a fault that is both beyond chance and large enough to matter."
        )


def _unused_columns(report_data: ReportData) -> Iterator[PageItem]:
    source, offered = report_data.source, report_data.plot_data.scan.table.kinds
    if unused := source.columns_besides(offered):
        yield Paragraph(f"Left out, because the formula does not name them: {joined(unused, 20)}.")


def _columns_left_out(columns: UsableColumns) -> Iterator[PageItem]:
    if rows := [(name, f"{p.missing:,}") for name, p in columns.profiles.items() if p.missing]:
        yield Paragraph("A gap in a predictor costs no row: it has an effect of its own.")
        yield _folded(("Column", "Gaps"), rows, 1, "columns with gaps", 8)
    if codes := [name for name in columns.predictors if name in columns.codes]:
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
    tested, noise = not isinstance(model.estimate.covariance, Absent), _noise(report_data)
    rows = []
    named = zip(column_names(model.recipe), table.iter_rows(named=True), noise, strict=True)
    for name, row, is_noise in compress(named, shown):
        test = [_interval(row["low"], row["high"]), chance(row["p_value"])]
        cells = [_estimate(row["estimate"]), *test]
        cells = ["0", "–", "–"] if is_noise and row["estimate"] else cells
        rows.append([name, *cells[: 3 if tested else 1]])
    header = ("Term", "Estimate", "95% interval", "p\u2011value")[: 4 if tested else 2]
    return _folded(header, rows, len(header) - 1, "coefficients")


def _noise(report_data: ReportData) -> Mask:
    """Mark the coefficients whose part in any prediction is only rounding."""
    model, sample = report_data.model, report_data.sample
    estimates = model.estimate.coefficients.estimates
    floor = ROUNDING * float(np.nanstd(sample.fitted + sample.residuals))
    if np.nanstd(sample.residuals) > floor:
        return np.zeros(len(estimates), np.bool_)
    sizes = np.ones(len(estimates))
    for term in model.recipe.layout.terms:
        if term.bare is not None:
            sizes[term.columns[0]] = np.nanstd(sample.numbers(term.bare))
        elif len(term.factors) < len(term.variables):
            sizes[term.columns] = model.estimate.coefficients.sizes[term.columns]
    return np.asarray(np.abs(estimates) * sizes <= floor)


def _remarks(model: Model) -> Iterator[str]:
    statistics, covariance = summary.statistics(model), optional(model.estimate.covariance)
    yield "Each estimate is for one unit of its term, among rows alike in the other terms."
    if any(model.recipe.kinds[name] is Kind.DATE for name in model.recipe.formula.predictors):
        yield "The unit of a date is one day."
    if covariance is not None and model.options.cluster is not None:
        yield f"The intervals allow for correlation within each {joined(model.options.clusters)}."
    elif covariance is not None and model.options.errors in HETEROSKEDASTIC:
        yield f"The intervals allow for non-constant variance ({covariance.name})."
    if statistics.strength is not None:
        yield f"The penalty's strength is {amount(statistics.strength)}."
    if statistics.delta is not None:
        yield f"Residuals beyond {amount(statistics.delta)} count for less."


def _cells(scores: Scores, margin: bool = True) -> tuple[str, str, str]:
    rmse, slack = typical_miss(scores)
    mae = "0" if rmse == "0" else with_margin(scores.mae, scores.rmse_std_error)[0]
    return rmse + (f" ± {slack}" if margin and slack else ""), mae, explained(scores)


def explained(scores: Scores) -> str:
    if scores.r_squared is None:
        return "–"
    return percent(scores.r_squared) if scores.r_squared >= 0.0005 else "none"


def _estimate(value: float | None) -> str:
    return "not estimated" if value is None else amount(value, zeros=True)


def _interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "–"
    digits = min(digits_apart(low, high), 6)
    return f"{amount(low, digits, True)} to {amount(high, digits, True)}"


def _folded(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: int,
    what: str,
    longest: int = _LONGEST_OPEN_TABLE,
) -> PageTable:
    return PageTable(
        header, rows, numbers, f"All {len(rows):,} {what}" if len(rows) > longest else ""
    )
