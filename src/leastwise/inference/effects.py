"""Adjusted means: other numbers at their means, other factors averaged over their levels."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from leastwise.design.dates import from_days, to_days
from leastwise.design.levels import label
from leastwise.design.recipe import Recipe
from leastwise.design.response import way_back
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError, did_you_mean, fraction, listed
from leastwise.estimators.model import Model
from leastwise.formula.syntax import Chain, Constant, Name, names_in, walk
from leastwise.inference.combinations import LinearEstimates
from leastwise.inference.training_range import TrainingRange, factor_columns
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Group
from leastwise.moments.double_double import Real
from leastwise.moments.sums import FULL, PLAIN, totals_by
from leastwise.results import frame
from leastwise.tables.source import Batch, Kind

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
    raw = _averaged_columns(recipe, settings, focus, model.estimate.coefficients.precise)
    raw[0] = 1.0
    found = LinearEstimates.of_raw(model.estimate, raw, np.abs(dd.rounded(raw))).table(level)
    table = {
        "estimate": back(found["estimate"]),
        "std_error": found["std_error"] * (1.0 if scale == "model" else np.nan),
        "low": back(found["low"]),
        "high": back(found["high"]),
    }
    if recipe.kinds[variable] is Kind.DATE and variable in region.ranges:
        focus = from_days(focus.to_numpy(), recipe.conventions.get(variable))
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
    if (
        not len(stated)
        or stated.has_nulls()
        or (recipe.kinds[usual.name] is Kind.NUMBER and known and stated.dtype == pl.String)
    ):
        raise LeastwiseError(f"at must list values of {usual.name!r}, not {at!r}.")
    return (
        stated
        if known is None
        else pl.Series(usual.name, to_days(stated, recipe.conventions.get(usual.name)))
    )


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
