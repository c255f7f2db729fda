"""The levels of the absorbed factors, and the rows that are alone in one."""

from dataclasses import dataclass, replace
from functools import partial

from leastwise.arrays import Indices
from leastwise.design.absorbed import WithoutSingletons
from leastwise.errors import LeastwiseError
from leastwise.frame.level_index import LevelIndex
from leastwise.passes.absorbed import count_rows, sum_codes
from leastwise.passes.scan import RowCounts, Scan
from leastwise.solvers.absorbed.graph import without_singletons


@dataclass(frozen=True)
class FoundLevels:
    scan: Scan
    """Of the rows to fit."""
    indices: list[LevelIndex]
    """The widest first."""
    sizes: list[Indices]
    """The rows of each level, before any was dropped."""
    counts: RowCounts

    @classmethod
    def of(cls, scan: Scan, keep_singletons: bool) -> "FoundLevels":
        names = scan.recipe.formula.absorbed
        task = partial(count_rows, scan.row_filter, names)
        counts, seen = scan.runner.reduce(scan.table, task) or (RowCounts(), None)
        if seen is None:
            raise LeastwiseError("one fold holds every usable row. Use other folds.")
        found = [one.index(own) for one, own in zip(seen, names, strict=True)]
        found.sort(key=lambda pair: -len(pair[0]))
        levels = cls(scan, [index for index, _ in found], [sizes for _, sizes in found], counts)
        alone = not keep_singletons and min(sizes.min() for sizes in levels.sizes) == 1
        return levels._without_singletons() if alone else levels

    def _without_singletons(self) -> "FoundLevels":
        left = [self.sizes[0] * (self.sizes[0] > 1)]
        if len(self.indices) > 1:
            sums = self.scan.after(self.counts).reduce(partial(sum_codes, self.indices))
            left = without_singletons(self.sizes, [one.total() for one in sums])
        if not left[0].any():
            names = " or ".join(repr(":".join(index.names)) for index in self.indices)
            raise LeastwiseError(
                f"every row is alone in its level of {names}, or is once the others are dropped, "
                "so nothing is left to fit. Absorb factors whose levels have several rows."
            )
        kept = [(index, sizes > 0) for index, sizes in zip(self.indices, left, strict=True)]
        return replace(
            self,
            scan=replace(self.scan, row_filter=WithoutSingletons.of(self.scan.row_filter, kept)),
            counts=replace(self.counts, singletons=int(self.sizes[0].sum() - left[0].sum())),
        )
