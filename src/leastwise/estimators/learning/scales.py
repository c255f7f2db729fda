"""The scales on which a response may be modelled, and how well each predicts in its own units."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.response import Smearing, Transform
from leastwise.estimators.learning import constants
from leastwise.formula.syntax import Call, Name, Node


@dataclass(frozen=True)
class Scale:
    node: Node
    transform: Transform
    original: Floats
    values: Floats
    """Transformed, less the `centre`."""
    centre: float

    @classmethod
    def of(cls, node: Node, original: Floats) -> "Scale":
        transform = Transform.of(node)
        assert transform is not None
        values = transform.apply(original)
        centre = float(np.median(values))
        return cls(node, transform, original, values - centre, centre)

    @property
    def is_log(self) -> bool:
        return not self.transform.power

    @property
    def weighted_range(self) -> tuple[float, float]:
        """Within these values, a logarithm's rows may be weighted by their predictions."""
        low, high = np.quantile(self.values, [0.01, 0.99])
        return float(low), float(high)

    def smearing(self, fitted: Floats, weights: Floats) -> Smearing:
        """Return the way back by which the fitted means add up to the rows' own total."""
        medians = self.transform.undo(fitted + self.centre)
        excess = weights @ (self.original - medians) / weights.sum()
        if self.is_log:
            level = weights @ (medians + self.transform.constant) / weights.sum()
            residuals = [np.log1p(excess / level)]
        elif self.transform.is_linear:
            residuals = [excess]
        else:
            residuals = [sign * np.sqrt(max(excess, 0.0)) for sign in (-1, 1)]
        return Smearing(np.array(residuals), np.full(len(residuals), 1 / len(residuals)))

    def ceiling(self, fitted: Floats) -> float:
        """Return the highest value that is believed, given the fitted ones of some usual rows."""
        room = min(constants.HEADROOM / len(fitted), constants.MOST_HEADROOM)
        return float(self.centre + fitted.max() + np.ptp(fitted) * room)


def scales_of(target: str, values: Floats) -> list[Scale]:
    functions = []
    if values.min() >= 0 and len(np.unique(values)) > 2:
        functions = ["sqrt", "log" if values.min() > 0 else "log1p"]
    nodes = [Name(target), *(Call(function, (Name(target),)) for function in functions)]
    return [Scale.of(node, values) for node in nodes]


def deviation(residuals: Floats, scale: Scale) -> float:
    """Return the size of a usual residual. It is infinite where no row can be called wild."""
    # Where most rows have one value, as with claims or rare events, the others are the signal.
    if np.count_nonzero(scale.values) < len(residuals) / 2:
        return np.inf
    place = int(constants.QUANTILE * (len(residuals) - 1))
    size = np.partition(np.abs(residuals), place)[place] / constants.NORMAL_QUANTILE
    return float(max(size, 1e-9 * np.median(np.abs(scale.values)), 1e-300))


def kept_share(deviations: Floats, fading: bool) -> Floats:
    """Return the share of each residual that a fit may see."""
    sizes = np.maximum(np.abs(deviations), constants.CUT)
    return constants.CUT / sizes * (np.clip(2 - sizes / constants.WILD, 0, 1) if fading else 1.0)


def is_usual(deviations: Floats) -> Mask:
    return np.abs(deviations) <= constants.CUT


def is_wild(deviations: Floats) -> Mask:
    return np.abs(deviations) > constants.WILD
