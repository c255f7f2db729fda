"""What may be wrong with the data, and what is doubtful about the model."""

import math
import shlex
from collections.abc import Iterator
from itertools import compress

from leastwise.display.wording import amount, column_names, joined, percent
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.labels import label
from leastwise.inference import summary
from leastwise.prediction.coverage import LEVEL, Coverage
from leastwise.reports.dependence import find_dependence
from leastwise.reports.effect_sentences import is_yes_or_no
from leastwise.reports.leaks import Leak, find_leak
from leastwise.reports.missing_codes import MissingCode, find_missing_codes
from leastwise.reports.novel_rows import on_latest_rows, on_rare_levels
from leastwise.reports.report_data import ReportData
from leastwise.reports.sentences import is_exact
from leastwise.tables.cells.units import READ_AS_GAPS

_MOST_CODES, _MOST_LOST = 3, 3
_WORRIES = {
    "curvature": "The model misses a curve in the data",
    "lack of fit": "Rows that are alike agree with each other more closely than with the model",
    "bad leverage points": "A few remote rows pull the fit away from all the others",
    "non-constant variance": "Some kinds of row are predicted less closely than others",
    "heavy tails": "A few rows miss by far more than the rest",
    "serial correlation": "Neighbouring rows are not independent, so the intervals and the error "
    "to expect may be too small",
    "influential rows": "A few rows have a large say in the estimates",
    "outliers": "A row or two lie far from what the others predict",
    "collinearity": "Some predictors overlap so much that their separate parts are blurred",
}


def alerts(report_data: ReportData) -> Iterator[str]:
    if (leak := find_leak(report_data.sample)) is not None:
        yield _leak(leak, by_formula=report_data.columns is None)
    lost = list(report_data.columns.lost.items()) if report_data.columns else []
    for name, why in lost[:_MOST_LOST]:
        yield f"The column {name} was left out. {why}"
    if others := [name for name, _ in lost[_MOST_LOST:]]:
        yield f"Also left out, for reasons given under The data: {joined(others)}."
    by_value: dict[float, list[MissingCode]] = {}
    for code in find_missing_codes(report_data.sample, report_data.plot_data.scan):
        by_value.setdefault(code.value, []).append(code)
    for value, codes in list(by_value.items())[:_MOST_CODES]:
        where = joined([f"{one.column} ({counted(one.rows, 'row')})" for one in codes], 4)
        yield (
            f"The value {label(value)} stands apart from all others in {where}. If it means "
            f"that a value is missing, run again with --missing {label(value)}."
        )


def doubts(report_data: ReportData) -> Iterator[str]:
    yield from _doubtful_folds(report_data)
    yield from _doubtful_predictions(report_data)
    yield from (note for note in report_data.model.data_notes if note.endswith(READ_AS_GAPS))
    model, estimate = report_data.model, report_data.model.estimate
    if model.options.time is not None:
        yield from on_latest_rows(report_data.sample, model.options.time)
    yield from on_rare_levels(report_data.plot_data.rows.known_blind_spots())
    if (share := model.counts.incomplete / model.rows_read) >= 0.05:
        worst = report_data.gaps[0][0]
        where = f"in {worst}" if len(report_data.gaps) == 1 else f"(most often in {worst})"
        yield (
            f"Gaps {where} cost {percent(share)} of the rows. Those may "
            "differ from the rows that remain."
        )
    if estimate.coefficients.aliased.any():
        names = list(map(str, compress(column_names(model.recipe), estimate.coefficients.aliased)))
        yield f"Not estimated, because other columns hold the same information: {joined(names)}."
    if not isinstance(report_data.findings, LeastwiseError | None):
        for finding in report_data.findings:
            yield f"{_WORRIES.get(finding.kind, finding.kind)} ({finding.kind})."
    if is_yes_or_no(model) and model.description.bounds is None:
        yield "The target is yes or no, and a linear model can predict chances beyond 0 and 1."
    if estimate.description.selected:
        yield "The terms were chosen on these rows, which tends to overstate their sizes."
    if model.options.shrinks:
        yield "The sizes are shrunk towards zero on purpose, and have no intervals."


def _leak(leak: Leak, by_formula: bool) -> str:
    names = list(leak.factors)
    flags = shlex.join(word for name in names for word in ("--ignore", name))
    they_are = f"{names[0]} is" if len(names) == 1 else "they are"
    way_out = f"leave {joined(names)} out" if by_formula else f"run again with {flags}"
    if leak.correlation is None:
        found = f"A likely leak: {leak.target} = {_relation(leak)}, to within rounding."
    else:
        size = math.floor(abs(leak.correlation) * 1e3 + 1e-9) / 1e3
        found = (
            f"{names[0]} alone nearly gives {leak.target} (correlation "
            f"{amount(math.copysign(size, leak.correlation))}). In a calibration, that is the aim."
        )
    doubt = f"If {they_are} derived from {leak.target}, or known only afterwards"
    return f"{found} {doubt}, {way_out}."


def _relation(leak: Leak) -> str:
    """Return 'a + 2 × b − 5', or 'a × b ÷ c'."""
    constant, parts = amount(abs(leak.constant)), []
    for name, factor in sorted(leak.factors.items(), key=lambda pair: pair[1] < 0):
        size = amount(abs(factor))
        if leak.product:
            parts += ["×" if factor > 0 else "÷", name if size == "1" else f"{name}^{size}"]
        else:
            parts += ["+" if factor > 0 else "−", name if size == "1" else f"{size} × {name}"]
    if leak.product:
        return " ".join(parts[1:] if constant == "1" and parts[0] == "×" else [constant, *parts])
    if leak.constant:
        parts += ["+" if leak.constant > 0 else "−", constant]
    return " ".join(parts[1:] if parts[0] == "+" else parts)


def _doubtful_folds(report_data: ReportData) -> Iterator[str]:
    if isinstance(report_data.validation, LeastwiseError):
        return
    found = find_dependence(report_data.model, report_data.plot_data.scan.table, report_data.source)
    if found.time is not None and report_data.validation.rule.time is None:
        yield (
            f"The rows are dated by {found.time}, but were shuffled for testing. A forecast of "
            f"later rows may miss by more: to score one, run again with --time "
            f"{shlex.quote(found.time)}."
        )
    if found.groups is not None:
        yield (
            f"Rows with the same {found.groups} are alike, and were on both sides of each test. "
            f"A new {found.groups} may be missed by more: to score that, run again with --groups "
            f"{shlex.quote(found.groups)}."
        )


def _doubtful_predictions(report_data: ReportData) -> Iterator[str]:
    model = report_data.model
    if (scores := report_data.scores) is not None:
        no_gain = scores.r_squared is not None and scores.r_squared <= 0
        if report_data.has_failed and report_data.associations and report_data.columns is None:
            yield (
                "The estimates of a model that fails on held-out rows describe nothing. "
                "leastwise report looks for a better one."
            )
        elif not (report_data.has_failed or report_data.horizons) and no_gain:
            yield "On held-out rows, the model does no better than guessing the average."
        if scores.n_unscored:
            yield (
                f"The error to expect leaves out {counted(scores.n_unscored, 'row')} that the "
                "others could not predict."
            )
        held = None if is_exact(scores) else report_data.coverage
        if isinstance(held, Coverage):
            chance = 2.5 * math.sqrt(LEVEL * (1 - LEVEL) / held.rows)
            if held.share < LEVEL - max(chance, 0.02):
                yield "The prediction intervals held less often than they claim."
    columns = int(summary.shown_columns(model.estimate).sum())
    if model.n < 5 * columns:
        yield f"There are only {counted(model.n, 'row')} for {counted(columns, 'coefficient')}."
