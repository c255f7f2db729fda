"""What a fit's bootstrap resamples: whatever its options and its formula take to be independent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from leastwise.bootstrap.units import Drawing, Units
from leastwise.design.layout import TermLayout
from leastwise.errors import LeastwiseError, counted
from leastwise.formula.syntax import names_in
from leastwise.frame.level_index import LevelCounts, LevelIndex
from leastwise.frame.rows import RowFilter
from leastwise.model.model import Model
from leastwise.passes.levels import count_levels
from leastwise.passes.scan import Scan

_FEW_CLUSTERS = 30
_MOST_COPIES = 2**18  # counted rows that are drawn one by one, as if they were written out


@dataclass(frozen=True)
class Scheme:
    scan: Scan
    drawing: Drawing

    @classmethod
    def of(cls, model: Model, scan: Scan, seed: int) -> "Scheme":
        """The units are the whole table's, so that gaps in a model's columns change no draw."""
        options, counts = model.options, None
        in_order = options.errors == "HAC" or options.ar is not None
        if scan.repeated is not None and scan.table.count() > _MOST_COPIES and not in_order:
            counts, scan = scan.repeated.counts[scan.repeated.counts > 0], scan.once()
        stated = [(name,) for name in (*options.clusters, options.groups) if name is not None]
        random = [tuple(names_in(*term.group)) for term in grouping_terms(model)]
        clusters = _outermost(scan, [*stated, *random])
        if not clusters and options.time is not None:
            times = labels_of(scan, (options.time,))
            series = labels_of(scan, options.series_columns) if options.series else None
            # HAC errors allow for shocks that the series share, which only whole times keep.
            if series is None or len(series) < len(times) or options.errors == "HAC":
                return cls(scan, Drawing([_in_blocks(Units(len(times), (seed, 0), times))], counts))
            clusters = [series]
        if clusters:
            ways = [Units(len(one), (seed, way), one) for way, one in enumerate(clusters)]
            return cls(scan, Drawing(ways, counts))
        rows = Units(scan.table.count(), (seed, 0), copies=counts)
        return cls(scan, Drawing([_in_blocks(rows) if in_order else rows]))

    def __post_init__(self) -> None:
        if any(way.count <= way.block for way in self.drawing.ways):
            raise LeastwiseError(f"there is too little to resample: {self.description}.")

    @property
    def description(self) -> str:
        return " and ".join(map(_described, self.drawing.ways))

    def notes(self) -> Iterator[str]:
        first = self.drawing.ways[0]
        if first.block > 1:
            yield "Blocks keep only the correlation within them, so these intervals may run short."
        elif (
            first.labels is not None and min(way.count for way in self.drawing.ways) < _FEW_CLUSTERS
        ):
            yield (
                f"With under {_FEW_CLUSTERS} clusters, percentile intervals run too short. The "
                "jackknife, which is least squares' default with cluster=, covers better."
            )
        if len(self.drawing.ways) > 1:
            yield "Crossed groups are drawn each on their own, which errs towards wide intervals."


def grouping_terms(model: Model) -> list[TermLayout]:
    """A learnt model's shrunk factors are only predictors: another draw may choose others."""
    return [] if model.description.is_learnt else model.recipe.shrunk_factors


def labels_of(scan: Scan, names: Sequence[str]) -> LevelIndex:
    labelled = replace(scan, row_filter=RowFilter(tuple(names)), clean=False)
    counts: tuple[LevelCounts] = labelled.reduce(partial(count_levels, [names]))
    return counts[0].index(names)[0]


def is_nested(scan: Scan, inner: LevelIndex, outer: LevelIndex) -> bool:
    return len(labels_of(scan, list(dict.fromkeys([*inner.names, *outer.names])))) <= len(inner)


def _outermost(scan: Scan, groupings: Sequence[Sequence[str]]) -> list[LevelIndex]:
    """Return those that are nested in no other, with the most numerous first."""
    kept: list[LevelIndex] = []
    for one in sorted((labels_of(scan, names) for names in dict.fromkeys(groupings)), key=len):
        if not any(is_nested(scan, one, outer) for outer in kept):
            kept.append(one)
    return kept[::-1]


def _in_blocks(units: Units) -> Units:
    """The best length grows as the cube root. This one suits a correlation near a half."""
    return replace(units, block=math.ceil(1.5 * units.count ** (1 / 3)))


def _described(units: Units) -> str:
    if units.labels is None:
        what = counted(units.count if units.copies is None else int(units.copies.sum()), "row")
    else:
        what = f"{counted(units.count, 'value')} of {':'.join(units.labels.names)}"
    return what if units.block == 1 else f"{what}, in blocks of {units.block}"
