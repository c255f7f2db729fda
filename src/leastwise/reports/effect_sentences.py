"""What one column, with those that overlap it, does to the response: a sentence in their units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.dates import from_days
from leastwise.design.response import Transform
from leastwise.display.wording import amount, digits_apart, joined, percent, response_name
from leastwise.formula.syntax import quoted
from leastwise.model.model import Model
from leastwise.reports.associations import Association, cycle_of, typical_move
from leastwise.reports.averages import Averages, Side, averages, by_partner
from leastwise.reports.misfits import bent_means, unequal_slopes
from leastwise.reports.row_sample import RowSample
from leastwise.reports.shapes import shape
from leastwise.tables.source import Kind
from leastwise.validation.held_out_summary import own_scale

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
# Beside the larger of two sides' changes, so small a one is none: on the model's scale, or in the
# response's units.
_SLIGHT, _NOTHING = 0.15, 0.03
# Columns that overlap are summed up by one of them if its curve holds this share of their moves.
_SUMS_UP = 0.6
_MOST_PARTS, _LARGE_PART = 2, 0.35


@dataclass(frozen=True)
class EffectDescription:
    """Of one association: its curves, and the sentence that tells them."""

    sample: RowSample
    association: Association
    coefficients: pl.DataFrame
    leaders: Sequence[str]
    """The columns that matter most, with which a single slope may vary."""

    @cached_property
    def whole(self) -> Averages | None:
        """Of its common values; or of rare levels too, if those make most of its importance."""
        one, found = self.association, averages(self.sample, self.association)
        if (
            found
            and found.levels
            and found.spread(found.predictions.mean(axis=1)) < one.importance / 2
        ):
            return averages(replace(self.sample, rare_levels=True), one) or found
        return found

    @cached_property
    def curves(self) -> list[Averages]:
        """One for each side of a partner that changes it much, or else the one for all rows."""
        if self.whole is None:
            return []
        return by_partner(self.sample, self.association, self.whole) or [self.whole]

    @cached_property
    def sentence(self) -> str:
        one, whole = self.association, self.whole
        if self.has_one_coefficient and (stated := self._by_coefficient()):
            text = stated
        elif whole is None:
            text = "No two of its values that many rows have can be compared."
        elif len(one.columns) > 1 and whole.spread(whole.means) < _SUMS_UP * self._move / 2:
            text = "They act through their differences, which no one of them sums up."
        elif (
            one.partners
            and len(self.curves) == 1
            and whole.spread(whole.means) < _SLIGHT * self._move
        ):
            text = "Its effect depends on other columns, and averages out over the rows."
        else:
            text = " ".join(map(self._by_averages, self.curves))
            if whole.at_gap is not None and abs(whole.at_gap - whole.means.mean()) > self._move:
                text += f" Where it is missing, {self._subject} is {self._say(whole.at_gap)}."
        return f"{text} That could be chance." if one.clear is False else text

    def side_words(self, side: Side) -> str:
        if side.level is not None:
            return side.level
        (bound,) = self._places(side.column, np.array([side.bound]))
        values = self.sample.numbers(side.column)[side.rows]
        if not np.ptp(values):
            return bound
        more = ("earlier", "later") if self._is_date(side.column) else ("less", "more")
        return f"{bound} or {more[side.upper]}"

    @cached_property
    def _move(self) -> float:
        return typical_move(self.sample, self.association)

    @property
    def _model(self) -> Model:
        return self.sample.model

    @property
    def _subject(self) -> str:
        name = target_name(self._model)
        if not self._model.description.predicts_mean:
            return f"{self._model.description.estimand} of {name}"
        return f"the share with {name}" if is_yes_or_no(self._model) else name

    @cached_property
    def _say(self) -> Callable[[float], str]:
        if is_yes_or_no(self._model):
            return lambda share: percent(round(min(max(share, 0.0), 1.0), 3))
        return _saying(np.concatenate([one.means for one in self.curves]))

    def _by_averages(self, one: Averages) -> str:
        name, means = self.association.name, one.means
        height = max(float(np.ptp(each.means)) for each in self.curves)
        slight = _height(one) <= _SLIGHT * max(map(_height, self.curves))
        if slight or np.ptp(means) <= _NOTHING * height:
            course = f"stays near {self._say(float(one.shares @ means))}"
        elif one.at is not None:
            course = shape(one.at, means, name, self._places(name, one.at), self._say, height)
        else:
            low, high = int(means.argmin()), int(means.argmax())
            course = (
                f"is {self._say(means[high])} if {name} is {one.levels[high]}, against "
                f"{self._say(means[low])} if it is {one.levels[low]}"
            )
            if len(means) > 2:
                course += f", the extremes of {len(means):,} common values"
        if one.side is None:
            return f"On average, {self._subject} {course}."
        return f"Where {one.side.column} is {self.side_words(one.side)}, {self._subject} {course}."

    @property
    def has_one_coefficient(self) -> bool:
        """Whether a change on the model's scale means the same for every row."""
        one, transform = self.association, Transform.of(self._model.recipe.formula.response)
        alone = len(one.terms) == len(one.columns) == 1 and len(one.terms[0].columns) == 1
        alone = alone and not one.partners and (one.slope is not None or bool(one.terms[0].factors))
        return alone and (transform is None or transform.is_linear or transform.gives_ratios)

    def _by_coefficient(self) -> str | None:
        one, whole = self.association, self.whole
        row = self.coefficients.row(one.terms[0].columns[0], named=True)
        if not row["estimate"] or whole is None:
            return None
        if whole.at is None and len(whole.levels) == 2:
            # The gap between two levels is a multiple of their coefficient, and so is its interval.
            means = whole.predictions.mean(axis=1)
            low, high = (whole.levels[place] for place in np.argsort(means))
            change, interval = self._sized(row, float(np.ptp(means)) / row["estimate"])
            comparison = f"{change} than where it is {low}{interval}"
            return f"Where {one.name} is {high}, {self._subject} is {comparison}."
        if one.slope is None or whole.at is None:
            return None
        name = quoted(one.name)
        # Beside instruments, the residuals are expected to go with the terms.
        judged = self._model.estimate.instruments is None
        if judged and (bent := bent_means(self.sample, whole)) is not None:
            places = self._places(one.name, whole.at)
            course = shape(whole.at, bent, one.name, places, _saying(bent))
            return (
                f"The model's one slope does not hold. In the data, {self._subject} {course}. "
                f"Try s({name})."
            )
        others = (other for other in self.leaders if other not in one.columns)
        step, words = self._step(whole, whole.at)
        if judged and (slopes := unequal_slopes(self.sample, one.name, row["estimate"], others)):
            partner = slopes[0][0].column
            changes = [
                f"{self._change(slope * step)} if {partner} is {self.side_words(side)}"
                for side, slope in slopes
            ]
            return (
                f"The model's one slope does not hold. In the data, where {one.name} is {words}, "
                f"{self._subject} is {', but '.join(changes)}. Try {name} * {quoted(partner)}."
            )
        change, interval = self._sized(row, step)
        return f"Where {one.name} is {words}, {self._subject} is {change}{interval}."

    def _step(self, whole: Averages, at: Floats) -> tuple[float, str]:
        """Return a round step of about the size by which rows differ."""
        name, spread = self.association.name, min(2 * whole.spread(at), at[-1] - at[0])
        if (at == at.round()).all():
            spread = max(spread, 1.0)
        if self._is_date(name):
            span = next((s for s, days in _DAYS_IN.items() if days <= spread), "a millisecond")
            longer = self.sample.series(name).dtype == pl.Duration
            return _DAYS_IN[span], f"{span} {'longer' if longer else 'later'}"
        step = 10.0 ** math.floor(math.log10(spread))
        return step, f"{amount(step)} higher"

    def _sized(self, row: dict[str, Any], step: float) -> tuple[str, str]:
        """Return a coefficient's change for a step, as '2.5 lower', and its interval, if any."""
        change = row["estimate"] * step
        if row["low"] is None:
            return self._change(change), ""
        if math.isinf(row["low"]):
            return self._change(change), " (its 95% interval has no bounds)"
        near, far = sorted((row["low"] * step, row["high"] * step), reverse=change < 0)
        digits = 3 if near * far <= 0 else max(3, min(digits_apart(near, far) - 1, 5))
        say = self._size if _direction(near) == _direction(far) else self._change
        first, last = say(near, digits), say(far, digits)
        interval = f" (95% interval {first} to {last})" if first != last else ""
        return self._change(change, digits), interval

    def _change(self, change: float, digits: int = 3) -> str:
        return f"{self._size(change, digits)} {_direction(change)}"

    def _size(self, change: float, digits: int) -> str:
        if is_yes_or_no(self._model):
            return f"{amount(abs(100 * change), digits - 1, zeros=True)} points"
        transform = Transform.of(self._model.recipe.formula.response)
        if transform is None or not transform.gives_ratios:
            return amount(abs(change), digits, zeros=True)
        share = abs(math.expm1(min(change * math.log(transform.base), 700)))
        if change < 0 and share >= 0.99:
            return "over 99%"
        return f"{amount(100 * share, digits - 1, zeros=True)}%"

    def _is_date(self, name: str) -> bool:
        return self.sample.series(name).dtype.is_temporal()

    def _places(self, name: str, values: Floats) -> list[str]:
        column, dtype = self.sample.numbers(name), self.sample.series(name).dtype
        low, high = np.nanquantile(column, [0.05, 0.95])
        if not self._is_date(name) or dtype == pl.Duration:
            if 1500 <= low <= high <= 2200 and not np.nansum(column % 1):
                return [f"{value:.0f}" for value in values]  # years
            unit = " days" if dtype == pl.Duration else ""
            return [amount(value, digits_apart(low, high)) + unit for value in values]
        pattern = "%Y-%m-%d" if high - low >= 7 or dtype == pl.Date else "%Y-%m-%d %H:%M:%S"
        moments = from_days(values, self._model.recipe.conventions.get(name))
        return [moment.strftime("%H:%M" if dtype == pl.Time else pattern) for moment in moments]


def descriptions_of(
    sample: RowSample, one: Association, coefficients: pl.DataFrame, leaders: Sequence[str]
) -> list[EffectDescription]:
    """Return one effect; or for a date, those of its trend and its cycles that are large."""
    found = [EffectDescription(sample, each, coefficients, leaders) for each in _views(sample, one)]
    if len(found) == 1:
        return found
    sizes = [each.whole.spread(each.whole.means) if each.whole else 0.0 for each in found]
    if one.columns[0] not in sample.ranged:  # a text is told by its first word, if that tells much
        return [found[sizes[1] >= _LARGE_PART * sizes[0]]]
    largest = np.argsort(sizes)[::-1][:_MOST_PARTS]
    return [found[place] for place in largest if sizes[place] >= _LARGE_PART * max(sizes)]


def _views(sample: RowSample, one: Association) -> list[Association]:
    """Return it whole, and then along each part. A date's trend and cycles each move alone."""
    first, *others = one.columns
    parts = sample.parts.get(first, {})
    if not parts or first not in sample.ranged:
        return [one, *(replace(one, part=name) for name in parts)]
    cycles = {name: cycle_of(sample, first, name) for name in others}
    views, held = [], []
    for name in parts:
        part = name.partition("(")[0]
        own = sample.background.in_cycle(first, part)
        followers = [other for other in others if cycles[other] == part]
        views.append(replace(one, columns=(first, *followers), part=name, moved=(*own, *followers)))
        held += own
    in_views = {name for view in views for name in view.columns}
    trend = first, *(name for name in others if name not in in_views)
    return [replace(one, columns=trend, held=tuple(held)), *views]


def subject_of(one: Association) -> str:
    """Return 'a', or 'a (with b and c)'."""
    return f"{one.name} (with {joined(one.columns[1:], 3)})" if len(one.columns) > 1 else one.name


def target_name(model: Model) -> str:
    """Return what the report's figures are in: the response, with any transform undone."""
    return response_name(model.recipe, own_scale(model))


def is_yes_or_no(model: Model) -> bool:
    return model.recipe.kinds.get(response_name(model.recipe)) is Kind.BOOLEAN


def _height(curve: Averages) -> float:
    """On the model's scale, where small rows' changes may count in proportion."""
    return float(np.ptp(curve.predictions.mean(axis=1)))


def _saying(values: Floats) -> Callable[[float], str]:
    """Give the digits that tell some values apart, and none to what is next to 0 among them."""
    digits, floor = max(3, digits_apart(values.min(), values.max()) - 1), np.ptp(values) / 1000
    return lambda value: amount(value if abs(value) > floor else 0.0, digits, zeros=True)


def _direction(change: float) -> str:
    return "lower" if change < 0 else "higher"
