"""The scales on which a response may be modelled, and how well each predicts in its own units."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.response import Smearing, Transform
from leastwise.estimators.learning import constants
from leastwise.formula.syntax import Call, Chain, Constant, Name, Node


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
    def bulk(self) -> tuple[float, float]:
        """The range of the middle 98% of the values."""
        low, high = np.quantile(self.values, [0.01, 0.99])
        return float(low), float(high)

    def ends_at(self, limits: tuple[float, float]) -> tuple[float, float]:
        """Return the least and greatest value, where the target has a finite limit on that side."""
        low, high = np.where(np.isfinite(limits), [self.values.min(), self.values.max()], limits)
        return low, high

    def smearing(self, fitted: Floats, weights: Floats) -> Smearing:
        """Return the way back by which unbounded means add up to the rows' own total."""
        medians = self.transform.undo(fitted + self.centre)
        median, excess = np.array([medians, self.original - medians]) @ weights / weights.sum()
        if self.is_log:
            residuals = [np.log1p(excess / (median + self.transform.constant))]
        elif self.transform.is_linear:
            residuals = [excess]
        else:  # the mean of (f ± √excess)² is f² + excess
            residuals = [sign * np.sqrt(max(excess, 0.0)) for sign in (-1, 1)]
        return Smearing(np.array(residuals), np.full(len(residuals), 1 / len(residuals)))

    def ceiling(self, fitted: Floats) -> float:
        """Return the highest value that is believed, given the fitted ones of some usual rows."""
        room = min(constants.HEADROOM / len(fitted), constants.MOST_HEADROOM)
        return float(fitted.max() + np.ptp(fitted) * room)


def count_weights(logs: Floats, bulk: tuple[float, float]) -> Floats:
    """Weight a logarithm's rows by their predictions, as if the target varied like a count.

    Equal weights would ignore that large rows make most of the error in the target's units.
    The predictions' squares would match that error, but would leave a few rows to decide.
    """
    return np.asarray(np.exp(logs.clip(*bulk)))


def scales_of(target: str, values: Floats, least: float) -> list[Scale]:
    """The values may be a sample's, but a transform must suit the `least` of all the rows."""
    nodes: list[Node] = [Name(target)]
    if least >= 0 and len(np.unique(values)) > 2:
        nodes += [Call("sqrt", (Name(target),)), _logarithm(Name(target), values, least)]
    return [Scale.of(node, values) for node in nodes]


def _logarithm(target: Name, values: Floats, least: float) -> Node:
    """Beside zeros it adds a small value of the target's own, so that its units do not matter."""
    if least > 0:
        return Call("log", (target,))
    share = min(np.mean(values == 0), constants.MOST_BELOW_ADDED)
    added = float(f"{np.quantile(values[values > 0], share, method='lower'):.6g}")
    if added == 1:
        return Call("log1p", (target,))
    return Call("log", (Chain(target, (("+", Constant(added)),)),))


def deviation(residuals: Floats, scale: Scale) -> float:
    """Return the size of a usual residual. It is infinite where no row can be called wild."""
    # Where most rows have one value, as with claims or rare events, the others are the signal.
    # That value is the median, on which the scale is centred, so it is 0 here.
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
