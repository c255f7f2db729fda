"""From a scan to a model: sum the moments, as precisely as they turn out to need, and solve."""

from functools import partial
from typing import cast

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators import notes
from leastwise.estimators.model import Covariance, Model
from leastwise.estimators.options import Options
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.columns import Combinations, Group
from leastwise.moments.sums import FULL, PLAIN, Moments, at_needed_precision, totals_by
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import SMALLEST, RowCounts, Scan, out_of_range
from leastwise.solvers.least_squares import Solution, least_squares, needs_refining, refined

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


def solved(text: str, scan: Scan, options: Options, moments: Moments, counts: RowCounts) -> Model:
    """Raise `Imprecise` if these moments will not do."""
    require_enough_rows(scan.recipe, moments.n)
    refuse_underflow(scan, moments)
    gram = scan.gram(moments).with_drift(scan.recipe.coded_drift(counts.drift))
    solution = least_squares(gram)
    if needs_refining(gram, solution):
        solution = refined(gram, solution, _whitened_products(scan, moments, solution))
    df = solution.df_residual
    spread = Covariance("classical", df, solution.variance) if df else None
    told = (*notes.on_data(scan, counts), *notes.on_solution(scan.recipe, gram, solution))
    return Model(
        text, scan.recipe, scan.row_filter, options, moments, counts, solution, spread, told
    )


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


def _whitened_products(scan: Scan, moments: Moments, solution: Solution) -> Floats:
    """Make one more pass, for the residual, the whitened columns and the response."""
    response = np.eye(len(solution.residual))[:, -1:]
    wanted = dd.joined(solution.residual, solution.whitener, response)
    combinations = Combinations(scan.recipe.layout.coding.on_raw(wanted), moments.scale())
    return cast(Floats, scan.reduce(partial(_products, scan.recipe, combinations)))


def _products(recipe: Recipe, combinations: Combinations, rows: Rows) -> Floats | None:
    roots = np.ones(len(rows)) if rows.weights is None else np.sqrt(rows.weights)
    runs = recipe.columns(rows, precise=True).products(combinations)
    weighted = (values * roots[run] for run, values in runs)
    return in_tree(products_of_rows(values, values) for values in weighted)


def _sizes(recipe: Recipe, rows: Rows) -> Floats:
    sizes = recipe.columns(rows, precise=False).magnitudes()
    everything = Group(np.zeros(len(rows), np.intp), 1, None, family=-1)
    return dd.rounded(totals_by(sizes, everything, PLAIN))[:, 0]
