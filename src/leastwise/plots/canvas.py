"""Figures that need no screen, and a user's text on them. This module imports Matplotlib."""

import io
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator
from matplotlib.transforms import Bbox

from leastwise.arrays import Floats
from leastwise.display.wording import ColumnName, amount, digits_apart
from leastwise.errors import printable
from leastwise.inference.plot_sample import PlotSample

Names = Sequence[str | ColumnName]

BLUE, ORANGE, GREY, PALE = "#1f6398", "#c8551b", "#707a85", "#b9c2cb"
LINE_COLOURS = (
    *(BLUE, ORANGE, "#23856d", "#8a4f9e", "#a8800a", "#b83a5e"),
    *("#3a3f45", "#3fa9d6", "#7fa32b", "#7a4a2b", "#de7fb4", "#e8a13c"),
)
# Past this many points, a vector file is smaller and quicker with them as an image.
_MOST_SHAPES = 400
SMALL, LONGEST_NAME = 8.5, 26
# Without these, $x$ in a column's name would be set as mathematics, or run through TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
TITLE: dict[str, Any] = {"fontsize": 10, "fontweight": "bold", **PLAIN}
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}
# Of a small character, in points: its usual width, and the height of its line.
_ADVANCE, _LEADING = 0.6 * SMALL, 1.2 * SMALL
_LEADER = {
    "arrowstyle": "-",
    "color": ORANGE,
    "lw": 0.6,
    "shrinkA": 0,
    "shrinkB": 0,
    "patchA": None,
}


class Plot(Figure):
    """A figure that a notebook shows although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()


class Amounts(Formatter):
    """Ticks as 12,000, 250k or 1.5M, with no offset or multiplier hidden in a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        digits, size = digits_apart(*values) if len(values) else 3, np.abs(values).max(initial=0)
        shown = [v if abs(v) > 1e-12 * size else 0 for v in values]
        texts = [amount(v, digits) for v in shown]
        if size >= 1e5:
            pairs = zip(shown, texts, strict=True)
            texts = [f"{amount(v / 1e3, digits)}k" if 1e3 <= abs(v) < 1e6 else t for v, t in pairs]
        comma = "" if all(1500 <= v <= 2200 for v in values) else ","  # years take none
        return [
            t.replace(" million", "M").replace(" billion", "B").replace(",", comma) for t in texts
        ]


def shortened(text: str, most: int = 44) -> str:
    """Cut the middle out, since long names often differ only at their ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 - most + 1 :]}"


def abridged(name: str | ColumnName, most: int) -> str:
    """Shorten a name. In 'factor: level' the level tells it from its neighbours."""
    if isinstance(name, str) or name.level is None or len(printable(str(name))) <= most:
        return shortened(str(name), most)
    level = printable(name.level)
    if (room := most - len(f": {level}")) < 5:
        return shortened(level, most)
    return f"{printable(name.subject)[: room - 1].rstrip()}…: {level}"


def dress(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    ax.set_title(shortened(title, 46), loc="left", pad=12, **TITLE)
    ax.set_xlabel(shortened(x, 52), fontsize=9, **PLAIN)
    ax.set_ylabel(shortened(y, 36), fontsize=9, **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(PALE)
    ax.tick_params(labelsize=SMALL, color=PALE, length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(Amounts())


def as_times(axis: Axis, dtype: pl.DataType) -> None:
    """Show an axis of days as the dates, times or durations that they stand for."""
    if dtype == pl.Duration:
        axis.label.set_text(f"{axis.label.get_text()} (days)")
        return
    zone = getattr(dtype, "time_zone", None) or "UTC"
    locator = AutoDateLocator(zone, minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    dates = ConciseDateFormatter(locator, zone)  # type: ignore[no-untyped-call]
    clock = DateFormatter("%H:%M", zone)  # type: ignore[no-untyped-call]
    axis.set_major_formatter(clock if dtype == pl.Time else dates)


def name_ticks(axis: Axis, names: Names, most: int = LONGEST_NAME, **style: Any) -> None:
    axis.set_ticks(range(len(names)), [abridged(name, most) for name in names], **PLAIN, **style)
    axis.set_tick_params(length=0)


def name_rows(ax: Axes, names: Names, most: int = LONGEST_NAME) -> None:
    """Give each name a row, from the top down."""
    name_ticks(ax.yaxis, names, most)
    ax.set_ylim(len(names) - 0.4, -0.6)


def tall_enough(rows: int) -> float:
    """Return the height, in inches, of a plot that lists so many names."""
    return max(1.8, 0.95 + 0.21 * rows)


def dots(
    ax: Axes,
    rows: PlotSample,
    x: Floats,
    y: Floats,
    colour: Any = BLUE,
    extremes: bool = True,
    size: float = 1.0,
) -> None:
    """Draw a point for each row, in one colour or in one for each."""
    many, random = len(x) > _MOST_SHAPES, rows.random
    area, alpha = (16, 0.6) if not many else (10, 0.5) if len(x) <= 1000 else (6, 0.35)
    if not isinstance(colour, str):  # they share their colours with marks that must stand out
        colour, alpha = colour[random], 0.6 * alpha
    ax.scatter(x[random], y[random], area * size, colour, alpha=alpha, lw=0, rasterized=many)
    if not rows.complete:
        note = f"{random.sum():,} random rows of {rows.total:,}"
        if extremes:
            # Drawn like the others, the extremes would pass for heavy tails.
            ax.scatter(x[~random], y[~random], 9, PALE, marker="x", linewidths=0.7, rasterized=True)
            note += "; × extremes"
        ax.text(1, 1, note, transform=ax.transAxes, ha="right", va="bottom", size=7, color=GREY)


def legend_above(ax: Axes, handles: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    """Put a legend inside the frame, and make room for it above all that is drawn."""
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    names = [shortened(name, 18) for name in names]
    each = (0.85 * np.mean([len(name) for name in names]) + 6) * _ADVANCE
    lines = -(-len(names) // max(1, int(width / each)))
    style = {"frameon": False, "borderpad": 0.1, "labelspacing": 0.25, "columnspacing": 1.0}
    legend = ax.legend(
        handles,
        [""] * len(names),  # Matplotlib would skip a name that starts with an underscore
        ncols=-(-len(names) // lines),
        loc="upper left",
        alignment="left",
        fontsize=SMALL,
        handletextpad=0.4,
        **style,
    )
    legend.set_title(shortened(title))
    legend.get_title().set(**TITLE | {"fontsize": SMALL})
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    share = min(0.5, ((lines + bool(title)) * 1.3 + 0.3) * SMALL / height)
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + (top - bottom) * share / (1 - share))


def colour_bar(ax: Axes, colours: Any, **style: Any) -> None:
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.02, 0.0, 0.03, 1.0)), **style)
    bar.ax.tick_params(labelsize=SMALL, length=0)
    bar.ax.spines[:].set_visible(False)


def label_ends(ax: Axes, x: float, y: Floats, names: Names) -> float:
    """Name lines to the right of their ends. Return the share of the width that this needs."""
    ax.autoscale_view()
    (low, high), texts = ax.get_ylim(), [abridged(name, 18) for name in names]
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    order = np.argsort(y)
    # Each name stands at least a line above the last, and the highest stays inside the frame.
    steps = np.arange(len(y)) * _LEADING * (high - low) / height
    raised = np.maximum.accumulate(y[order] - steps).clip(max=high - steps[-1]) + steps
    for index, level in zip(order, raised, strict=True):
        style = {"fontsize": SMALL, "color": LINE_COLOURS[index], "va": "center", **PLAIN}
        style |= {"in_layout": False, "annotation_clip": False}
        ax.annotate(texts[index], (x, level), (4, 0), textcoords="offset points", **style)
    return float(min((1 + max(map(len, texts))) * _ADVANCE / width, 0.45))


def label_points(ax: Axes, x: Floats, y: Floats, names: Sequence[str]) -> None:
    """Write each name beside its point, where it covers no other name and the fewest points."""
    ax.autoscale_view()
    to_points = ax.transData + ax.figure.dpi_scale_trans.inverted()
    frame = Bbox(ax.viewLim.transformed(to_points).get_points() * 72)
    drawn = [np.asarray(dots.get_offsets()) for dots in ax.collections]
    crowd = to_points.transform(np.vstack([np.empty((0, 2)), *drawn])) * 72
    named = to_points.transform(np.c_[x, y]) * 72
    taken = [Bbox([point, point]).padded(1.5) for point in named]
    for index, name in enumerate(shortened(name, 20) for name in names):
        point = named[index]
        spots = [
            (box.padded(2).count_contains(crowd), place, box)
            for place, box in enumerate(_spots(point, len(name) * _ADVANCE))
            if frame.padded(4, 1).count_contains(box.corners()) == 4
            and not box.padded(1).count_overlaps(taken)
        ]
        if spots:
            taken.append(box := min(spots)[-1])
            side = "left" if box.x0 > point[0] else "right"
            # Beside two named points, a name needs a line to show whose it is.
            ambiguous = box.padded(9).count_contains(named) > 1
            leader = {**_LEADER, "relpos": (float(side == "right"), 0.5)} if ambiguous else None
            ax.annotate(
                name,
                (x[index], y[index]),
                ((box.x0 if side == "left" else box.x1) - point[0], box.y0 - point[1]),
                textcoords="offset points",
                ha=side,
                va="bottom",
                fontsize=SMALL,
                color=ORANGE,
                arrowprops=leader,
                in_layout=False,
                **PLAIN,
            )


def _spots(point: Floats, width: float) -> list[Bbox]:
    rises, shifts = (-_LEADING / 2, 1, -_LEADING - 1, 5, -_LEADING - 5), (4, -4 - width)
    return [
        Bbox.from_bounds(point[0] + dx, point[1] + dy, width, _LEADING)
        for dy, dx in product(rises, shifts)
    ]
