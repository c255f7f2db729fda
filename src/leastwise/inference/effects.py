"""Adjusted means: other numbers at their means, other factors averaged over their levels."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from leastwise.design.levels import label
from leastwise.design.recipe import Recipe
from leastwise.design.rows import Rows, as_numbers
from leastwise.errors import LeastwiseError, did_you_mean, fraction, listed
from leastwise.estimators.model import Model
from leastwise.formula.syntax import Chain, Constant, Name, names_in, walk
from leastwise.inference.prediction import Means
from leastwise.inference.response import way_back
from leastwise.inference.results import frame, t_quantile
from leastwise.inference.training_range import TrainingRange, factor_columns
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Group
from leastwise.moments.double_double import Real
from leastwise.moments.sums import FULL, PLAIN, totals_by
from leastwise.tables.source import Batch, Kind, nameless

_POINTS = 50
_SEVERAL = 'To set several columns, give their values to predict, with interval="confidence".'


def adjusted_means(
    model: Model,
    region: TrainingRange,
    variable: str,
    at: Sequence[Any] | None,
    level: float,
    scale: str,
) -> pl.DataFrame:
    fraction("level", level)
    recipe = model.recipe
    back = way_back(recipe.formula.response, scale)
    settings = reference_values(recipe, region)
    if not isinstance(variable, str):
        raise LeastwiseError(f"effects takes the name of one column, not {variable!r}. {_SEVERAL}")
    if variable not in settings:
        hint = did_you_mean(variable, settings) or f" It uses {listed(list(settings))}."
        raise LeastwiseError(f"the model does not use a column {variable!r}.{hint}")
    focus = _focus(recipe, region, settings[variable], at)
    means = Means.of(model, model.spread)
    raw = _averaged_columns(recipe, settings, focus, means.whitener.precise)
    estimates, variances, _ = means(
        Columns([raw[i] for i in range(1, len(raw))], np.zeros(len(raw) - 1))
    )
    errors = np.sqrt(variances)
    margins = errors * (t_quantile(level, model.spread.df) if model.spread else np.nan)
    table = {
        "estimate": back(estimates),
        "std_error": errors if scale == "model" else errors * np.nan,
        "low": back(estimates - margins),
        "high": back(estimates + margins),
    }
    if recipe.kinds[variable] is Kind.DATE and variable in region.ranges:
        focus = (nameless(focus) * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    return frame({"value" if variable in table else variable: focus, **table})


def reference_values(recipe: Recipe, region: TrainingRange) -> dict[str, pl.Series]:
    """Return the values of each column that an adjusted mean averages over."""
    values: dict[str, Sequence[Any]] = {}
    factors = factor_columns(recipe)
    for name in recipe.formula.predictors:
        if name in region.ranges:
            values[name] = [region.ranges[name].mean]
        elif name in factors:
            values[name] = factors[name].values
        else:
            truths = recipe.kinds[name] is Kind.BOOLEAN
            values[name] = [False, True] if truths else [*_compared_with(recipe, name), "(other)"]
    return {name: pl.Series(name, some, strict=False) for name, some in values.items()}


def _compared_with(recipe: Recipe, name: str) -> list[str]:
    found: list[str] = []
    for node in (inner for root in recipe.formula.variables for inner in walk(root)):
        if isinstance(node, Chain) and Name(name) in (sides := (node.first, node.rest[0][1])):
            found += [label(side.value) for side in sides if isinstance(side, Constant)]
    return list(dict.fromkeys(found))


def _focus(
    recipe: Recipe, region: TrainingRange, usual: pl.Series, at: Sequence[Any] | None
) -> pl.Series:
    known = region.ranges.get(usual.name)
    if at is None:
        return (
            usual
            if known is None
            else pl.Series(usual.name, np.linspace(known.low, known.high, _POINTS))
        )
    if isinstance(at, Mapping):
        raise LeastwiseError(f"at lists values of {usual.name!r} alone. {_SEVERAL}")
    stated = pl.Series(usual.name, np.atleast_1d(np.asarray(at, object)).tolist(), strict=False)
    if not len(stated) or stated.has_nulls() or (known is not None and stated.dtype == pl.String):
        raise LeastwiseError(f"at must list values of {usual.name!r}, not {at!r}.")
    return stated if known is None else pl.Series(usual.name, as_numbers(stated))


def _averaged_columns(
    recipe: Recipe, settings: Mapping[str, pl.Series], focus: pl.Series, precise: bool
) -> Real:
    """Average each term over its own factors only: the full grid may be far too large."""
    layout = recipe.layout
    spans = [(term.variables, term.raw) for term in layout.terms]
    spans.append((recipe.formula.offsets, range(layout.response, layout.response + 1)))
    sharing: dict[frozenset[str], list[int]] = {}
    for nodes, raw in spans:
        varied = {name for name in names_in(*nodes) if len(settings[name]) > 1} - {focus.name}
        sharing.setdefault(frozenset(varied), []).extend(raw)
    averages = dd.zeros((layout.coding.raw_width, len(focus)), precise)
    for names, owned in sharing.items():
        grid = focus.to_frame()
        for name, values in settings.items():
            if name != focus.name:
                grid = grid.join(
                    (values if name in names else values[:1]).to_frame(),
                    how="cross",
                    maintain_order="left_right",
                )
        rows = Rows(Batch(grid, 0, lambda _: "among the values for adjusted means"))
        each = len(rows) // len(focus)
        by = Group(np.arange(len(rows)) // each, len(focus), None, family=-1)
        columns = recipe.columns(rows, precise, response=False)
        averages[owned] = totals_by(columns, by, FULL if precise else PLAIN)[owned] / float(each)
    return cast(Real, averages)
