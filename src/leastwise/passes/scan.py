"""A table seen through a recipe: passes over a model's own rows and columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Drift, Recipe
from leastwise.design.request import Request
from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import names_in
from leastwise.frame.rows import RowFilter, Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Group
from leastwise.moments.gram import Gram
from leastwise.moments.sums import PLAIN, Moments, sum_moments, totals_by
from leastwise.passes.merging import merge
from leastwise.passes.outline import Extremes, Outline
from leastwise.passes.runner import Progress, Runner
from leastwise.tables.repeated import RepeatedTable
from leastwise.tables.source import Batch, Source, Table

T = TypeVar("T")

# Squares, and the low halves of their double-doubles, must fit float64.
LARGEST, SMALLEST = 1e130, 1e-130


@dataclass(frozen=True)
class RowCounts:
    """What the moments do not show: the rows left out, and the rounding and range of the others."""

    incomplete: int = 0
    weightless: int = 0
    drift: Drift = field(default_factory=dict, compare=False)
    used: int = field(default=0, compare=False)
    singletons: int = 0
    """Alone in a level of an absorbed factor."""
    outline: Outline | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        rows: Rows,
        recipe: Recipe,
        precision: int | None,
        outlined: bool,
        extremes: Sequence[Floats] = (),
    ) -> "RowCounts":
        """With no precision, rounding is not measured."""
        weightless = rows.batch.frame.height - rows.incomplete - len(rows)
        drift = {} if precision is None else recipe.drift(rows, precision > PLAIN)
        outline = Outline.of(recipe, rows, extremes) if outlined and len(rows) else None
        return cls(rows.incomplete, weightless, drift, len(rows), outline=outline)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*map(merge, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Scan:
    table: Table
    recipe: Recipe
    row_filter: RowFilter
    runner: Runner
    clean: bool = False
    """Whether an earlier pass found no gap, so that this one need not look."""
    guessed: Request | None = None
    """What was asked, if the recipe's levels are only those of the first batch."""
    outlined: bool = False
    """Whether a pass that counts the rows also outlines them, as they may not be there later."""

    @classmethod
    def of_other_rows(
        cls, source: Source, recipe: Recipe, weights: str | None, further: Iterable[str] = ()
    ) -> "Scan":
        """Read other rows than the training rows, with their response, as a recipe knows them.

        `further` columns may have gaps.
        """
        formula = recipe.formula
        names = dict.fromkeys(
            [*names_in(formula.response), *formula.predictors, *filter(None, [weights])]
        )
        table = recipe.read(source, [*names, *further])
        return cls(table, recipe, recipe.row_filter(names, weights), Runner())

    def watched_by(self, progress: Progress | None) -> "Scan":
        return replace(self, runner=replace(self.runner, progress=progress))

    def through(self, recipe: Recipe) -> "Scan":
        return replace(self, recipe=recipe, guessed=None)

    @property
    def repeated(self) -> RepeatedTable | None:
        """Its table, if the rows have counts."""
        return self.table if isinstance(self.table, RepeatedTable) else None

    def once(self) -> "Scan":
        """Return a scan that takes each row a single time, whatever its count."""
        return self if self.repeated is None else replace(self, table=self.repeated.once)

    def after(self, counts: RowCounts) -> "Scan":
        """Return a scan for passes that follow at once on the one that gave these counts."""
        return replace(self, clean=not counts.incomplete)

    def reduce(self, function: Callable[[Rows], Any], width: int = 0, placed: bool = False) -> Any:
        """Merge a function's results over the batches that have usable rows.

        A cluster's workers are sent the function, so it must not hold on to this scan.
        """
        task = self._on_batches(function)
        return self.runner.reduce(self.table, task, max(width, self.recipe.layout.response), placed)

    def total(self, function: Callable[[Rows], Any], width: int = 0) -> Any:
        """Reduce to a result of fixed size, which the order of the rows cannot change."""
        task = self._on_batches(function)
        return self.runner.total(self.table, task, max(width, self.recipe.layout.response))

    def stream(self, function: Callable[[Rows], T], width: int = 0) -> Iterator[T]:
        task = self._on_batches(function)
        results = self.runner.stream(self.table, task, max(width, self.recipe.layout.response))
        return (result for result in results if result is not None)

    def moments(self, precision: int) -> tuple[Moments, RowCounts]:
        task = partial(batch_moments, self.recipe, self.row_filter, precision, self.outlined)
        summed: tuple[Moments, RowCounts] = self.runner.total(
            self.table, task, self.recipe.layout.response
        )
        return summed

    def counted(
        self, function: Callable[[Rows], Any], precision: int | None = None
    ) -> tuple[Any, RowCounts]:
        """Make a pass in which rows keep their places, and count them on the way."""
        count = partial(
            RowCounts.of, recipe=self.recipe, precision=precision, outlined=self.outlined
        )
        task = partial(_counted, self.row_filter, count, function)
        found = self.runner.reduce(self.table, task, self.recipe.layout.response, placed=True)
        return cast(tuple[Any, RowCounts], found)

    def gram(self, moments: Moments) -> Gram:
        return self.recipe.gram(moments, weighted=self.row_filter.weights is not None)

    def _on_batches(self, function: Callable[[Rows], T]) -> Callable[[Batch], T | None]:
        unchecked = frozenset(self.row_filter.required if self.clean else ())
        return partial(_on_rows, self.row_filter, unchecked, function)


def batch_moments(
    recipe: Recipe, row_filter: RowFilter, precision: int, outlined: bool, batch: Batch
) -> tuple[Moments, RowCounts]:
    def job(rows: Rows) -> tuple[Moments, RowCounts]:
        columns, extremes = recipe.columns(rows, precision > PLAIN), Extremes()
        moments = in_range(
            recipe, sum_moments(columns, precision, extremes.note if outlined else None)
        )
        return moments, RowCounts.of(rows, recipe, precision, outlined, extremes)

    return unchecked_first(recipe, row_filter, job, batch)


def unchecked_first(
    recipe: Recipe, row_filter: RowFilter, job: Callable[[Rows], T], batch: Batch
) -> T:
    """Run a job that refuses non-finite sums, looking for NaN only if it does.

    Looking first would read every column twice, for something that is rare.
    """
    with suppress(LeastwiseError):
        return job(row_filter(batch, unchecked=recipe.bare))
    return job(row_filter(batch))


def in_range(recipe: Recipe, moments: Moments) -> Moments:
    """Refuse values whose squares float64 cannot hold."""
    fits = moments.squares <= LARGEST**2 * max(moments.n, 1)
    if not fits.all():
        raise out_of_range(recipe, int(fits.argmin()), f"beyond {LARGEST:g}")
    return moments


def refuse_underflow(scan: Scan, moments: Moments) -> None:
    """A column whose squares vanish must really be constant, and not merely in tiny units."""
    faint = (moments.squares < SMALLEST**2) & ~scan.recipe.indicators
    if faint.any():
        varying = (scan.total(partial(_sizes, scan.recipe)) > 0) & faint
        if varying.any():
            raise out_of_range(scan.recipe, int(varying.argmax()), f"below {SMALLEST:g}")


def out_of_range(recipe: Recipe, raw: int, how: str) -> LeastwiseError:
    terms = (repr(term.label) for term in recipe.layout.terms if raw in term.raw)
    name = next(terms, "the response" if raw else "the weights")
    return LeastwiseError(f"the values of {name} are {how} in size. Change the units.")


def _counted(
    row_filter: RowFilter,
    count: Callable[[Rows], RowCounts],
    job: Callable[[Rows], T],
    batch: Batch,
) -> tuple[T | None, RowCounts]:
    rows = row_filter(batch)
    return job(rows) if len(rows) else None, count(rows)


def _sizes(recipe: Recipe, rows: Rows) -> Floats:
    sizes = recipe.columns(rows, precise=False).magnitudes()
    everything = Group(np.zeros(len(rows), np.intp), 1, None, family=-1)
    return dd.rounded(totals_by(sizes, everything, PLAIN))[:, 0]


def _on_rows(
    row_filter: RowFilter, unchecked: frozenset[str], function: Callable[[Rows], T], batch: Batch
) -> T | None:
    rows = row_filter(batch, unchecked)
    return function(rows) if len(rows) else None
