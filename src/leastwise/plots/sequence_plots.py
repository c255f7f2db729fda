"""Coefficients as a line, where the columns are a sequence, as a spectrum's wavelengths are."""

import re

import numpy as np
from matplotlib.axes import Axes

from leastwise.arrays import Floats
from leastwise.display.wording import response_name
from leastwise.model.absent import optional
from leastwise.model.model import Model
from leastwise.plots.canvas import BLUE, GUIDE, dress
from leastwise.plots.term_plots import MOST_TERMS

_NUMBERED = re.compile(r"(\D*)(\d+(?:[._]\d+)?)(\D*)")
_NEIGHBOURS, _LEAST_CORRELATION = 50, 0.5


def sequence_of(model: Model) -> tuple[list[int], Floats, str] | None:
    """Return such columns in order, their places, and what their names share.

    They are many, and their names differ only in a number. Since x1, x2... may be in no order,
    neighbours must also correlate; or if that is not known, the fit must be by components.
    """
    kinds: dict[tuple[str, str], dict[int, float]] = {}
    for term in model.recipe.layout.terms:
        if term.bare and (parts := _NUMBERED.fullmatch(term.bare)):
            own = kinds.setdefault((parts[1], parts[3]), {})
            own[term.columns[0]] = float(parts[2].replace("_", "."))
    name, places = max(kinds.items(), key=lambda one: len(one[1]), default=(("", ""), {}))
    if len(places) <= MOST_TERMS:
        return None
    columns = sorted(places, key=places.__getitem__)
    if model.options.components is None and not _are_alike(model, columns[:_NEIGHBOURS]):
        return None
    label = " ".join(filter(None, (part.strip(" ._") for part in name))) or "Column"
    return columns, np.array([places[column] for column in columns]), label


def _are_alike(model: Model, columns: list[int]) -> bool:
    if (products := optional(model.estimate.cross_products)) is None:
        return False
    covariances = products.covariances(np.array(columns))
    deviations = np.sqrt(covariances.diagonal())
    alike = covariances.diagonal(1) > _LEAST_CORRELATION * deviations[1:] * deviations[:-1]
    return bool(alike.mean() > 0.5)


def along_sequence(
    ax: Axes, model: Model, places: Floats, values: Floats, name: str, per: str
) -> None:
    """`values` has rows of estimates, and of their intervals' ends."""
    tested = np.isfinite(values[1]).any()
    title = "Coefficients, 95% intervals" if tested else "Coefficients"
    dress(ax, title, name, f"{response_name(model.recipe)} per {per}")
    ax.axhline(0, **GUIDE)
    if tested:
        ax.fill_between(places, values[1], values[2], color=BLUE, alpha=0.16, linewidth=0)
    ax.plot(places, values[0], color=BLUE, linewidth=1.2)
