"""How far rounding can move a least-squares fit, to first order: the bound behind `digits`.

Write b for the estimates, r = (-b, 1) for the residual weights, lⱼ for the norm of shifted column
j, C for the inverse of the cross-products, and sᵢ = √Cᵢᵢ. Estimate i is measured against the larger
of itself and its standard error, mᵢ = max(|bᵢ|, σsᵢ).

Summing leaves the product of columns j and k wrong by about ε lⱼ lₖ, independently of the others.
With T² = Σₖ (rₖ lₖ)² and Pᵢ² = Σⱼ (Cᵢⱼ lⱼ / sᵢ)², the relative errors are then at most

    ε T Pᵢ sᵢ / mᵢ  in an estimate,    ε Pᵢ²  in its variance,    ε T² / RSS  in the RSS.

If each column j is itself wrong by a vector of norm dⱼ, an estimate's relative error is at most

    (sᵢ Σⱼ |rⱼ| dⱼ + √RSS Σⱼ |Cᵢⱼ| dⱼ) / mᵢ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Mask

PROMISED_DIGITS = 10
# A bound must keep this clear of the promise, as it is only of the first order.
TOLERATED_ERROR = 0.9 * 10.0**-PROMISED_DIGITS


@dataclass(frozen=True)
class Sensitivity:
    """The terms of those bounds. For many fits at once, each array has a last axis more."""

    inverse: Floats
    """|Cᵢⱼ| / sᵢ."""
    in_errors: Floats
    """sᵢ / mᵢ."""
    residual_weights: Floats
    """|r|."""
    lengths: Floats
    rss: Any

    def to_sums(self, counts: Mask | None = None) -> tuple[Any, Any]:
        """Return the largest multiple of ε: in an estimate, and in anything at all.

        `counts` marks the columns whose products with each other have no rounding.
        """
        shares, squares = (self.residual_weights * self.lengths) ** 2, self.lengths[:-1] ** 2
        total, inverse = shares.sum(axis=0), self.inverse**2
        in_variances = of_inexact = np.einsum("ij...,j...->i...", inverse, squares)
        if counts is not None and counts.any() and total:
            of_inexact = inverse @ (
                squares * np.where(counts[:-1], shares[~counts].sum() / total, 1)
            )
        in_estimates = (np.sqrt(total) * self.in_errors * np.sqrt(of_inexact)).max(axis=0)
        in_rss = total / np.where(self.rss == 0, np.inf, self.rss)
        return in_estimates, np.maximum(np.maximum(in_estimates, in_variances.max(axis=0)), in_rss)

    def to_columns(self, errors: Floats) -> Any:
        """Return the largest relative error in an estimate, given each column's dⱼ."""
        through_fit = (errors * self.residual_weights).sum(axis=0)
        through_residuals = np.einsum("ij...,j...->i...", self.inverse, errors[:-1]) * self.rss**0.5
        return (self.in_errors * (through_fit + through_residuals)).max(axis=0)
