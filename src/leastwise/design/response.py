"""A transformed response: the way back to its own units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, one_of
from leastwise.formula.functions import DIFF, LAG
from leastwise.formula.syntax import (
    Call,
    Chain,
    Constant,
    Lagged,
    Name,
    Node,
    Power,
    Prefix,
    spelled,
    unwrapped,
)

SCALES = ("model", "original", "mean")
LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class Transform:
    """`(column + constant)^power`, or where the power is 0, its logarithm to some base."""

    column: str
    constant: float = 0.0
    power: float = 1.0
    base: float = math.e

    @classmethod
    def of(cls, response: Node) -> "Transform | None":
        inner, added, power, base = unwrapped(response), 0.0, 1.0, math.e
        match inner:
            case Call(function=name) if name in LOG_BASES:
                added, power, base = float(name == "log1p"), 0.0, LOG_BASES[name]
                inner = inner.arguments[0]
            case Call(function="sqrt"):
                inner, power = inner.arguments[0], 0.5
            case Power() if exponent := _number(inner.exponent):
                inner, power = inner.base, exponent
            case Chain(first=Constant(value=1.0), rest=(("/", divisor),)):
                inner, power = divisor, -1.0
        match unwrapped(inner):
            case Name(name=name):
                return cls(name, added, power, base)
            case Chain(
                first=Name(name=name), rest=(("+" | "-" as sign, Constant(value=float(by))),)
            ):
                return cls(name, added + (by if sign == "+" else -by), power, base)
            case Chain(first=Constant(value=float(by)), rest=(("+", Name(name=name)),)):
                return cls(name, added + by, power, base)
        return None

    @property
    def is_linear(self) -> bool:
        return self.power == 1

    @property
    def gives_ratios(self) -> bool:
        """Whether a difference on the model's scale is a ratio in the column's own units."""
        return not self.power and not self.constant

    def apply(self, original: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = original + self.constant
            return values**self.power if self.power else np.log(values) / math.log(self.base)

    def undo(self, values: Floats) -> Floats:
        """A value that the transform cannot give stands for the end of its range."""
        with np.errstate(over="ignore", divide="ignore"):
            if self.is_linear:
                return values - self.constant
            if not self.power and self.base == math.e and self.constant == 1:
                return np.expm1(values)
            if not self.power:
                powers = np.exp(values) if self.base == math.e else self.base**values
                return powers - self.constant
            if self.power > 0 and self.power % 2 == 1:
                return np.copysign(np.abs(values) ** (1 / self.power), values) - self.constant
            return np.asarray(np.maximum(values, 0.0) ** (1 / self.power) - self.constant)

    def log_slopes(self, original: Floats) -> Floats:
        """Return the logarithm of the transform's slope, which puts likelihoods on one scale."""
        if self.is_linear:
            return np.zeros_like(original)
        with np.errstate(divide="ignore"):
            logs = np.log(np.abs(original + self.constant))
        return math.log(abs(self.power) or 1 / math.log(self.base)) + (self.power - 1) * logs


@dataclass(frozen=True)
class Smearing:
    """A few weighted residuals that stand for them all, over which a mean is taken (Duan)."""

    residuals: Floats
    shares: Floats
    ceiling: float | None = None
    """Higher values count as this. Undoing a transform would magnify their excess."""
    knots: Floats | None = None
    multipliers: Floats | None = None
    """A correction of the means at each knot on the model's scale, joined by straight lines."""

    def mean(self, transform: Transform, values: Floats) -> Floats:
        values = values if self.ceiling is None else np.minimum(values, self.ceiling)
        pairs = zip(self.residuals, self.shares, strict=True)
        means = np.asarray(sum(share * transform.undo(values + one) for one, share in pairs))
        if self.knots is None or self.multipliers is None:
            return means
        return np.asarray(means * np.interp(values, self.knots, self.multipliers))


@dataclass(frozen=True)
class Bounds:
    """The least and the greatest that a target is believed to be, in its own units."""

    predictions: tuple[float, float]
    rows: tuple[float, float]
    """For a single row's value, and so for the ends of an interval."""


def way_back(response: Node, scale: str) -> Callable[[Floats], Floats]:
    """Return the map from the model's scale to a median on the scale that is asked for."""
    one_of("scale", scale, SCALES)
    if scale == "model":
        return np.positive
    if isinstance(lagged := unwrapped(response), Lagged) and lagged.call.function == DIFF:
        level = spelled(lagged.call.arguments[0])
        earlier = spelled(replace(lagged.call, function=LAG))
        raise LeastwiseError(
            f"scale={scale!r} does not undo a difference. For the same model in levels, write "
            f"{level} ~ offset({earlier}) + the other terms."
        )
    transform = Transform.of(response)
    if transform is None:
        raise LeastwiseError(
            f"scale={scale!r} undoes a logarithm, root or power of a column, but the response is "
            f"{spelled(response)}. Use scale='model' and transform the result yourself."
        )
    return transform.undo


def within(limits: tuple[float, float], back: Callable[[Floats], Floats], values: Floats) -> Floats:
    return back(values).clip(*limits)


def _number(node: Node) -> float | None:
    """Return the value of an exponent such as 2, -0.5 or 1/3."""
    match node:
        case Constant(value=float(value)):
            return value
        case Prefix(operator="-") if (size := _number(node.operand)) is not None:
            return -size
        case Chain(rest=(("/", divisor),)) if (above := _number(node.first)) is not None:
            return above / below if (below := _number(divisor)) else None
    return None
