"""A report's opening: what goes with the response, by how much, and what is doubtful."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from leastwise.design.levels import label
from leastwise.display.evidence import Evidence
from leastwise.display.study import Study
from leastwise.display.wording import (
    amount,
    column_names,
    digits_apart,
    joined,
    percent,
    response_name,
    spoken,
)
from leastwise.errors import LeastwiseError, counted
from leastwise.fitting.model import Model
from leastwise.inference.associations import Association, covariances, near_copies
from leastwise.inference.response import Transform
from leastwise.tables.source import Kind
from leastwise.validation.outlook import Outlook

_MOST_SENTENCES = 4
_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}
_WORRIES = {
    "curvature": "The model misses a curve in the data",
    "non-constant variance": "Some kinds of row are predicted less closely than others",
    "heavy tails": "A few rows miss by far more than the rest",
    "serial correlation": "Neighbouring rows miss alike, so they are not independent",
    "influential rows": "A few rows have a large say in the estimates",
    "collinearity": "Some predictors overlap so much that their separate parts are blurred",
}


def target_name(model: Model) -> str:
    """Return the response's name, without any logarithm."""
    transform = Transform.of(model.recipe.formula.response)
    return response_name(model.recipe) if transform is None else transform.column


def lead(study: Study) -> str:
    found, target = study.evidence.associations, target_name(study.model)
    names = [one.variable for one in _stated(found)]
    if not found:
        return f"The model has no predictors of {target}."
    if not names:
        return f"No predictor shows a clear association with {target}."
    if isinstance(study.outlook, Outlook) and (study.outlook.scores.r_squared or 0) <= 0:
        return f"The model leans most on {joined(names)}, but it predicts {target} poorly."
    return f"In this model, {target} goes most strongly with {joined(names)}."


def associations(evidence: Evidence) -> Iterator[str]:
    found = evidence.associations
    stated = _stated(found)
    for one in stated:
        yield association(evidence, one)
    rest = [one for one in found if one not in stated]
    groups = {
        "Smaller parts": [one for one in rest if one.size and one.clear is not False],
        "No clear part of their own": [one for one in rest if one.size and one.clear is False],
        "No part in the predictions": [one for one in rest if not one.size],
    }
    for title, members in groups.items():
        if members:
            yield f"{title}: {joined([one.variable for one in members])}."


def caveat(model: Model) -> str:
    alike = len(model.recipe.formula.predictors) > 1
    return "Each figure compares rows that are alike in the other predictors. " * alike + (
        "These are associations: the data cannot say what would happen if you changed something."
    )


def expected_error(study: Study) -> str:
    if isinstance(study.outlook, LeastwiseError):
        return f"The error to expect on new rows is not given: {study.outlook}"
    scores, options = study.outlook.scores, study.model.options
    rescaled = study.outlook.plan.scale == "original"
    units = target_name(study.model) if rescaled else response_name(study.model.recipe)
    kind = "root mean square" if options.weights is None else "weighted root mean square"
    text = f"On new rows like these, expect to miss {units} by about {amount(scores.rmse)} ({kind}"
    text += f", ± {amount(scores.rmse_std_error, 2)})." if scores.rmse_std_error else ")."
    if scores.rmse and scores.r_squared is not None and scores.r_squared < 0.999:
        offset = study.model.recipe.formula.offsets and not rescaled
        guess = "the offset plus a constant" if offset else "the average"
        baseline = scores.rmse / math.sqrt(1 - scores.r_squared)
        text += f" Always guessing {guess} would miss by {amount(baseline)}."
    if options.loss == "quantile" and options.quantile != 0.5:
        text += (
            f" The model aims at the {options.quantile:g} quantile, so it is off-centre by design."
        )
    return text


def doubts(study: Study) -> Iterator[str]:
    yield from _doubtful_predictions(study)
    yield from _doubtful_data(study)
    model = study.model
    if model.solution.aliased.any():
        names = np.array(column_names(model.recipe))[model.solution.aliased].tolist()
        yield f"Not estimated, because other columns hold the same information: {joined(names)}."
    if not isinstance(study.findings, LeastwiseError):
        yield from (f"{_WORRIES.get(one.kind, one.kind)} ({one.kind})." for one in study.findings)
    if model.selected:
        yield "The terms were chosen on these rows, which tends to overstate their sizes."
    if model.options.penalty is not None:
        yield "The sizes are shrunk towards zero on purpose, and have no intervals."


def _doubtful_predictions(study: Study) -> Iterator[str]:
    model = study.model
    if copies := near_copies(model):
        words = column_names(model.recipe, contrasts=False)
        closest = max(map(abs, copies.values()))
        way_out = "leave it out" if study.preparation is None else "run again with --ignore"
        yield (
            f"Nearly a copy of {target_name(model)}: {joined([words[c] for c in copies])} "
            f"(correlation {math.floor(closest * 1e3 + 1e-9) / 1e3:g}). If such a column comes "
            f"from the target, or is known only afterwards, the model is no use: {way_out}."
        )
    if isinstance(study.outlook, Outlook):
        scores = study.outlook.scores
        if scores.r_squared is not None and scores.r_squared <= 0:
            yield "On held-out rows, the model does no better than guessing the average."
        if scores.n_unscored:
            yield (
                f"The error to expect leaves out {counted(scores.n_unscored, 'row')} that the "
                "others could not predict, such as those of a rare level."
            )
    rows, columns = model.solution.n, len(model.recipe.names)
    if rows < 5 * columns:
        yield f"There are only {counted(rows, 'row')} for {counted(columns, 'coefficient')}."


def _doubtful_data(study: Study) -> Iterator[str]:
    if (share := study.model.tally.incomplete / study.rows_read) >= 0.05:
        yield (
            f"Gaps cost {percent(share)} of the rows, most often in {study.gaps[0][0]}. Those "
            "rows may differ from the ones that remain."
        )
    if (prepared := study.preparation) is not None and prepared.filled:
        yield (
            f"Only {percent(prepared.complete)} of the rows are complete, so gaps in "
            f"{joined(list(prepared.filled), 3)} were filled in. That keeps the rows, but can "
            "distort those columns' estimates."
        )


def _stated(found: Sequence[Association]) -> list[Association]:
    return [one for one in found if one.size and one.clear is not False][:_MOST_SENTENCES]


def association(evidence: Evidence, one: Association) -> str:
    name = one.variable
    try:
        means = evidence.means(name).drop_nulls("estimate")
    except LeastwiseError:
        return f"{name} plays a part that no single figure sums up."
    if len(means) < 2:
        return f"{name} plays a part that cannot be told from that of other columns."
    if one.slope is not None:
        return _slope(evidence, name, one.slope)
    text = (_curve if name in evidence.extent.ranges else _levels)(evidence.model, name, means)
    return text + (f" That varies with {joined(one.partners, 3)}." if one.partners else "")


def _slope(evidence: Evidence, name: str, column: int) -> str:
    model, known = evidence.model, evidence.extent.ranges[name]
    # A round step of about the size by which rows differ.
    spread = min(2 * math.sqrt(covariances(model)[column, column]), known.high - known.low)
    step = 10.0 ** math.floor(math.log10(spread))
    row = evidence.coefficients.row(column, named=True)
    dated = model.recipe.kinds[name] is Kind.DATE
    if dated or (known.low.is_integer() and known.high.is_integer()):
        step = max(step, 1.0)
    more = f"{counted(int(step), 'day')} later" if dated else f"{amount(step)} higher"
    change = row["estimate"] * step
    size = _change(model, change)
    direction = "lower" if change < 0 else "higher"
    text = f"Where {name} is {more}, {_subject(model)} is {size.lstrip('−')} {direction}"
    if row["low"] is None:
        return f"{text}."
    ends = [_change(model, row[end] * step) for end in ("low", "high")]
    if change < 0:
        ends = [end[1:] if end.startswith("−") else f"−{end}" for end in reversed(ends)]
    return f"{text} (95% interval {ends[0]} to {ends[1]})."


def _levels(model: Model, name: str, means: pl.DataFrame) -> str:
    ranked = means.sort("estimate")
    (lowest, low), (highest, high) = (ranked.row(end)[:2] for end in (0, -1))
    span = "" if len(means) == 2 else f", the widest gap among its {len(means):,} levels"
    return (
        f"Where {name} is {label(highest)}, {_subject(model)} is {_change(model, high - low)} "
        f"higher than where it is {label(lowest)}{span}."
    )


def _curve(model: Model, name: str, means: pl.DataFrame) -> str:
    estimates = means["estimate"].to_numpy()
    start, end = sorted((int(estimates.argmin()), int(estimates.argmax())))
    ends = [means["value"][index] for index in (start, end)]
    if model.recipe.kinds[name] is Kind.DATE:
        first, last = (f"{moment:%Y-%m-%d}" for moment in ends)
    else:
        first, last = (amount(value, digits_apart(*ends)) for value in ends)
    change = estimates[end] - estimates[start]
    turns = "" if (start, end) == (0, len(means) - 1) else ", its widest swing"
    return (
        f"As {name} goes from {first} to {last}, {_subject(model)} "
        f"{'falls' if change < 0 else 'rises'} by {_change(model, change).lstrip('−')}{turns}."
    )


def _base(model: Model) -> float | None:
    """Return the base of a logged response, whose changes are ratios."""
    transform = Transform.of(model.recipe.formula.response)
    return None if transform is None or transform.constant else _BASES.get(transform.function)


def _subject(model: Model) -> str:
    name = target_name(model) if _base(model) else spoken(model.recipe.formula.response)
    if model.options.loss == "quantile":
        return f"the {model.options.quantile:g} quantile of {name}"
    return f"the median {name}" if model.options.loss == "absolute" else name


def _change(model: Model, change: float) -> str:
    if (base := _base(model)) is None:
        return amount(change)
    return f"{amount(100 * math.expm1(min(change * math.log(base), 700)), 2)}%"
