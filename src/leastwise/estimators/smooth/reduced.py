"""A model's columns as a ridge regression takes them.

Ordinary columns enter whitened, so however collinear they are, they cost no more digits. Each
smooth is in the basis of its prior. The response is what least squares on the ordinary ones leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, spans_of
from leastwise.caching import cached_property
from leastwise.design.layout import TermLayout
from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import solve
from leastwise.estimators.smooth.metric import whitener
from leastwise.estimators.smooth.priors import Prior, Shape, from_raw, on_raw, variances
from leastwise.estimators.smooth.products import Division, SmoothSums
from leastwise.formula.functions import margins_of
from leastwise.model import notes
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.moments import double_double as dd
from leastwise.moments.gram import Gram
from leastwise.passes.training import TrainingSet
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Posterior, Products, Variances
from leastwise.solvers.least_squares import Solution

_STEPS, _TOLERANCE = 200, 1e-4
_ALIASED_DF = 0.01  # A line that is not shrunk has 1 degree of freedom, or if it is aliased, none.


@dataclass(frozen=True)
class ReducedColumns:
    division: Division
    sums: SmoothSums
    gram: Gram
    """Of the ordinary columns, as is the solution."""
    solution: Solution
    priors: Sequence[Prior]
    """The first is for the ordinary columns, which are free."""

    @classmethod
    def of(cls, rows: TrainingSet, division: Division, sums: SmoothSums) -> "ReducedColumns":
        gram = division.ordinary.gram(sums.ordinary, rows.whole.row_filter.weights is not None)
        solution = solve(rows, division.ordinary, sums.ordinary, gram)
        spans = spans_of([len(term.raw) for term in division.smooths])
        priors = map(_prior_of, division.smooths, (sums.across[span, 0] for span in spans))
        free = Prior.free(dd.rounded(solution.whitener))
        return cls(division, sums, gram, solution, [free, *priors])

    @cached_property
    def products(self) -> Products:
        solution, sums, priors = self.solution, self.sums, self.priors[1:]
        gram, scores = np.eye(solution.rank), np.zeros(solution.rank)
        if priors:
            ordinary = dd.joined(solution.whitener, solution.residual_weights)
            raw = dd.rounded(self.division.ordinary.layout.coding.on_raw(ordinary))
            across = from_raw(priors, sums.across) @ raw
            among = from_raw(priors, from_raw(priors, sums.among).T)
            gram = np.block([[gram, across[:, :-1].T], [across[:, :-1], among]])
            scores = np.append(scores, across[:, -1])
        return Products(gram, scores, solution.rss, solution.n, sums.ordinary.weight)

    def likeliest(self, products: Products, strengths: Floats | None = None) -> Posterior:
        """Find the smooths' strengths, from these columns' products under any covariance."""
        if strengths is None:
            strengths = np.full(len(self._variances.pools), 0.1 * products.rows / products.weight)
        first = evidence.posterior(products, self._variances, strengths)
        return evidence.maximise(products, self._variances, first, _STEPS, _TOLERANCE)

    def coded(self, combinations: Floats) -> Floats:
        """Turn combinations of these columns, the response last, into those of the recipe's."""
        coded = on_raw(self.priors, combinations[:-1])
        coded[: len(self.gram)] += dd.rounded(self.solution.residual_weights) * combinations[-1]
        return coded[self.division.coded_order]

    def coefficients(self, residual_weights: Floats) -> Coefficients:
        division = self.division
        ordinary = Coefficients.of_solution(
            division.ordinary, self.sums.ordinary, self.gram, self.solution
        )
        whole = self.coded(residual_weights[:, None])
        return ordinary.widened(division.recipe, division.ordinary_terms, whole)

    def basis(self, products: Products, whitener: Floats) -> Basis:
        """`whitener` has combinations of these columns whose estimates are independent."""
        scores = (
            products.scores + products.gram[:, : self.solution.rank] @ self.solution.coordinates
        )
        return Basis.of(self.division.recipe, self.coded(whitener), scores @ whitener[:-1])

    def effective_df(self, found: Posterior) -> dict[str, float]:
        spans = spans_of([prior.size for prior in self.priors])[1:]
        each = zip(self.division.smooths, spans, strict=True)
        return {term.label: float(found.effective_df[span].sum()) for term, span in each}

    def require_own_lines(self, found: Posterior) -> None:
        """A fit shows by its errors that ordinary terms determine a curve's line. A draw cannot."""
        spans = spans_of([prior.size for prior in self.priors])[1:]
        for term, span in zip(self.division.smooths, spans, strict=True):
            if self._variances.fixed[span.start] and found.effective_df[span.start] < _ALIASED_DF:
                raise LeastwiseError(
                    f"the other terms determine the straight part of {term.label}, so their "
                    "estimates cannot be told from it. Leave one of them out."
                )

    @property
    def unshrunk(self) -> int:
        """How many coefficients have no penalty, or only a vague one."""
        return (
            int(np.count_nonzero(self._variances.fixed)) if self.priors[1:] else self.solution.rank
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(notes.on_aliasing(self.division.ordinary, self.solution.aliased, 1))

    @cached_property
    def _variances(self) -> Variances:
        """As in mgcv, a curve's line is not shrunk, unless an ordinary term is that line."""
        stated, division = variances(self.priors, {}), self.division
        spans = spans_of([prior.size for prior in self.priors])
        for term, prior, span in zip(division.smooths, self.priors[1:], spans[1:], strict=True):
            line = margins_of(term.variables[0])
            if prior.parts[0][0] is Shape.LINE and line not in division.recipe.formula.terms:
                stated.fixed[span.start] = evidence.VAGUE / self.sums.ordinary.weight
        return stated


def _prior_of(term: TermLayout, totals: Floats) -> Prior:
    if term.smooth is not None:
        return Prior.of(term.smooth, totals)
    assert term.surface is not None
    return Prior.of_surface(whitener(term.surface.centres), totals)
