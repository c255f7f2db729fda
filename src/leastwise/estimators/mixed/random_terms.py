"""The search for a mixed model's variances: where it starts, and what is said of its end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, as_divisors, spans_of, unit_diagonal
from leastwise.caching import cached_property
from leastwise.design.layout import INTERCEPT, TermLayout
from leastwise.errors import listed
from leastwise.estimators.smooth.reduced import ReducedColumns
from leastwise.model.covariance import root_of
from leastwise.model.random_effects import NoVariances
from leastwise.solvers.evidence import Posterior, Products
from leastwise.solvers.mixed.profile import Problem
from leastwise.solvers.mixed.search import (
    MOST_ROUNDING,
    NotConverged,
    Point,
    also_near_zero,
    likeliest,
)

_MOST_ROUNDS = 100
_AMONG_CURVES = 1e-4  # a tolerance, as their own strengths are found no more closely
_COLLINEAR = 1e-12
_FAR_COSINE = 0.995  # between a slope and the constant: its mean is ten deviations from zero
_NOTABLE_ROUNDING = 1e-7


@dataclass(frozen=True)
class RandomTerms:
    """A recipe's random terms, in the solver's order."""

    terms: Sequence[TermLayout]
    from_solver: Floats
    """Those of the `Grouping`s, side by side."""

    @cached_property
    def spans(self) -> list[slice]:
        """Each term's place in Ψ."""
        return spans_of([len(term.effect_names) for term in self.terms])

    @cached_property
    def to_solver(self) -> Floats:
        return np.asarray(lapack.dtrtri(self.from_solver, unitdiag=True)[0])

    def search(self, problem: Problem, columns: ReducedColumns) -> tuple[Point, Posterior | None]:
        """Curves' strengths and the groups' variances take turns, until neither moves."""
        try:
            if not columns.division.smooths:
                return also_near_zero(likeliest(self._start(problem))), None
            point = self._start(replace(problem, precisions=problem.products.diagonal()[:-1] + 1))
            strengths = None
            for _ in range(_MOST_ROUNDS):
                curves = columns.likeliest(marginal_products(point, columns), strengths)
                if curves.strengths is strengths:
                    return point, curves
                strengths, ridged = curves.strengths, replace(problem, precisions=1 / curves.prior)
                point = likeliest(replace(point, problem=ridged), _AMONG_CURVES)
            raise NotConverged(point.profile.rounding)
        except np.linalg.LinAlgError:
            raise self._not_converged(math.inf) from None
        except NotConverged as failure:
            raise self._not_converged(failure.rounding) from None

    def undetermined(self, point: Point) -> list[TermLayout]:
        marks = point.undetermined() | ~point.axes.any(axis=0)
        return [term for term, own in zip(self.terms, self.spans, strict=True) if marks[own].any()]

    def effective_df(self, point: Point) -> dict[str, float]:
        root = point.profile.root
        each = (root * (point.profile.expected @ root)).sum(axis=0)
        return {
            t.label: float(each[own].sum()) for t, own in zip(self.terms, self.spans, strict=True)
        }

    def notes(self, point: Point) -> Iterator[str]:
        zeros, singular = [], []
        for term, own in zip(self.terms, self.spans, strict=True):
            sizes = point.sizes[own]
            if not sizes.any():
                zeros.append(term.label)
            elif not term.is_correlated:
                names = np.compress(sizes == 0, term.effect_names)
                zeros += [f"{name} in {term.label}" for name in names]
            elif not sizes.all():
                singular.append(term.label)
        if zeros:
            yield (
                f"The variance is estimated as zero for {listed(zeros, 30)}: chance and the other "
                "terms explain how the groups differ."
            )
        if far := [term.label for term in self.terms if self._is_far_from_zero(term, point)]:
            yield (
                f"In {listed(far)}, the groups' intercepts are taken at a slope's zero, far from "
                "the rows. There they must not correlate with the slope, so it can hardly vary. "
                "Put the slope in center(), or write | for ||."
            )
        if singular:
            yield (
                f"In {listed(singular, 30)}, one effect follows exactly from the others, as when a "
                "correlation is 1 or -1. The rows support no more than that."
            )
        if (rounding := point.profile.rounding) > _NOTABLE_ROUNDING:
            yield (
                f"Only about {int(-math.log10(rounding))} digits of the variances are right: the "
                "groups differ by far more than the rows within them."
            )

    def _is_far_from_zero(self, term: TermLayout, point: Point) -> bool:
        if term.is_correlated or term.effect_names[0] != INTERCEPT:
            return False
        own = self.to_solver[:, self.spans[self.terms.index(term)]]
        products = own.T @ point.problem.levels.totals @ own
        cosines = unit_diagonal(products, np.sqrt(products.diagonal()))[0, 1:]
        return bool((np.abs(cosines) > _FAR_COSINE).any())

    def _start(self, problem: Problem) -> Point:
        """Along each axis, the groups start by adding as much variance as the rows' own."""
        totals = problem.levels.totals / problem.rows
        lengths = np.sqrt(totals.diagonal())
        summed = root_of(unit_diagonal(totals, lengths)) * lengths
        axes, sizes, blocks = np.zeros_like(totals), np.zeros(len(totals)), []
        for term, span in zip(self.terms, self.spans, strict=True):
            singles = (slice(place, place + 1) for place in range(span.start, span.stop))
            for block in [span] if term.is_correlated else singles:
                own = self.to_solver[:, block]
                own = own / as_divisors(np.linalg.norm(summed @ own, axis=0))
                _, spreads, turns = np.linalg.svd(summed @ own)
                rank = np.count_nonzero(spreads > _COLLINEAR)
                blocks.append(slice(block.start, block.start + rank))
                axes[:, blocks[-1]], sizes[blocks[-1]] = own @ turns[:rank].T / spreads[:rank], 1.0
        if not sizes.any():
            raise NoVariances(undetermined_by_rows(self.terms))
        return Point(problem, blocks, axes, sizes)

    def _not_converged(self, rounding: float) -> NoVariances:
        labels = listed([term.label for term in self.terms], 30)
        if rounding > MOST_ROUNDING:
            return NoVariances(
                f"the variances of {labels} cannot be estimated, because the model leaves almost "
                "no scatter within the groups. If the response is the same throughout each group, "
                "fit one row for each, with no random term."
            )
        return NoVariances(
            f"the variances of {labels} did not converge. Simplify the random terms: leave out a "
            "slope, or centre it and write || for |."
        )


def undetermined_by_rows(terms: Sequence[TermLayout]) -> str:
    return (
        f"these rows do not determine the variances of {listed([term.label for term in terms])}. "
        "The usual causes are one row in each group, groups that another term repeats, and a slope "
        "that varies within no group. Leave out that term or slope. For a variance at each level "
        "of a factor, write (0 + f || g)."
    )


def marginal_products(point: Point, columns: ReducedColumns) -> Products:
    """Return the fixed columns' products, where rows correlate within their groups."""
    whole = point.profile.marginal
    return replace(
        columns.products, gram=whole[:-1, :-1], scores=whole[:-1, -1], squares=whole[-1, -1]
    )
