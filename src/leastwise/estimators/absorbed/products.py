"""The cross-products of what absorbed factors leave of the columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.model.absent import Absent
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import DoubleDouble
from leastwise.moments.gram import Gram, Traits

NO_MOMENTS = Absent(
    "is not available with absorbed factors. Write them as terms, as + C(firm), if they have few "
    "enough levels."
)


@dataclass(frozen=True, kw_only=True)
class WithinGram(Gram):
    """Of what absorbed factors leave. Aliasing is still judged against the stored columns."""

    stored_norms: Floats

    def norms(self) -> Floats:
        return self.stored_norms

    def take(self, columns: Indices) -> Self:
        return replace(super().take(columns), stored_norms=self.stored_norms[columns])

    def with_intercept(self) -> Self:
        """Put the constant first. It has nothing in common with what the factors leave."""
        values = dd.zeros((len(self) + 1,) * 2, isinstance(self.values, DoubleDouble))
        values[0, :1], values[1:, 1:] = self.weight, self.values
        traits = Traits(*(np.append(np.zeros(1, x.dtype), x) for x in vars(self.traits).values()))
        norms = np.append(self.weight**0.5, self.stored_norms)
        return replace(self, values=values, traits=traits, intercept=True, stored_norms=norms)


@dataclass(frozen=True)
class WithinProducts:
    recipe: Recipe
    gram: WithinGram
    moments: Absent = NO_MOMENTS

    def with_intercept(self) -> tuple[Recipe, Gram]:
        return self.recipe.plain, self.gram.with_intercept()

    def covariances(self, columns: Indices) -> Floats:
        return self.gram.centred()[np.ix_(columns, columns)] / self.gram.weight

    def variances(self) -> Floats:
        return np.asarray(self.gram.centred().diagonal().clip(0) / self.gram.weight)
