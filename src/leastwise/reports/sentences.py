"""A report's opening: what goes with the response, by how much, and the error to expect."""

import math
from collections.abc import Iterator

from leastwise.display.wording import amount, joined, percent, with_margin
from leastwise.errors import LeastwiseError, counted
from leastwise.prediction.coverage import LEVEL, Coverage
from leastwise.reports.effect_sentences import EffectDescription, subject_of, target_name
from leastwise.reports.report_data import POOR, ReportData
from leastwise.validation.scores import Scores

_MOST_SENTENCES = 4
# So small a share of the variance, left over, is rounding.
_ROUNDING = 1e-9
_NO_CAUSES = (
    "These are associations: the data cannot say what would happen if you changed something."
)


def lead(report_data: ReportData) -> str:
    target, explained = report_data.target, report_data.explained
    names = [one.association.name for one in _stated(report_data)]
    if not report_data.associations and (
        groups := report_data.model.recipe.formula.grouping_columns
    ):
        return f"The model predicts {target} from its {joined(groups)} alone."
    if not report_data.associations:
        found = "No column predicts" if report_data.contenders else "The model has no predictors of"
        return f"{found} {target}."
    if not names and report_data.blurred and not report_data.has_failed:
        return f"Together the predictors go with {target}, but none stands out on its own."
    if not names and report_data.has_failed:
        return (
            f"On rows that it never saw, this model predicts {target} no better than the average."
        )
    if not names:
        return f"No predictor shows a clear association with {target}."
    if explained is not None and explained < POOR:
        return f"The model leans most on {joined(names)}, but it predicts {target} poorly."
    # The strongest may be among those that hide each other.
    how = "clearly" if report_data.blurred else "strongly"
    return f"In this model, {target} goes most {how} with {joined(names)}."


def statements(report_data: ReportData) -> Iterator[tuple[str, str]]:
    """Yield a subject, and what is said of it."""
    if report_data.has_failed:
        return
    effects = _stated(report_data)
    stated = [one.association.columns[0] for one in effects]
    for effect in effects:
        yield subject_of(effect.association), effect.sentence
    if surface := report_data.surface:
        names, share = surface
        yield (
            "Together",
            (
                f"{joined(names, 12)} are also in a surface that carries {share} of the "
                "predictions' variance. So each one's effect may depend on the others."
            ),
        )
    rest = [one for one in report_data.associations if one.columns[0] not in stated]
    unclear = "Clear together, not one by one" if report_data.blurred else "Adding nothing clear"
    groups = {
        "Weaker": [one for one in rest if one.importance and one.clear is not False],
        unclear: [one for one in rest if one.importance and one.clear is False],
        "No part in the predictions": [one for one in rest if not one.importance],
    }
    for title, members in groups.items():
        if members:
            yield title, f"{joined([name for one in members for name in one.columns])}."
    used = set(report_data.model.recipe.formula.predictors)
    offered = () if report_data.columns is None else report_data.columns.predictors
    if used and (spare := [name for name in offered if name not in used]):
        yield "Adding nothing to those", f"{joined(spare)}."
    if report_data.columns is not None and (labels := report_data.columns.identifiers):
        yield "Not tried, as they seem to name the rows", f"{joined(labels)}."


def caveats(report_data: ReportData) -> Iterator[str]:
    if len(report_data.associations) > 1:
        yield "Each figure compares rows that are alike in the other predictors."
    if any(len(one.association.columns) > 1 for one in _stated(report_data)):
        yield "Columns in brackets overlap the first, so they move with it."
    options = report_data.model.options
    of_time_alone = set(report_data.model.recipe.formula.predictors) <= {
        options.time,
        *options.series_columns,
    }
    if options.time is None or not of_time_alone:
        yield _NO_CAUSES


def is_exact(scores: Scores) -> bool:
    return scores.rmse == 0 or (scores.r_squared or 0) >= 1 - _ROUNDING


def typical_miss(report_data: ReportData) -> str:
    """Return the held-out miss that half of the rows stay under."""
    scores, median = report_data.scores, report_data.median_miss
    exact = scores is None or is_exact(scores) or median <= _ROUNDING * (scores.rmse or 0)
    return "0" if exact else amount(median, 2)


def rmse_of(scores: Scores) -> tuple[str, str]:
    """Return the root mean squared error and its standard error, to the digits that they merit."""
    return ("0", "") if is_exact(scores) else with_margin(scores.rmse, scores.rmse_std_error)


def expected_error(report_data: ReportData) -> Iterator[str]:
    validation, options = report_data.validation, report_data.model.options
    if isinstance(validation, LeastwiseError):
        yield f"The error to expect on new rows is not given: {validation}"
        return
    scores, rule, units = validation.scores, validation.rule, target_name(validation.model)
    if is_exact(scores):
        yield f"The model predicts {units} all but exactly, even on rows that it never saw."
        return
    kind = "root mean square" if options.weights is None else "weighted root mean square"
    miss, margin = rmse_of(scores)
    if margin:
        kind += f"; standard error {margin}"
    rows = "On new rows like these"
    if rule.time is not None:
        rows = f"On rows of a later {rule.time}"
        if rule.horizon is not None:
            rows += f", up to {counted(rule.horizon, 'step')} ahead"
    elif rule.groups is not None:
        rows = f"On rows of a new {rule.groups}"
    median = typical_miss(report_data)
    how = "are exact" if median == "0" else f"miss by under {median}"
    text = f"{rows}, half the predictions of {units} {how}. "
    text += f"With large misses counting for more, expect to miss by about {miss} ({kind})."
    if report_data.horizons is not None and (naive := report_data.horizons.naive.rmse) is not None:
        text += f" The naive rule would miss by {with_margin(naive, scores.rmse_std_error)[0]}."
    elif scores.rmse and scores.r_squared is not None and scores.r_squared < 0.999:
        offset = report_data.model.recipe.formula.offsets and validation.scale == "model"
        guess = "the offset plus a constant" if offset else "the average"
        baseline = scores.rmse / math.sqrt(1 - scores.r_squared)
        rounded = with_margin(baseline, scores.rmse_std_error)[0]
        text += f" Always guessing {guess} would miss by {rounded}."
    if report_data.contenders and (lines := report_data.contenders[0].validation) is not validation:
        text += f" Straight lines alone would miss by {rmse_of(lines.scores)[0]}."
    if options.quantile not in (None, 0.5):
        text += (
            f" The model aims at the {options.quantile:g} quantile, so it is off-centre by design."
        )
    yield text
    if isinstance(held := report_data.coverage, Coverage):
        yield (
            f"Its {LEVEL:.0%} prediction intervals held for {percent(held.share)} of "
            f"{counted(held.rows, 'row')} that took no part in making them."
        )
    else:
        yield f"How often its prediction intervals hold is not given: {held}"


def _stated(report_data: ReportData) -> list[EffectDescription]:
    clear = [one for one in report_data.effects if one.association.clear is not False]
    return [] if report_data.has_failed else clear[:_MOST_SENTENCES]
