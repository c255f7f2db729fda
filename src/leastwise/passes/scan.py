"""A table seen through a recipe: passes over a model's own rows and columns."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from leastwise.design.recipe import Drift, Recipe
from leastwise.design.rows import Rows, Screen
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
class Tally:
    """What the moments do not show: the rows that were left out, and rounding in the others."""

    incomplete: int = 0
    weightless: int = 0
    drift: Drift = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, rows: Rows, recipe: Recipe, precision: int) -> "Tally":
        weightless = rows.batch.frame.height - rows.incomplete - len(rows)
        return cls(rows.incomplete, weightless, recipe.drift(rows, precision > PLAIN))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(merge, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Scan:
    table: Table
    recipe: Recipe
    screen: Screen
    runner: Runner
    clean: bool = False
    """Whether an earlier pass found no gap, so that this one need not look."""

    def after(self, tally: Tally) -> "Scan":
        """Return a scan for passes that follow at once on the one that gave this tally."""
        return replace(self, clean=not tally.incomplete)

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

    def moments(self, precision: int) -> tuple[Moments, Tally]:
        task = partial(batch_moments, self.recipe, self.screen, precision)
        summed: tuple[Moments, Tally] = self.runner.reduce(
            self.table, task, self.recipe.layout.response
        )
        return summed

    def gram(self, moments: Moments) -> Gram:
        return self.recipe.gram(moments, weighted=self.screen.weights is not None)

    def _on_batches(self, function: Callable[[Rows], T]) -> Callable[[Batch], T | None]:
        unchecked = frozenset(self.screen.required if self.clean else ())
        return partial(_on_rows, self.screen, unchecked, function)


def batch_moments(
    recipe: Recipe, screen: Screen, precision: int, batch: Batch
) -> tuple[Moments, Tally]:
    def job(rows: Rows) -> tuple[Moments, Tally]:
        moments = sum_moments(recipe.columns(rows, precision > PLAIN), precision)
        return in_range(recipe, moments), Tally.of(rows, recipe, precision)

    return unscreened_first(recipe, screen, job, batch)


def unscreened_first(recipe: Recipe, screen: Screen, job: Callable[[Rows], T], batch: Batch) -> T:
    """Run a job that refuses non-finite sums, looking for NaN only if it does.

    Looking first would read every column twice, for something that is rare.
    """
    with suppress(LeastwiseError):
        return job(screen(batch, unchecked=recipe.bare))
    return job(screen(batch))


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
    screen: Screen, unchecked: frozenset[str], function: Callable[[Rows], T], batch: Batch
) -> T | None:
    rows = screen(batch, unchecked)
    return function(rows) if len(rows) else None
