"""Whether some rows are still those that a model was fitted on."""

from dataclasses import dataclass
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
    """The weighted cross-products of the constant, the response, and a jumble of all columns."""

    n: int
    products: Floats
    scale: Floats
    """The size of each raw column, by which it is divided in the jumble."""

    @classmethod
    def of_moments(cls, recipe: Recipe, moments: Moments) -> "Fingerprint":
        probes = _probes(recipe, scale := moments.scale())
        return cls(moments.n, probes.T @ dd.rounded(moments.matrix()) @ probes, scale)

    @classmethod
    def of_rows(cls, scan: Scan, scale: Floats) -> "Fingerprint":
        probes = Combinations(_probes(scan.recipe, scale), scale)
        n, products = scan.reduce(partial(_products, scan.recipe, probes)) or (0, np.zeros((3, 3)))
        return cls(n, products, scale)

    @classmethod
    def of_columns(
        cls, recipe: Recipe, raw: Any, unshifted: Floats, weights: Floats, scale: Floats
    ) -> "Fingerprint":
        """`raw` has a row for each raw column. The dense ones are yet to lose `unshifted`."""
        probes = _probes(recipe, scale)
        values = probes.T @ raw - (unshifted @ probes[1 : len(unshifted) + 1])[:, None]
        return cls(len(weights), (values * weights) @ values.T, scale)

    def matches(self, scan: Scan) -> bool:
        try:
            other = Fingerprint.of_rows(scan, self.scale)
        except UnseenLevel:
            return False
        # A pass rounds a computed column before shifting it, so allow for its whole size.
        norms, shift = np.sqrt(self.products.diagonal()), np.abs(scan.recipe.shift)
        shifts = shift @ _probes(scan.recipe, self.scale)[1 : len(shift) + 1]
        leeway = 1e-11 * norms + 1e-14 * shifts * norms[0]
        allowed = np.outer(leeway, norms) + np.outer(norms + leeway, leeway)
        return other.n == self.n and bool((abs(other.products - self.products) <= allowed).all())


def _probes(recipe: Recipe, scale: Floats) -> Floats:
    probes = np.zeros((len(scale), 3))
    probes[[0, recipe.layout.response], [0, 1]] = 1.0
    probes[:, 2] = 1 + scrambled(np.arange(len(scale))) / 2**64
    return probes / scale[:, None]


def _products(recipe: Recipe, probes: Combinations, rows: Rows) -> tuple[int, Floats]:
    values = recipe.columns(rows, precise=False).times(probes)
    if rows.weights is not None:
        values *= np.sqrt(rows.weights)
    return len(rows), products_of_rows(values, values)
