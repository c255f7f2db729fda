"""What a user must be told about a fit."""

from collections.abc import Iterator

from leastwise.design.layout import variable_labels
from leastwise.design.levels import Levels, look_alikes
from leastwise.design.recipe import Recipe
from leastwise.errors import counted, listed
from leastwise.moments.gram import Gram
from leastwise.passes.scan import RowCounts, Scan
from leastwise.solvers.least_squares import PROMISED_DIGITS, Solution

COLLINEAR = (
    "columns are very nearly collinear. Use center() or poly() on variables that lie far from 0."
)
_ROUNDED = (
    "transforms are rounded to float64, and the fit rests on their last digits. Cancel inside the "
    "transform, as in log(x/1000) or log(a/b), or drop a term that nearly repeats the others."
)


def on_data(scan: Scan, counts: RowCounts) -> Iterator[str]:
    yield from scan.table.notes
    if counts.incomplete:
        yield f"{counted(counts.incomplete, 'row')} dropped for missing values."
    if counts.weightless:
        yield f"{counted(counts.weightless, 'row')} of weight 0 not counted."
    for node, state in scan.recipe.states.items():
        if isinstance(state, Levels) and (alike := look_alikes(state)):
            sets = listed([" and ".join(map(repr, levels)) for levels in alike], 4)
            yield (
                f"Levels of {variable_labels([node])[node]!r} differ only by case or spacing, and "
                f"are fitted apart: {sets}."
            )


def on_solution(recipe: Recipe, gram: Gram, solution: Solution) -> Iterator[str]:
    if solution.aliased.any():
        names = recipe.names_of(solution.aliased)
        yield f"Not estimated, because aliased with earlier columns: {listed(names, 30)}."
    if not solution.df_residual:
        yield "There are as many coefficients as rows, so the fit is exact and has no errors."
    elif not solution.rss:
        yield "The fit is perfect to within the data's rounding, so its tests are undefined."
    if solution.digits is not None and solution.digits < PROMISED_DIGITS:
        cause = _ROUNDED if gram.traits.rounded.any() else f"the {COLLINEAR}"
        digits = counted(solution.digits, "digit")
        yield f"Only {digits} of the estimates can be vouched for: {cause}"
