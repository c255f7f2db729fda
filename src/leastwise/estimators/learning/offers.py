"""The variables on offer: each column, the parts of a date, and the first words of a text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.evaluate import Evaluator
from leastwise.design.smooths import margin_values
from leastwise.design.spellings import is_factor
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.labels import (
    Counts,
    counts_of,
    labels_of,
    levels_of,
    room_for,
    taken,
)
from leastwise.estimators.learning.numeric_labels import likely_labels
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.functions import WORD
from leastwise.formula.syntax import Call, Constant, Name, Node, names_in
from leastwise.frame.ranks import explained_by
from leastwise.frame.rows import Rows
from leastwise.tables.source import Conventions, Kind

# A text with so many labels is also offered by its first words, if those are so much fewer.
_MANY_LABELS, _MOST_WORDS, _FEWER = 12, 2, 2 / 3


@dataclass(frozen=True)
class Offers:
    drawn: DrawnRows

    @cached_property
    def evaluator(self) -> Evaluator:
        recipe = self.drawn.training.whole.recipe
        return Evaluator(self.drawn.rows, recipe.kinds, recipe.conventions, {}, precise=False)

    def of_columns(self, columns: Sequence[Node], whole: frozenset[str]) -> list[Variable]:
        """Return those that vary, and are not an earlier one in other units.

        The `whole` columns are not split into words.
        """
        nodes: dict[Node, int] = {}
        for place, column in enumerate(columns):
            nodes |= dict.fromkeys([column, *self._date_parts(column)], place)
        for place, column in enumerate(columns):
            if isinstance(column, Name) and column.name not in whole:
                nodes |= dict.fromkeys(self._words(column), place)
        found: dict[object, Variable] = {}
        for variable in self._variables(nodes):
            found.setdefault(_pattern(variable), variable)
        return list(found.values())

    def of_numeric_labels(
        self, variables: Sequence[Variable], stated: frozenset[str]
    ) -> list[Variable]:
        """Return, as factors, the whole numbers among some variables that may only name things."""
        kinds = self.evaluator.kinds
        unstated = {Name(name) for name in kinds.keys() - stated if kinds[name] is Kind.NUMBER}
        doubtful = [one for one in variables if one.levels is None and one.source in unstated]
        among = with_room(variables, constants.MOST_LEVELS)
        found = likely_labels(among, doubtful, self.drawn.target, self.drawn.weights)
        return self._variables({Call("C", (one.node,)): one.place for one in found})

    def _variables(self, places: Mapping[Node, int]) -> list[Variable]:
        kinds = self.evaluator.kinds
        labels = {n: labels_of(self.evaluator, n) for n in places if is_factor(n, kinds)}
        counts = {node: counts_of(own) for node, own in labels.items()}
        # A sample that has a rare label may lack others, or have too few of their rows.
        unsure = [
            n for n in counts if min(counts[n].values(), default=0) < constants.FEWEST_IN_LEVEL
        ]
        if unsure and self.drawn.is_sample:
            task = partial(_counts, dict(kinds), dict(self.evaluator.conventions), unsure)
            counts |= zip(unsure, self.drawn.training.scan.reduce(task), strict=True)
        found = [
            Variable(
                node,
                labels[node],
                place,
                levels_of(node, labels[node], counts[node], self.drawn.target),
            )
            if node in labels
            else Variable(node, margin_values(self.evaluator, node, as_levels=False), place)
            for node, place in places.items()
        ]
        return [variable for variable in found if variable.varies]

    def _words(self, column: Name) -> Iterator[Node]:
        if self.evaluator.kinds[column.name] is not Kind.TEXT:
            return
        labels = labels_of(self.evaluator, column).drop_nulls().unique().cast(pl.String)
        if len(labels) <= _MANY_LABELS or not labels.str.contains(r"\S\s+\S").any():
            return
        last = 1
        for words in range(1, _MOST_WORDS + 1):
            node = Call(WORD, (column, Constant(float(words))))
            count = labels_of(self.evaluator, node).drop_nulls().n_unique()
            if last <= _FEWER * count and count <= _FEWER * len(labels):
                yield node
                last = count

    def _date_parts(self, column: Node) -> Iterator[Node]:
        """A cycle is offered if the rows go round it more than once. Else it is the trend."""
        dtype = self.evaluator.rows.batch.frame.get_column(names_in(column)[0]).dtype
        if dtype not in (pl.Date, pl.Datetime) or is_factor(column, self.evaluator.kinds):
            return
        days = np.asarray(margin_values(self.evaluator, column, as_levels=False))
        days = np.unique(days[~np.isnan(days)])
        if len(days) < 3:
            return
        span, step = days[-1] - days[0], np.median(np.diff(days))
        offered = {
            "month": span > 400 and step < 200,
            "yearday": span > 400 and step < 20,
            "weekday": span > 10 and step < 20,
            "hour": span > 1.5 and bool((abs(np.diff(days) % 1 - 0.5) < 0.46).any()),
        }
        yield from (Call(part, (column,)) for part, useful in offered.items() if useful)


def strongest_first(variables: Sequence[Variable], target: Floats) -> list[Variable]:
    """A search in this order depends on neither the columns' names nor their order."""

    def strength(variable: Variable) -> float:
        if variable.levels is not None:
            return float(explained_by(variable.codes + 1, target))
        x, y = np.asarray(variable.values)[~variable.gaps], target[~variable.gaps] - target.mean()
        x = (x - x.mean()) / (np.ptp(x) or 1.0)
        return float((x @ y) ** 2 / ((x @ x) * (y @ y) or 1.0))

    return sorted(variables, key=lambda variable: -np.float32(strength(variable)))


def with_room(
    variables: Sequence[Variable], widest: int, others: int = constants.MOST_OTHER_LEVELS
) -> list[Variable]:
    """Keep the commonest levels. One factor may have `widest`, and the others share their room."""
    sizes = {variable: len(variable.levels) for variable in variables if variable.levels}
    room = dict(zip(sizes, room_for(list(sizes.values()), widest, others), strict=True))
    return [
        replace(one, levels=taken(one.levels, range(room[one])))
        if one.levels and room[one] < sizes[one]
        else one
        for one in variables
    ]


def _counts(
    kinds: Mapping[str, Kind],
    conventions: Mapping[str, Conventions],
    factors: Sequence[Node],
    rows: Rows,
) -> tuple[Counts, ...]:
    evaluator = Evaluator(rows, kinds, conventions, {}, precise=False)
    return tuple(counts_of(labels_of(evaluator, factor)) for factor in factors)


def _pattern(variable: Variable) -> object:
    """Return what a variable shares only with itself in other units, or under other labels."""
    values = variable.values
    if isinstance(values, pl.Series):
        _, firsts, codes = np.unique(variable.codes, return_index=True, return_inverse=True)
        return np.where(variable.codes < 0, -1, firsts[codes]).tobytes()
    if variable.present[0] == variable.present[-1]:
        return variable.node
    steps = values - values[np.isfinite(values).argmax()]
    unit = steps[(np.abs(steps) > 0).argmax()]
    with np.errstate(over="ignore"):
        return np.where(np.isnan(steps), np.inf, steps / unit + 0.0).astype(np.float32).tobytes()
