"""Error against complexity, on inner folds or on a validation part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows
from leastwise.moments.columns import Combinations
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.scan import Scan
from leastwise.passes.threads import map_in_order
from leastwise.passes.training import TrainingSet
from leastwise.solvers.wide_table import WideTable
from leastwise.tables.source import Source

SlopesFor = Callable[[Gram | WideTable], Floats]
"""Fits a training set at each complexity, and gives a row of slopes for each."""


@dataclass(frozen=True)
class ValidationCurve:
    """The held-out mean squared error at each of some complexities, with its standard error."""

    complexity: Floats
    mse: Floats
    std_error: Floats

    @classmethod
    def of_inner_folds(
        cls, rows: TrainingSet, complexity: Floats, slopes_for: SlopesFor
    ) -> "ValidationCurve":
        def by_moments(split: tuple[Moments, Moments]) -> tuple[Floats, float]:
            gram, held_out = map(rows.whole.gram, split)
            return held_out.squares(gram.with_best_intercept(slopes_for(gram))), held_out.weight

        def by_rows(split: tuple[WideTable, Floats]) -> tuple[Floats, float]:
            table, held_out = split
            return table.squared_errors(slopes_for(table), held_out), held_out.sum()

        assert rows.inner is not None
        columns = len(rows.whole.recipe.names)
        if (wide := rows.wide) is None:
            scores = list(map_in_order(by_moments, rows.splits(), _threads(columns**2)))
        else:
            threads = _threads(columns * wide.table.n)
            scores = list(map_in_order(by_rows, wide.splits(rows.inner), threads))
        return cls.pooled(complexity, [one for one, _ in scores], [one for _, one in scores])

    @classmethod
    def of_other_rows(
        cls, source: Source, rows: TrainingSet, complexity: Floats, slopes: Floats
    ) -> "ValidationCurve":
        """Score a row of slopes for each complexity on a validation part."""
        scan = Scan.of_other_rows(source, rows.whole.recipe, rows.whole.row_filter.weights)
        residuals = (rows.wide or rows.gram).with_best_intercept(slopes)
        coding = scan.recipe.layout.coding
        on_rows = Combinations(coding.on_raw(residuals), np.ones(coding.raw_width))
        if (summed := scan.reduce(partial(_squares, scan.recipe, on_rows))) is None:
            raise LeastwiseError("the validation part has no row with a value for every term.")
        mse = summed[0] / summed[1]
        return cls(complexity, mse, mse * np.nan)

    @classmethod
    def pooled(
        cls, complexity: Floats, squares: Sequence[Floats], weights: Sequence[float]
    ) -> "ValidationCurve":
        """From each fold's sums of squared errors, and its total weight."""
        if len(weights) < 2:
            raise LeastwiseError(
                "too few rows can be held out and predicted to tune by validation. Get more rows, "
                "merge rare levels, or state the choice yourself."
            )
        shares = np.array(weights) / sum(weights)
        by_fold = np.array(squares) / np.array(weights)[:, None]
        mse = shares @ by_fold
        unit = max(mse.max(), np.finfo(float).tiny)
        spread = np.sqrt(shares @ ((by_fold - mse) / unit) ** 2 / (len(weights) - 1)) * unit
        return cls(complexity, mse, spread)

    def simplest_within(self, std_errors: float) -> int:
        """Return the first point whose error is within so many standard errors of the least."""
        best = int(self.mse.argmin())
        # Rounding must not break ties, or the choice would depend on the response's units.
        allowed = self.mse[best] * (1 + 1e-11) + std_errors * np.nan_to_num(self.std_error[best])
        return int((self.mse <= allowed).argmax())


def _threads(cells: int) -> int:
    """Small folds would only wait for each other, and each large one needs memory of its own."""
    return 1 if cells < 40**2 else max(1, 2**27 // cells)


def _squares(recipe: Recipe, residuals: Combinations, rows: Rows) -> tuple[Floats, float]:
    weights = rows.weights_or_ones
    runs = recipe.columns(rows, precise=False).products(residuals)
    return reduce(add, (values**2 @ weights[run] for run, values in runs)), weights.sum()
