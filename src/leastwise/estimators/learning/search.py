"""The search among scales, straight lines, curves and pairs, on rows that are in memory."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.smooths import Margin, Smooth, margin_groups
from leastwise.estimators.learning.additive import Additive, Block
from leastwise.estimators.learning.fitted import Fitted
from leastwise.estimators.learning.odds import odds_of, strengths_for
from leastwise.estimators.learning.pairs import SIMULATED_ROWS, PairSearch
from leastwise.estimators.learning.scales import Scale, is_wild
from leastwise.estimators.learning.variables import Variable
from leastwise.solvers.evidence import Gains

# Updates of the strengths: from nothing, from a like fit's, and where each is costly.
_STEPS, _FEW_STEPS, _COSTLY_STEPS = 8, 3, 2
_KNOTS_IN_ALL, _MOST_KNOTS = 600, 40
_ROUNDS, _PAIRS_A_ROUND, _MOST_COEFFICIENTS = 4, 8, 1700
# To drop a real term costs more than to keep an idle one, so these log odds are enough.
_LEAST_ODDS = -1.0
_VARIABLE_ODDS = {False: -2.0, True: 1.0}
_VARIABLE_SCEPTICISM, _MILD_BAR, _AMPLE_ROWS = 0.3, -0.3, 50
# A pair's gain is taken at its own best strength, which flatters it.
_PAIR_DOUBT = 2.0
# Leaving out a row does not undo what it told the strengths and the choice of terms. So that is
# charged for, in deviance: any term (of many), any curve, and each variable's curve or place.
_ANY_TERM, _ANY_CURVE, _EACH_CURVE, _EACH_PLACE = 3.0, 4.0, 0.3, 0.5
_EACH_PAIR, _MOST_DOUBT = 8.0, 5.0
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
        paired = self._with_pairs(curved.tuned(_FEW_STEPS, self.stop).cleaned(), wild)
        yield partial(self._finished, min(straight, paired, key=badness), wild)

    def _badness(self, wild: Mask, fit: Fitted) -> float:
        blocks, count = fit.model.blocks[1:], len(self.variables)
        # The more rows, the less is lost by doubting an effect that only just shows.
        doubt = min(len(self.weights) / _AMPLE_ROWS, _MOST_DOUBT)
        charge = (_ANY_TERM * math.log(max(count / 3, 1)) + doubt) * bool(blocks)
        charge += 0.0 if fit.model.is_straight else _ANY_CURVE + _EACH_CURVE * count
        # Among few rows, the best of many pairs is mostly luck.
        luck = 2 * math.log(max(count, 1)) * (len(self.weights) < SIMULATED_ROWS.start)
        charge += (_EACH_PAIR + luck) * sum(len(block.variables) > 1 for block in blocks)
        return charge + fit.scale.badness(fit.held_out, self.weights * ~wild)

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
                weighted = Additive.constant(weights / weights.mean()).plus(blocks)
                fit = Fitted.of(weighted, scale, fit)
            fits.append(fit.tuned(_FEW_STEPS if fits else _STEPS, self.stop).cleaned())
        return fits

    def _with_pairs(self, fit: Fitted, wild: Mask) -> Fitted:
        search, bars = PairSearch(self.seed), dict[Block, float]()
        for done in range(_ROUNDS):
            room, added = _MOST_COEFFICIENTS - len(fit.posterior.active), []
            if room <= 0 or self.stop():
                break
            for block, bar in islice(search.candidates(fit), _PAIRS_A_ROUND):
                added.append(block)
                bars[block] = max(_PAIR_DOUBT * bar, _LEAST_ODDS)
                if (room := room - block.prior.size) <= 0:
                    break
            if not added:
                break
            richer = fit.tuned(_COSTLY_STEPS, self.stop, fit.model.plus(added))
            richer = _without_idle_pairs(richer, bars).cleaned()
            self.report(3 + done)
            if self._badness(wild, richer) >= self._badness(wild, fit):
                break
            fit = richer
        return fit

    def _finished(self, fit: Fitted, wild: Mask) -> tuple[Fitted, Mask]:
        paired = {
            one for block in fit.model.blocks if block.variables[1:] for one in block.variables
        }
        steps = 1 if paired else _FEW_STEPS
        fit = fit.cleaned(fading=True).tuned(steps, self.stop)
        alone = [block for block in fit.model.blocks[1:] if block.variables[0] not in paired]

        def cost(one: Fitted) -> float:
            return self._badness(wild, one) + _EACH_PLACE * len(one.model.blocks)

        # Many slight effects may each look idle beside the others, yet add up. Then drop fewer.
        best = fit.cleaned(fading=True)
        rules = partial(_variable_bars, fit, alone), lambda gains: 0 * gains.values + _MILD_BAR
        for bars in rules if alone else ():
            pruned = fit.without_idle(alone, bars)
            if pruned is not fit and cost(pruned := pruned.cleaned(fading=True)) < cost(best):
                best = pruned
                break
        mean = Fitted.of(Additive.constant(self.weights), self.scales[0]).cleaned(fading=True)
        best = min(mean, best, key=cost)
        self.report(STAGES)
        return best, wild & is_wild(best.deviations)


def _without_idle_pairs(fit: Fitted, bars: Mapping[Block, float]) -> Fitted:
    blocks = [block for block in fit.model.blocks if block in bars]
    return fit.without_idle(blocks, lambda _: np.array([bars[block] for block in blocks]))


def _variable_bars(fit: Fitted, blocks: Sequence[Block], gains: Gains) -> Floats:
    """Return the gains at which each variable would be just probable enough to keep."""
    grid = strengths_for(len(fit.response))
    each = [gains.rescaled(i, grid / fit.strengths[block].sum()) for i, block in enumerate(blocks)]
    odds, _ = odds_of(np.transpose(each), _VARIABLE_SCEPTICISM)
    # The more rows to a variable, the less is lost with one that is only just real.
    ample = len(fit.response) >= _AMPLE_ROWS * len(fit.model.blocks)
    return np.asarray(gains.values - odds + _VARIABLE_ODDS[ample])


def _wild_in_all(fits: Sequence[Fitted]) -> Mask:
    return np.asarray(np.all([is_wild(fit.deviations) for fit in fits], axis=0))
