"""The kinds of plot that each result has, and the figures that hold them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, cast

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.display.wording import response_name
from leastwise.errors import LeastwiseError, one_of
from leastwise.estimators.estimate import Absent, optional
from leastwise.estimators.model import Model
from leastwise.inference.plot_data import PlotData
from leastwise.inference.row_namer import RowNamer
from leastwise.plots import curve_plots, row_plots, term_plots
from leastwise.plots.canvas import Plot, tall_enough
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import held_out_sample

WIDTH, HEIGHT = 4.4, 3.3
DIAGNOSTICS = {
    "residuals": row_plots.residuals,
    "qq": row_plots.quantiles,
    "scale-location": row_plots.scale_location,
    "leverage": row_plots.leverage,
}
FIT_KINDS = (
    *("predicted", "diagnostics", *DIAGNOSTICS),
    *("coefficients", "effects", "correlations", "path", "curve"),
)
_MOST_EFFECTS = 4


@dataclass(frozen=True)
class Sketch:
    """One plot, ready for any axes."""

    draw: Callable[[Axes], None]
    height: float = HEIGHT


def of_fit(
    plot_data: PlotData, kind: str, variable: str | None = None, standardize: bool = False
) -> list[Sketch]:
    one_of("kind", kind, FIT_KINDS)
    only_with("variable", variable, kind, "effects")
    only_with("standardize", standardize, kind, "coefficients")
    model = plot_data.model
    columns = min(len(model.recipe.names) - model.recipe.formula.intercept, term_plots.MOST_TERMS)
    match kind:
        case "predicted":
            rows, response = plot_data.plot_sample, response_name(model.recipe)
            return [
                Sketch(lambda ax: row_plots.predicted(ax, rows, plot_data.namer, response, False))
            ]
        case "diagnostics":
            panels = [
                name
                for name in DIAGNOSTICS
                if name != "leverage" or not isinstance(model.estimate.leverage, Absent)
            ]
            return [sketch for name in panels for sketch in of_fit(plot_data, name)]
        case "coefficients":
            draw = partial(term_plots.coefficients, plot_data=plot_data, standardize=standardize)
            return [Sketch(draw, tall_enough(columns))]
        case "effects":
            return effects(plot_data, leading(plot_data) if variable is None else [variable])
        case "correlations":
            return [
                Sketch(
                    partial(term_plots.correlations, model=model),
                    min(1.6 + 0.3 * columns, 3 + columns / 16),
                )
            ]
        case "path":
            return [Sketch(partial(curve_plots.path, model=model))]
        case "curve":
            return [Sketch(partial(curve_plots.by_strength, model=model))]
    return [Sketch(partial(DIAGNOSTICS[kind], plot_data=plot_data))]


def leading(plot_data: PlotData) -> list[str]:
    """Return the variables whose effects are most worth a look."""
    ranked = sorted(plot_data.associations, key=lambda one: one.clear is False)
    if not (names := [one.variable for one in ranked if one.size > 0]):
        way_out = "Weaken the penalty" if optional(plot_data.model.estimate.path) else "Add a term"
        raise LeastwiseError(f"the model's predictions depend on no variable. {way_out}.")
    return list(islice(filter(plot_data.determines, names), _MOST_EFFECTS)) or names[:1]


def effects(plot_data: PlotData, variables: Sequence[str]) -> list[Sketch]:
    sizes = [len(plot_data.means(name)) for name in variables]  # refuses a name that is not used
    rows = None if plot_data.source is None else plot_data.plot_sample_with(variables)
    return [
        Sketch(
            partial(row_plots.effect, plot_data=plot_data, variable=name, rows=rows),
            HEIGHT
            if name in plot_data.region.ranges
            else max(HEIGHT, tall_enough(min(size, row_plots.MOST_LEVELS)) - 0.8),
        )
        for name, size in zip(variables, sizes, strict=True)
    ]


def held_out(validation: CrossValidation, namer: RowNamer) -> Sketch:
    recipe, rows = validation.model.recipe, held_out_sample(validation)
    transform = None if validation.scale == "model" else Transform.of(recipe.formula.response)
    response = response_name(recipe) if transform is None else transform.column
    return Sketch(lambda ax: row_plots.predicted(ax, rows, namer, response, True))


def by_size(curve: pl.DataFrame, chosen: Model) -> Sketch:
    return Sketch(partial(curve_plots.by_size, curve=curve, chosen=chosen))


def by_rows(curve: pl.DataFrame) -> Sketch:
    return Sketch(partial(curve_plots.by_rows, curve=curve))


def frequencies(table: pl.DataFrame, recipe: Recipe) -> Sketch:
    height = tall_enough(min(len(table), term_plots.MOST_TERMS))
    return Sketch(partial(term_plots.frequencies, table=table, recipe=recipe), height)


def only_with(option: str, value: object, kind: str, needed: str) -> None:
    if value and kind != needed:
        raise LeastwiseError(f"{option} only applies to the plot {needed!r}; leave it out.")


def drawn(sketches: Sequence[Sketch], ax: Any) -> Figure:
    """Draw on the given axes, one for each sketch, or else on a new figure."""
    panels = _new_axes(sketches) if ax is None else list(np.ravel(np.asarray(ax, object)))
    if len(panels) < len(sketches) or not all(isinstance(one, Axes) for one in panels):
        count = len(sketches)
        wanted = "Matplotlib axes" if count == 1 else f"{count} Matplotlib axes, one for each panel"
        raise LeastwiseError(f"ax must be {wanted}; or leave it out, for a new figure.")
    for sketch, panel in zip(sketches, panels, strict=False):
        sketch.draw(panel)
    return cast(Figure, panels[0].get_figure(root=True))


def _new_axes(sketches: Sequence[Sketch]) -> list[Axes]:
    across = 2 if len(sketches) == 4 else len(sketches)
    down = len(sketches) // across
    width = WIDTH * across if across > 1 else 1.2 * WIDTH
    height = down * (0.2 + max(sketch.height for sketch in sketches))
    figure = Plot((width, height), layout="constrained")
    return [figure.add_subplot(down, across, index + 1) for index in range(len(sketches))]
