"""A line on each leading term of a learnt model: what it does, in the target's own units."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from leastwise.design.response import Transform
from leastwise.display.tabular import text_width
from leastwise.display.wording import amount, cell_words, digits_apart, response_name
from leastwise.errors import counted, printable
from leastwise.inference.terms.tables import TermTable
from leastwise.model.estimate import Estimate

_LEADING, _LISTED, _LONGEST_LABEL = 10, 5, 24
_TURN = 0.1  # of a curve's range: an extreme that is no further from an end is not worth a place
_SHARES = [0.5, 0.15, 0.85]  # of the rows, up to the points between a curve's ends and extremes


def leading_terms(
    estimate: Estimate, baseline: float, tables: Mapping[str, TermTable]
) -> list[str]:
    """They are ranked by how much they vary over the training rows."""
    seen = {label: table.where_rows_are() for label, table in tables.items()}
    ranked = sorted(seen, key=lambda label: -seen[label].deviation)
    if not ranked:
        return []
    scale = estimate.description.scale
    back, transform = estimate.way_back(scale), Transform.of(estimate.recipe.formula.response)
    usual = float(back(np.array([baseline]))[0])

    def effect(value: float) -> str:
        if transform is not None and transform.gives_ratios:
            return f"×{amount(transform.base**value, zeros=True)}"
        change = float(back(np.array([baseline + value]))[0]) - usual
        return f"+{amount(change)}" if change > 0 else amount(change)

    names = [printable(label) for label in ranked[:_LEADING]]
    width = max(map(text_width, names))
    lines = [
        f"{name}{' ' * (width - text_width(name))}  {_described(seen[label], effect)}"
        for name, label in zip(names, ranked, strict=False)
    ]
    if others := len(ranked) - len(lines):
        lines.append(f"and {counted(others, 'smaller term')} (see tables(), or a report)")
    target = printable(response_name(estimate.recipe, scale))
    return [f"The baseline for {target} is {amount(usual)}. What each term does to it:", *lines]


def _described(table: TermTable, effect: Callable[[float], str]) -> str:
    values, [first, *others] = table.values, table.points.get_columns()

    def at(entry: int) -> str:
        return ", ".join(_shown(column, entry) for column in table.points)

    if others or (len(values) > _LISTED and first.dtype == pl.String):
        low, high = int(values.argmin()), int(values.argmax())
        return f"from {effect(values[low])} ({at(low)}) to {effect(values[high])} ({at(high)})"
    entries = range(len(values)) if len(values) <= _LISTED else _spread(table, first.count())
    return "   ".join(f"{at(entry)}: {effect(values[entry])}" for entry in entries)


def _spread(table: TermTable, count: int) -> list[int]:
    """Return a curve's ends and extremes, points between them, and any entry for gaps."""
    values, totals = table.values[:count], table.weights[:count].cumsum()
    between = np.searchsorted(totals, np.array(_SHARES) * totals[-1]).tolist()
    ends = values[[0, -1]]
    extremes = [int(values.argmin()), int(values.argmax())]
    turns = [at for at in extremes if np.abs(values[at] - ends).min() > _TURN * np.ptp(values)]
    entries = dict.fromkeys([0, count - 1, *turns, *between])
    return [*sorted(list(entries)[:_LISTED]), *range(count, len(table.values))]


def _shown(column: pl.Series, entry: int) -> str:
    digits = max(digits_apart(*column.drop_nulls()), 4) if column.dtype.is_float() else 0
    text = printable(cell_words(column, entry, digits))
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
