"""A sum of smooths on rows that are in memory, to which terms can be added and from which taken."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrmm, strmm

from leastwise.arrays import Floats, Indices, spans_of
from leastwise.caching import cached_property
from leastwise.design.smooths import Smooth
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.priors import (
    Prior,
    Shape,
    from_raw,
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
    eliminated: bool = False
    """Whether it is the one factor whose many levels stay out of every square matrix."""

    @classmethod
    def of(
        cls,
        variables: tuple[Variable, ...],
        smooth: Smooth,
        groups: Sequence[Group],
        weights: Floats,
    ) -> "Block":
        prior = Prior.of(smooth, Packed.of_groups(groups).totals(weights))
        return cls(variables, smooth, groups, prior)

    def values(self, coefficients: Floats) -> Floats:
        """Return the term's value at each of its knots or levels."""
        return np.asarray(self.prior.on_raw(coefficients)[self.smooth.raw_order])

    def part(self, coefficients: Floats) -> Floats:
        return Packed.of_groups(self.groups).times(self.prior.on_raw(coefficients))

    @cached_property
    def dense(self) -> Floats:
        """A row for each coefficient, in single precision. It is for short tables."""
        return self.prior.from_raw(Packed.of_groups(self.groups).as_dense()).astype(np.float32)


@dataclass(frozen=True)
class Additive:
    blocks: Sequence[Block]
    weights: Floats
    gram: Floats
    """Of the priors' coefficients. An eliminated block is the last, and has rows but no columns."""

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

    @cached_property
    def eliminated(self) -> Block | None:
        return self.blocks[-1] if self.blocks[-1].eliminated else None

    @cached_property
    def _square(self) -> Sequence[Block]:
        return self.blocks[:-1] if self.eliminated else self.blocks

    def plus(self, blocks: Sequence[Block]) -> "Additive":
        if last := next((block for block in blocks if block.eliminated), None):
            model = self.plus([block for block in blocks if block is not last])
            gram = np.vstack([model.gram, model._across([last])])
            return Additive([*model.blocks, last], self.weights, gram)
        if not blocks:
            return self
        added, priors = _side_by_side(blocks), [block.prior for block in blocks]
        among = cross_products(added.scaled(self.weights), added, symmetric=True)
        own, width = from_raw(priors, from_raw(priors, among).T), self.gram.shape[1]
        square, levels = np.hsplit(self._across(blocks), [width])
        gram = np.block(
            [[self.gram[:width], square.T], [square, own], [self.gram[width:], levels.T]]
        )
        count = len(self._square)
        return Additive([*self._square, *blocks, *self.blocks[count:]], self.weights, gram)

    def _across(self, blocks: Sequence[Block]) -> Floats:
        products = cross_products(_side_by_side(blocks).scaled(self.weights), self.columns)
        return from_raw([block.prior for block in blocks], from_raw(self.priors, products.T).T)

    def without(self, gone: Collection[Block]) -> "Additive":
        stays = [block not in gone for block in self.blocks]
        kept = np.flatnonzero(np.repeat(stays, [prior.size for prior in self.priors]))
        blocks = [block for block, stay in zip(self.blocks, stays, strict=True) if stay]
        gram = self.gram.take(kept, 0).take(kept[kept < self.gram.shape[1]], 1)
        return Additive(blocks, self.weights, gram)

    def scores(self, response: Floats) -> Floats:
        return from_raw(self.priors, self.columns.totals(self.weights * response))

    def products(self, response: Floats) -> Products:
        squares = float(self.weights @ response**2)
        scores, levels = self.scores(response), self.gram[self.gram.shape[1] :, 0]
        return Products(self.gram, scores, squares, len(response), self.gram[0, 0], levels)

    def fitted(self, coefficients: Floats) -> Floats:
        return self.columns.times(on_raw(self.priors, coefficients))

    def leverages(self, found: Posterior, exact: Indices | None = None) -> Floats:
        """Among many rows each matters little, and all but the `exact` ones get the average."""
        rows, width = len(self.weights), self.gram.shape[1]
        few = rows * len(found.active) ** 2 <= constants.EXACT_LEVERAGE_PRODUCTS
        if few and rows <= constants.EXACT_LEVERAGE_ROWS:
            leverages = _squares(self._whitened(found, self._dense, slice(None)))
        else:
            leverages = np.full(rows, found.effective_df[:width].sum() / rows)
            if exact is not None and len(exact):
                leverages[exact] = _squares(self._whitened(found, self._dense_in(exact), exact))
        if self.eliminated:
            leverages += self.weights * self.eliminated.groups[0].times(1 / found.pivots)
        return leverages.clip(max=0.999)

    def hat_root(self, found: Posterior, rows: Indices) -> Floats:
        """Return A, such that AA' is the hat matrix among some rows."""
        root = self._whitened(found, self._dense_in(rows), rows)
        if self.eliminated is None:
            return root
        levels = self.eliminated.groups[0].take(rows)
        own = np.sqrt(self.weights[rows] * levels.times(1 / found.pivots))
        return np.hstack([root, own[:, None] * (levels.codes[:, None] == np.unique(levels.codes))])

    def _whitened(self, found: Posterior, dense: Floats, rows: Indices | slice) -> Floats:
        """The same, without the part that each row's own eliminated level has."""
        columns = dense.take(found.active, 0).T
        if self.eliminated:
            levels = self.eliminated.groups[0].take(rows)
            known = 1.0 if levels.values is None else np.asarray(levels.values)[:, None]
            columns -= found.shares[levels.codes] * known
        times = strmm if dense.dtype == np.float32 else dtrmm
        whitened = times(1.0, found.root, columns, side=1, overwrite_b=True)
        whitened *= np.sqrt(self.weights[rows])[:, None]
        return np.asarray(whitened)

    def _dense_in(self, rows: Indices) -> Floats:
        raw = _side_by_side(self._square).take(rows).as_dense()
        return from_raw(self.priors[: len(self._square)], raw)

    @cached_property
    def _dense(self) -> Floats:
        return np.concatenate([block.dense for block in self._square])


def left_out(root: Floats, residuals: Floats, rounding: float = 1e-13) -> Floats:
    """Return (I - AA')⁻¹ r: some rows' misses when they are all left out, if AA' is their hat.

    `rounding` is how far a leverage may pass 1 for want of digits.
    """
    by_rows = len(root) <= root.shape[1]
    system = -(root @ root.T if by_rows else root.T @ root)
    system[np.diag_indices_from(system)] += 1 + rounding
    if by_rows:
        return np.asarray(np.linalg.solve(system, residuals))
    return np.asarray(residuals + root @ np.linalg.solve(system, residuals @ root))


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows), np.float64)


def _side_by_side(blocks: Sequence[Block]) -> Packed:
    return Packed.of_groups([group for block in blocks for group in block.groups])
