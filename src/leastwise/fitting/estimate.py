"""From a scan to a model: sum the moments, as precisely as they turn out to need, and solve."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError, counted
from leastwise.fitting import notes
from leastwise.fitting.model import Model, Spread
from leastwise.fitting.options import Options
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Combinations, Group
from leastwise.moments.sums import FULL, PLAIN, Moments, at_needed_precision, totals_by
from leastwise.passes.scan import SMALLEST, Scan, Tally, out_of_range
from leastwise.solvers.least_squares import least_squares, rss_is_blurred

# Up to this many cells, full precision costs about a millisecond.
_SMALL_TABLE = 50_000


def first_precision(scan: Scan) -> int:
    held, layout = scan.table.held, scan.recipe.layout
    small = held is not None and held.height * (layout.response + 1) <= _SMALL_TABLE
    return FULL if small and len(layout.names) <= 200 else PLAIN


def fit_least_squares(text: str, scan: Scan, options: Options) -> Model:
    if scan.table.held is not None:
        require_enough_rows(scan.recipe, scan.table.held.height)
    return at_needed_precision(
        lambda precision: solved(text, scan, options, *scan.moments(precision)),
        first_precision(scan),
    )


def solved(text: str, scan: Scan, options: Options, moments: Moments, tally: Tally) -> Model:
    """Raise `Imprecise` if these moments will not do."""
    require_enough_rows(scan.recipe, moments.n)
    refuse_underflow(scan, moments)
    gram = scan.gram(moments)
    solution = least_squares(gram)
    if rss_is_blurred(gram, solution):
        residual = Combinations(
            scan.recipe.layout.coding.on_raw(solution.residual), moments.scale()
        )
        solution = replace(solution, rss=scan.reduce(partial(_squares, scan.recipe, residual)))
    df = solution.df_residual
    spread = Spread("classical", df, solution.variance) if df else None
    told = (*notes.on_data(scan, tally), *notes.on_solution(scan.recipe, gram, solution))
    return Model(text, scan.recipe, scan.screen, options, moments, tally, solution, spread, told)


def require_enough_rows(recipe: Recipe, rows: int) -> None:
    if len(recipe.names) > rows:
        widest = max(recipe.layout.terms, key=lambda term: len(term.columns))
        culprit = f" ({len(widest.columns):,} for {widest.label!r})" * (len(widest.columns) > 1)
        raise LeastwiseError(
            f"the model has more columns than rows: {len(recipe.names):,} columns{culprit} and "
            f'{counted(rows, "row")}. Use fewer terms, or penalty="ridge" or penalty="lasso".'
        )


def refuse_underflow(scan: Scan, moments: Moments) -> None:
    """A column whose squares vanish must really be constant, and not merely in tiny units."""
    faint = (moments.squares() < SMALLEST**2) & ~scan.recipe.indicators
    if faint.any():
        varying = (scan.reduce(partial(_sizes, scan.recipe)) > 0) & faint
        if varying.any():
            raise out_of_range(scan.recipe, int(varying.argmax()), f"below {SMALLEST:g}")


def _squares(recipe: Recipe, residual: Combinations, rows: Rows) -> float:
    squares = recipe.columns(rows, residual.precise).times(residual)[0] ** 2
    return float(squares.sum() if rows.weights is None else squares @ rows.weights)


def _sizes(recipe: Recipe, rows: Rows) -> Floats:
    sizes = recipe.columns(rows, precise=False).magnitudes()
    everything = Group(np.zeros(len(rows), np.intp), 1, None, family=-1)
    return dd.rounded(totals_by(sizes, everything, PLAIN))[:, 0]
