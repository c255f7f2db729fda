"""The coefficients' value on any rows, and whether the training data determine it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import names_in
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Combinations


@dataclass(frozen=True)
class Predictor:
    recipe: Recipe
    residual_weights: Combinations
    relations: Combinations | None
    """Combinations that were zero in every training row. A row that breaks one is undetermined."""
    leeway: Floats
    """How far each relation may be broken by the rounding of the data alone."""
    resolution: float
    unseen: Indices | None
    """Raw indicators that no training row filled."""

    @property
    def always_determined(self) -> bool:
        return self.relations is None and self.unseen is None

    def columns(self, rows: Rows, response: bool = True) -> Columns:
        return self.recipe.columns(rows, self.residual_weights.precise, response)

    def residuals(self, columns: Columns) -> Floats:
        """Return the response less its prediction; NaN where that is not determined."""
        residuals: Floats = columns.times(self.residual_weights)[0]
        if not self.always_determined:
            residuals[self.undetermined(columns)] = np.nan
        return residuals

    def predictions(self, rows: Rows) -> Floats:
        """On the model's scale; NaN where they are not determined."""
        return 0.0 - self.residuals(self.columns(rows, response=False))

    def undetermined(self, columns: Columns) -> Mask:
        broken: Any = np.zeros(len(columns), np.bool_)
        if self.relations is not None:
            sizes = replace(
                self.relations, coefficients=abs(dd.rounded(self.relations.coefficients))
            )
            allowed = self.leeway[:, None] + self.resolution * columns.magnitudes().times(sizes)
            broken = (np.abs(columns.times(self.relations)) > allowed).any(axis=0)
        if self.unseen is not None:
            broken |= columns.fills(self.unseen, len(self.residual_weights.scaling))
        return np.asarray(broken)

    def pruned(self) -> "Predictor":
        """Leave out the terms whose coefficients are all zero, so that their gaps do no harm."""
        terms = self.recipe.layout.terms
        used = dd.rounded(self.residual_weights.coefficients)[:, 0] != 0
        if self.relations is not None:
            used |= dd.rounded(self.relations.coefficients).any(axis=1)
        before = np.append(0, used.cumsum()).tolist()
        kept = [i for i, term in enumerate(terms) if before[term.raw.stop] > before[term.raw.start]]
        return self if len(kept) == len(terms) else self.only(kept)

    def taking_unseen(self, how: str, counts: Callable[[], Mapping[str, Floats]] = dict) -> Self:
        return replace(self, recipe=self.recipe.taking_unseen(how, counts))

    def using(self, names: Collection[str]) -> "Predictor":
        """Leave out, where it can, the terms that stay the same as some columns change."""
        if not self.always_determined or self.recipe.formula.absorbed:
            return self
        terms, changed = enumerate(self.recipe.formula.terms), set(names)
        return self.only([place for place, term in terms if changed.intersection(names_in(*term))])

    def only(self, kept: Sequence[int]) -> "Predictor":
        """Return the predictor of some terms, with their coefficients as they are."""
        raw = self.recipe.raw_columns_of(kept)

        def taken(whole: Combinations) -> Combinations:
            return Combinations(whole.coefficients[raw], whole.scaling[raw])

        return replace(
            self,
            recipe=self.recipe.only(kept),
            residual_weights=taken(self.residual_weights),
            relations=self.relations and taken(self.relations),
            unseen=None if self.unseen is None else np.flatnonzero(np.isin(raw, self.unseen)),
        )
