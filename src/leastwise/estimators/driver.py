"""The one way in which any estimator is run: on all the rows, or without a fold."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from leastwise.design.levels import UnseenLevel
from leastwise.estimators.estimate import Estimate, Estimator
from leastwise.moments import blas
from leastwise.moments.sums import Imprecise
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.scan import Scan
from leastwise.passes.training import TrainingSet

# BLAS starts no thread for so few cells, and setting its threads would be a tenth of the fit.
_TINY_TABLE = 1000


def run(estimator: Estimator, rows: TrainingSet) -> tuple[Estimate, TrainingSet]:
    """Fit, starting again whenever a shortcut fails. Also return the rows as they were needed."""
    while True:
        try:
            with _suitable_threads(rows.whole):
                return estimator.fit(rows), rows
        except Imprecise as demand:
            rows = replace(rows, precision=demand.precision)
        except UnseenLevel:
            scan = rows.whole
            if scan.guessed is None:
                raise
            rows = rows.seen_through(learn_recipe(scan.guessed, scan.table, scan.runner, False))


def _suitable_threads(scan: Scan) -> AbstractContextManager[None]:
    held, columns = scan.table.held, len(scan.recipe.names)
    tiny = held is not None and held.width <= columns + 2 <= _TINY_TABLE / held.height
    return nullcontext() if tiny else blas.threads_for(columns)
