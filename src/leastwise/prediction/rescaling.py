"""From the model's scale to the one that was asked for, within a learnt model's bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.response import Bounds, Transform, way_back, within
from leastwise.frame.rows import Rows
from leastwise.model.estimate import Estimate
from leastwise.model.random_effects import EstimatedVariance, averaged


@dataclass(frozen=True)
class Rescaling:
    """By default it changes nothing."""

    of_predictions: Callable[[Floats], Floats] = np.positive
    of_ends: Callable[[Floats], Floats] = np.positive
    centre_limits: tuple[float, float] = (-np.inf, np.inf)
    """On the model's scale. Where a prediction is held in, its interval follows it."""
    ceiling: float = np.inf
    bounds: Bounds | None = None
    transform: Transform | None = None
    """Given where the mean comes from the fit's own residuals, so that it grows with theirs."""
    unknown_effects: Callable[[Rows], EstimatedVariance] | None = None

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        scale: str,
        of_predictions: Callable[[Floats], Floats],
        interval: str | None,
    ) -> "Rescaling":
        if scale == "model":
            return cls()
        bounds, ceiling = estimate.description.bounds, estimate.description.ceiling(scale)
        # A mean's ends are means. A row's ends are quantiles, which a transform leaves in order.
        of_ends = way_back(estimate.recipe.formula.response, scale)
        if interval == "confidence":
            of_ends = of_predictions
        elif bounds is not None:
            of_ends = partial(within, bounds.rows, of_ends)
        smeared = scale == "mean" and estimate.description.smearing is None
        transform = Transform.of(estimate.recipe.formula.response) if smeared else None
        limits = estimate.centre_limits(scale)
        return cls(
            of_predictions,
            of_ends,
            limits,
            ceiling,
            bounds,
            transform,
            estimate.unknown_effects(scale),
        )

    def predictions(self, means: Floats, growth: Floats | float, rows: Rows) -> Floats:
        """A mean exceeds the median by more, as a row has so many times the usual variance."""
        if self.unknown_effects is not None:
            return averaged(self.of_predictions, self.unknown_effects(rows).values, means)
        usual, transform = self.of_predictions(means), self.transform
        if transform is None or transform.is_linear or isinstance(growth, float):
            return usual
        medians, added = transform.undo(means), transform.constant
        with np.errstate(all="ignore"):
            if transform.power:
                return np.asarray(medians + growth * (usual - medians))
            return np.asarray(
                (medians + added) * ((usual + added) / (medians + added)) ** growth - added
            )

    def ends(self, means: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The range seen may be wrong to hold a prediction in, so its interval spans both."""
        overshoot = np.minimum(means, self.ceiling) - means.clip(*self.centre_limits)
        ends = self.of_ends(low + overshoot.clip(max=0)), self.of_ends(high + overshoot.clip(min=0))
        return np.minimum(*ends), np.maximum(*ends)

    def holds_in(self, means: Floats) -> Mask:
        """Mark the predictions that only the range seen holds in, and no bound of the target."""
        if self.bounds is None:
            return np.zeros(len(means), np.bool_)
        values, (low, high) = self.of_ends(np.minimum(means, self.ceiling)), self.bounds.predictions
        return (values < low) | (values > high)
