"""What all the rows of a group have in common, such as a rat's diet or a class's school."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.frame.rows import Rows, as_numbers


@dataclass(frozen=True)
class SharedValues:
    columns: Mapping[str, Floats]
    """For each column that varies within no group, each group's number or its level's code."""

    @classmethod
    def by_grouping(cls, recipe: Recipe, rows: Rows) -> dict[str, "SharedValues"]:
        """Return them for each column that a random term groups the rows by."""
        factors = {name: one for name, one in recipe.factor_columns.items() if not one.words}
        values = {name: rows.codes(levels, name) * 1.0 for name, levels in factors.items()}
        values |= {name: as_numbers(rows.series(name)) for name in recipe.ranged_columns}
        found = {}
        for group in factors.keys() & {term.group_label for term in recipe.shrunk_factors}:
            codes, shared = rows.codes(factors[group], group), {}
            for name in (name for name in values if name != group):
                each = np.full(len(factors[group]), np.nan)
                each[codes] = values[name]
                if np.array_equal(each[codes], values[name]):
                    shared[name] = each
            found[group] = cls(shared)
        return dict(sorted(found.items()))

    def __add__(self, other: "SharedValues") -> "SharedValues":
        """A batch has NaN for the groups that it does not meet."""
        pairs = {name: (own, other.columns.get(name)) for name, own in self.columns.items()}
        return SharedValues(
            {
                name: np.fmax(a, b)
                for name, (a, b) in pairs.items()
                if b is not None and not (np.abs(a - b) > 0).any()
            }
        )
