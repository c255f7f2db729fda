"""From the sum of the terms to a prediction in the response's own units."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.design.response import Smearing, Transform
from leastwise.export.expressions import (
    Axis,
    Expression,
    Spacing,
    Stage,
    Step,
    Table,
    call,
    cases,
    chained,
    clipped,
    expm1,
    named,
)
from leastwise.model.random_effects import normal_quadrature


@dataclass(frozen=True)
class WayBack:
    """Without `smearing` it gives the median."""

    transform: Transform
    smearing: Smearing | None
    bounds: tuple[float, float] | None

    def __call__(self, total: Step) -> Step:
        value = self.median(total) if self.smearing is None else self._mean(self.smearing, total)
        if self.bounds is None:
            return value
        comment = "Held between the bounds of the target."
        return Step("bounded", clipped(value, *self.bounds), Stage.RESULT, comment)

    def median(self, total: Step) -> Step:
        comment = f"Back to the units of {self.transform.column}."
        return Step("median", _undone(self.transform, total), Stage.RESULT, comment)

    def over_groups(self, total: Step, variance: Expression) -> Step:
        """Average over what is unknown of the row's random effects, by Gauss and Hermite's rule."""
        comment = "How far the row's own groups may lie from what is predicted of them."
        root = call("sqrt", clipped(_result("variance of groups", variance), 0.0, math.inf))
        deviation = Step("deviation of groups", root, Stage.RESULT, comment)
        parts = [
            share * self(_result("sum for a group", total + point * deviation))
            for point, share in np.transpose(normal_quadrature()).tolist()
        ]
        return Step("mean over groups", chained("+", parts), Stage.RESULT, "The mean over those.")

    def with_variance_factor(self, total: Step, factor: Expression) -> Step:
        """A mean exceeds the median by less, as a row has only this share of the usual variance."""
        usual, median, added = self(total), self.median(total), self.transform.constant
        if self.transform.power:
            value = median + factor * (usual - median)
        else:
            value = (median + added) * call(
                "power", (usual + added) / (median + added), factor
            ) - added
        return Step(
            "mean ahead", value, Stage.RESULT, "Soon after a series ends, rows scatter less."
        )

    def _mean(self, smearing: Smearing, total: Step) -> Step:
        transform, residuals, shares = self.transform, smearing.residuals, smearing.shares
        if smearing.ceiling is not None:
            held = clipped(total, -math.inf, smearing.ceiling)
            total = Step("capped", held, Stage.RESULT, "A higher sum counts as this ceiling.")
        if transform.is_linear:
            value = total + float(shares @ residuals - transform.constant)
        elif not transform.power:
            excess = float(shares @ np.expm1(residuals * math.log(transform.base)))
            value = (1 + excess) * _undone(transform, total) + excess * transform.constant
        else:
            pairs = zip(residuals.tolist(), shares.tolist(), strict=True)
            value = chained("+", [share * _undone(transform, total + one) for one, share in pairs])
        if smearing.knots is not None and smearing.multipliers is not None:
            axis = Axis(total.title, total, Spacing.KNOTS, tuple(smearing.knots.tolist()))
            title = "correction of the mean"
            value = value * Table(title, (axis,), np.append(smearing.multipliers, np.nan), title)
        comment = f"The mean of {transform.column}, which allows for the rows' scatter."
        return Step("mean", value, Stage.RESULT, comment)


def _result(title: str, value: Expression) -> Step:
    return Step(title, value, Stage.RESULT)


def _undone(transform: Transform, value: Expression) -> Expression:
    """A value that the transform cannot give stands for the end of its range."""
    power, added = transform.power, transform.constant
    if transform.is_linear:
        return value - added
    if not power:
        exponent = value * math.log(transform.base)
        return expm1(exponent) if added == 1 else call("exp", exponent) - added
    if power == 0.5:
        return call("whole_power", clipped(value, 0.0, math.inf), 2) - added
    value = named("power", value, Stage.RESULT)
    if power > 0 and power % 2 == 1:
        root = _result("root", call("power", call("abs", value), 1 / power))
        return cases((value < 0.0, -1.0 * root), otherwise=root) - added
    return _result("root", call("power", clipped(value, 0.0, math.inf), 1 / power)) - added
