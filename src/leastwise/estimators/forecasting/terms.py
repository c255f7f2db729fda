"""The cycles and the other columns of some series, fitted beside each one's wandering level."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.smooths import Margin, Smooth
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import pooled
from leastwise.estimators.forecasting.levels import WanderingLevel
from leastwise.estimators.learning.additive import Additive, Block
from leastwise.estimators.learning.form import Form, LearntTerm
from leastwise.estimators.learning.scales import Scale
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.priors import from_raw
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Posterior, Products

_ENTRIES_AT_ONCE = 2**21
_FIRST_STRENGTH = 0.3
_EXACT = 1e-14  # of the squares: a smaller remainder is rounding


@dataclass(frozen=True)
class TermsFit:
    """A ridge regression, as in `learning/`, but by generalised least squares."""

    model: Additive
    scale: Scale
    response: Floats
    """The scale's values, with any wild ones drawn in."""
    level: WanderingLevel
    posterior: Posterior

    @classmethod
    def of(
        cls, model: Additive, scale: Scale, response: Floats, level: WanderingLevel
    ) -> "TermsFit":
        products = _products(model, response, level)
        start = np.full(model.variances.components.shape[1], _FIRST_STRENGTH)
        found = evidence.posterior(products, model.variances, start)
        found = evidence.maximise(products, model.variances, found, constants.ITERATIONS, 0.01)
        return cls(model, scale, response, level, found)

    @cached_property
    def rest(self) -> Floats:
        """What the terms leave: the level and the noise."""
        return self.response - self.model.fitted(self.posterior.mean)

    @cached_property
    def noise(self) -> Floats:
        return self.rest - self.level.of(self.rest)

    def parts(self, wanted: Callable[[Variable], bool]) -> Iterator[Floats]:
        """Yield the part of each term that starts with a wanted variable."""
        for block, span in zip(self.model.blocks[1:], self.model.spans[1:], strict=True):
            if wanted(block.variables[0]):
                yield block.part(self.posterior.mean[span])

    def again(self, model: Additive | None = None, response: Floats | None = None) -> "TermsFit":
        """Refit, with the level as stiff, and each series as noisy, as this fit shows them."""
        series, weights = self.level.series, self.model.weights
        counts = np.bincount(series)
        sizes = pooled(np.bincount(series, np.abs(self.noise) * np.sqrt(weights)) / counts, counts)
        # A series that never moves would otherwise decide all that is shared.
        evened = weights / np.maximum(sizes / np.median(sizes), constants.LEAST_NOISE)[series] ** 2
        level = replace(self.level, weights=evened).best_for(self.rest)
        own = self.response if response is None else response
        return TermsFit.of(model or self.model, self.scale, own, level)

    @property
    def deviance(self) -> float:
        """Akaike's criterion for the target itself, so that scales can be compared."""
        found, target = self.posterior, self.scale.original
        smallest = target[target > 0].min(initial=np.inf) / 2  # keeps the slope finite at 0
        log_slopes = self.scale.transform.log_slopes(np.maximum(target, smallest))
        spent = 2 * found.effective_df[1:].sum()
        return float(self.level.deviance(self.rest) + spent - 2 * self.level.df * log_slopes.mean())

    def without_idle(self, judged: Sequence[Block]) -> "TermsFit":
        """Drop those of some terms that add too little evidence."""
        each = zip(self.model.blocks[1:], self.model.spans[1:], strict=True)
        spans = {block: span for block, span in each if block in judged}
        thresholds = np.full(len(spans), constants.LEAST_EVIDENCE)
        idle = evidence.LogEvidence(self.posterior, list(spans.values())).idle(thresholds)
        gone = [list(spans)[place] for place in idle]
        return self.again(self.model.without(gone)) if gone else self

    def form(self) -> Form:
        """Return the terms, with no constant. A wild row is left for the paths to judge."""
        found, nowhere = self.posterior, np.zeros(len(self.response), np.bool_)
        terms = [
            LearntTerm(
                block.variables,
                block.smooth,
                block.values(found.mean[span]),
                found.effective_df[span].sum(),
            )
            for block, span in zip(self.model.blocks[1:], self.model.spans[1:], strict=True)
        ]
        return Form(self.scale, 0.0, terms, straight=False, wild=nowhere, usual=~nowhere)


def blocks_of(variables: Sequence[tuple[Variable, Margin]], weights: Floats) -> list[Block]:
    return [
        Block.of((variable,), Smooth((margin,)), variable.groups(margin), weights)
        for variable, margin in variables
    ]


def _products(model: Additive, response: Floats, level: WanderingLevel) -> Products:
    raw, step = model.columns.as_sparse().tocsc(), max(_ENTRIES_AT_ONCE // len(response), 1)
    runs = (raw[:, first : first + step].toarray() for first in range(0, raw.shape[1], step))
    among = np.hstack([raw.T @ level.whitened(run) for run in runs])
    gram, whitened = (
        from_raw(model.priors, from_raw(model.priors, among).T),
        level.whitened(response),
    )
    scores, weight = from_raw(model.priors, raw.T @ whitened), level.weights.sum()
    squares = max(float(response @ whitened), _EXACT * float(level.weights @ response**2))
    # The levels hold the constant, so its coefficient is kept at 0.
    gram[0], gram[:, 0], gram[0, 0], scores[0] = 0.0, 0.0, weight, 0.0
    return Products((gram + gram.T) / 2, scores, squares, level.df + 1, weight)
