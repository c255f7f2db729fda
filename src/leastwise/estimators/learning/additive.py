"""A sum of smooths on rows that are in memory, to which terms can be added and from which taken."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import strmm

from leastwise.arrays import Floats, spans_of
from leastwise.caching import cached_property
from leastwise.design.smooths import Smooth
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.priors import (
    Prior,
    Shape,
    from_raw,
    margin_prior,
    on_raw,
    variances,
)
from leastwise.moments.columns import Group
from leastwise.moments.packed import Packed
from leastwise.solvers.evidence import Posterior, Products, Variances
from leastwise.solvers.sparse_products import cross_products


@dataclass(frozen=True, eq=False)
class Block:
    """One term, with its columns. The constant has no variables."""

    variables: tuple[Variable, ...]
    smooth: Smooth
    groups: Sequence[Group]
    prior: Prior
    strengths: tuple[float, ...] = ()
    """A first guess, if there is one."""

    @classmethod
    def of(
        cls,
        variables: tuple[Variable, ...],
        smooth: Smooth,
        groups: Sequence[Group],
        weights: Floats,
    ) -> "Block":
        if smooth.is_factor and groups[0].values is not None:
            # Rows that have no level get the constant alone. Unless the levels are centred, even
            # one such row would set it, and every new level would be given that row's target.
            prior = margin_prior(smooth.margins[0], np.ones(smooth.width))
        else:
            prior = Prior.of(smooth, Packed.of_groups(groups).totals(weights))
        return cls(variables, smooth, groups, prior)

    @cached_property
    def dense(self) -> Floats:
        """A row for each coefficient, in single precision. It is for short tables."""
        return self.prior.from_raw(Packed.of_groups(self.groups).as_dense()).astype(np.float32)


@dataclass(frozen=True)
class Additive:
    blocks: Sequence[Block]
    weights: Floats
    gram: Floats
    """Of the priors' coefficients."""

    @classmethod
    def constant(cls, weights: Floats) -> "Additive":
        ones = Group(np.zeros(len(weights), np.intp), 1, None, 0)
        block = Block((), Smooth(()), [ones], Prior.free(np.ones((1, 1))))
        return cls([block], weights, np.array([[weights.sum()]]))

    @cached_property
    def priors(self) -> list[Prior]:
        return [block.prior for block in self.blocks]

    @cached_property
    def columns(self) -> Packed:
        return _side_by_side(self.blocks)

    @cached_property
    def spans(self) -> list[slice]:
        return spans_of([prior.size for prior in self.priors])

    @cached_property
    def variances(self) -> Variances:
        return variances(self.priors, constants.POOLING)

    @property
    def is_straight(self) -> bool:
        bent = (Shape.SMOOTH, Shape.ROUGH, Shape.PAIR)
        return not any(shape in bent for prior in self.priors for shape, _ in prior.parts)

    def plus(self, blocks: Sequence[Block]) -> "Additive":
        if not blocks:
            return self
        added, priors = _side_by_side(blocks), [block.prior for block in blocks]
        weighted = added.scaled(self.weights)
        across = from_raw(priors, from_raw(self.priors, cross_products(weighted, self.columns).T).T)
        own = from_raw(priors, from_raw(priors, cross_products(weighted, added, symmetric=True)).T)
        gram = np.block([[self.gram, across.T], [across, own]])
        return Additive([*self.blocks, *blocks], self.weights, gram)

    def without(self, gone: Collection[Block]) -> "Additive":
        stays = [block not in gone for block in self.blocks]
        kept = np.flatnonzero(np.repeat(stays, [prior.size for prior in self.priors]))
        blocks = [block for block, stay in zip(self.blocks, stays, strict=True) if stay]
        return Additive(blocks, self.weights, self.gram.take(kept, 0).take(kept, 1))

    def scores(self, response: Floats) -> Floats:
        return from_raw(self.priors, self.columns.totals(self.weights * response))

    def products(self, response: Floats) -> Products:
        squares = float(self.weights @ response**2)
        return Products(self.gram, self.scores(response), squares, len(response), self.gram[0, 0])

    def fitted(self, coefficients: Floats) -> Floats:
        return self.columns.times(on_raw(self.priors, coefficients))

    def leverages(self, found: Posterior) -> Floats:
        """Among many rows each matters little, and they all get the average."""
        rows = len(self.weights)
        if (
            rows * len(found.active) ** 2 > constants.EXACT_LEVERAGE_PRODUCTS
            or rows > constants.EXACT_LEVERAGE_ROWS
        ):
            return np.full(rows, found.effective_df.sum() / rows)
        columns = self._dense.take(found.active, 0).T
        whitened = strmm(1.0, found.root.astype(np.float32), columns, side=1, overwrite_b=True)
        leverages: Floats = self.weights * np.einsum("ij,ij->i", whitened, whitened)
        return leverages.clip(max=0.999)

    @cached_property
    def _dense(self) -> Floats:
        return np.concatenate([block.dense for block in self.blocks])


def _side_by_side(blocks: Sequence[Block]) -> Packed:
    return Packed.of_groups([group for block in blocks for group in block.groups])
