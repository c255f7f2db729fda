"""The tables of a report, with the sentences that go with them."""

from collections.abc import Iterator, Sequence

from leastwise.design.factors import MISSING_LEVEL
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
from leastwise.estimators.estimate import Absent, optional
from leastwise.estimators.model import Model
from leastwise.estimators.notes import on_data
from leastwise.inference import summary
from leastwise.passes.scan import RowCounts
from leastwise.reports.page import Block, Grid, Text
from leastwise.reports.report_data import Contender, ReportData
from leastwise.reports.sentences import typical_miss
from leastwise.tables.source import Kind
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.scores import Scores
from leastwise.validation.selection import Candidates

_LONGEST_OPEN_TABLE, _LONGEST_OPEN_FORMULA = 30, 400
_SCORES = ("Typical miss (RMSE)", "Average miss (MAE)", "Explained (R²)")


def audit(report_data: ReportData) -> Iterator[Block]:
    model, counts = report_data.model, report_data.model.counts
    some = "all" if model.n == report_data.rows_read else f"{model.n:,} of"
    used = f"The model uses {some} {counted(report_data.rows_read, 'row')}."
    used += f" It drops {counts.incomplete:,} with gaps." * bool(counts.incomplete)
    used += f" It does not count {counts.weightless:,} of weight 0." * bool(counts.weightless)
    yield Text(used)
    if report_data.gaps:
        rows = [(name, f"{count:,}") for name, count in report_data.gaps]
        yield _grid(("Column", "Rows where it is missing"), rows, 1, "columns with gaps")
    if report_data.preparation is None:
        yield from _unused_columns(report_data)
    else:
        yield from _prepared_columns(report_data)
    yield from (Text(note, "aside") for note in on_data(report_data.plot_data.scan, RowCounts()))


def comparison(report_data: ReportData) -> Iterator[Block]:
    scored = {
        one.name: one.scores for one in report_data.contenders if isinstance(one.scores, Scores)
    }
    yield Text(_verdict(scored))
    yield Grid(("Model", *_SCORES), [(name, *_cells(s)) for name, s in scored.items()], 3)
    yield Text(" ".join(f"{one.name}: {one.method}." for one in report_data.contenders), "aside")
    if isinstance(report_data.validation, CrossValidation):
        folds = report_data.validation.outers[0].count
        yield Text(
            f"All are scored on the same {folds} folds of held-out rows. Choosing and tuning are "
            "repeated inside each fold; ± is one standard error.",
            "aside",
        )
    yield from _exceptions(report_data.contenders)


def validation(report_data: ReportData) -> Iterator[Block]:
    if isinstance(report_data.validation, LeastwiseError):
        yield Text(f"Left out: {report_data.validation}", "omitted")
        return
    scores = report_data.validation.scores
    yield Text(f"{scheme(report_data.validation)}. Only held-out rows tell the error to expect.")
    training = report_data.validation.training.scores()
    rows = [("Held out", *_cells(scores)), ("Fitted (optimistic)", *_cells(training, False))]
    yield Grid(("Rows", *_SCORES), rows, 3)


def choice(found: Candidates) -> Iterator[Block]:
    selected, words = found.selected, term_names(found.offered)
    kept = [words[term.label] for term in selected.recipe.layout.terms]
    proof = "" if selected.search.proven else " The search was not exhaustive."
    yield Text(
        f"Of {counted(len(words), 'term')}, selection by {selected.judge} keeps "
        f"{joined(kept, 12) or 'none'}.{proof}"
    )
    rivals = [
        joined([words[term] for term in terms], 12) or "no term"
        for terms in found.ties()["terms"].to_list()
        if [words[term] for term in terms] != kept
    ]
    if rivals:
        yield Text(f"Nearly as good: {'; or '.join(rivals[:3])}.", "aside")


def coefficients(report_data: ReportData) -> Iterator[Block]:
    model, table = report_data.model, report_data.plot_data.coefficients
    if len(model.text) <= _LONGEST_OPEN_FORMULA:
        yield Text(model.text, "code")
    named = zip(column_names(model.recipe), table.iter_rows(named=True), strict=True)
    if isinstance(model.estimate.covariance, Absent):
        rows = [[name, _estimate(row["estimate"])] for name, row in named]
        yield _grid(("Term", "Estimate"), rows, 1, "coefficients")
    else:
        rows = [
            [name, _estimate(r["estimate"]), _interval(r["low"], r["high"]), chance(r["p_value"])]
            for name, r in named
        ]
        yield _grid(("Term", "Estimate", "95% interval", "p\u2011value"), rows, 3, "coefficients")
    told = {*on_data(report_data.plot_data.scan, model.counts)}
    remarks = [*_remarks(model), *(note for note in model.notes if note not in told)]
    yield Text(" ".join(remarks), "aside")


def checks(report_data: ReportData) -> Iterator[Block]:
    if isinstance(report_data.findings, LeastwiseError):
        yield Text(f"The tests of assumptions are left out: {report_data.findings}", "omitted")
    elif report_data.findings:
        yield Grid(
            ("Finding", "Remedy"), [(one.sentence, one.remedy) for one in report_data.findings]
        )
        yield Text("Remedies are formulas and options for leastwise fit, or lw.fit.", "aside")
    else:
        yield Text("No check found a fault that is both beyond chance and large enough to matter.")


def _unused_columns(report_data: ReportData) -> Iterator[Block]:
    source, offered = report_data.plot_data.source, report_data.model.row_filter.required
    assert source is not None
    taken = {source.match(name) for name in offered}
    if unused := [name for name in source.columns if name not in taken]:
        yield Text(f"Left out, because the formula does not name them: {joined(unused, 20)}.")


def _prepared_columns(report_data: ReportData) -> Iterator[Block]:
    prepared = report_data.preparation
    assert prepared is not None
    if prepared.filled:
        yield Text(
            f"Dropping every row with a gap would have left {percent(prepared.complete)} of those "
            "with a target. Instead, a gap in a number takes the column's median, and a gap "
            f"in text is the level {MISSING_LEVEL}."
        )
        rows = [(name, f"{count:,}") for name, count in prepared.filled.items()]
        yield _grid(("Column", "Gaps filled"), rows, 1, "columns with gaps filled", 10)
    if codes := [name for name in prepared.codes if name in prepared.predictors]:
        yield Text(f"Taken as levels, since a postcode's number measures nothing: {joined(codes)}.")
    if prepared.left_out:
        yield _grid(("Left out", "Why"), list(prepared.left_out.items()), 0, "columns left out")
    else:
        yield Text("No column is left out.")


def _verdict(scored: dict[str, Scores]) -> str:
    errors = {name.lower(): s for name, s in scored.items() if s.rmse is not None}
    if len(errors) < 2:
        return "Too few models could be scored to compare them."
    least = min(errors, key=lambda name: errors[name].rmse or 0.0)
    bar = (errors[least].rmse or 0.0) + (errors[least].rmse_std_error or 0.0)
    if not (worse := [name for name, s in errors.items() if (s.rmse or 0.0) > bar]):
        verdict = "but all lie within its standard error, so there is little to choose between them"
    else:
        verdict = f"and for prediction is a better choice than the {joined(worse)} one"
        verdict += "s" * (len(worse) > 1)
    count = {2: "two", 3: "three", 4: "four"}[len(errors)]
    return (
        f"The {least} model misses least, {verdict}. Picking the least of {count} errors is "
        "itself slightly optimistic."
    )


def _exceptions(contenders: Sequence[Contender]) -> Iterator[Block]:
    for one in contenders:
        if isinstance(one.scores, LeastwiseError):
            yield Text(f"The {one.name.lower()} model is left out: {one.scores}", "omitted")
        elif one.scores.n_unscored:
            rows = counted(one.scores.n_unscored, "row")
            text = f"The {one.name.lower()} model's scores lack {rows} that it could not predict."
            yield Text(text, "omitted")


def _remarks(model: Model) -> Iterator[str]:
    statistics, spread = summary.statistics(model), optional(model.estimate.covariance)
    yield "Each estimate is for one unit of its term, among rows alike in the other terms."
    if any(model.recipe.kinds[name] is Kind.DATE for name in model.recipe.formula.predictors):
        yield "The unit of a date is one day."
    if spread is not None and model.options.cluster is not None:
        yield f"The intervals allow for correlation within each {joined(model.options.clusters)}."
    elif spread is not None and spread.name.startswith("HC"):
        yield f"The intervals allow for non-constant variance ({spread.name})."
    if statistics.strength is not None:
        yield f"The penalty's strength is {amount(statistics.strength)}."
    if statistics.delta is not None:
        yield f"Residuals beyond {amount(statistics.delta)} count for less."


def _cells(scores: Scores, margin: bool = True) -> tuple[str, str, str]:
    rmse, slack = typical_miss(scores)
    mae = "0" if rmse == "0" else with_margin(scores.mae, scores.rmse_std_error)[0]
    return rmse + f" ± {slack}" * bool(margin and slack), mae, explained(scores)


def explained(scores: Scores) -> str:
    if scores.r_squared is None:
        return "–"
    return percent(scores.r_squared) if scores.r_squared > 0 else "none"


def _estimate(value: float | None) -> str:
    return "not estimated" if value is None else amount(value, zeros=True)


def _interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "–"
    digits = min(digits_apart(low, high), 6)
    return f"{amount(low, digits, True)} to {amount(high, digits, True)}"


def _grid(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: int,
    what: str,
    longest: int = _LONGEST_OPEN_TABLE,
) -> Grid:
    return Grid(header, rows, numbers, f"All {len(rows):,} {what}" * (len(rows) > longest))
