"""The scales on which a response may be modelled, and how well each predicts in its own units."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.response import Smearing, Transform
from leastwise.formula.syntax import Call, Name, Node

# A row's residual is cut back at so many deviations; from twice that it fades, as a wild row's.
_CUT, _WILD = 4.0, 8.0
# The deviation is read from this quantile, so that up to 6% of the rows may be wild.
_QUANTILE, _NORMAL_QUANTILE = 0.94, 1.881
# Squared errors are a noisy guide on few rows, so the likelihood counts as so many more.
_LIKELIHOOD_ROWS = 20
# In units of deviance, what a transform must gain to be worth reading through.
_PLAINNESS = 3.0
# Fits that leave less than this share of the squares are all alike exact.
_EXACT = 1e-12
# So many of the largest errors count for no more than the next.
_ODD_SHARE = 0.003
# A mean's ceiling lies above the highest fitted value by their range times this over the rows.
_HEADROOM, _MOST_HEADROOM = 20.0, 0.15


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
    def emphasis(self) -> tuple[float, float]:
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
        room = min(_HEADROOM / len(fitted), _MOST_HEADROOM)
        return float(self.centre + fitted.max() + np.ptp(fitted) * room)

    def _spread(self, weights: Floats) -> float:
        return float(weights @ (self.original - np.average(self.original, weights=weights)) ** 2)

    def badness(self, held_out: Floats, weights: Floats) -> float:
        """Return a deviance of held-out predictions that can be compared between scales."""
        rows, tiny = np.count_nonzero(weights), _EXACT * self._spread(weights) + 1e-300
        with np.errstate(over="ignore", invalid="ignore"):
            means = self.smearing(held_out, weights).mean(self.transform, held_out + self.centre)
            own = np.log(_total(weights * (self.original - means) ** 2) + tiny)
        smallest = self.original[self.original > 0].min(initial=np.inf) / 4
        slopes = self.transform.log_slopes(np.maximum(self.original, smallest))
        unit = np.exp(-2 * slopes[weights > 0].mean())
        likely = np.log(unit * _total(weights * (self.values - held_out) ** 2) + tiny)
        share = _LIKELIHOOD_ROWS / (_LIKELIHOOD_ROWS + rows)
        deviance = rows * ((1 - share) * own + share * likely)
        return float(np.nan_to_num(deviance, nan=np.inf)) + _PLAINNESS * (
            not self.transform.is_linear
        )


def _total(squares: Floats) -> float:
    """Add them up, but let no single odd row decide between two fits."""
    place = len(squares) - 1 - int(len(squares) * _ODD_SHARE)
    return float(np.minimum(squares, np.partition(squares, place)[place]).sum())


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
    place = int(_QUANTILE * (len(residuals) - 1))
    size = np.partition(np.abs(residuals), place)[place] / _NORMAL_QUANTILE
    return float(max(size, 1e-9 * np.median(np.abs(scale.values)), 1e-300))


def trust(deviations: Floats, fading: bool) -> Floats:
    """Return the share of each residual that a fit may see."""
    sizes = np.maximum(np.abs(deviations), _CUT)
    return _CUT / sizes * (np.clip(2 - sizes / _WILD, 0, 1) if fading else 1.0)


def is_usual(deviations: Floats) -> Mask:
    return np.abs(deviations) <= _CUT


def is_wild(deviations: Floats) -> Mask:
    return np.abs(deviations) > _WILD
