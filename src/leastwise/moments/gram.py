"""The cross-products of a model's own columns, with what is known of their accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import DoubleDouble, Real


@dataclass(frozen=True)
class Mixture:
    """Coded columns that each combine several raw ones, as sum and cumulative codings do."""

    coded: Indices
    raw: Indices
    matrix: Floats


@dataclass(frozen=True)
class Coding:
    """The linear map from raw columns to a model's columns, the response last."""

    raw_width: int
    picks: Indices
    """The raw column that each coded one is, unless a mixture makes it."""
    mixtures: Sequence[Mixture] = ()

    def encode(self, raw: Real) -> Real:
        """Map a matrix with a row for each raw column to one with a row for each coded column."""
        coded: Any = raw[self.picks]
        for mixture in self.mixtures:
            coded[mixture.coded] = dd.matmul(mixture.matrix.T, raw[mixture.raw])
        return cast(Real, coded)

    def encode_squares(self, raw: Floats) -> Floats:
        """Do the same for sums of squares. The raw columns of a mixture share no row."""
        coded = raw[self.picks]
        for mixture in self.mixtures:
            coded[mixture.coded] = mixture.matrix.T**2 @ raw[mixture.raw]
        return coded

    def on_raw(self, coefficients: Real) -> Real:
        """Return coefficients of the raw columns that give the same values as these."""
        precise = isinstance(coefficients, DoubleDouble)
        raw = dd.zeros((self.raw_width, coefficients.shape[1]), precise)
        raw[self.picks] = coefficients
        for mixture in self.mixtures:
            raw[mixture.raw] = dd.matmul(mixture.matrix, coefficients[mixture.coded])
        return cast(Real, raw)


@dataclass(frozen=True)
class Traits:
    """What the data say about each column's own accuracy."""

    shift: Floats
    resolution: Floats
    """The relative rounding of the stored data, within which a column counts as aliased."""
    whole: Mask
    """Unweighted indicators, whose products with each other are exact counts."""
    computed: Mask
    """Sums, products, times and long integers, which only the plain route rounds."""
    rounded: Mask
    """Results of other functions, rounded to float64 on any route."""
    drift: Floats
    """The norm of the error that builds up over an expression's steps, where it was measured."""

    def take(self, columns: Indices) -> "Traits":
        return Traits(*(values[columns] for values in vars(self).values()))


@dataclass(frozen=True)
class Gram:
    """[X y]'W[X y] of the shifted columns. Only a model with an intercept, first, is shifted."""

    values: Real
    traits: Traits
    intercept: bool
    n: int
    weight: float
    log_weights: float
    precision: int
    rounding: float
    weighted: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, columns: Indices) -> Self:
        """Return a subset of the columns, which must keep the intercept first and y last."""
        values = self.values[np.ix_(columns, columns)]
        return replace(self, values=values, traits=self.traits.take(columns))

    def with_drift(self, drift: Floats) -> "Gram":
        return replace(self, traits=replace(self.traits, drift=drift))

    @cached_property
    def lengths(self) -> Floats:
        """The shifted columns' norms."""
        return np.asarray(np.sqrt(np.maximum(dd.rounded(self.values).diagonal(), 0.0)))

    @cached_property
    def norms(self) -> Floats:
        """The columns' norms before they were shifted."""
        values, shift = dd.rounded(self.values), self.traits.shift
        squares = values.diagonal() + shift * (2 * values[0] + shift * values[0, 0])
        return np.asarray(np.sqrt(np.maximum(squares, 0.0)))

    def times(self, combinations: Real) -> Real:
        """Return the columns' products with some combinations of them."""
        scaling = dd.power_of_two_above(self.lengths)[:, None]
        unit = dd.rescaled(self.values, 1 / (scaling * scaling.T))
        return dd.rescaled(dd.matmul(unit, dd.rescaled(combinations, scaling)), scaling)

    def inner(self, left: Real, right: Real) -> Floats:
        """Return the inner products between two sets of combinations of the columns."""
        scaling = dd.power_of_two_above(self.lengths)[:, None]
        half = dd.rescaled(self.times(right), 1 / scaling)
        return dd.rounded(dd.matmul(dd.rescaled(left, scaling).T, half))

    def squares(self, combinations: Real) -> Floats:
        """Return the sum of squares of each combination of the columns."""
        terms = self.times(combinations) * combinations
        total = dd.matmul(np.ones((1, len(self))), terms)
        return np.asarray(np.maximum(dd.rounded(total)[0], 0.0))

    def blurs(self, combination: Real, square: float, digits: int) -> bool:
        """Tell whether a combination r cancels so far that its sum of squares has fewer digits.

        That sum is wrong by about ε Σ (rⱼ lⱼ)², where lⱼ are the columns' lengths.
        """
        terms = dd.rounded(combination)[:, 0] * self.lengths
        return bool(square * 10.0**-digits < self.rounding * (terms @ terms))

    def with_best_intercept(self, slopes: Floats) -> Floats:
        """Turn rows of slopes into combinations, in columns, that give residuals of mean zero."""
        combinations = np.vstack([-slopes.T, np.ones(len(slopes))])
        if not self.intercept:
            return combinations
        means = dd.rounded(self.values[0, 1:] / self.values[0, :1])
        return np.vstack([-means @ combinations, combinations])

    def centred(self) -> Floats:
        """Return the cross-products of the other columns with the intercept projected out."""
        if not self.intercept:
            return dd.rounded(self.values)
        sums = self.values[1:, :1]
        centred = dd.rounded(self.values[1:, 1:] - sums * (sums / self.values[0, 0:1]).T)
        # A column that is constant to within its own rounding must not be scaled up into noise.
        noise = 4 * self.rounding * dd.rounded(self.values).diagonal()
        floor = noise + (self.traits.resolution * self.norms) ** 2
        varies = centred.diagonal() > floor[1:]
        return np.where(np.outer(varies, varies), centred, 0.0)
