"""The search on rows in memory: straight lines, then curves, then pairs, each on the best scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.knots import knots_for_rows
from leastwise.design.smooths import Margin, Smooth
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.additive import Additive, Block
from leastwise.estimators.learning.criterion import criterion, log_odds, strengths_for
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.pairs import PairSearch
from leastwise.estimators.learning.scales import Scale, count_weights, is_wild
from leastwise.estimators.learning.steps import with_steps
from leastwise.estimators.learning.variables import Variable

PROGRESS_STEPS = constants.ROUNDS + 3


class Stage(NamedTuple):
    fit: AdditiveFit
    wild: Mask
    """The rows that no scale and no term explains, and so count in no comparison."""


@dataclass(frozen=True)
class Search:
    variables: Sequence[Variable]
    scales: Sequence[Scale]
    drawn: DrawnRows
    stop: Callable[[], bool]
    """Whether time has run out."""
    report: Callable[[int], None]
    """Told how many of the `PROGRESS_STEPS` are done."""

    def stages(self, count: int) -> list[Stage]:
        """Return the best lines; the best with curves too; and that with pairs. Stop at `count`."""
        self.report(0)
        lines = self._on_each_scale([variable.line() for variable in self.variables])
        stages = [self._best(lines, _wild_in_all(lines))]
        if count > 1:
            self.report(1)
            curves = lines if self.stop() else self._on_each_scale(self._curves())
            wild = _wild_in_all(curves)
            curved = self._with_steps(self._best(curves, wild).fit, wild)
            curved = curved.with_trust(self.stop, self.drawn.clusters)
            stages.append(self._best([*lines, curved], wild))
        if count > 2:
            self.report(2)
            curved = curved.tuned(constants.FEW_STEPS, self.stop).cleaned()
            curved = self._without_idle_levels(curved, wild)  # which would slow every pair
            stages.append(self._best([*lines, self.with_pairs(curved, wild)], wild))
        return stages

    def pruned(self, stage: Stage) -> Stage:
        """Let wild rows fade away, drop the variables that add too little, and try the mean."""
        fit, wild = stage
        paired = {v for block in fit.model.blocks if block.variables[1:] for v in block.variables}
        fit = fit.cleaned(fading=True).tuned(1 if paired else constants.FEW_STEPS, self.stop)

        cost = partial(self._criterion, wild, pruning=True)
        best = fit.cleaned(fading=True)
        terms = (block for block in fit.model.blocks[1:] if not block.eliminated)
        unpaired = [block for block in terms if block.variables[0] not in paired]
        for thresholds in _variable_thresholds(fit, unpaired):
            fewer = fit.without_idle(unpaired, thresholds)
            if fewer is not fit and cost(fewer := fewer.cleaned(fading=True)) < cost(best):
                best = fewer
                break
        best = self._without_idle_levels(best, wild, fading=True)
        mean = AdditiveFit.of(Additive.constant(self.drawn.weights), self.scales[0])
        best = min(mean.cleaned(fading=True), best, key=cost)
        self.report(PROGRESS_STEPS)
        return Stage(best, wild & is_wild(best.deviations))

    def _criterion(self, wild: Mask, fit: AdditiveFit, pruning: bool = False) -> float:
        drawn, weights = self.drawn, self.drawn.weights * ~wild
        if drawn.is_clustered and drawn.ties is not None:
            fit, weights = fit.held_out_by(drawn.ties, drawn.judged), weights * drawn.judged
        return criterion(fit, weights, len(self.variables), pruning)

    def _best(self, fits: Sequence[AdditiveFit], wild: Mask) -> Stage:
        """The last is the richest. A row that it explains is wild no longer."""
        if not self.drawn.is_clustered:  # where its own copies could explain it
            wild = wild & is_wild(fits[-1].deviations)
        wild = wild & ~np.asarray(fits[-1].trusted)
        return Stage(min(fits, key=partial(self._criterion, wild)), wild)

    def _curves(self) -> list[Margin]:
        numbers = sum(variable.levels is None for variable in self.variables)
        most = min(constants.KNOTS_IN_ALL / max(numbers, 1), constants.MOST_KNOTS)
        knots = max(3, int(min(knots_for_rows(len(self.drawn.weights)), most)))
        return [variable.curve(knots) for variable in self.variables]

    def _on_each_scale(self, margins: Sequence[Margin]) -> list[AdditiveFit]:
        blocks = main_effects(self.variables, margins, self.drawn.weights)
        model = Additive.constant(self.drawn.weights).plus(blocks)
        many_rows = len(self.drawn.weights) >= constants.ROWS_FOR_WEIGHTED_LOGS
        fits: list[AdditiveFit] = []
        for scale in self.scales:
            if fits and self.stop():
                break
            fit = AdditiveFit.of(model, scale, fits[-1] if fits else None)
            if scale.is_log and many_rows and not model.is_straight:
                weights = self.drawn.weights * count_weights(fit.held_out, scale.bulk)
                weighted = Additive.constant(weights / weights.mean()).plus(blocks)
                fit = replace(AdditiveFit.of(weighted, scale, fit), reweighted=True)
            steps = constants.FEW_STEPS if fits else constants.STEPS
            fits.append(fit.tuned(steps, self.stop).cleaned())
        return fits

    def _without_idle_levels(
        self, fit: AdditiveFit, wild: Mask, fading: bool = False
    ) -> AdditiveFit:
        """An eliminated factor has no log evidence, so the criterion alone judges it."""
        if (widest := fit.model.eliminated) is None:
            return fit
        fewer = fit.tuned(1, self.stop, fit.model.without([widest])).cleaned(fading)
        return min(fewer, fit, key=partial(self._criterion, wild, pruning=True))

    def _with_steps(self, fit: AdditiveFit, wild: Mask) -> AdditiveFit:
        if self.stop() or (variables := with_steps(self.variables, fit)) is self.variables:
            return fit
        stepped = replace(self, variables=variables, scales=[fit.scale])
        [richer] = stepped._on_each_scale(stepped._curves())
        return self._best([fit, richer.with_trust(self.stop, self.drawn.clusters)], wild).fit

    def with_pairs(self, fit: AdditiveFit, wild: Mask) -> AdditiveFit:
        """Add the likeliest few pairs, and drop any that are idle, while the criterion falls."""
        search, thresholds = PairSearch(self.drawn.seed), dict[Block, float]()
        for done in range(constants.ROUNDS):
            most = constants.MOST_PRODUCTS_WITH_LEVELS // (len(fit.posterior.pivots) + 1)
            room, added = min(most, constants.MOST_COEFFICIENTS) - len(fit.posterior.active), []
            if room <= 0 or self.stop():
                break
            for block, threshold in search.candidates(fit):
                added.append(block)
                thresholds[block], room = threshold, room - block.prior.size
                if room <= 0 or len(added) == constants.PAIRS_A_ROUND:
                    break
            if not added:
                break
            richer = fit.tuned(constants.COSTLY_STEPS, self.stop, fit.model.plus(added))
            pairs = [block for block in richer.model.blocks if block in thresholds]
            richer = richer.without_idle(pairs, np.array([thresholds[p] for p in pairs])).cleaned()
            if not done:  # The strongest pairs come first, and each trial costs as much as a round.
                richer = richer.with_trust(self.stop, self.drawn.clusters)
            self.report(3 + done)
            if self._best([fit, richer], wild).fit is fit:
                break
            fit = richer
        return fit


def main_effects(
    variables: Sequence[Variable], margins: Sequence[Margin], weights: Floats
) -> list[Block]:
    blocks = [
        Block.of((one,), Smooth((margin,)), one.groups(margin), weights)
        for one, margin in zip(variables, margins, strict=True)
    ]
    factors = (block for block in blocks if block.smooth.is_factor)
    widest = max(factors, key=lambda block: block.smooth.width, default=None)
    if widest is None or widest.smooth.width < constants.MANY_LEVELS:
        return blocks
    return [replace(block, eliminated=True) if block is widest else block for block in blocks]


def _variable_thresholds(fit: AdditiveFit, blocks: Sequence[Block]) -> list[Floats]:
    """Return the log evidence at which each variable is just probable enough; then a milder rule.

    Many slight effects may each look idle beside the others, and yet add up.
    """
    if not blocks:
        return []
    rows, found = len(fit.response), fit.log_evidence(blocks)
    grid = strengths_for(rows)
    each = [found.rescaled(i, grid / fit.strengths[block].sum()) for i, block in enumerate(blocks)]
    odds, _ = log_odds(np.transpose(each), constants.NULL_VARIABLES)
    ample = rows >= constants.AMPLE_ROWS * len(fit.model.blocks)
    wanted = constants.VARIABLE_ODDS_ON_AMPLE_ROWS if ample else constants.VARIABLE_ODDS
    # The log odds move one for one with the log evidence, so at the first they would be `wanted`.
    return [found.values - odds + wanted, np.full(len(blocks), constants.LEAST_VARIABLE_EVIDENCE)]


def _wild_in_all(fits: Sequence[AdditiveFit]) -> Mask:
    return np.asarray(np.all([is_wild(fit.deviations) for fit in fits], axis=0))
