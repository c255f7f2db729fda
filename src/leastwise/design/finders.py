"""What a formula must learn from the rows, as summaries that merge across batches."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.builder import Builder
from leastwise.design.evaluate import kind_of
from leastwise.design.knots import Knots, ValueSample, usual_knots
from leastwise.design.layout import MAX_COLUMNS, subject, ways_with_many_levels
from leastwise.design.level_order import arrange
from leastwise.design.polynomials import Polynomials
from leastwise.design.smooths import Margin, Smooth, margin_values
from leastwise.design.spellings import is_factor
from leastwise.design.splines import Spline
from leastwise.design.surfaces import KNOTS, Surface
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import (
    BASES,
    STANDARDISERS,
    is_smooth,
    is_surface,
    settings,
    words_of,
)
from leastwise.formula.syntax import Call, Name, Node, Random, spelled, walk
from leastwise.formula.terms import Formula
from leastwise.frame.labels import Level, distinct, first_words, without_nan
from leastwise.frame.levels import Levels
from leastwise.frame.quantiles import QuantileSearch, QuantileSketch
from leastwise.moments import double_double as dd
from leastwise.tables.source import PLAIN_COLUMN, Kind

MAX_SHRUNK_LEVELS = 1_000_000


@dataclass(frozen=True)
class SeenLevels:
    values: set[Level]
    dtype: pl.DataType
    rows: int
    name: str
    gaps: bool
    most: int
    remedy: str
    places: int | None
    words: int

    def __post_init__(self) -> None:
        if len(self.values) > self.most:
            raise LeastwiseError(
                f"{self.name!r} has more than {self.most:,} levels, the limit on a model's "
                f"columns. {self.remedy}"
            )

    def __add__(self, other: "SeenLevels") -> "SeenLevels":
        values, gaps = self.values | other.values, self.gaps or other.gaps
        return replace(self, values=values, rows=self.rows + other.rows, gaps=gaps)

    @classmethod
    def of(
        cls, factor: Node, labels: pl.Series, builder: Builder, most: int, remedy: str
    ) -> "SeenLevels":
        source, words = subject(factor), words_of(factor)
        labels = first_words(without_nan(labels), words)
        name = source.name if isinstance(source, Name) else spelled(source)
        values = distinct(labels)
        places = builder.raw.conventions.get(name, PLAIN_COLUMN).places
        return cls(
            values, labels.dtype, len(labels), name, labels.has_nulls(), most, remedy, places, words
        )

    def arranged(self, stated: dict[str, Any]) -> Levels:
        if self.gaps and len(self.values) < 2:
            levels = Levels(tuple(self.values))
        else:
            levels = arrange(self.name, self.values, self.dtype, stated, self.places)
        levels = replace(levels, words=self.words) if self.words else levels
        return levels.with_missing_level() if self.gaps else levels


@dataclass(frozen=True)
class LevelFinder:
    node: Node
    swept: bool
    """Whether `.` brought it in, so that the user may not know that it is there."""

    @property
    def remedy(self) -> str:
        swept = f"Leave it out: . - {spelled(self.node)}"
        return swept if self.swept else "Leave it out of the formula."

    def summarise(self, builder: Builder) -> SeenLevels:
        remedy = f"{ways_with_many_levels(self.node).lstrip()} {self.remedy}"
        return SeenLevels.of(self.node, builder.labels(self.node), builder, MAX_COLUMNS, remedy)

    def advance(self, seen: SeenLevels) -> Levels:
        if len(seen.values) == seen.rows > 2 and self.swept:
            raise LeastwiseError(
                f"column {seen.name!r} has a different level in every row: it names the rows, and "
                f"cannot predict. {self.remedy}"
            )
        return seen.arranged(settings(self.node) if isinstance(self.node, Call) else {})


@dataclass(frozen=True)
class PolynomialFinder:
    node: Call

    def summarise(self, builder: Builder) -> Polynomials:
        # Precisely on any route, because the state is learnt only once.
        precise = replace(builder.evaluator, precise=True)
        values = dd.extended(precise.numbers(self.node.arguments[0]))
        return Polynomials.of(values, settings(self.node).get("degree", 1))

    def advance(self, learnt: Polynomials) -> Polynomials:
        if len(learnt.steps) < learnt.degree and self.node.function != "center":
            raise LeastwiseError(
                f"{spelled(self.node)} needs at least {learnt.degree + 1} distinct values, but the "
                f"rows used have {len(learnt.centres)}. Simplify the term or leave it out."
            )
        return learnt


@dataclass(frozen=True)
class SplineFinder:
    node: Call
    search: QuantileSearch

    @classmethod
    def start(cls, node: Call) -> "SplineFinder":
        stated = settings(node)
        knots = stated["df"] - stated.get("degree", 1) if stated["df"] else 0
        return cls(node, QuantileSearch(tuple(np.linspace(0, 1, knots + 2).tolist())))

    def summarise(self, builder: Builder) -> tuple[QuantileSketch, ...]:
        return self.search.summarise(dd.rounded(builder.evaluator.numbers(self.node.arguments[0])))

    def advance(self, sketches: tuple[QuantileSketch, ...]) -> "Spline | SplineFinder":
        search = self.search.narrow(sketches)
        if not search.done:
            return SplineFinder(self.node, search)
        low, *knots, high = search.quantiles()
        stated, natural = settings(self.node), self.node.function == "ns"
        knots = stated["knots"] or knots
        if low == high:
            raise LeastwiseError(f"{spelled(self.node)} needs values that vary; leave it out.")
        if stated["knots"] and not low < knots[0] <= knots[-1] < high:
            raise LeastwiseError(
                f"the knots of {spelled(self.node)} must lie inside the data: {low:g} to {high:g}."
            )
        return Spline(low, high, tuple(knots), stated.get("degree", 3), natural)


@dataclass(frozen=True)
class SmoothFinder:
    node: Call
    factors: tuple[bool, ...]
    """Whether each margin is taken as levels."""
    periods: tuple[float | None, ...]

    @classmethod
    def start(cls, node: Call, formula: Formula, kinds: Mapping[str, Kind]) -> "SmoothFinder":
        curves = [one for one in formula.smooths if isinstance(one, Call) and not one.arguments[1:]]
        periods = {curve.arguments[0]: settings(curve)["period"] for curve in curves}
        factors = tuple(is_factor(side, kinds) for side in node.arguments)
        if node.keywords and all(factors) and not is_surface(node):
            raise LeastwiseError(
                f"{spelled(node)} shrinks levels, so it has no {node.keywords[0][0]}; leave it out."
            )
        return cls(node, factors, tuple(map(periods.get, node.arguments)))

    def summarise(self, builder: Builder) -> tuple[SeenLevels | ValueSample, ...]:
        found: list[SeenLevels | ValueSample] = []
        for side, factor in zip(self.node.arguments, self.factors, strict=True):
            values = margin_values(builder.raw, subject(side), factor)
            if isinstance(values, pl.Series):
                found.append(
                    SeenLevels.of(side, values, builder, MAX_SHRUNK_LEVELS, "Merge some levels.")
                )
            else:
                found.append(ValueSample.of(values))
        return tuple(found)

    def advance(self, seen: tuple[SeenLevels | ValueSample, ...]) -> Smooth | Surface:
        margins: list[Margin] = []
        paired = len(seen) > 1
        for side, one, period in zip(self.node.arguments, seen, self.periods, strict=True):
            if len(one.values) + bool(one.gaps and (not paired or isinstance(one, SeenLevels))) < 2:
                if isinstance(self.node, Random):
                    raise LeastwiseError(f"{spelled(self.node)} has only one group; leave it out.")
                raise LeastwiseError(
                    f"{spelled(self.node)} needs values of {spelled(side)} that vary; leave it out."
                )
            if isinstance(one, SeenLevels):
                margins.append(one.arranged({}))
                continue
            if is_surface(self.node):
                margins.append(one.knots(KNOTS))
                continue
            count = settings(self.node)["k"] or usual_knots(one.rows, paired)
            gap = bool(one.gaps) and not paired
            margins.append(Knots.around(period, count, gap) if period else one.knots(count, gap))
        return (Surface.unplaced if is_surface(self.node) else Smooth)(tuple(margins))


Finder = LevelFinder | PolynomialFinder | SplineFinder | SmoothFinder


def finders_for(
    formula: Formula,
    kinds: Mapping[str, Kind],
    swept: Collection[str],
    filled: Collection[str] = (),
) -> tuple[dict[Node, Any], dict[Node, Finder]]:
    """Return the states known without any rows, and a finder for each of the others."""
    known: dict[Node, Any] = {}
    finders: dict[Node, Finder] = {}
    variables = [*formula.variables, *formula.slope_variables]
    for node in variables:
        if isinstance(node, Call) and is_smooth(node):
            finders[node] = SmoothFinder.start(node, formula, kinds)
        elif kind_of(node, kinds) is Kind.BOOLEAN and getattr(node, "name", None) not in filled:
            known[node] = Levels((False, True))
        elif is_factor(node, kinds):
            finders[node] = LevelFinder(node, isinstance(node, Name) and node.name in swept)
    for root in (formula.response, *variables, *formula.offsets):
        for node in walk(root):
            if isinstance(node, Call) and node.function in (*STANDARDISERS, *BASES):
                if node.function in ("bs", "ns"):
                    finders[node] = SplineFinder.start(node)
                elif not settings(node).get("raw"):
                    finders[node] = PolynomialFinder(node)
    return known, finders


def is_ready(node: Node, waiting: Collection[Node]) -> bool:
    """A state can be learnt once those nested inside it are."""
    return not any(
        isinstance(inner, Call) and inner != node and inner in waiting for inner in walk(node)
    )
