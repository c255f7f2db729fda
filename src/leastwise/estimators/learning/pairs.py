"""Which pairs of variables the residuals call for.

All pairs are scored at once, as if each product of two margins' leading shapes stood alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.knots import Knots
from leastwise.design.smooths import Smooth, joined
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.additive import Block
from leastwise.estimators.learning.criterion import log_odds, strengths_for
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.priors import margin_prior
from leastwise.moments.packed import Packed


class PairSearch:
    """It offers each pair at most once."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.tried: set[frozenset[Variable]] = set()
        self._shapes: dict[Variable, Floats] = {}

    def candidates(self, fit: AdditiveFit) -> Iterator[tuple[Block, float]]:
        """Yield the probable pairs, best first, with the log evidence that each needs to stay."""
        leading = _leading(fit)
        places = [
            (i, j)
            for (i, a), (j, b) in combinations(enumerate(leading), 2)
            if len(a.side) * len(b.side) <= constants.MOST_PAIR_CELLS
            and frozenset((a, b)) not in self.tried
            and a.source != b.source
        ]
        if not places:
            return
        firsts, seconds = np.transpose(places)
        strengths = strengths_for(len(fit.response))
        evidence = self._log_evidence(fit, leading, strengths)[:, firsts, seconds]
        odds, against = log_odds(evidence, constants.NULL_PAIRS)
        thresholds = np.maximum(constants.PAIR_THRESHOLD * against, constants.LEAST_PAIR_EVIDENCE)
        order = [block.variables for block in fit.model.blocks]
        for index in np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > 0)]:
            pair = leading[firsts[index]], leading[seconds[index]]
            a, b = sorted(pair, key=lambda variable: order.index((variable,)))
            self.tried.add(frozenset(pair))
            groups = joined([a.side_groups, b.side_groups])
            block = Block.of((a, b), Smooth((a.side, b.side)), groups, fit.model.weights)
            # Among many candidates, several strengths for each would be fitted to noise.
            first = (strengths[evidence[:, index].argmax()],)
            yield replace(block, prior=block.prior.merged(), strengths=first), thresholds[index]

    def _log_evidence(self, fit: AdditiveFit, leading: list[Variable], strengths: Floats) -> Floats:
        """Return the strengths by the variables by the variables.

        A product of two shapes has a score u with the residuals, whose variance is v if it is null.
        At a strength s, its log evidence is (u²/(v + 1/s) - log(1 + vs))/2. A pair sums its own.
        """
        model, weights = fit.model, fit.model.weights
        shapes = [self._shapes_of(variable, weights) for variable in leading]
        sizes, columns = [len(own) for own in shapes], np.vstack(shapes)
        edges = np.cumsum([0, *sizes[:-1]])

        def by_pair(values: Floats) -> Floats:
            return np.add.reduceat(np.add.reduceat(values, edges, 0), edges, 1)

        def products(among: Floats, rows: Floats) -> Floats:
            return np.asarray((among * rows.astype(np.float32)) @ among.T, np.float64)

        residuals = weights * (fit.response - model.fitted(fit.posterior.mean))
        residuals /= np.sqrt(fit.posterior.variance)
        squares = residuals**2 / (np.mean(residuals**2 / weights) + 1e-30)
        noise = (
            constants.OWN_VARIANCE_SHARE * squares + (1 - constants.OWN_VARIANCE_SHARE) * weights
        )
        scores, expected = products(columns, residuals) ** 2, products(columns**2, noise) + 1e-9

        def evidence(scores: Floats, expected: Floats) -> Floats:
            each = (scores / (expected + 1 / s) - np.log1p(expected * s) for s in strengths)
            return np.array([by_pair(one) / 2 for one in each])

        if len(weights) not in constants.SIMULATED_ROWS:
            return evidence(scores, expected)

        # The terms in the model take up part of any pair, so its scores vary less than that.
        # Simulated residuals show by how much; their noise is halved by the pair's own average.
        def blended(seen: Floats) -> Floats:
            shrink = by_pair(seen / expected) / np.outer(sizes, sizes)
            return (seen + expected * shrink.repeat(sizes, 0).repeat(sizes, 1)) / 2 + 1e-9

        nulls = [
            products(columns, self._null(fit, noise)) ** 2 for _ in range(constants.SIMULATIONS)
        ]
        total = np.sum(nulls, axis=0)
        # An estimated variance favours every pair. Ratios of likelihoods must average 1 by chance.
        calibrations = (
            evidence(one, blended((total - one) / (len(nulls) - 1)))
            for one in nulls[: constants.CALIBRATIONS]
        )
        chance = np.hstack([one[:, *np.triu_indices(len(sizes), 1)] for one in calibrations])
        bias = np.log(np.exp(chance.clip(max=constants.RARE_EVIDENCE)).mean(axis=1).clip(min=1.0))
        return np.asarray(evidence(scores, blended(total / len(nulls))) - bias[:, None, None])

    def _null(self, fit: AdditiveFit, noise: Floats) -> Floats:
        """Draw weighted residuals such as the model would leave if it lacked nothing."""
        model, prior = fit.model, np.maximum(fit.posterior.prior, 1e-300)
        errors = self.random.choice([-1.0, 1.0], len(noise)) * np.sqrt(noise) / model.weights
        scores = model.scores(errors) + self.random.normal(size=len(prior)) / np.sqrt(prior)
        return np.asarray(model.weights * (errors - model.fitted(fit.posterior.mean_at(scores))))

    def _shapes_of(self, variable: Variable, weights: Floats) -> Floats:
        if variable not in self._shapes:
            columns, smooth = Packed.of_groups(variable.side_groups), Smooth((variable.side,))
            prior = margin_prior(variable.side, columns.totals(weights)[smooth.raw_order]).merged()
            basis = prior.on_raw(np.diag(np.sqrt(prior.parts[0][1])))[smooth.raw_order.argsort()]
            basis = basis[:, : constants.PAIR_SHAPES] if isinstance(variable.side, Knots) else basis
            self._shapes[variable] = np.array([columns.times(one) for one in basis.T], np.float32)
        return self._shapes[variable]


def _leading(fit: AdditiveFit) -> list[Variable]:
    """Return the variables whose own terms vary most."""
    ranked = fit.one_way_each(fit.sizes)
    count = (
        constants.CROSSED
        if len(fit.response) > constants.FEW_ROWS
        else constants.CROSSED_ON_FEW_ROWS
    )
    return [variable for variable in ranked if 1 < len(variable.side) < constants.MOST_PAIR_LEVELS][
        :count
    ]
