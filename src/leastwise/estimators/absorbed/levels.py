"""The levels of the absorbed factors, and the rows that are alone in one."""

from dataclasses import dataclass, replace
from functools import partial

from leastwise.arrays import Indices
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.absorbed.passes import sum_codes
from leastwise.estimators.absorbed.recipe import WithoutSingletons
from leastwise.frame.level_index import LevelIndex
from leastwise.passes.levels import count_levels
from leastwise.passes.scan import RowCounts, Scan
from leastwise.passes.training import TrainingSet
from leastwise.solvers.absorbed.graph import without_singletons


@dataclass(frozen=True)
class FoundLevels:
    scan: Scan
    """Of the rows to fit."""
    indices: list[LevelIndex]
    """The widest first."""
    sizes: list[Indices]
    """The rows of each level, before any was dropped."""

    @classmethod
    def of(cls, rows: TrainingSet, recipe: Recipe, keep_singletons: bool) -> "FoundLevels":
        names = recipe.formula.absorbed
        seen = rows.first_pass(partial(count_levels, names))
        found = [one.index(own) for one, own in zip(seen, names, strict=True)]
        found.sort(key=lambda pair: -len(pair[0]))
        scan = replace(rows.scan, recipe=recipe)
        levels = cls(scan, [index for index, _ in found], [sizes for _, sizes in found])
        alone = not keep_singletons and min(sizes.min() for sizes in levels.sizes) == 1
        return levels._without_singletons(rows.counts) if alone else levels

    def _without_singletons(self, counts: RowCounts) -> "FoundLevels":
        left = [self.sizes[0] * (self.sizes[0] > 1)]
        if len(self.indices) > 1:
            sums = self.scan.after(counts).reduce(partial(sum_codes, self.indices))
            left = without_singletons(self.sizes, [one.total() for one in sums])
        if not left[0].any():
            names = " or ".join(repr(":".join(index.names)) for index in self.indices)
            raise LeastwiseError(
                f"every row is alone in its level of {names}, or is once the others are dropped, "
                "so nothing is left to fit. Absorb factors whose levels have several rows."
            )
        kept = [(index, sizes > 0) for index, sizes in zip(self.indices, left, strict=True)]
        row_filter = WithoutSingletons.of(self.scan.row_filter, kept)
        return replace(self, scan=replace(self.scan, row_filter=row_filter))
