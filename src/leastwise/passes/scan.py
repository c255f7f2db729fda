"""A table seen through a recipe: passes over a model's own rows and columns."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from leastwise.design.recipe import Drift, Recipe
from leastwise.design.rows import RowFilter, Rows
from leastwise.errors import LeastwiseError
from leastwise.moments.gram import Gram
from leastwise.moments.sums import PLAIN, Moments, sum_moments
from leastwise.passes.merging import merge
from leastwise.passes.runner import Runner
from leastwise.tables.source import Batch, Table

T = TypeVar("T")

# Squares, and the low halves of their double-doubles, must fit float64.
LARGEST, SMALLEST = 1e130, 1e-130


@dataclass(frozen=True)
class RowCounts:
    """What the moments do not show: the rows that were left out, and rounding in the others."""

    incomplete: int = 0
    weightless: int = 0
    drift: Drift = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, rows: Rows, recipe: Recipe, precision: int) -> "RowCounts":
        weightless = rows.batch.frame.height - rows.incomplete - len(rows)
        return cls(rows.incomplete, weightless, recipe.drift(rows, precision > PLAIN))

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

    def after(self, counts: RowCounts) -> "Scan":
        """Return a scan for passes that follow at once on the one that gave this tally."""
        return replace(self, clean=not counts.incomplete)

    def reduce(self, function: Callable[[Rows], Any], width: int = 0, placed: bool = False) -> Any:
        """Merge a function's results over the batches that have usable rows.

        A cluster's workers are sent the function, so it must not hold on to this scan.
        """
        task = self._on_batches(function)
        return self.runner.reduce(self.table, task, max(width, self.recipe.layout.response), placed)

    def stream(self, function: Callable[[Rows], T], width: int = 0) -> Iterator[T]:
        task = self._on_batches(function)
        results = self.runner.stream(self.table, task, max(width, self.recipe.layout.response))
        return (result for result in results if result is not None)

    def moments(self, precision: int) -> tuple[Moments, RowCounts]:
        task = partial(batch_moments, self.recipe, self.row_filter, precision)
        summed: tuple[Moments, RowCounts] = self.runner.reduce(
            self.table, task, self.recipe.layout.response
        )
        return summed

    def gram(self, moments: Moments) -> Gram:
        return self.recipe.gram(moments, weighted=self.row_filter.weights is not None)

    def _on_batches(self, function: Callable[[Rows], T]) -> Callable[[Batch], T | None]:
        unchecked = frozenset(self.row_filter.required if self.clean else ())
        return partial(_on_rows, self.row_filter, unchecked, function)


def batch_moments(
    recipe: Recipe, row_filter: RowFilter, precision: int, batch: Batch
) -> tuple[Moments, RowCounts]:
    def job(rows: Rows) -> tuple[Moments, RowCounts]:
        moments = sum_moments(recipe.columns(rows, precision > PLAIN), precision)
        return in_range(recipe, moments), RowCounts.of(rows, recipe, precision)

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
    fits = moments.squares() <= LARGEST**2 * max(moments.n, 1)
    if not fits.all():
        raise out_of_range(recipe, int(fits.argmin()), f"beyond {LARGEST:g}")
    return moments


def out_of_range(recipe: Recipe, raw: int, how: str) -> LeastwiseError:
    terms = (repr(term.label) for term in recipe.layout.terms if raw in term.raw)
    name = next(terms, "the response" if raw else "the weights")
    return LeastwiseError(f"the values of {name} are {how} in size. Change the units.")


def _on_rows(
    row_filter: RowFilter, unchecked: frozenset[str], function: Callable[[Rows], T], batch: Batch
) -> T | None:
    rows = row_filter(batch, unchecked)
    return function(rows) if len(rows) else None
