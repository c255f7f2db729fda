"""The same engine as a scikit-learn estimator. It needs the extra `sklearn`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from leastwise.api.fitting import fit
from leastwise.api.supervised import attached, response_column
from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError

__all__ = ["Regressor"]

_WEIGHTS, _GROUPS = "sample weight", "sample group"
# A ridge this weak picks the least-squares solution of smallest norm.
_VANISHING = 1e-9


class _InvalidInput(LeastwiseError, ValueError):
    """scikit-learn expects a ValueError."""


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model of `y`, on every column of `X` or on a formula's terms.

    Args:
        formula: such as "~ a + ns(b, df=3) + g", for frames. With a response, as in
            "log(price) ~ a", `y` stands for its column and predictions are in that column's units.

    The other parameters are those of `leastwise.fit`. After fitting, `fit_` is the `Fit`, and
    `coef_` and `intercept_` hold its estimates, 0 where aliased. What it cannot predict is NaN.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        errors: str | None = None,
        loss: str = "squared",
        delta: float | None = None,
        quantile: float | None = None,
        penalty: str | None = None,
        strength: float | str | None = None,
        mix: float | None = None,
        standardize: bool | None = None,
        tuning_folds: int | str | None = None,
        seed: int = 0,
    ) -> None:
        self.formula = formula
        self.errors = errors
        self.loss = loss
        self.delta = delta
        self.quantile = quantile
        self.penalty = penalty
        self.strength = strength
        self.mix = mix
        self.standardize = standardize
        self.tuning_folds = tuning_folds
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Regressor":
        """`sample_weight` holds precisions; rows of one of the `groups` stay together in tuning."""
        options = self.get_params()
        formula = options.pop("formula")
        if formula is None:
            X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        else:
            validate_data(self, X, y, skip_check_array=True)
        extras = {}
        if sample_weight is not None:
            extras[options.setdefault("weights", _WEIGHTS)] = _checked_weights(
                sample_weight, len(y)
            )
        if groups is not None:
            extras[options.setdefault("groups", _GROUPS)] = column_or_1d(groups)
        if formula is None and self.penalty is None and self.loss == "squared":
            options |= _if_underdetermined(X, extras.get(_WEIGHTS))
        with _as_value_errors():
            text, response = response_column("~ ." if formula is None else formula)
            self.fit_ = fit(
                text, attached(self._named(X), {response: column_or_1d(y), **extras}), **options
            )
        estimates = dict(
            self.fit_.coefficients.select("term", "estimate").fill_null(0.0).iter_rows()
        )
        self.intercept_ = estimates.pop("Intercept", 0.0)
        self.coef_ = np.array(list(estimates.values()))
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        if self.formula is None:
            X = validate_data(self, X, reset=False)
        with _as_value_errors():
            predictions = self.fit_.predict(self._named(X), scale="original")["prediction"]
        return predictions.to_numpy(writable=True)

    def _named(self, X: Any) -> Any:
        if self.formula is not None and not isinstance(X, np.ndarray):
            return X
        usual = [f"x{index}" for index in range(X.shape[1])]
        return dict(zip(getattr(self, "feature_names_in_", usual), X.T, strict=True))


def _checked_weights(sample_weight: Any, rows: int) -> Floats:
    weights = check_array(
        np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weights.shape != (rows,):
        raise _InvalidInput(f"sample_weight has shape {weights.shape}, but there are {rows} rows.")
    if not weights.any():
        raise _InvalidInput("every sample_weight is zero, so there is nothing to fit.")
    return np.asarray(weights)


def _if_underdetermined(X: Floats, weights: Floats | None) -> dict[str, Any]:
    """scikit-learn requires an answer where `leastwise.fit` would refuse."""
    if X.shape[1] < (len(X) if weights is None else np.count_nonzero(weights)):
        return {}
    warnings.warn(
        "There are more columns than rows, so many fits are exact; taking the one with the "
        'smallest standardised estimates. Set penalty="ridge" or "lasso" for one that predicts.',
        stacklevel=3,
    )
    return {"penalty": "ridge", "strength": _VANISHING}


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except LeastwiseError as failure:
        raise _InvalidInput(str(failure)) from None
