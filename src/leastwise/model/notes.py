"""What a user must be told about a fit."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import cast

from leastwise.arrays import Mask
from leastwise.design.layout import variable_labels
from leastwise.design.level_order import look_alikes
from leastwise.design.recipe import Recipe
from leastwise.errors import counted, listed
from leastwise.formula.syntax import quoted
from leastwise.frame.labels import comparable
from leastwise.frame.levels import Levels
from leastwise.frame.time.timeline import Timeline
from leastwise.model.absent import Absent
from leastwise.passes.scan import RowCounts
from leastwise.tables.source import Table

COLLINEAR = (
    "columns are very nearly collinear. Use center() or poly() on variables that lie far from 0."
)
ROUNDED = (
    "transforms are rounded to float64, and the fit rests on their last digits. Cancel inside the "
    "transform, as in log(x/1000) or log(a/b), or drop a term that nearly repeats the others."
)


def on_data(table: Table, recipe: Recipe, counts: RowCounts) -> Iterator[str]:
    yield from table.notes
    if counts.incomplete:
        why = (
            "missing values" if recipe.lags is None else "missing values or a missing earlier step"
        )
        yield f"{counted(counts.incomplete, 'row')} dropped for {why}."
    if counts.weightless:
        yield f"{counted(counts.weightless, 'row')} of weight 0 not counted."
    if counts.singletons:
        rows = counted(counts.singletons, "row")
        yield f"{rows} dropped as singletons: alone in a level of an absorbed factor."
    for node, state in recipe.states.items():
        if isinstance(state, Levels) and (alike := look_alikes(state)):
            yield _on_look_alikes(variable_labels([node])[node], alike)
    groups = {t.group_label: t.smooth for t in recipe.layout.terms if t.is_random and t.smooth}
    for name, smooth in groups.items():
        if alike := look_alikes(cast(Levels, smooth.margins[0])):
            yield _on_look_alikes(name, alike)


def on_time(timeline: Timeline) -> Iterator[str]:
    yield from timeline.notes()
    for name in timeline.series:
        labels = comparable(timeline.last[name]).unique(maintain_order=True)
        if alike := look_alikes(Levels(tuple(labels))):
            yield _on_look_alikes(name, alike)


def _on_look_alikes(name: str, alike: Sequence[Sequence[str]]) -> str:
    sets = listed([" and ".join(_told_apart(levels)) for levels in alike], 4)
    return (
        f"Levels of {name!r} differ only by case, spacing, Unicode form or a full stop, and are "
        f"fitted apart: {sets}."
    )


def _told_apart(levels: Sequence[str]) -> Iterator[str]:
    """Spell out the accents, where two levels would look the same on the screen."""
    composed = {unicodedata.normalize("NFC", level) for level in levels}
    return map(repr if len(composed) == len(levels) else ascii, levels)


def on_aliasing(recipe: Recipe, aliased: Mask, df_residual: int) -> Iterator[str]:
    if aliased.any():
        names = recipe.names_of(aliased)
        yield f"Not estimated, because aliased with earlier columns: {listed(names, 30)}."
    if not df_residual:
        yield "There are as many coefficients as rows, so the fit is exact and has no errors."


def on_imputed(names: Sequence[str]) -> str:
    return (
        f"filling the gaps in {listed([repr(name) for name in names])} biases the estimates. Drop "
        f"those rows; or if a gap has a meaning of its own, write missing({quoted(names[0])})."
    )


def on_shapes(cost: float) -> str:
    return (
        f"Holding the curves to their shapes adds {cost:.3g} times the rows' variance to the sum "
        "of squares."
    )


def not_least_squares(title: str) -> Absent:
    return Absent(
        f"belongs to least squares, and has no meaning for this fit ({title}). Ask it of a fit "
        "without loss, penalty or components; compare fits by assess()."
    )


def spoilt_by(choice: str) -> Absent:
    return Absent(
        f"would be wrong for a {choice} model. Fit the formula by least squares to rows that took "
        "no part in the choice (lw.split), and ask that fit."
    )


def as_share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "under 1%"
