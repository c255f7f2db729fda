"""Degrees of freedom that allow for the variances having been estimated, as in R's lmerTest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, spans_of, unit_diagonal
from leastwise.model.covariance import Covariance, FTest, root_of, wald
from leastwise.model.random_effects import EstimatedVariance
from leastwise.solvers.mixed.search import Point

_ENTRIES_AT_ONCE = 2**20


@dataclass(frozen=True, kw_only=True)
class Satterthwaite(Covariance):
    """The variance along a direction d is σ²d'd. A change dΨ adds σ²s'(dΨ)s, with s = Z'V⁻¹Xd."""

    changes: Floats
    """For each independent error in the estimates of the variances, the change in Ψ."""
    scatter_changes: Floats
    """And that in log σ²."""
    remainders: Sequence[Floats]
    """For each grouping, Z'V⁻¹X as levels by effects by coordinates, or a shorter equivalent."""

    @classmethod
    def of(cls, point: Point, df: float, predicts_rows: bool, roughly: bool) -> "Satterthwaite":
        """σ² is taken as a multiple of its best value for Ψ, which has an independent error."""
        profile, levels = point.profile, point.problem.levels
        changes = point.independent_changes(roughly)
        following = -(changes * profile.seen).sum(axis=(1, 2)) / point.problem.df
        remainders = [
            _shortened(profile.remainders[0][span].reshape(*shape, -1).transpose(1, 0, 2))
            for (_, span), shape in zip(levels.spans, levels.shapes, strict=True)
        ]
        return cls(
            name="model-based",
            description="Satterthwaite's degrees of freedom",
            df=max(round(df), 1),
            variance=profile.variance,
            scatter=profile.variance if predicts_rows else None,
            changes=np.concatenate([changes, np.zeros((1, *profile.root.shape))]),
            scatter_changes=np.append(following, math.sqrt(2 / df)),
            remainders=remainders,
        )

    @property
    def spherical(self) -> bool:
        return False

    @property
    def tests_as_stated(self) -> bool:
        return True

    def of_scatter(self, multiples: Floats) -> EstimatedVariance:
        values = self.variance * multiples
        return EstimatedVariance(values, np.outer(values, self.scatter_changes))

    def of_directions(self, directions: Floats) -> EstimatedVariance:
        found = self.of_scatter(np.einsum("ij,ij->i", directions, directions))
        spans = spans_of([one.shape[1] for one in self.remainders])
        for own, remainders in zip(spans, self.remainders, strict=True):
            step = _ENTRIES_AT_ONCE // max(remainders[..., :1].size, 1) + 1
            for run in (slice(start, start + step) for start in range(0, len(directions), step)):
                along = np.tensordot(remainders, directions[run].T, 1)
                products = np.einsum("lin,ljn->nij", along, along)
                changes = np.tensordot(products, self.changes[:, own, own].T)
                found.changes[run] += self.variance * changes
        return found

    def degrees(self, directions: Floats) -> Floats:
        return self.of_directions(directions).degrees

    def test(self, directions: Floats, values: Floats, given: int = 0) -> FTest:
        """F is a mean of independent t², and gets the degrees of freedom that give it their mean.

        Those t are the principal components of the hypotheses as stated (Fai and Cornelius, 1996).
        """
        lengths = np.linalg.norm(directions, axis=1)
        f = wald(directions.T / lengths, values / lengths, given, self.floor) / self.variance
        each = self.degrees(np.linalg.svd(directions[given:], full_matrices=False)[2])
        if np.ptp(each) < 1e-6 * each.min():
            df = each.mean()
        elif each.min() <= 2:
            df = 2.0
        else:
            df = 2 + 1 / np.mean(1 / (each - 2))
        return FTest.of(f, len(each), float(df))


def _shortened(remainders: Floats) -> Floats:
    """Only sums of products over the levels are needed, and a root of those may be far smaller."""
    levels, effects, rank = remainders.shape
    if not 0 < effects * rank < levels:
        return np.ascontiguousarray(remainders)
    flat = remainders.reshape(levels, -1)
    lengths = np.linalg.norm(flat, axis=0)
    root = root_of(unit_diagonal(flat.T @ flat, lengths)) * lengths
    return np.reshape(root, (-1, effects, rank))
