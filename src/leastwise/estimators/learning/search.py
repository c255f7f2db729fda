"""The search among scales, straight lines, curves and pairs, on rows that are in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.smooths import Margin, Smooth, margin_groups
from leastwise.estimators.learning.additive import Additive, Block
from leastwise.estimators.learning.fitted import Fitted
from leastwise.estimators.learning.pairs import PairSearch
from leastwise.estimators.learning.scales import Scale, is_wild
from leastwise.estimators.learning.variables import Variable

_STEPS, _FEW_STEPS, _PAIR_STEPS, _LAST_STEPS, _COSTLY = 8, 3, 2, 1, 500
_KNOTS_IN_ALL, _MOST_KNOTS = 600, 40
_ROUNDS, _PAIRS_A_ROUND, _MOST_COEFFICIENTS = 3, 8, 1400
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
    seed: int
    stop: Callable[[], bool]
    """Whether time has run out."""
    report: Callable[[int], None]
    """Told how many of the stages are done."""

    def stages(self) -> Iterator[Callable[[], tuple[Fitted, Mask]]]:
        """Yield ways to finish the best lines, then the best with curves, then that with pairs.

        Each gives a fit, and the rows that are wild on every scale.
        """
        self.report(0)
        lines = self._on_each_scale([variable.line() for variable in self.variables])
        wild = _wild_in_all(lines)
        yield partial(self._finished, min(lines, key=partial(self._badness, wild)), wild)

        self.report(1)
        curves = lines if self.stop() else self._on_each_scale(self._curves())
        wild = _wild_in_all(curves)
        badness = partial(self._badness, wild)
        straight, curved = min(lines, key=badness), min(curves, key=badness)
        yield partial(self._finished, min(straight, curved, key=badness), wild)

        self.report(2)
        paired = self._with_pairs(curved.tuned(_FEW_STEPS, self.stop))
        yield partial(self._finished, min(straight, paired, key=badness), wild)

    def _badness(self, wild: Mask, fit: Fitted) -> float:
        bar = 0.0 if fit.model.is_straight else _CURVE_BAR
        return bar + fit.scale.badness(fit.held_out, self.weights * ~wild)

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
        for done in range(_ROUNDS):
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
            fit = fit.tuned(_PAIR_STEPS, self.stop, fit.model.plus(added))
            fit = fit.without_idle(bars, self.stop).cleaned()
            self.report(3 + done)
            if not set(added) & set(fit.model.blocks):
                break
        return fit

    def _finished(self, fit: Fitted, wild: Mask) -> tuple[Fitted, Mask]:
        steps = _FEW_STEPS if len(fit.posterior.active) < _COSTLY else _LAST_STEPS
        fit = fit.cleaned(fading=True).tuned(steps, self.stop)
        blocks = fit.model.blocks
        paired = {one for block in blocks if len(block.variables) > 1 for one in block.variables}
        alone = [block for block in blocks if block.variables and block.variables[0] not in paired]
        fit = fit.without_idle(dict.fromkeys(alone, _VARIABLE_BAR), self.stop).cleaned(fading=True)
        self.report(STAGES)
        return fit, wild & is_wild(fit.deviations)


def _wild_in_all(fits: Sequence[Fitted]) -> Mask:
    return np.asarray(np.all([is_wild(fit.deviations) for fit in fits], axis=0))
