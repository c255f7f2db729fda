"""Least squares for many groups or responses at once, where the plain route can vouch for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import special

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.finders import LevelFinder, finders_for
from leastwise.design.recipe import Recipe
from leastwise.design.request import Request
from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import figures
from leastwise.estimators.many.passes import StackedSums, sum_groups, sum_responses
from leastwise.formula.syntax import Constant, names_in
from leastwise.model.likelihood import Likelihood
from leastwise.model.options import Options
from leastwise.moments.gram import Traits
from leastwise.passes.groups import Groups
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Runner
from leastwise.passes.scan import LARGEST, SMALLEST, Scan
from leastwise.results import frame, t_table
from leastwise.solvers.stacked import StackedSolution, solve_stacked
from leastwise.tables.source import Table

FEWEST_FITS = 16
"""Fewer are fitted one by one in about the time that it takes to stack them."""
_MOST_ENTRIES = 2**25
# BLAS fits a group on its own in the time that this many products take to be summed by group.
_PRODUCTS_PER_FIT = 4 * 10**6


@dataclass(frozen=True)
class Stack:
    """The fits that were vouched for."""

    solved: Indices
    """Among those that were stacked."""
    places: Indices
    """Among all that were asked for."""
    recipe: Recipe
    sums: StackedSums
    solution: StackedSolution

    def coefficients(self) -> pl.DataFrame:
        """Return `place`, and the columns of a fit's coefficients."""
        likelihood, width = self._likelihood, len(self.recipe.names)
        estimates = self.solution.estimates[:, self.solved]
        errors = self.solution.deviations[:, self.solved] * np.sqrt(likelihood.variance)
        table = t_table(estimates.T, errors.T, np.array(likelihood.df_residual)[:, None], 0.95)
        terms = pl.Series(self.recipe.names).gather(np.tile(np.arange(width), len(self.places)))
        columns = {name: values.ravel() for name, values in table.items() if name != "df"}
        return frame({"place": self.places.repeat(width), "term": terms, **columns})

    def statistics(self) -> pl.DataFrame:
        """Return `place`, and the statistics of least squares."""
        likelihood, intercept = self._likelihood, self.recipe.formula.intercept
        tested = len(self.recipe.names) - intercept
        explained, digits = self.solution.explained[self.solved], self.solution.digits[self.solved]
        f = explained / (tested or np.nan) / likelihood.variance
        return frame(
            {
                "place": self.places,
                "n": likelihood.n,
                "n_dropped": self.sums.incomplete[self.solved],
                "f": f,
                "f_p_value": special.fdtrc(tested, likelihood.df_residual, f),
                **figures(likelihood, explained, intercept, digits),
            }
        )

    @property
    def _likelihood(self) -> Likelihood:
        gram, rss = self.sums.gram, self.solution.rss[self.solved]
        return Likelihood(
            rss, gram.n[self.solved], len(self.recipe.names), gram.log_weights[self.solved]
        )


def stack_groups(request: Request, options: Options, groups: Groups, runner: Runner) -> list[Stack]:
    """Groups that lie far apart cancel under one shift, so they get a pass about their means."""
    scan = shared_scan(request, options, groups.table, runner, len(groups))
    if scan is None:
        return []
    products = (len(scan.recipe.names) + 1) ** 2 * groups.sizes.mean()
    if groups.table.held is not None and (
        len(groups) < FEWEST_FITS or products > _PRODUCTS_PER_FIT
    ):
        return []
    sums, traits = sum_groups(scan, groups), scan.recipe.traits
    first = solved(scan, sums, traits, np.full(len(groups), True))
    gram, wanted = sums.gram, sums.gram.n > len(scan.recipe.names)
    wanted[first.places] = False
    if not scan.recipe.formula.intercept or wanted.sum() < (
        FEWEST_FITS if groups.table.held is not None else 1
    ):
        return [first]
    with np.errstate(all="ignore"):
        means = np.vstack([gram.design[0], gram.response[:1]]) / gram.design[0, 0]
    centres = np.nan_to_num(gram.shift + means, posinf=0.0, neginf=0.0)
    centres[0] = 0.0
    return [first, solved(scan, sum_groups(scan, groups, centres, wanted), traits, wanted)]


def stack_responses(
    request: Request, options: Options, table: Table, runner: Runner, responses: Sequence[str]
) -> list[Stack]:
    """The request is for any one of the responses, which are columns that no term uses."""
    own = set(names_in(request.formula.response))
    required = tuple(name for name in request.row_filter.required if name not in own)
    shared = replace(
        request,
        formula=replace(request.formula, response=Constant(0.0)),
        row_filter=replace(request.row_filter, required=required),
    )
    scan = shared_scan(shared, options, table, runner, len(responses))
    if scan is None or request.formula.offsets:
        return []
    traits = scan.recipe.traits
    traits = replace(traits, computed=np.append(traits.computed[:-1], False))
    return [solved(scan, sum_responses(scan, responses), traits, np.full(len(responses), True))]


def shared_scan(
    request: Request, options: Options, table: Table, runner: Runner, fits: int
) -> Scan | None:
    """Return a scan whose columns are each fit's own, if there is one.

    Knots and centres would differ from fit to fit. Levels may: a fit that lacks one is singular.
    """
    classical = Options(weights=options.weights, errors=options.errors and "classical")
    formula = request.formula
    if replace(options, seed=0, counts=None) != classical:
        return None
    if formula.absorbed or formula.smooths or formula.instruments:
        return None
    finders = finders_for(request.formula, table.kinds, request.swept)[1].values()
    if not all(isinstance(finder, LevelFinder) for finder in finders):
        return None
    try:
        scan = learn_recipe(request, table, runner, guess=False)
    except LeastwiseError:  # each fit may have few enough levels, or will give its own reason
        return None
    return scan if fits * (len(scan.recipe.names) + 1) ** 2 <= _MOST_ENTRIES else None


def solved(scan: Scan, sums: StackedSums, traits: Traits, wanted: Mask) -> Stack:
    gram, intercept = sums.gram, scan.recipe.formula.intercept
    solution = solve_stacked(gram, replace(traits, drift=sums.drift), intercept)
    # Whatever a single fit refuses, or would not round to float64, is left to it.
    ordinary = _in_range(gram.design.diagonal().T) & _in_range(gram.response[-1:])
    ordinary &= np.abs(gram.shift).max(axis=0) < 2**52
    places = np.flatnonzero(solution.vouched & ordinary & wanted)
    return Stack(places, places, scan.recipe, sums, solution)


def _in_range(squares: Floats) -> Mask:
    return np.asarray(((squares > SMALLEST**2) & (squares < LARGEST**2)).all(axis=0))
