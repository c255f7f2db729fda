"""What a search among terms can tell besides its winner: its rivals, and their errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import polars as pl

from leastwise.design.recipe import Recipe
from leastwise.estimators import driver
from leastwise.estimators.subsets.estimator import Selected, SubsetSearch, criterion
from leastwise.model.absent import require
from leastwise.model.likelihood import Likelihood
from leastwise.model.model import Model
from leastwise.passes.training import TrainingSet
from leastwise.results import frame, ratio
from leastwise.solvers.subsets import Subset

# Models this near the winner, in units of AIC, are not told apart by the data.
_NEAR_TIE = 2.0


@dataclass(frozen=True)
class Candidates:
    """The models that a search weighed, on the rows that it was given."""

    model: Model
    search: SubsetSearch
    selected: Selected
    rows: TrainingSet

    @property
    def offered(self) -> Recipe:
        return self.rows.whole.recipe

    def table(self) -> pl.DataFrame:
        table = self._described(self.selected.search.best)
        if (curve := self.selected.curve) is None:
            return table
        return table.hstack(frame({"validation_mse": curve.mse, "std_error": curve.std_error}))

    def ties(self) -> pl.DataFrame:
        search, curve, winner = self.selected.search, self.selected.curve, self.selected.winner
        if curve is not None:
            best = search.best.index(winner)
            margin = np.nan_to_num(curve.std_error[best], nan=0.02 * curve.mse[best])
            return self.table().filter(curve.mse <= curve.mse[best] + margin).sort("validation_mse")
        score = criterion(self.selected.by, self.model.n, self.offered.formula.intercept)
        scores = {one: score(one.rss, one.size) for one in (*search.best, *search.others)}
        near = [one for one in scores if scores[one] <= scores[winner] + _NEAR_TIE]
        return self._described(sorted(near, key=lambda one: (one != winner, scores[one])))

    def curve(self) -> pl.DataFrame:
        selected = self.selected
        if (curve := selected.curve) is None:
            rows = self.rows.seen_through(self.model.unchanged(self.rows.whole))
            by_cv = replace(self.search, by="cv", steered_by=selected.by)
            curve = cast(Selected, driver.run(by_cv, rows)[0]).curve
        assert curve is not None
        best = selected.search.best
        # Against a time limit, a second search may reach other sizes.
        nearest = np.searchsorted(curve.complexity, [one.size for one in best], "right") - 1
        return frame(
            {
                "size": [subset.size for subset in best],
                "training_mse": np.array([subset.rss for subset in best]) / selected.weight,
                "validation_mse": curve.mse[nearest],
                "std_error": curve.std_error[nearest],
            }
        )

    def _described(self, subsets: Sequence[Subset]) -> pl.DataFrame:
        formula, terms = self.offered.formula, self.offered.layout.terms
        n, total = self.model.n, self.selected.total
        log_weights = require(self.selected.likelihood, "a criterion").log_weights
        rss = np.array([subset.rss if subset.rss > 1e-25 * total else 0.0 for subset in subsets])
        ranks = np.array([subset.size for subset in subsets]) + formula.intercept
        fits = [Likelihood(one, n, rank, log_weights) for one, rank in zip(rss, ranks, strict=True)]
        labels = [[terms[index].label for index in subset.terms] for subset in subsets]
        return frame(
            {
                "size": ranks - formula.intercept,
                "terms": pl.Series(labels, dtype=pl.List(pl.String)),
                "rss": rss,
                "aic": np.array([one.aic for one in fits]),
                "bic": np.array([one.bic for one in fits]),
                "r_squared": 1 - ratio(rss, total),
                "adj_r_squared": 1 - ratio(rss * (n - formula.intercept), total * (n - ranks)),
                "formula": [str(formula.only(one.terms)) for one in subsets],
            }
        )
