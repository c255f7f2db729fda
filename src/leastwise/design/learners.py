"""What a formula must learn from the rows, as summaries that merge across batches."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.evaluate import Evaluator, kind_of
from leastwise.design.layout import MAX_COLUMNS, subject
from leastwise.design.levels import Level, Levels, arrange, distinct
from leastwise.design.polynomials import Polynomials
from leastwise.design.quantiles import QuantileSearch, Sketch
from leastwise.design.splines import Spline
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import BASES, FACTORS, STANDARDISERS, settings
from leastwise.formula.syntax import Call, Name, Node, quoted, spelled, walk
from leastwise.formula.terms import Formula
from leastwise.moments import double_double as dd
from leastwise.tables.source import Kind


@dataclass(frozen=True)
class SeenLevels:
    values: set[Level]
    dtype: pl.DataType
    rows: int
    name: str
    remedy: str

    def __post_init__(self) -> None:
        if len(self.values) > MAX_COLUMNS:
            raise LeastwiseError(
                f"{self.name!r} has more than {MAX_COLUMNS:,} levels, the limit on a model's "
                f"columns. {self.remedy}"
            )

    def __add__(self, other: "SeenLevels") -> "SeenLevels":
        return replace(self, values=self.values | other.values, rows=self.rows + other.rows)


@dataclass(frozen=True)
class LevelLearner:
    node: Node
    swept: bool
    """Whether `.` brought it in, so that the user may not know that it is there."""

    def summarise(self, evaluator: Evaluator) -> SeenLevels:
        source = subject(self.node)
        name = source.name if isinstance(source, Name) else spelled(source)
        remedy = (
            f"Leave it out: . - {quoted(name)}" if self.swept else "Leave it out of the formula."
        )
        labels = evaluator.labels(source)
        return SeenLevels(set(distinct(labels)), labels.dtype, len(labels), name, remedy)

    def advance(self, seen: SeenLevels) -> Levels:
        if len(seen.values) == seen.rows > 2 and self.swept:
            raise LeastwiseError(
                f"column {seen.name!r} has a different level in every row: it names the rows, and "
                f"cannot predict. {seen.remedy}"
            )
        stated = settings(self.node) if isinstance(self.node, Call) else {}
        return arrange(seen.name, seen.values, seen.dtype, stated)


@dataclass(frozen=True)
class PolynomialLearner:
    node: Call

    def summarise(self, evaluator: Evaluator) -> Polynomials:
        # Precisely on any route, because the state is learnt only once.
        precise = Evaluator(evaluator.rows, evaluator.kinds, evaluator.states, precise=True)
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
class SplineLearner:
    node: Call
    search: QuantileSearch

    @classmethod
    def start(cls, node: Call) -> "SplineLearner":
        stated = settings(node)
        knots = stated["df"] - stated.get("degree", 1) if stated["df"] else 0
        return cls(node, QuantileSearch(tuple(np.linspace(0, 1, knots + 2).tolist())))

    def summarise(self, evaluator: Evaluator) -> tuple[Sketch, ...]:
        return self.search.summarise(dd.rounded(evaluator.numbers(self.node.arguments[0])))

    def advance(self, sketches: tuple[Sketch, ...]) -> "Spline | SplineLearner":
        search = self.search.narrow(sketches)
        if not search.done:
            return SplineLearner(self.node, search)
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


Learner = LevelLearner | PolynomialLearner | SplineLearner


def learners_for(
    formula: Formula, kinds: Mapping[str, Kind], swept: Collection[str]
) -> tuple[dict[Node, Any], dict[Node, Learner]]:
    """Return the states known without any rows, and a learner for each of the others."""
    known: dict[Node, Any] = {}
    learners: dict[Node, Learner] = {}
    variables = formula.variables
    for node in variables:
        kind = kind_of(node, kinds)
        if kind is Kind.BOOLEAN:
            known[node] = Levels((False, True))
        elif kind is Kind.TEXT or (isinstance(node, Call) and node.function in FACTORS):
            learners[node] = LevelLearner(node, isinstance(node, Name) and node.name in swept)
    for root in (formula.response, *variables, *formula.offsets):
        for node in walk(root):
            if isinstance(node, Call) and node.function in (*STANDARDISERS, *BASES):
                if node.function in ("bs", "ns"):
                    learners[node] = SplineLearner.start(node)
                elif not settings(node).get("raw"):
                    learners[node] = PolynomialLearner(node)
    return known, learners


def is_ready(node: Node, waiting: Collection[Node]) -> bool:
    """A state can be learnt once those nested inside it are."""
    return not any(
        isinstance(inner, Call) and inner != node and inner in waiting for inner in walk(node)
    )
