"""The one way in which any estimator is run: on all the rows, or without a fold."""

from dataclasses import replace

from leastwise.frame.levels import UnseenLevel
from leastwise.model.estimate import Estimate, Estimator
from leastwise.moments import blas
from leastwise.moments.sums import Imprecise
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.training import TrainingSet


def run(estimator: Estimator, rows: TrainingSet) -> tuple[Estimate, TrainingSet]:
    """Fit, starting again whenever a shortcut fails. Also return the rows as they were needed."""
    while True:
        try:
            with blas.threads_for(len(rows.whole.recipe.names)):
                return estimator.fit(rows), rows
        except Imprecise as demand:
            rows = replace(rows, precision=demand.precision)
        except UnseenLevel:
            scan = rows.whole
            if scan.guessed is None:
                raise
            rows = rows.seen_through(learn_recipe(scan.guessed, scan.table, scan.runner, False))
