"""The parts of a page, and the page as one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from leastwise.errors import printable
from leastwise.plots.canvas import SMALL, TITLE, Plot
from leastwise.plots.house_style import house_style
from leastwise.plots.sketches import WIDTH, Sketch

# Text stays text, so that the reader's fonts set any script; and one input gives one file.
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "leastwise",
    "font.sans-serif": ["Helvetica Neue", "Arial", "DejaVu Sans"],
    "axes.labelcolor": "#39434d",
    "xtick.labelcolor": "#39434d",
    "ytick.labelcolor": "#39434d",
}


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""
    """'aside' for small print, 'omitted' for why something is missing, or 'code'."""
    summary: str = ""
    """If given, it is folded away under this line."""


@dataclass(frozen=True)
class PageTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: int = 0
    """How many columns, at the right, hold numbers."""
    summary: str = ""
    """If given, the table is folded away under this line."""


@dataclass(frozen=True)
class Picture:
    source: str
    caption: str


@dataclass(frozen=True)
class Gallery:
    items: Sequence[Picture | Paragraph]


PageItem = Paragraph | PageTable | Gallery


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    lead: str
    opening: Gallery | None
    alerts: Sequence[str]
    """What should be settled before the rest is believed."""
    figures: Sequence[tuple[str, str]]
    associations: Sequence[tuple[str, str]]
    caveat: str
    error: Sequence[str]
    doubts: Sequence[str]
    picture: Picture | Paragraph
    sections: Sequence[tuple[str, Sequence[PageItem]]]

    def as_html(self) -> str:
        environment = jinja2.Environment(
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_tamed,
        )
        template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
        return environment.from_string(template).render(vars(self))


def picture(sketch: Sketch, caption: str) -> Picture:
    """Draw a plot narrow enough to be read on a phone."""
    with house_style(_STYLE):
        figure = Plot((WIDTH, sketch.height))
        ax = figure.add_subplot()
        _set_margins(ax, sketch.height, left=0.7, bottom=0.5)
        sketch.draw(ax)
        _make_room_for_names(ax, sketch.height)
        stream = io.BytesIO()
        figure.savefig(stream, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    encoded = base64.b64encode(stream.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", caption)


def _make_room_for_names(ax: Axes, height: float) -> None:
    """Matplotlib's own layout would draw each figure twice."""
    across, down = _longest_tick(ax.yaxis), _longest_tick(ax.xaxis)
    left = max(0.7, across + (0.34 if ax.get_ylabel() else 0.12))
    upright = not ax.get_xlabel() and ax.get_xticklabels()[0].get_rotation()
    bottom = down + 0.12 if upright else 0.5 if ax.get_xlabel() else 0.3
    _set_margins(ax, height, left, bottom, right=0.5 if ax.child_axes else 0.2)
    ax.xaxis.set_label_coords(0.5, -0.28 / (height - bottom - 0.34))
    ax.yaxis.set_label_coords(
        0.2 / WIDTH, (bottom + height - 0.34) / 2 / height, ax.figure.transSubfigure
    )
    # At the figure's edge, since long names leave the axes too narrow for a title.
    ax.figure.text(0.01, 1 - 0.16 / height, ax.get_title("left"), **TITLE)
    ax.set_title("", loc="left", y=1)


def _longest_tick(axis: Axis) -> float:
    texts = axis.get_major_formatter().format_ticks(axis.get_majorticklocs().tolist())
    return max(map(_inches, texts))


def _inches(text: str) -> float:
    return sum(1.0 if ord(c) > 0x2E7F or c in "MWmw" else 0.62 for c in text) * SMALL / 72


def _set_margins(ax: Axes, height: float, left: float, bottom: float, right: float = 0.2) -> None:
    ax.set_position(
        (left / WIDTH, bottom / height, 1 - (left + right) / WIDTH, 1 - (bottom + 0.34) / height)
    )


def _tamed(value: object) -> object:
    """Spell out control characters, of which HTML allows none but the end of a line."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value
