"""Whether a fit can be trusted: influence, collinearity and the assumptions."""

from typing import Any

import polars as pl

from leastwise.api.fitted_model import FittedModel
from leastwise.api.result import with_row_labels
from leastwise.display.frames import readable
from leastwise.inference.diagnostics import checks, collinearity, influence
from leastwise.inference.diagnostics.checks import Finding


class FitDiagnostics(FittedModel):
    def influence(self, data: Any = None) -> pl.DataFrame:
        """Return `row, fitted, residual, leverage, standardized, studentized, cooks_distance`.

        `row` is the position in the data, from 0; a pandas `index` stands beside it. The last four
        belong to least squares, and are otherwise null. A Huber fit adds each row's `weight`.
        """
        training = self._training(data)
        table = influence.influence(self._estimate, self._model.own_rows(training.scan))
        return readable(with_row_labels(table, training.source))

    def vif(self) -> pl.DataFrame:
        """Return `term, vif, df`: generalised for several columns, null for an aliased term."""
        return readable(collinearity.variance_inflation(self._estimate))

    def correlations(self) -> pl.DataFrame:
        """Return the correlation matrix of the model's columns."""
        return readable(collinearity.correlations(self._estimate))

    def check(self, data: Any = None) -> tuple[Finding, ...]:
        """Return the assumptions that the data contradict by enough to matter; none if all is well.

        Each finding has a `kind`, a `size` of effect, a `sentence` and a `remedy`.
        """
        return checks.check(self._model, self._rows(data))

    def assumptions(self, data: Any = None) -> pl.DataFrame:
        """Return `test, statistic, p_value` for the tests that referees ask for by name.

        They are Breusch-Pagan (studentised), Durbin-Watson, RESET, Jarque-Bera and Outlier
        (Bonferroni). On many rows they reject for faults too small to matter; `check` does not.
        """
        from leastwise.inference.diagnostics.assumptions import assumptions

        return readable(assumptions(self._estimate, self._rows(data)))
