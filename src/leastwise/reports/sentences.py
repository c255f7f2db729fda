"""A report's opening: what goes with the response, by how much, and what is doubtful."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.display.wording import (
    column_names,
    joined,
    percent,
    response_name,
    with_margin,
)
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.model import Model
from leastwise.inference.associations import Association, near_copies
from leastwise.plots.plot_data import PlotData
from leastwise.reports.effect_sentences import Claim, claim, is_yes_or_no, target_name
from leastwise.reports.report_data import ReportData
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.scores import Scores

_MOST_SENTENCES = 4
_POOR = 0.1
_WORRIES = {
    "curvature": "The model misses a curve in the data",
    "non-constant variance": "Some kinds of row are predicted less closely than others",
    "heavy tails": "A few rows miss by far more than the rest",
    "serial correlation": "Neighbouring rows are not independent, so the intervals and the error "
    "to expect may be too small",
    "influential rows": "A few rows have a large say in the estimates",
    "collinearity": "Some predictors overlap so much that their separate parts are blurred",
}


def lead(report_data: ReportData) -> str:
    plot_data, target = report_data.plot_data, target_name(report_data.model)
    names = [one.variable for one in _stated(plot_data.associations)]
    if not plot_data.associations:
        return f"The model has no predictors of {target}."
    if not names and plot_data.blurred:
        return f"Together the predictors go with {target}, but none stands out on its own."
    if not names:
        return f"No predictor shows a clear association with {target}."
    if (
        isinstance(report_data.validation, CrossValidation)
        and (report_data.validation.scores.r_squared or 0) < _POOR
    ):
        return f"The model leans most on {joined(names)}, but it predicts {target} poorly."
    # The strongest may be among those that hide each other.
    how = "clearly" if plot_data.blurred else "strongly"
    return f"In this model, {target} goes most {how} with {joined(names)}."


def associations(plot_data: PlotData) -> Iterator[Claim]:
    found = plot_data.associations
    stated = _stated(found)
    yield from (claim(plot_data, one) for one in stated)
    rest = [one for one in found if one not in stated]
    unclear = "Clear together, not one by one" if plot_data.blurred else "Adding nothing clear"
    groups = {
        "Weaker": [one for one in rest if one.size and one.clear is not False],
        unclear: [one for one in rest if one.size and one.clear is False],
        "No part in the predictions": [one for one in rest if not one.size],
    }
    for title, members in groups.items():
        if members:
            yield Claim(f"{title}: {joined([one.variable for one in members])}.")


def typical_miss(scores: Scores) -> tuple[str, str]:
    """Return the root mean squared error and its standard error, to the digits that they merit."""
    if scores.r_squared == 1:
        return "0", ""  # what is left is rounding
    return with_margin(scores.rmse, scores.rmse_std_error)


def caveat(model: Model) -> str:
    alike = len(model.recipe.formula.predictors) > 1
    return "Each figure compares rows that are alike in the other predictors. " * alike + (
        "These are associations: the data cannot say what would happen if you changed something."
    )


def expected_error(report_data: ReportData) -> str:
    if isinstance(report_data.validation, LeastwiseError):
        return f"The error to expect on new rows is not given: {report_data.validation}"
    scores, options = report_data.validation.scores, report_data.model.options
    rescaled = report_data.validation.scale != "model"
    units = target_name(report_data.model) if rescaled else response_name(report_data.model.recipe)
    kind = "root mean square" if options.weights is None else "weighted root mean square"
    miss, margin = typical_miss(scores)
    if miss == "0":
        return f"The model predicts {units} all but exactly, even on rows that it never saw."
    kind += f"; standard error {margin}" * bool(margin)
    text = f"On new rows like these, expect to miss {units} by about {miss} ({kind})."
    if scores.rmse and scores.r_squared is not None and scores.r_squared < 0.999:
        offset = report_data.model.recipe.formula.offsets and not rescaled
        guess = "the offset plus a constant" if offset else "the average"
        baseline = scores.rmse / math.sqrt(1 - scores.r_squared)
        rounded = with_margin(baseline, scores.rmse_std_error)[0]
        text += f" Always guessing {guess} would miss by {rounded}."
    if options.quantile not in (None, 0.5):
        text += (
            f" The model aims at the {options.quantile:g} quantile, so it is off-centre by design."
        )
    return text


def doubts(report_data: ReportData) -> Iterator[str]:
    yield from _doubtful_predictions(report_data)
    yield from _doubtful_data(report_data)
    model = report_data.model
    if model.estimate.coefficients.aliased.any():
        names = np.array(column_names(model.recipe))[model.estimate.coefficients.aliased].tolist()
        yield f"Not estimated, because other columns hold the same information: {joined(names)}."
    if not isinstance(report_data.findings, LeastwiseError):
        yield from (
            f"{_WORRIES.get(one.kind, one.kind)} ({one.kind})." for one in report_data.findings
        )
    if is_yes_or_no(model):
        yield "The target is yes or no, and a linear model can predict chances beyond 0 and 1."
    if model.estimate.choice == "choosing":
        yield "The terms were chosen on these rows, which tends to overstate their sizes."
    if "strength" in model.estimate.figures:
        yield "The sizes are shrunk towards zero on purpose, and have no intervals."


def _doubtful_predictions(report_data: ReportData) -> Iterator[str]:
    model = report_data.model
    if copies := near_copies(model):
        words = column_names(model.recipe, contrasts=False)
        closest = max(map(abs, copies.values()))
        way_out = "leave it out" if report_data.preparation is None else "run again with --ignore"
        yield (
            f"Nearly a copy of {target_name(model)}: {joined([words[c] for c in copies])} "
            f"(correlation {math.floor(closest * 1e3 + 1e-9) / 1e3:g}). If such a column comes "
            f"from the target, or is known only afterwards, the model is no use: {way_out}."
        )
    if isinstance(report_data.validation, CrossValidation):
        scores = report_data.validation.scores
        if scores.r_squared is not None and scores.r_squared <= 0:
            yield "On held-out rows, the model does no better than guessing the average."
        if scores.n_unscored:
            yield (
                f"The error to expect leaves out {counted(scores.n_unscored, 'row')} that the "
                "others could not predict, such as those of a rare level."
            )
    rows, columns = model.n, len(model.recipe.names)
    if rows < 5 * columns:
        yield f"There are only {counted(rows, 'row')} for {counted(columns, 'coefficient')}."


def _doubtful_data(report_data: ReportData) -> Iterator[str]:
    if (share := report_data.model.counts.incomplete / report_data.rows_read) >= 0.05:
        worst = report_data.gaps[0][0]
        where = f"in {worst}" if len(report_data.gaps) == 1 else f"(most often in {worst})"
        yield (
            f"Gaps {where} cost {percent(share)} of the rows. Those may "
            "differ from the rows that remain."
        )
    if (prepared := report_data.preparation) is not None and prepared.filled:
        yield (
            f"Only {percent(prepared.complete)} of the rows are complete, so gaps in "
            f"{joined(list(prepared.filled), 3)} were filled in. That keeps the rows, but can "
            "distort those columns' estimates."
        )


def _stated(found: Sequence[Association]) -> list[Association]:
    return [one for one in found if one.size and one.clear is not False][:_MOST_SENTENCES]
