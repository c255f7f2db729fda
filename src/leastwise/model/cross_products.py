"""What a fit keeps of its columns' products with each other."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.recipe import Recipe
from leastwise.model.absent import Absent
from leastwise.moments import double_double as dd
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments


class CrossProducts(Protocol):
    """They are plain, or of what absorbed factors leave, or held as the rows of a wide table."""

    @property
    def gram(self) -> Gram | Absent:
        """The products of the model's coded columns."""
        ...

    @property
    def moments(self) -> Moments | Absent:
        """Those of its raw columns, which can be coded afresh."""
        ...

    def with_intercept(self) -> tuple[Recipe, Gram] | Absent:
        """Return the products as they would be in a model with an intercept."""
        ...

    def covariances(self, columns: Indices) -> Floats:
        """Return the covariance matrix of some columns, other than the intercept."""
        ...

    def variances(self) -> Floats:
        """Return each column's variance, and lastly the response's."""
        ...


@dataclass(frozen=True)
class PlainProducts:
    recipe: Recipe
    moments: Moments
    """Of the rows used, under the user's weights alone."""
    weighted: bool

    @cached_property
    def gram(self) -> Gram:
        return self.recipe.gram(self.moments, self.weighted)

    def with_intercept(self) -> tuple[Recipe, Gram]:
        recipe = self.recipe.with_intercept()
        return recipe, recipe.gram(self.moments, self.weighted)

    def covariances(self, columns: Indices) -> Floats:
        return self._covariances[np.ix_(columns, columns)]

    def variances(self) -> Floats:
        return self._covariances.diagonal().clip(0)

    def means(self) -> Floats:
        """Return each column's mean, and lastly the response's."""
        return np.asarray(self._shifted_means[:, 0] + self.recipe.traits.shift)

    @property
    def _shifted_means(self) -> Floats:
        # The first raw column is the constant, whether or not the model fits one.
        totals = self.recipe.layout.coding.encode(self.moments.matrix()[:, :1])
        return dd.rounded(totals) / self.gram.weight

    @cached_property
    def _covariances(self) -> Floats:
        gram = self.gram
        if gram.intercept:
            return np.pad(gram.centred(), (1, 0)) / gram.weight
        return gram.centred() / gram.weight - self._shifted_means * self._shifted_means.T
