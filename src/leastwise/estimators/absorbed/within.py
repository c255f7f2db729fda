"""The cross-products of what the factors leave of the columns, to as many digits as are needed.

The first pass gives them as a difference, which cancels where the factors explain nearly all of a
column. Each further pass takes the effects found so far from every row, so that less cancels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.absorbed.passes import RawSums, sum_within
from leastwise.frame.level_index import LevelIndex
from leastwise.model.absent import Absent
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import DoubleDouble, Real
from leastwise.moments.factorisation import EPSILON
from leastwise.moments.gram import Gram, Traits
from leastwise.moments.sums import FULL, PLAIN, Imprecise, Moments, in_runs
from leastwise.passes.scan import Scan, refuse_underflow
from leastwise.solvers.absorbed.equations import LevelEquations
from leastwise.solvers.error_bounds import PROMISED_DIGITS
from leastwise.solvers.least_squares import Solution

_MAX_PASSES = 10
# Of the levels' effects, relative to each column: in a plain pass, and in a precise one.
_TOLERANCE = (1e-12, 1e-15)


NO_MOMENTS = Absent(
    "is not available with absorbed factors. Write them as terms, as + C(firm), if they have few "
    "enough levels."
)


@dataclass(frozen=True, kw_only=True)
class WithinGram(Gram):
    """Of what absorbed factors leave. Aliasing is still judged against the stored columns."""

    stored_norms: Floats

    @property
    def norms(self) -> Floats:
        return self.stored_norms

    def take(self, columns: Indices) -> Self:
        return replace(super().take(columns), stored_norms=self.stored_norms[columns])

    def with_intercept(self) -> Self:
        """Put the constant first. It has nothing in common with what the factors leave."""
        values = dd.zeros((len(self) + 1,) * 2, isinstance(self.values, DoubleDouble))
        values[0, :1], values[1:, 1:] = self.weight, self.values
        traits = Traits(*(np.append(np.zeros(1, x.dtype), x) for x in vars(self.traits).values()))
        norms = np.append(self.weight**0.5, self.stored_norms)
        return replace(self, values=values, traits=traits, intercept=True, stored_norms=norms)


@dataclass(frozen=True)
class WithinProducts:
    recipe: Recipe
    gram: WithinGram
    moments: Absent = NO_MOMENTS

    def with_intercept(self) -> tuple[Recipe, Gram]:
        return self.recipe.plain, self.gram.with_intercept()

    def covariances(self, columns: Indices) -> Floats:
        return self.gram.centred()[np.ix_(columns, columns)] / self.gram.weight

    def variances(self) -> Floats:
        return np.asarray(self.gram.centred().diagonal().clip(0) / self.gram.weight)


@dataclass(frozen=True)
class Absorption:
    """What the first pass gives, which all later ones use."""

    scan: Scan
    indices: Sequence[LevelIndex]
    equations: LevelEquations
    moments: Moments
    gram: Gram
    """Of the columns with an intercept, and nothing absorbed."""
    sums: list[Floats]
    """For each factor, its levels by the coded columns."""
    summing: float
    """The relative rounding of such sums."""

    @classmethod
    def of(
        cls, scan: Scan, indices: Sequence[LevelIndex], sizes: Sequence[Indices]
    ) -> "Absorption":
        """The factors come widest first, and `sizes` counts the rows of their levels."""
        recipe = scan.recipe
        raw: RawSums = scan.reduce(partial(RawSums.of, recipe, indices, int(sizes[0].sum())))
        refuse_underflow(scan, raw.moments)
        sums = [one.total() for one in raw.by_level]
        pairs = {key: one.total() for key, one in raw.pairs.items()}
        runs = zip((one.dense for one in raw.by_level), sizes, strict=True)
        return cls(
            scan,
            indices,
            LevelEquations([one[:, 0].copy() for one in sums], pairs),
            raw.moments,
            scan.gram(raw.moments).with_drift(recipe.coded_drift(raw.drift)),
            [dd.rounded(recipe.layout.coding.encode(one.T))[1:].T for one in sums],
            in_runs(raw.moments.rounding, max(min(a.longest_run, b.max()) for a, b in runs)),
        )

    def solved(
        self, solve: Callable[[Gram], Solution], precision: int
    ) -> tuple[Solution, WithinGram, list[Real]]:
        """Pass over the rows until `solve` is content. Also return each factor's effects."""
        recipe, values, drift = self.scan.recipe, self.gram.values, self.gram.traits.drift[1:]
        moments, sums, effects = self.moments, self.sums, list[Real]()
        before = math.inf
        for _ in range(_MAX_PASSES):
            gram, steps = self._projected(values[1:, 1:], sums, moments, drift)
            effects = [old + new for old, new in zip(effects, steps, strict=False)] or list(steps)
            # Another pass helps only if it is more precise, once next to nothing cancels or the
            # last one gained nothing. Along a chain of levels, the sums' rounding is magnified.
            small = gram.rounding <= max(30 * moments.rounding, 1000 * self.summing**2)
            settled, before = small or gram.rounding > before / 2, gram.rounding
            if gram.precision == precision and (settled or precision < FULL):
                try:
                    return solve(_checked(gram)), gram, effects
                except Imprecise as demand:
                    precision = demand.precision if settled else precision
            if precision > PLAIN:
                effects = list(map(dd.extended, effects))
            task = partial(sum_within, recipe, self.indices, effects, precision)
            moments, by_level, drifts = self.scan.reduce(task, recipe.layout.coding.raw_width)
            values, sums = moments.dense, [one.total() for one in by_level]
            drift = recipe.coded_drift(drifts)[1:]
            if precision == PLAIN:  # taking an effect from a row rounds it
                parts = self.equations.sizes(list(map(dd.rounded, effects)))
                drift += EPSILON * (self.gram.lengths[1:] + parts)
        raise LeastwiseError(
            "the effects of the absorbed factors did not converge. Absorb fewer factors, or merge "
            "levels."
        )

    def _projected(
        self, values: Real, sums: Sequence[Floats], moments: Moments, drift: Floats
    ) -> tuple[WithinGram, list[Floats]]:
        """Take the factors from some cross-products, and bound the rounding of what is left.

        A column has length l; its levels' effects have length f, and leave a length w. With ε the
        products' rounding, δ that of the sums by level, and m what the solver missed, the new
        relative rounding is max (ε l² + m)/w² + δ max(f/w) max((l + f)/w).
        """
        lengths = np.sqrt(dd.rounded(values).diagonal())
        fitted = self.equations.project(sums, _TOLERANCE[moments.precision > PLAIN] * lengths)
        values, sizes = values - fitted.products, self.equations.sizes(fitted.effects)
        squares, reach = dd.rounded(values).diagonal(), lengths + sizes
        noise = moments.rounding * lengths**2 + fitted.missed

        traits, norms = self.gram.traits.take(np.arange(1, len(self.gram))), self.gram.norms[1:]
        floor = np.maximum(traits.resolution, EPSILON) * norms
        left = squares + noise + self.summing * sizes * reach > floor**2
        within = np.sqrt(np.maximum(squares, EPSILON**2 * lengths**2)[left])
        cancelled = (sizes[left] / within).max(initial=0) * (reach[left] / within).max(initial=0)
        rounding = (noise[left] / within**2).max(initial=moments.rounding)
        rounding += self.summing * cancelled
        none = np.zeros_like(left)
        gram = WithinGram(
            dd.rescaled(values, np.outer(left, left).astype(np.float64)),
            replace(traits, shift=0.0 * none, whole=none, drift=drift * left),
            intercept=False,
            n=moments.n - self.equations.rank,
            weight=moments.weight,
            log_weights=moments.log_weights,
            precision=moments.precision,
            rounding=float(rounding),
            weighted=self.gram.weighted,
            stored_norms=norms,
        )
        names = [index.names for index in self.indices]
        steps = self.equations.referenced(
            fitted.effects, names.index(self.scan.recipe.formula.absorbed[0])
        )
        return gram, list(map(np.asfortranarray, steps))


def _checked(gram: Gram) -> Gram:
    """The response's sum of squares needs its digits too, even where there is no estimate."""
    square = dd.rounded(gram.values)[-1, -1]
    lost = gram.rounding + (gram.traits.drift[-1] / abs(square) ** 0.5 if square else 0.0)
    if lost > 10.0**-PROMISED_DIGITS and (gram.precision == PLAIN or gram.rounding > 1e-6):
        raise Imprecise(min(FULL, gram.precision + 1))
    return gram
