"""Which of a factor's labels are levels, and in what order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.evaluate import Evaluator
from leastwise.design.layout import subject
from leastwise.design.level_order import in_order
from leastwise.design.smooths import margin_values
from leastwise.estimators.learning import constants
from leastwise.formula.functions import words_of
from leastwise.formula.syntax import Node
from leastwise.frame.labels import Level, comparable, first_words, without_nan
from leastwise.frame.levels import MISSING_LEVEL, Levels

Counts = Mapping[Level, int]
"""The rows that have each label."""


def labels_of(evaluator: Evaluator, factor: Node) -> pl.Series:
    labels = margin_values(evaluator, subject(factor), as_levels=True)
    assert isinstance(labels, pl.Series)
    return first_words(without_nan(labels), words_of(factor))


def counts_of(labels: pl.Series) -> Counts:
    return Counter(dict(comparable(labels).drop_nulls().value_counts(name="rows").rows()))


def levels_of(factor: Node, labels: pl.Series, counts: Counts, target: Floats) -> Levels:
    """Return them commonest first, in an order that their names do not affect."""
    # A rare label may name a person, and its effect would give away that one's target.
    common = sorted(value for value, rows in counts.items() if rows >= constants.FEWEST_IN_LEVEL)
    levels, rows = Levels(tuple(common), words=words_of(factor)), [counts[v] for v in common]
    if labels.has_nulls():
        levels = levels.with_missing_level()
        rows = [*rows, labels.null_count()][: len(levels)]
    codes = levels.codes_of(labels) + 1
    totals, places = (
        np.bincount(codes, one, len(levels) + 1)[1:] for one in (target, np.arange(len(codes)))
    )
    # Shuffled, so that any levels that find no room are not those of the highest targets.
    shuffled = np.random.default_rng(0).permutation(np.lexsort((places, totals.astype(np.float32))))
    return taken(levels, shuffled[np.argsort(np.negative(rows)[shuffled], kind="stable")])


def taken(levels: Levels, places: Indices | range) -> Levels:
    return replace(levels, values=tuple(levels.values[place] for place in places))


def room_for(sizes: Sequence[int], widest: int, room: int) -> list[int]:
    """Return how many levels each factor may keep. The smallest take their room first."""
    kept = list(sizes)
    order = np.argsort(sizes, kind="stable").tolist()
    if order and widest:
        last = order.pop()
        kept[last] = min(sizes[last], widest)
    for done, place in enumerate(order):
        kept[place] = min(sizes[place], max(room // (len(order) - done), 2))
        room -= kept[place]
    return kept


def usual_order(levels: Levels, dtype: pl.DataType) -> Indices:
    """Return the levels' places in the order in which any other fit would list them."""
    stated = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []
    named = [value for value in levels.values if value != MISSING_LEVEL]
    # Beside a level for gaps, numbers are text.
    listed = sorted(named, key=float) if dtype.is_numeric() else in_order(set(named), stated, None)
    places = {value: place for place, value in enumerate(levels.values)}
    return np.array([places[v] for v in (*listed, MISSING_LEVEL) if v in places], np.intp)
