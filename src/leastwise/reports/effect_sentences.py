"""One variable's association with the response, as a sentence in their own units."""

import math
from typing import Any, NamedTuple

import polars as pl

from leastwise.design.levels import label
from leastwise.design.response import Transform
from leastwise.display.wording import amount, digits_apart, joined, response_name
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Model
from leastwise.inference.associations import Association
from leastwise.inference.collinearity import ColumnCovariances
from leastwise.plots.plot_data import PlotData
from leastwise.tables.source import Kind

_DAYS_IN = {
    "a century": 36_525.0,
    "a decade": 3652.5,
    "a year": 365.25,
    "30 days": 30.0,
    "a week": 7.0,
    "a day": 1.0,
    "an hour": 1 / 24,
    "a minute": 1 / 1440,
    "a second": 1 / 86_400,
    "a millisecond": 1 / 86_400_000,
}


class Claim(NamedTuple):
    """A sentence in three parts, so that a page can stress the variable's name."""

    opening: str
    name: str = ""
    rest: str = ""

    def __str__(self) -> str:
        return "".join(self)


def claim(plot_data: PlotData, one: Association) -> Claim:
    name = one.variable
    try:
        means = plot_data.means(name).drop_nulls("estimate")
    except LeastwiseError:
        return Claim("", name, " plays a part that no single figure sums up.")
    if len(means) < 2:
        return Claim("", name, " plays a part that cannot be told from that of other columns.")
    if one.slope is not None:
        text = _slope(plot_data, name, one.slope)
    else:
        text = _widest_gap(plot_data, one, means)
    text += f" That varies with {joined(one.partners, 3)}." if one.partners else ""
    return Claim("Where ", name, text + " That could be chance." * (one.clear is False))


def target_name(model: Model) -> str:
    """Return the response's name, without any logarithm."""
    transform = Transform.of(model.recipe.formula.response)
    return response_name(model.recipe) if transform is None else transform.column


def is_yes_or_no(model: Model) -> bool:
    return model.recipe.kinds.get(response_name(model.recipe)) is Kind.BOOLEAN


def _slope(plot_data: PlotData, name: str, column: int) -> str:
    step, words = _step(plot_data, name, column)
    row = plot_data.coefficients.row(column, named=True)
    change, interval = _sized(plot_data.model, row, step)
    return f" is {words}, {_subject(plot_data.model)} is {change}{interval}."


def _step(plot_data: PlotData, name: str, column: int) -> tuple[float, str]:
    """Return a round step of about the size by which rows differ, and never beyond their range."""
    model, known = plot_data.model, plot_data.region.ranges[name]
    spread = min(
        2 * float(ColumnCovariances(model.estimate).deviations[column]), known.high - known.low
    )
    if known.low.is_integer() and known.high.is_integer():
        spread = max(spread, 1.0)
    if model.recipe.kinds[name] is Kind.DATE:
        span = next((span for span, days in _DAYS_IN.items() if days <= spread), "a millisecond")
        return _DAYS_IN[
            span
        ], f"{span} {'longer' if plot_data.time_type(name) == pl.Duration else 'later'}"
    step = 10.0 ** math.floor(math.log10(spread))
    return step, f"{amount(step)} higher"


def _widest_gap(plot_data: PlotData, one: Association, means: pl.DataFrame) -> str:
    model, estimates = plot_data.model, means["estimate"].to_numpy()
    ends = [int(estimates.argmin()), int(estimates.argmax())]
    if one.variable in plot_data.region.ranges:
        ends.sort()
        names = _positions(means["value"].gather(ends), plot_data.time_type(one.variable))
        among = "" if ends == [0, len(means) - 1] else ", the widest gap along its curve"
    else:
        names = [label(value) for value in means["value"].gather(ends)]
        among = "" if len(means) == 2 else f", the widest gap among its {len(means):,} levels"
    gap = float(estimates[ends[1]] - estimates[ends[0]])
    change, interval = _sized(model, {"estimate": gap, "low": None}, 1.0)
    term, *others = one.terms
    lone = len(means) == 2 and not others and len(term.columns) == len(term.variables) == 1
    if lone and term.factors and gap:
        # The gap between two levels is a multiple of their one coefficient, and so is its interval.
        row = plot_data.coefficients.row(term.columns[0], named=True)
        change, interval = _sized(model, row, gap / row["estimate"])
    return (
        f" is {names[1]}, {_subject(model)} is {change} than where it is {names[0]}"
        f"{among}{interval}."
    )


def _positions(values: pl.Series, time_type: pl.DataType | None) -> list[str]:
    if time_type == pl.Duration:
        return [f"{days} days" for days in _positions(values.dt.epoch("ms") / 86_400_000, None)]
    first, last = values
    if time_type is None:
        return [amount(value, digits_apart(first, last)) for value in values]
    pattern = "%Y-%m-%d" if (last - first).days >= 7 else "%Y-%m-%d %H:%M:%S"
    return [moment.strftime("%H:%M" if time_type == pl.Time else pattern) for moment in values]


def _sized(model: Model, row: dict[str, Any], step: float) -> tuple[str, str]:
    """Return a coefficient's change for a step, as '2.5 lower', and its interval, if any."""
    change = row["estimate"] * step
    if row["low"] is None:
        return f"{_size(model, change, 3)} {_direction(change)}", ""
    near, far = sorted((row["low"] * step, row["high"] * step), reverse=change < 0)
    digits = 3 if near * far <= 0 else min(digits_apart(near, far) - 1, 5)
    first, last, size = (_size(model, value, max(digits, 3)) for value in (near, far, change))
    if _direction(near) != _direction(far):
        first, last = f"{first} {_direction(near)}", f"{last} {_direction(far)}"
    interval = f" (95% interval {first} to {last})" if first != last else ""
    return f"{size} {_direction(change)}", interval


def _direction(change: float) -> str:
    return "lower" if change < 0 else "higher"


def _size(model: Model, change: float, digits: int) -> str:
    if is_yes_or_no(model):
        return f"{amount(abs(100 * change), digits - 1, zeros=True)} points"
    if (base := _base(model)) is None:
        return amount(abs(change), digits, zeros=True)
    share = abs(math.expm1(min(change * math.log(base), 700)))
    if change < 0 and share >= 0.99:
        return "over 99%"
    return f"{amount(100 * share, digits - 1, zeros=True)}%"


def _base(model: Model) -> float | None:
    """Return the base of a logged response, whose changes are ratios."""
    transform = Transform.of(model.recipe.formula.response)
    return transform.base if transform is not None and transform.gives_ratios else None


def _subject(model: Model) -> str:
    name = target_name(model) if _base(model) else response_name(model.recipe)
    if (aim := model.estimate.aim) != "the mean":
        return f"{aim} {name}" if aim == "the median" else f"{aim} of {name}"
    return f"the percentage with {name}" if is_yes_or_no(model) else name
