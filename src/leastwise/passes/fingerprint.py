"""The one check that two sets of rows are the same: a few sums over them agree."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats, scrambled
from leastwise.design.recipe import Recipe
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.columns import Combinations
from leastwise.moments.sums import Moments
from leastwise.passes.scan import Scan


@dataclass(frozen=True)
class Fingerprint:
    """The weighted cross-products of a few probes. Fingerprints merge by addition.

    A model's probes are the constant, the response, and a jumble of all its raw columns.
    """

    n: int
    products: Floats
    scaling: Floats = field(default_factory=lambda: np.ones(0))
    """For a model's probes: the size of each raw column, by which it is divided in the jumble."""

    @staticmethod
    def probes(recipe: Recipe, scaling: Floats) -> Floats:
        """Return a model's probes, as combinations of its raw columns."""
        probes = np.zeros((len(scaling), 3))
        probes[[0, recipe.layout.response], [0, 1]] = 1.0
        probes[:, 2] = 1 + scrambled(np.arange(len(scaling))) / 2**64
        return probes / scaling[:, None]

    @classmethod
    def of_values(cls, probes: Floats, weights: Floats | None = None) -> "Fingerprint":
        weighted = probes if weights is None else probes * np.sqrt(weights)
        return cls(probes.shape[1], products_of_rows(weighted, weighted))

    @classmethod
    def of_residuals(cls, n: int, rss: float) -> "Fingerprint":
        return cls(n, np.array([[rss]]))

    @classmethod
    def of_combinations(cls, recipe: Recipe, probes: Combinations, rows: Rows) -> "Fingerprint":
        return cls.of_values(recipe.columns(rows, probes.precise).times(probes), rows.weights)

    @classmethod
    def of_moments(cls, recipe: Recipe, moments: Moments) -> "Fingerprint":
        probes = cls.probes(recipe, scaling := moments.scaling)
        return cls(moments.n, probes.T @ dd.rounded(moments.matrix()) @ probes, scaling)

    @classmethod
    def of_scan(cls, scan: Scan, scaling: Floats) -> "Fingerprint":
        probes = Combinations(cls.probes(scan.recipe, scaling), scaling)
        found = scan.total(partial(cls.of_combinations, scan.recipe, probes))
        return replace(found or cls(0, np.zeros((3, 3))), scaling=scaling)

    @classmethod
    def of_matrix(
        cls, recipe: Recipe, raw: Any, unshifted: Floats, weights: Floats, scaling: Floats
    ) -> "Fingerprint":
        """`raw` has a row for each raw column. The dense ones are yet to lose `unshifted`."""
        probes = cls.probes(recipe, scaling)
        values = probes.T @ raw - (unshifted @ probes[1 : len(unshifted) + 1])[:, None]
        return replace(cls.of_values(values, weights), scaling=scaling)

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.n + other.n, self.products + other.products)

    def agrees_with(self, other: "Fingerprint", share: float = 1e-11, more: Any = 0.0) -> bool:
        """Allow probe i to be wrong by a vector of length dᵢ = share |pᵢ| + moreᵢ.

        Then |Δ pᵢ'pⱼ| ≤ dᵢ |pⱼ| + |pᵢ| dⱼ + dᵢ dⱼ.
        """
        norms = np.sqrt(self.products.diagonal())
        leeway = share * norms + more
        allowed = np.outer(leeway, norms) + np.outer(norms + leeway, leeway)
        return other.n == self.n and bool((abs(other.products - self.products) <= allowed).all())

    def matches(self, scan: Scan) -> bool:
        try:
            other = Fingerprint.of_scan(scan, self.scaling)
        except UnseenLevel:
            return False
        # A pass rounds a computed column before shifting it, so allow for its whole size.
        shift = np.abs(scan.recipe.shift)
        shifts = shift @ self.probes(scan.recipe, self.scaling)[1 : len(shift) + 1]
        return self.agrees_with(other, more=1e-14 * shifts * np.sqrt(self.products[0, 0]))
