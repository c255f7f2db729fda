"""Adjusted means, and their differences."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, spans_of
from leastwise.design.response import Transform, way_back
from leastwise.errors import LeastwiseError, fraction, listed, one_of
from leastwise.formula.syntax import names_in
from leastwise.frame.labels import comparable, label
from leastwise.inference.combinations import LinearEstimates
from leastwise.inference.effects.date_parts import date_parts, grid_of_parts
from leastwise.inference.effects.group_means import OverGroups
from leastwise.inference.effects.multiplicity import ADJUSTMENTS, adjusted
from leastwise.inference.effects.reference_grid import OverRows, ReferenceGrid
from leastwise.model.estimate import LearnSmearing
from leastwise.model.model import Model
from leastwise.model.training_range import TrainingRange
from leastwise.moments import double_double as dd
from leastwise.results import frame
from leastwise.tables.source import PLAIN_COLUMN, nameless

_MOST_CONTRASTS, _AT_ONCE = 20_000, 4096

By = str | Sequence[str] | None
Over = Callable[[ReferenceGrid, pl.DataFrame], OverRows | None]
"""May give averages over the training rows, in place of the grid's."""


def adjusted_means(
    model: Model,
    training_range: TrainingRange,
    variable: str,
    at: Any,
    level: float,
    scale: str,
    by: By = None,
    smearing: LearnSmearing | None = None,
    over: Over | None = None,
) -> pl.DataFrame:
    """Return the columns of `by`, the variable, and `estimate, std_error, low, high`."""
    fraction("level", level)
    model.description.refuse_other_estimand(scale)
    back = model.estimate.way_back(scale, smearing)
    grid = _grid(model, training_range, variable, by)
    grid.refuse_absorbed(*by_columns(grid, variable, by))
    focus = _focus(grid, variable, at, by)
    over_rows = over(grid, focus) if over else None
    kept, found = grid.means(focus, level, over_rows or OverGroups.of(grid, scale, back))
    ends = back(found["low"]), back(found["high"])
    table = {
        "estimate": back(found["estimate"]),
        "std_error": found["std_error"] * (1.0 if scale == "model" else np.nan),
        "low": np.minimum(*ends),
        "high": np.maximum(*ends),
    }
    return led_by(focus[kept], table)


def contrasts(
    model: Model,
    training_range: TrainingRange,
    variable: str,
    by: By,
    versus: Any,
    adjust: str | None,
    at: Any,
    level: float,
    scale: str,
    over: Over | None = None,
) -> pl.DataFrame:
    """Each level of `by` is a family, whose p-values and intervals are adjusted together."""
    fraction("level", level)
    adjust, ratios = adjustment_for(adjust, versus), _as_ratios(model, scale)
    grid = _grid(model, training_range, variable, by)
    if grid.is_continuous(grid.require_column(variable)) and at is None:
        raise LeastwiseError(
            f"{variable!r} has many values. State those to compare, as at=[1, 2]; or use slopes()."
        )
    sloped = names_in(*model.recipe.formula.slope_variables)
    if ratios is not None and scale == "mean" and variable in sloped:
        raise LeastwiseError(
            f"groups differ in their slopes on {variable!r}, so its means have no one ratio. Use "
            "scale='original' for the ratios of medians, or effects() for the means."
        )
    focus = _focus(grid, variable, at, by)
    over_rows = over(grid, focus) if over else None
    if over_rows is not None and over_rows.covers(focus):
        differences = partial(_without_errors, model, over_rows(focus, level)["estimate"])
    else:
        focus, raw_means = grid.averages(focus)
        differences = partial(_differences, model, raw_means)
    places = grid.recipe.conventions.get(variable, PLAIN_COLUMN).places
    names = [label(value, places) for value in comparable(nameless(focus[variable]))]
    shown = [f"({name})" if " - " in name or " / " in name else name for name in names]
    base = None if versus is None else _level_named(versus, names, variable, places)
    families = focus.drop(variable) if focus.width > 1 else None
    runs = np.zeros(len(focus), np.intp) if families is None else _runs(families)
    members = np.split(np.arange(len(focus)), np.flatnonzero(np.diff(runs)) + 1)
    pairs = [_pairs(family, names, base) for family in members]
    tables = []
    for (earlier, later), found in zip(pairs, differences(pairs), strict=True):
        known = ~np.isnan(found.values)
        tables.append(adjusted(found, adjust, level, len({*earlier[known], *later[known]})))
    table = {name: np.concatenate([one[name] for one in tables]) for name in tables[0]}
    if ratios is not None:
        table |= {name: ratios.undo(table[name]) for name in ("estimate", "low", "high")}
        table["std_error"] = table["std_error"] * np.nan
    (earlier, later), sign = np.hstack(pairs), "-" if ratios is None else "/"
    titles = [f"{shown[b]} {sign} {shown[a]}" for a, b in zip(earlier, later, strict=True)]
    leading = pl.DataFrame() if families is None else families[later]
    return led_by(leading, {"contrast": pl.Series(titles, dtype=pl.String), **table})


def _differences(model: Model, means: Any, pairs: Sequence[Indices]) -> Iterator[LinearEstimates]:
    """Yield each family's differences. Small families share one product with the whole basis."""
    sizes, step = abs(dd.rounded(means)), _AT_ONCE // (pairs[0].shape[1] + 1) + 1
    for start in range(0, len(pairs), step):
        earlier, later = np.hstack(some := pairs[start : start + step])
        differences = means[:, later] - means[:, earlier]
        found = LinearEstimates.of_raw(
            model.estimate, differences, sizes[:, later] + sizes[:, earlier]
        )
        yield from map(found.take, spans_of([family.shape[1] for family in some]))


def _without_errors(
    model: Model, means: Floats, pairs: Sequence[Indices]
) -> Iterator[LinearEstimates]:
    """Yield each family's differences for a learnt model, which has no covariance."""
    for earlier, later in pairs:
        yield LinearEstimates(
            model.estimate, means[later] - means[earlier], np.empty((len(later), 0))
        )


def by_columns(grid: ReferenceGrid, variable: str, by: By) -> list[str]:
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if len({*map(grid.require_column, [*names, variable])}) <= len(names):
        raise LeastwiseError(f"by must name other columns than {variable!r}, each once.")
    grid.refuse_absorbed(variable)
    return [str(name) for name in names]


def crossed(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Return every combination of some columns' values, the last varying fastest."""
    places = np.indices([len(column) for column in columns]).reshape(len(columns), -1)
    pairs = zip(columns, places, strict=True)
    return pl.DataFrame([nameless(column).gather(own).alias(column.name) for column, own in pairs])


def led_by(leading: pl.DataFrame, table: dict[str, Any]) -> pl.DataFrame:
    """Put a user's columns before a result's own, renaming any whose name is taken."""
    *others, last = [*leading.columns] or [""]
    names = {name: f"`{name}`" for name in others if name in table}
    names |= {last: "value"} if last in table else {}
    return frame({**{names.get(c.name, c.name): c for c in leading.get_columns()}, **table})


def _grid(model: Model, training_range: TrainingRange, variable: str, by: By) -> ReferenceGrid:
    """A part of a date, such as `month(d)`, may be named as if it were a column."""
    named = [variable, *(by if isinstance(by, list | tuple) else [by])]
    by_parts = any(part in named for part in date_parts(model.recipe))
    return (grid_of_parts if by_parts else ReferenceGrid)(model.estimate, training_range)


def _focus(grid: ReferenceGrid, variable: str, at: Any, by: By) -> pl.DataFrame:
    others = by_columns(grid, variable, by)
    return crossed([*map(grid.typical, others), grid.along(variable, at)])


def _runs(rows: pl.DataFrame) -> Indices:
    changes = [nameless(column).rle_id().to_numpy() for column in rows.get_columns()]
    return np.asarray(np.sum(changes, axis=0, dtype=np.intp))


def _pairs(members: Indices, names: Sequence[str], base: str | None) -> Indices:
    """Return a row of the earlier members, and a row of the later."""
    if base is None and len(members) ** 2 > 2 * _MOST_CONTRASTS:
        raise LeastwiseError(
            f"all pairs of {len(members):,} levels are past the limit of {_MOST_CONTRASTS:,}. "
            "Compare each with one level, by versus=; among thousands, also give adjust='holm'."
        )
    pairs = combinations(members, 2)
    if base is not None:
        bases = [member for member in members if names[member] == base][:1]
        pairs = ((a, b) for a in bases for b in members if b != a)  # type: ignore[assignment]
    return np.array(list(pairs), np.intp).reshape(-1, 2).T


def _level_named(versus: Any, names: Sequence[str], variable: str, places: int | None) -> str:
    wanted = label(comparable(pl.Series([versus]))[0], places)
    if wanted not in names and wanted.lower() in ("true", "false") and wanted.title() in names:
        return wanted.title()  # as a file or a shell spells it
    if wanted not in names:
        levels = listed(list(dict.fromkeys(names)))
        raise LeastwiseError(f"versus must be a level of {variable!r} ({levels}), not {versus!r}.")
    return wanted


def adjustment_for(adjust: str | None, versus: Any) -> str:
    usual = "tukey" if versus is None else "dunnett"
    adjust = usual if adjust is None else adjust.lower() if isinstance(adjust, str) else adjust
    one_of("adjust", adjust, ADJUSTMENTS)
    if adjust in ("tukey", "dunnett") and adjust != usual:
        raise LeastwiseError("Tukey's adjustment is for all pairs, and Dunnett's needs versus.")
    return adjust


def _as_ratios(model: Model, scale: str) -> Transform | None:
    response = model.recipe.formula.response
    way_back(response, scale)
    transform = Transform.of(response)
    if scale == "model" or transform is None or transform.is_linear:
        return None
    if not transform.gives_ratios:
        raise LeastwiseError(
            "only a plain logarithm turns contrasts into ratios. Use scale='model', and effects() "
            "for the means in their own units."
        )
    return transform
