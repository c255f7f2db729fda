"""What a fit says of the population: tests, adjusted means, contrasts and slopes."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.api.fitted_model import FittedModel
from leastwise.display.frames import readable
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import FTest
from leastwise.inference import anova, hypotheses

if TYPE_CHECKING:
    from leastwise.inference.effects.adjusted_means import By


class FitInference(FittedModel):
    def estimate(self, *combinations: str, level: float = 0.95) -> pl.DataFrame:
        """Return a row for each linear combination of the coefficients, such as "2*a - g[oak]".

        It has `term, estimate, std_error, statistic, df, p_value, low, high`. A base level is 0.
        """
        return readable(hypotheses.linear_combinations(self._estimate, combinations, level))

    def test(self, *equations: str, terms: Sequence[str] | str = ()) -> FTest:
        """Test jointly that equations such as "2*X + r = 1" hold, and that `terms` are all zero."""
        several = isinstance(terms, Iterable) and not isinstance(terms, str)
        named: list[Any] = list(terms) if several else [terms]
        return hypotheses.joint_test(self._estimate, equations, named)

    def anova(self, type: int | str = 2) -> pl.DataFrame:
        """Return `term, df, sum_sq, f, p_value, partial_eta_squared`, and the residuals' row.

        Type 1 adds terms in order, type 2 adds each to all that do not contain it, and type 3 adds
        each to all others under sum coding. With robust errors, `f` is Wald's and `sum_sq` null.
        """
        if isinstance(type, FittedModel):
            raise LeastwiseError("to test one fit against another, use lw.compare(small, large).")
        return readable(anova.anova(self._estimate, type))

    def effects(
        self,
        variable: str,
        at: Any = None,
        level: float = 0.95,
        scale: str | None = None,
        *,
        by: "By" = None,
    ) -> pl.DataFrame:
        """Return adjusted means along a column: its values, `estimate, std_error, low, high`.

        Other numeric columns stand at their means, and other factors' levels count equally, nested
        ones within their parents. The values are a factor's levels, a number's few values or else
        50 across its range, or those in `at`. `by` repeats them within each level, or at typical
        values, of other columns.
        """
        from leastwise.inference.effects.adjusted_means import adjusted_means

        if by is None and isinstance(at, str) and at in self._model.recipe.formula.predictors:
            at, by = None, at
        scale = scale or self._estimate.scale
        return readable(
            adjusted_means(
                self._model,
                self._training_range,
                variable,
                at,
                level,
                scale,
                by,
                self._mean_smearing,
            )
        )

    def contrasts(
        self,
        variable: str,
        by: "By" = None,
        versus: Any = None,
        adjust: str | None = None,
        *,
        at: Any = None,
        level: float = 0.95,
        scale: str = "model",
    ) -> pl.DataFrame:
        """Return differences of adjusted means: `contrast`, and the columns of `estimate`.

        Args:
            by: other columns, each of whose levels is a family of its own.
            versus: a level to compare each other with. By default, all pairs are compared.
            adjust: of p-values and intervals: "tukey" for all pairs and "dunnett" with `versus`
                (the defaults), "holm", "bonferroni" or "none".
            at: the values to compare, for a number that has many.
            scale: "original" gives ratios, for a logged response.
        """
        from leastwise.inference.effects.adjusted_means import contrasts

        return readable(
            contrasts(
                self._model, self._training_range, variable, by, versus, adjust, at, level, scale
            )
        )

    def slopes(
        self, variable: str, by: "By" = None, *, level: float = 0.95, data: Any = None
    ) -> pl.DataFrame:
        """Return the prediction's derivative along a column, averaged over the training rows.

        It passes through any transforms and interactions, and has the columns of `estimate`. `by`
        averages within each level of a factor, or sets a number to its typical values.
        """
        from leastwise.inference.effects.slopes import slopes

        return readable(
            slopes(self._model, self._training_range, self._rows(data), variable, by, level)
        )
