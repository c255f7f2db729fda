"""The search among scales, straight lines, curves and pairs, on rows that are in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.smooths import Margin, Smooth, margin_groups
from leastwise.estimators.learning.additive import Additive, Block
from leastwise.estimators.learning.fitted import Fitted
from leastwise.estimators.learning.pairs import PairSearch
from leastwise.estimators.learning.scales import Scale, is_wild
from leastwise.estimators.learning.variables import Variable

_STEPS, _FEW_STEPS = 8, 3
_KNOTS_IN_ALL, _MOST_KNOTS = 600, 40
_ROUNDS, _PAIRS_A_ROUND, _MOST_COEFFICIENTS = 4, 8, 1400
# Gains in log marginal likelihood: the least for a variable, and for a pair among many real ones.
_VARIABLE_BAR, _LOWEST_PAIR_BAR = -0.3, -1.0
# In units of deviance, what curves and pairs must gain over straight lines.
_CURVE_BAR = 4.0
# From so many rows a logarithm's fit is weighted towards large values, whose errors count most.
_MANY_ROWS = 5000
STAGES = _ROUNDS + 3


@dataclass(frozen=True)
class Search:
    variables: Sequence[Variable]
    scales: Sequence[Scale]
    weights: Floats
    pairs: bool
    seed: int
    stop: Callable[[], bool]
    """Whether time has run out."""
    report: Callable[[int], None]
    """Told how many of the stages are done."""

    def run(self) -> tuple[Fitted, Mask]:
        """Return the best fit, and the rows that are wild on every scale."""
        self.report(0)
        lines = self._on_each_scale([variable.line() for variable in self.variables])
        self.report(1)
        curves = [] if self.stop() else self._on_each_scale(self._curves())
        wild = np.all([is_wild(fit.deviations) for fit in curves or lines], axis=0)

        def badness(fit: Fitted) -> float:
            return fit.scale.badness(fit.held_out, self.weights * ~wild)

        best = min(lines, key=badness)
        if curves:
            self.report(2)
            curved = self._with_pairs(min(curves, key=badness).tuned(_FEW_STEPS, self.stop))
            if badness(curved) + _CURVE_BAR < badness(best):
                best = curved
        best = self._finished(best)
        self.report(STAGES)
        return best, wild & is_wild(best.deviations)

    def _curves(self) -> list[Margin]:
        numbers = sum(variable.levels is None for variable in self.variables)
        count = min(1.6 * len(self.weights) ** 0.4, _KNOTS_IN_ALL / max(numbers, 1), _MOST_KNOTS)
        return [variable.curve(max(3, int(count))) for variable in self.variables]

    def _on_each_scale(self, margins: Sequence[Margin]) -> list[Fitted]:
        blocks = [
            Block.of((one,), Smooth((margin,)), margin_groups(margin, one.values), self.weights)
            for one, margin in zip(self.variables, margins, strict=True)
        ]
        model = Additive.constant(self.weights).plus(blocks)
        fits: list[Fitted] = []
        for scale in self.scales:
            if fits and self.stop():
                break
            fit = Fitted.of(model, scale, fits[-1] if fits else None)
            if scale.is_log and len(self.weights) >= _MANY_ROWS and not model.is_straight:
                weights = self.weights * np.exp(fit.held_out.clip(*scale.emphasis))
                fit = Fitted.of(
                    Additive.constant(weights / weights.mean()).plus(blocks), scale, fit
                )
            fits.append(fit.tuned(_FEW_STEPS if fits else _STEPS, self.stop).cleaned())
        return fits

    def _with_pairs(self, fit: Fitted) -> Fitted:
        search, bars = PairSearch(self.seed), dict[Block, float]()
        for done in range(_ROUNDS * self.pairs):
            room, added = _MOST_COEFFICIENTS - len(fit.posterior.active), []
            if room <= 0 or self.stop():
                break
            for block, bar in islice(search.candidates(fit), _PAIRS_A_ROUND):
                added.append(block)
                bars[block] = max(bar, _LOWEST_PAIR_BAR)
                if (room := room - block.prior.size) <= 0:
                    break
            if not added:
                break
            fit = fit.tuned(_FEW_STEPS, self.stop, fit.model.plus(added))
            fit = fit.without_idle(bars, self.stop).cleaned()
            self.report(3 + done)
            if not set(added) & set(fit.model.blocks):
                break
        return fit

    def _finished(self, fit: Fitted) -> Fitted:
        fit = fit.cleaned(fading=True).tuned(_FEW_STEPS, self.stop)
        blocks = fit.model.blocks
        paired = {one for block in blocks if len(block.variables) > 1 for one in block.variables}
        alone = [block for block in blocks if block.variables and block.variables[0] not in paired]
        return fit.without_idle(dict.fromkeys(alone, _VARIABLE_BAR), self.stop).cleaned(fading=True)
