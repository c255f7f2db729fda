"""The terms of an additive form as expressions: tables, times any numbers and their powers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.layout import subject
from leastwise.design.polynomials import Polynomials
from leastwise.design.splines import Spline
from leastwise.export.expressions import (
    Axis,
    Bumps,
    Expression,
    Literal,
    Spacing,
    Stage,
    Step,
    Table,
    call,
    chained,
    named,
    remainder,
)
from leastwise.export.variables import Variables
from leastwise.formula.functions import BASES, settings
from leastwise.formula.syntax import Call, Node, spelled
from leastwise.frame.level_index import LevelIndex, joined_labels
from leastwise.inference.terms.additive import (
    BasisSide,
    KnotSide,
    LevelSide,
    Product,
    Term,
    WeightedSurface,
)
from leastwise.inference.terms.tables import as_values_of

Factor = Expression | None
"""What a coefficient is multiplied by. None stands for 1."""


class TermWriter:
    def __init__(self, variables: Variables) -> None:
        self.variables, self.recipe = variables, variables.recipe
        self._basis, self._key = cache(self._find_basis), cache(self._find_key)
        self._level_axes: dict[object, tuple[Axis, list[int]]] = {}

    def step(self, term: Term, stage: Stage = Stage.TERM) -> Step:
        parts = [part for product in term.products for part in self.summands(product, term.label)]
        if term.surface is not None:
            parts.append(self._surface(term.surface, term.label))
        return Step(term.label, chained("+", parts) + term.constant, stage)

    def summands(self, product: Product, topic: str) -> Iterator[Expression]:
        """Yield a table for each combination of the numbers, times those numbers."""
        axes, factors, places = list[Axis](), list[Sequence[Factor]](), list[int]()
        values, shift = product.values, 0.0
        for side in product.sides:
            place = len(axes) + len(factors)
            if isinstance(side, BasisSide):
                pieces, own, polynomials = self._basis(side.node)
                if pieces is not None:
                    values = np.tensordot(polynomials, values, (2, place))
                    values = np.moveaxis(values, (0, 1), (place, place + 1))
                    axes.append(pieces)
                    place += 1
                factors.append(own)
                places.append(place)
                shift += side.shift
            else:
                axis, entries = self._axis(side)
                axes.append(axis)
                values = values.take(entries, place)
        values = np.moveaxis(values, places, range(len(places)))
        # Levels come first, so that a reader finds a level and then follows its curve.
        order = sorted(range(len(axes)), key=lambda place: axes[place].spacing is Spacing.KNOTS)
        for index in np.ndindex(*map(len, factors)):
            each = (own[place] for own, place in zip(factors, index, strict=True))
            numbers = [one for one in each if one is not None]
            coefficient: Expression = Literal(float(values[index].flat[0]))
            if axes:
                times = " × ".join(one.title for one in numbers if isinstance(one, Step))
                title = f"{topic}, for each unit of {times}" if times else topic
                ordered = tuple(axes[place] for place in order)
                coefficient = Table(title, ordered, values[index].transpose(order), topic)
            yield coefficient * (chained("*", numbers) - shift) if numbers else coefficient

    def _axis(self, side: LevelSide | KnotSide) -> tuple[Axis, list[int]]:
        """Also return which of the side's entries it has, in order."""
        if isinstance(side, LevelSide):
            if (same := (side.node, side.filled, side.words, *side.labels)) not in self._level_axes:
                self._level_axes[same] = self._level_axis(side)
            return self._level_axes[same]
        knots, count = side.knots, len(side.knots.values)
        key, keys, entries = self._key(side.node, knots.period), knots.values, [*range(count + 1)]
        if knots.period is not None:
            keys, entries = (*keys, knots.period), [*range(count), 0, count]
        return self._along(side.name, side.node, key, Spacing.KNOTS, keys), entries

    def _find_key(self, node: Node, period: float | None) -> Step:
        value = self.variables.number(node, filled=False)
        assert isinstance(value, Step)
        return (
            value if period is None else Step(f"{value.title} in cycle", remainder(value, period))
        )

    def _along(
        self, title: str, node: Node, key: Step, spacing: Spacing, keys: Sequence[float]
    ) -> Axis:
        shown = as_values_of(self.recipe, node, np.array(keys))
        labels = None if shown.dtype.is_float() else tuple(joined_labels([shown]))
        return Axis(title, key, spacing, tuple(keys), labels)

    def _level_axis(self, side: LevelSide) -> tuple[Axis, list[int]]:
        title, node, known, filled = side.name, side.node, side.known, side.filled
        entries = [place for place in range(len(known) + 2) if place != side.gap_level]
        labels = [side.labels[place] for place in entries[:-2]]
        if isinstance(known, LevelIndex) and isinstance(node, Call):
            mark = _mark_between(known.columns)
            key = self.variables.joined_labels(node.arguments, mark, filled)
            keys = joined_labels(known.columns, mark).to_list()
        else:
            key, keys = self.variables.level_key(node, labels, side.words, filled)
        plain = all(
            label in (own, str(own).removesuffix(".0"))
            for label, own in zip(labels, keys, strict=True)
        )
        step = key if isinstance(key, Step) else Step(f"{title} level", key)
        return Axis(
            title, step, Spacing.LEVELS, tuple(keys), None if plain else tuple(labels)
        ), entries

    def _find_basis(self, node: Node) -> tuple[Axis | None, Sequence[Factor], Floats]:
        """A spline is a polynomial on each piece. Its array is of pieces, powers and columns."""
        if not (isinstance(node, Call) and node.function in BASES):
            return None, [self.variables.number(node, filled=True)], np.empty(0)
        value, state = self.variables.number(subject(node), True), self.recipe.states.get(node)
        assert isinstance(value, Step)
        if isinstance(state, Polynomials):
            return None, _orthogonal(spelled(node), value, state), np.empty(0)
        if not isinstance(state, Spline):
            return None, _powers(value, settings(node)["degree"]), np.empty(0)
        starts, origins, polynomials = state.pieces()
        axis = self._along(f"{value.title} from", subject(node), value, Spacing.PIECES, starts)
        origin = Table("origin", (axis,), np.append(origins, np.nan), spelled(node))
        distance = Step(f"{value.title} less origin", value - origin)
        with_null = np.concatenate([polynomials, polynomials[:1] * np.nan])
        return axis, [None, *_powers(distance, state.degree)], with_null

    def _surface(self, weighted: WeightedSurface, topic: str) -> Expression:
        coordinates = list[Step]()
        for product in weighted.coordinates:
            [table] = self.summands(product, topic)
            assert isinstance(table, Table)
            title = f"coordinate {len(coordinates) + 1}"
            coordinates.append(Step(title, replace(table, title=title)))
        position = []
        for axis, weights in enumerate(weighted.surface.metric.T.tolist(), 1):
            parts = [weight * one for weight, one in zip(weights, coordinates, strict=True)]
            position.append(Step(f"position {axis}", chained("+", parts)))
        return Bumps(tuple(position), weighted.surface.centres, weighted.weights, topic)


def _powers(value: Step, degree: int) -> list[Factor]:
    higher = (
        Step(f"{value.title}^{by}", call("whole_power", value, by)) for by in range(2, degree + 1)
    )
    return [value, *higher]


def _orthogonal(title: str, value: Step, state: Polynomials) -> list[Factor]:
    """By the recurrence of three terms."""
    centred = named(f"{value.title} less origin", value - state.origin)
    columns: list[Expression] = [Literal(state.count**-0.5)]
    for place, (centre, step) in enumerate(zip(state.centres, state.steps, strict=False)):
        following = (centred - centre) * columns[-1]
        if place:
            following = following - state.steps[place - 1] * columns[-2]
        columns.append(Step(f"{title}[{place + 1}]", following / step))
    return list(columns[1:])


def _mark_between(columns: Sequence[pl.Series]) -> str:
    """Return a mark that no label holds, so that joined labels are as distinct as their parts."""
    used = set("".join(joined_labels(columns, "")))
    return next(
        mark
        for mark in map(chr, range(ord("|"), 0xD800))
        if mark.isprintable() and mark not in used
    )
