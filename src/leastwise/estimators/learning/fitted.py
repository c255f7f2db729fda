"""An additive model fitted to a response on one scale, with wild rows held back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, spans_of
from leastwise.caching import cached_property
from leastwise.estimators.learning import scales
from leastwise.estimators.learning.additive import Additive, Block
from leastwise.estimators.learning.scales import Scale
from leastwise.estimators.smooth.priors import Shape
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Posterior, Products

_TOLERANCE, _NEGLIGIBLE = 0.05, 0.1
_MOST_CLEANINGS = 12
# At 0.5 residuals would be studentised, and a wild row could hide behind its own leverage.
_LENIENCE = 0.25


@dataclass(frozen=True)
class Fitted:
    """Wild rows keep their weight but not their response, so the cross-products never change."""

    model: Additive
    scale: Scale
    response: Floats
    """The scale's values, with wild ones drawn in to what the other rows predict."""
    posterior: Posterior
    held_out: Floats
    """Each row's prediction from the others, when the response was last cleaned."""
    deviations: Floats
    """Each row's distance from that, in units of a usual one."""

    @classmethod
    def of(cls, model: Additive, scale: Scale, like: "Fitted | None" = None) -> "Fitted":
        """Start from the strengths of another fit, if there is one, and clean before any tuning."""
        zeros = np.zeros(len(scale.values))
        found = _solved(model, model.products(scale.values), like)
        return cls(model, scale, scale.values, found, zeros, zeros).cleaned()

    @cached_property
    def strengths(self) -> dict[Block, Floats]:
        spans = spans_of([len(prior.parts) for prior in self.model.priors])
        return {
            b: self.posterior.strengths[s] for b, s in zip(self.model.blocks, spans, strict=True)
        }

    def tuned(
        self, steps: int, stop: Callable[[], bool], model: Additive | None = None
    ) -> "Fitted":
        model = model or self.model
        products = model.products(self.response)
        found = evidence.maximise(
            products,
            model.variances,
            _solved(model, products, self),
            steps,
            _TOLERANCE,
            _negligible(model),
            stop,
        )
        return replace(self, model=model, posterior=found)

    def cleaned(self, fading: bool = False) -> "Fitted":
        """Start again from the true response: new terms may explain rows that looked wild.

        Until the terms are settled wild rows are only cut back, so they can still call for one.
        """
        model, values = self.model, self.scale.values
        leverages = model.leverages(self.posterior)
        response, units = values, np.sqrt(model.weights) * (1 - leverages) ** _LENIENCE
        for _ in range(_MOST_CLEANINGS):
            mean = self.posterior.mean_at(model.scores(response))
            held_out = response - (response - model.fitted(mean)) / (1 - leverages)
            residuals = values - held_out
            size = scales.deviation(residuals * units, self.scale)
            deviations = residuals * units / size
            trusted = scales.trust(deviations, fading)
            last, response = response, np.where(trusted < 1, held_out + trusted * residuals, values)
            # A change moves other rows' predictions by about its leverage.
            if np.sum((response - last) ** 2 * model.weights * leverages) <= size**2:
                break
        posterior = replace(self.posterior, mean=mean)
        return Fitted(model, self.scale, response, posterior, held_out, deviations)

    def without_idle(
        self, blocks: Sequence[Block], bars: Callable[[evidence.Gains], Floats]
    ) -> "Fitted":
        """Drop those of some terms that add too little to the log marginal likelihood.

        `bars` is given all their gains, and says what each must reach.
        """
        places = [self.model.blocks.index(block) for block in blocks]
        gains = evidence.Gains(self.posterior, [self.model.spans[place] for place in places])
        gone = {places[index] for index in gains.idle(bars(gains))}
        return self.tuned(0, bool, self.model.without(gone)) if gone else self


def _solved(model: Additive, products: Products, like: Fitted | None) -> Posterior:
    """Solve at the strengths of another fit, where it has the same terms."""
    each, known = 1 / len(model.blocks), like.strengths if like else {}
    first = {Shape.SMOOTH: each / 10, Shape.ROUGH: each / 10}
    strengths = [
        known[block]
        if block in known
        else block.strengths or [first.get(s, each) for s, _ in block.prior.parts]
        for block in model.blocks
    ]
    root = like.posterior.root if like and like.model is model else None
    return evidence.posterior(
        products, model.variances, np.concatenate(strengths), _negligible(model), root
    )


def _negligible(model: Additive) -> float:
    # Many slight lines can add up to much, and they cost little.
    return 0.0 if model.is_straight else _NEGLIGIBLE
