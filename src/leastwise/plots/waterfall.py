"""One row's prediction, built up from the baseline term by term."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from leastwise.design.layout import TermLayout
from leastwise.display.wording import amount, cell_words, digits_apart
from leastwise.errors import LeastwiseError, counted
from leastwise.formula.functions import words_of
from leastwise.formula.syntax import names_in, walk
from leastwise.frame.labels import first_words, without_nan
from leastwise.passes.runner import Runner
from leastwise.plots.canvas import BLUE, GREY, ORANGE, PALE, SMALL, dress, name_rows
from leastwise.prediction.contributions import Contributions
from leastwise.tables.frames import FrameTable
from leastwise.tables.source import Source, shifted

_MOST_BARS, _LONGEST_NAME = 12, 40


@dataclass(frozen=True)
class Waterfall:
    baseline: float
    parts: list[tuple[str, float]]
    """The largest first, each named with the row's own values."""
    place: str

    @classmethod
    def of(cls, contributions: Contributions, source: Source, row: int | None) -> "Waterfall":
        table = contributions.task.read(source)
        count = table.count()
        if not (type(row) is int and 0 <= row < count) and not (row is None and count == 1):
            raise LeastwiseError(
                f"row must be a position from 0 to {count - 1:,}, or a mapping of one row's values."
            )
        batch = next(one for one in table.batches() if (row or 0) < one.start + one.frame.height)
        own = (row or 0) - batch.start
        alone = FrameTable(batch.frame[own], table.kinds, place=shifted(batch.place, own))
        [found] = contributions.frames(alone, Runner())
        (_, baseline), *parts = found.row(0, named=True).items()
        if baseline is None:
            raise LeastwiseError(
                f"{batch.place(own)} has no prediction, so it has no parts either."
            )
        terms = contributions.task.predictor.recipe.layout.terms
        texts = {term.label: _values(alone.frame, term) for term in terms}
        named = [
            (f"{label}: {text}" if (text := texts.get(label)) else label, value)
            for label, value in parts
        ]
        named.sort(key=lambda pair: -abs(pair[1]))
        if len(named) > _MOST_BARS:
            rest = [value for _, value in named[_MOST_BARS - 1 :]]
            named[_MOST_BARS - 1 :] = [(counted(len(rest), "other term"), sum(rest))]
        return cls(baseline, named, "The prediction" if row is None else f"Row {row:,}")

    def draw(self, ax: Axes, response: str) -> None:
        sizes = np.array([value for _, value in self.parts])
        totals = self.baseline + np.append(0.0, sizes.cumsum())
        last, digits = len(sizes) + 1, digits_apart(*totals)
        dress(ax, f"{self.place}, term by term", response)
        colours = [BLUE if size >= 0 else ORANGE for size in sizes]
        ax.barh(range(1, last), sizes, 0.62, totals[:-1], color=colours)
        ax.vlines(totals, np.arange(last), np.arange(last) + 1, color=PALE, lw=0.8, zorder=0)
        ax.plot(totals[[0, -1]], [0, last], "D", color=GREY, markersize=5)
        texts = [f"{'+' if size >= 0 else ''}{amount(size)}" for size in sizes]
        texts = [amount(totals[0], digits), *texts, amount(totals[-1], digits)]
        ends = [totals[0], *np.maximum(totals[:-1], totals[1:]), totals[-1]]
        for place, (text, end) in enumerate(zip(texts, ends, strict=True)):
            weight = "bold" if place in (0, last) else "normal"
            style: dict[str, Any] = {"va": "center", "fontsize": SMALL, "fontweight": weight}
            ax.annotate(text, (end, place), (6, 0), textcoords="offset points", **style)
        span = np.ptp(totals) or abs(self.baseline) or 1.0
        ax.set_xlim(totals.min() - 0.05 * span, totals.max() + 0.3 * span)
        name_rows(ax, ["Baseline", *(name for name, _ in self.parts), "Prediction"], _LONGEST_NAME)


def _values(row: pl.DataFrame, term: TermLayout) -> str:
    """Return what a row has in a term's one or two columns. Of `word(x, 1)`, it is that word."""
    nodes = [one for variable in term.variables for one in walk(variable)]
    words = {names_in(one)[0]: words_of(one) for one in nodes if words_of(one)}
    if len(names := names_in(*term.variables)) > 2:
        return ""
    cells = (first_words(without_nan(row.get_column(n)), words.get(n, 0)) for n in names)
    return ", ".join(cell_words(cell, 0, 7) for cell in cells)
