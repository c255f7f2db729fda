"""The kinds of plot that each result has, and the figures that hold them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, cast

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.design.recipe import Recipe
from leastwise.display.paper_terms import names_given
from leastwise.display.wording import column_names, joined, response_name
from leastwise.errors import LeastwiseError, one_of
from leastwise.inference.diagnostics.boxcox import profile
from leastwise.inference.diagnostics.influence import remainder_of
from leastwise.inference.effects.event_study import event_study
from leastwise.inference.plot_sample import training_sample
from leastwise.inference.row_names import RowNamer
from leastwise.model.absent import optional, require
from leastwise.model.model import Model
from leastwise.plots import (
    curve_plots,
    effect_plots,
    event_plots,
    forecast_plots,
    group_plots,
    row_plots,
    sequence_plots,
    term_plots,
)
from leastwise.plots.canvas import Plot, tall_enough
from leastwise.plots.effect_data import EffectData
from leastwise.plots.forecast_data import ForecastData, SeriesForecast
from leastwise.plots.house_style import DRAWING
from leastwise.plots.plot_data import PlotData
from leastwise.plots.term_plots import MOST_TERMS
from leastwise.plots.waterfall import Waterfall
from leastwise.tables.opening import open_source
from leastwise.tables.repeated import Repeated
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
    *("predicted", "diagnostics", *DIAGNOSTICS, "autocorrelation", "added-variable"),
    *("coefficients", "effects", "surface", "correlations", "path", "curve", "forecast", "event"),
    *("random-effects", "contributions", "boxcox"),
)
_APPLIES = {
    "variable": ("effects", "surface", "added-variable", "event", "random-effects", "residuals"),
    "steps": ("forecast",),
    "series": ("forecast",),
    "by": ("effects", "surface"),
    "scale": ("effects", "surface", "contributions"),
    "row": ("contributions",),
    "terms": ("coefficients", "added-variable"),
    "standardize": ("coefficients",),
}
_USUAL_PANELS, _MOST_PANELS = 4, 12


@dataclass(frozen=True)
class Sketch:
    """One plot, ready for any axes."""

    draw: Callable[[Axes], None]
    height: float = HEIGHT


def of_fit(
    plot_data: PlotData,
    kind: str | None,
    variable: str | None = None,
    standardize: bool = False,
    *,
    by: str | bool | None = None,
    scale: str | None = None,
    terms: Sequence[str] | str | None = None,
    steps: int | None = None,
    series: Any = None,
    row: Any = None,
) -> list[Sketch]:
    if kind is None:
        kind = "effects" if EffectData(plot_data).sole_predictor else "predicted"
    one_of("kind", kind, FIT_KINDS)
    _check(
        kind,
        variable=variable,
        by=by,
        scale=scale,
        terms=terms,
        standardize=standardize or None,
        steps=steps,
        series=series,
        row=row,
    )
    if not isinstance(variable, str | None):
        raise LeastwiseError(f"variable takes the name of one column, not {variable!r}.")
    model, scale = plot_data.model, plot_data.model.description.scale if scale is None else scale
    names = None if terms is None else names_given("terms", terms)
    match kind:
        case "predicted":
            return [_predicted(plot_data)]
        case "diagnostics":
            has_leverages = optional(model.estimate.row_model) is not None
            panels = [name for name in DIAGNOSTICS if name != "leverage" or has_leverages]
            return [sketch for name in panels for sketch in of_fit(plot_data, name)]
        case "residuals":
            return [Sketch(partial(row_plots.residuals, plot_data=plot_data, variable=variable))]
        case "autocorrelation":
            return [Sketch(partial(row_plots.autocorrelation, plot_data=plot_data))]
        case "added-variable":
            stated = [*filter(None, [variable]), *(names or ())]
            return _added_variables(plot_data, stated or names)
        case "coefficients":
            return [_coefficients(plot_data, names, standardize)]
        case "effects":
            variables = _leading(plot_data, by) if variable is None else [variable]
            return effects(plot_data, variables, by, scale)
        case "surface":
            return [_surface(plot_data, variable, by, scale)]
        case "correlations":
            columns = min(len(model.recipe.names) - model.recipe.formula.intercept, MOST_TERMS)
            height = min(1.6 + 0.3 * columns, 3 + columns / 16)
            return [Sketch(partial(term_plots.correlations, model=model), height)]
        case "forecast":
            data = ForecastData(plot_data, steps)
            shown = data.leading(_USUAL_PANELS) if series is None else data.named(series)
            return [forecast(data, data.of_series(one)) for one in shown]
        case "event":
            study, response = event_study(model.estimate, variable), response_name(model.recipe)
            return [Sketch(partial(event_plots.event_study, study=study, response=response))]
        case "random-effects":
            return random_effects(model, variable)
        case "contributions":
            return [_contributions(plot_data, row, scale)]
        case "boxcox":
            found = profile(model, plot_data.scan, 0.95)
            return [Sketch(partial(curve_plots.boxcox, profile=found, model=model))]
        case "path":
            return [Sketch(partial(curve_plots.path, model=model))]
        case "curve":
            return [Sketch(partial(curve_plots.by_complexity, model=model))]
    return [Sketch(partial(DIAGNOSTICS[kind], plot_data=plot_data))]


def _leading(plot_data: PlotData, but: object) -> list[str]:
    """Return the variables whose effects are most worth a look."""
    found = EffectData(plot_data)
    if found.sole_predictor:
        return [found.sole_predictor]
    if not (names := [name for name in found.leading if name != but]):
        way_out = "Weaken the penalty" if optional(plot_data.model.estimate.path) else "Add a term"
        raise LeastwiseError(f"the model's predictions depend on no variable. {way_out}.")
    return list(islice(filter(found.determines, names), _USUAL_PANELS)) or names[:1]


def effects(
    plot_data: PlotData,
    variables: Sequence[str],
    by: str | bool | None = None,
    scale: str = "model",
) -> list[Sketch]:
    """By default, each is drawn within the levels of the leading column that it interacts with."""
    found, sketches = EffectData(plot_data), []
    pairs: list[Any] = [
        (name, next(iter(found.partners(name)), None) if by is None else by or None)
        for name in (found.axis(variable).name for variable in variables)
    ]
    for one in found.effects(pairs, scale):
        rows = len(one.curves[0].x) * max(1, len(one.curves) // 2) if one.axis.levels else 0
        response = _response(found, scale, one.anchored)
        draw = partial(effect_plots.effect, effect=one, response=response)
        sketches.append(Sketch(draw, max(HEIGHT, tall_enough(min(rows, 40)) - 0.8)))
    return sketches


def random_effects(model: Model, group: str | None = None) -> list[Sketch]:
    random = model.estimate.require_random("a plot of random effects")
    table = random.effects(model.estimate.coefficients)
    if group is not None:
        one_of("variable", group, table["group"].unique(maintain_order=True).to_list())
        table = table.filter(group=group)
    draw = partial(group_plots.random_effects, response=response_name(model.recipe))
    return [
        Sketch(
            partial(draw, table=own),
            tall_enough(len(own)) if len(own) <= group_plots.MOST_NAMED else HEIGHT,
        )
        for own in table.partition_by("group", "term")[:_MOST_PANELS]
    ]


def held_out(validation: CrossValidation, namer: RowNamer) -> Sketch:
    rows = held_out_sample(validation)
    response = response_name(validation.model.recipe, validation.scale)
    return Sketch(lambda ax: row_plots.predicted(ax, rows, namer, response, True))


def forecast(data: ForecastData, one: SeriesForecast) -> Sketch:
    time, response = data.timeline.time, response_name(data.plot_data.model.recipe, data.scale)
    return Sketch(partial(forecast_plots.forecast, one=one, time=time, response=response))


def by_horizon(table: pl.DataFrame) -> Sketch:
    return Sketch(partial(forecast_plots.by_horizon, table=table))


def by_size(curve: pl.DataFrame, chosen: Model) -> Sketch:
    return Sketch(partial(curve_plots.by_size, curve=curve, chosen=chosen))


def by_rows(curve: pl.DataFrame) -> Sketch:
    return Sketch(partial(curve_plots.by_rows, curve=curve))


def frequencies(table: pl.DataFrame, recipe: Recipe) -> Sketch:
    height = tall_enough(min(len(table), MOST_TERMS))
    return Sketch(partial(term_plots.frequencies, table=table, recipe=recipe), height)


def drawn(sketches: Sequence[Sketch], ax: Any) -> Figure:
    """Draw on the given axes, one for each sketch, or else on a new figure."""
    with DRAWING:
        panels = _new_axes(sketches) if ax is None else list(np.ravel(np.asarray(ax, object)))
        count = len(sketches)
        if len(panels) < count or not all(isinstance(one, Axes) for one in panels):
            each = f"{count} Matplotlib axes, one for each panel"
            wanted = "Matplotlib axes" if count == 1 else each
            raise LeastwiseError(f"ax must be {wanted}; or leave it out, for a new figure.")
        for sketch, panel in zip(sketches, panels, strict=False):
            sketch.draw(panel)
    return cast(Figure, panels[0].get_figure(root=True))


def _new_axes(sketches: Sequence[Sketch]) -> list[Axes]:
    across = 2 if len(sketches) == 4 else min(len(sketches), 3)
    down = -(-len(sketches) // across)
    width = WIDTH * across if across > 1 else 1.2 * WIDTH
    height = down * (0.2 + max(sketch.height for sketch in sketches))
    figure = Plot((width, height), layout="constrained")
    return [figure.add_subplot(down, across, index + 1) for index in range(len(sketches))]


def _check(kind: str, **options: object) -> None:
    for option, value in options.items():
        if value is not None and kind not in _APPLIES[option]:
            kinds = joined([repr(name) for name in _APPLIES[option]])
            raise LeastwiseError(f"{option} only applies to {kinds}; leave it out.")


def _predicted(plot_data: PlotData) -> Sketch:
    rows, response = plot_data.plot_sample, response_name(plot_data.model.recipe)
    return Sketch(lambda ax: row_plots.predicted(ax, rows, plot_data.namer, response, False))


def _contributions(plot_data: PlotData, row: Any, scale: str) -> Sketch:
    if row is None or isinstance(row, Integral):
        source, row = plot_data.given or plot_data.rows.checked()[0], row and int(row)
        source = source.original if isinstance(source, Repeated) else source
    elif isinstance(row, str | float) or plot_data.given is not None:
        raise LeastwiseError("row is a position among the rows, or without data, one row's values.")
    else:
        source, row = open_source(row), None
    found = Waterfall.of(plot_data.rows.contributions(scale), source, row)
    draw = partial(found.draw, response=response_name(plot_data.model.recipe, scale))
    return Sketch(draw, tall_enough(len(found.parts) + 2))


def _coefficients(plot_data: PlotData, terms: Sequence[str] | None, standardize: bool) -> Sketch:
    stated, model = terms is not None, plot_data.model
    if not stated and (sequence := sequence_plots.sequence_of(model)) is not None:
        columns, places, name = sequence
        values = term_plots.with_intervals(plot_data, np.array(columns), standardize)
        per = "SD" if standardize else "unit"
        return Sketch(
            lambda ax: sequence_plots.along_sequence(ax, model, places, values, name, per)
        )
    most = term_plots.MOST_STATED if stated else MOST_TERMS
    shown, offered = term_plots.chosen_columns(plot_data, terms, most)
    return Sketch(
        lambda ax: term_plots.coefficients(ax, plot_data, shown, offered, standardize, stated),
        tall_enough(len(shown)),
    )


def _added_variables(plot_data: PlotData, terms: Sequence[str] | None) -> list[Sketch]:
    estimate, most = plot_data.model.estimate, _USUAL_PANELS if terms is None else _MOST_PANELS
    require(estimate.likelihood, "an added-variable plot")
    estimate.refuse_if_restricted("an added-variable plot")
    columns = {f"column {i}": i for i in term_plots.chosen_columns(plot_data, terms, most)[0]}
    remainders = {key: remainder_of(estimate, column) for key, column in columns.items()}
    rows = training_sample(plot_data.model, plot_data.scan, remainders, extremes=True)
    draw = partial(row_plots.added_variable, plot_data=plot_data, rows=rows)
    names, slopes = list(map(str, column_names(estimate.recipe))), estimate.coefficients.estimates
    return [
        Sketch(partial(draw, key=k, name=names[i], slope=slopes[i])) for k, i in columns.items()
    ]


def _surface(plot_data: PlotData, variable: str | None, by: Any, scale: str) -> Sketch:
    """By default it is over the leading pair of numbers that interact, or else the leading two."""
    found = EffectData(plot_data)

    def numbers(stated: str | None) -> list[str]:
        names = found.leading if stated is None else [stated]
        return [name for name in names if not found.axis(name).levels]

    others = numbers(by)
    pairs = [(x, y) for x in numbers(variable)[:MOST_TERMS] for y in others[:MOST_TERMS] if x != y]
    if not pairs:
        raise LeastwiseError(
            'a surface needs two numeric columns of three or more values. Plot "effects".'
        )
    x, y = next(((x, y) for x, y in pairs if y in found.partners(x)), pairs[0])
    means, response = found.surface(x, y, scale), _response(found, scale, True)
    return Sketch(partial(effect_plots.surface, surface=means, response=response), 1.15 * HEIGHT)


def _response(found: EffectData, scale: str, anchored: bool) -> str:
    estimate = found.plot_data.model.estimate
    name = response_name(estimate.recipe, scale)
    if name != response_name(estimate.recipe) and estimate.description.predicts_mean:
        name += " (mean)" if scale == "mean" else " (median)"
    if not anchored:
        return f"{name}, up to a constant" if scale == "model" else f"{name}, shape only"
    return name if found.sole_predictor else f"{name}, adjusted"
