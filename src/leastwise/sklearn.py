"""The same engine as scikit-learn estimators. They need the extra `sklearn`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from leastwise.api.fitting import fit
from leastwise.api.learning import learn
from leastwise.api.supervised import attached, attached_to_matrix, response_column
from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.learning.usable_columns import NothingToLearn
from leastwise.inference.new_rows import unused_name
from leastwise.prediction.task import point_predictions
from leastwise.tables.forks import refuse_if_forked
from leastwise.tables.opening import open_source
from leastwise.tables.sparse import SparseSource

__all__ = ["Learner", "Regressor"]

_WEIGHTS, _GROUPS = "sample weight", "sample group"
# A ridge this weak picks the least-squares solution of smallest norm.
_VANISHING = 1e-9
# Terms this much larger than the response still leave their plain sum 12 digits.
_MOST_CANCELLING = 1e3


class _InvalidInput(LeastwiseError, ValueError):
    """scikit-learn expects a ValueError."""


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model of `y`, on every column of `X` or on a formula's terms.

    Args:
        formula: such as "~ a + ns(b, df=3) + g", for frames. With a response, as in
            "log(price) ~ a", `y` stands for its column and predictions are in that column's units.

    The other parameters are those of `leastwise.fit`. After fitting, `fit_` is the `Fit`, and
    `coef_` and `intercept_` hold its estimates, 0 where aliased. Every complete row gets a
    prediction, also one that `fit_.predict` calls undetermined or refuses for an unseen level.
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
        components: int | str | None = None,
        standardize: bool | None = None,
        constraints: Any = None,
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
        self.components = components
        self.standardize = standardize
        self.constraints = constraints
        self.tuning_folds = tuning_folds
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Regressor":
        """`sample_weight` holds precisions; rows of one of the `groups` stay together in tuning."""
        options = self.get_params()
        formula = options.pop("formula")
        X, y, sample_weight, groups = map(_with_gaps, (X, y, sample_weight, groups))
        if formula is None:
            # A gap in X shows in the fit anyway, which saves reading it once more.
            X, y = validate_data(
                self,
                X,
                y,
                accept_sparse="csr",
                ensure_all_finite=False,
                y_numeric=True,
                ensure_min_samples=2,
            )
        else:
            validate_data(self, X, y, skip_check_array=True)
        extras = {}
        if sample_weight is not None:
            extras[options.setdefault("weights", _WEIGHTS)] = _checked_weights(
                sample_weight, len(y)
            )
        if groups is not None:
            extras[options.setdefault("groups", _GROUPS)] = column_or_1d(groups)
        is_plain = (self.penalty, self.components, self.constraints) == (None, None, None)
        if formula is None and is_plain and self.loss == "squared":
            options |= _if_underdetermined(X, extras.get(_WEIGHTS))
        with _as_value_errors():
            refuse_if_forked()
            text, response = response_column("~ ." if formula is None else formula)
            source = self._table(X, {response: column_or_1d(y), **extras})
            try:
                self.fit_ = fit(text, source, **options)
            except LeastwiseError:
                if formula is None:
                    assert_all_finite(X, input_name="X")
                raise
        coefficients = self.fit_._model.estimate.fixed.coefficients
        estimates, with_intercept = coefficients.estimates, coefficients.recipe.formula.intercept
        self.intercept_ = float(estimates[0]) if with_intercept else 0.0
        self.coef_ = np.array(estimates[with_intercept:])
        if formula is None:
            if self.fit_._model.counts.incomplete:
                assert_all_finite(X, input_name="X")
            *sizes, response_size = coefficients.sizes
            self._cancels = bool(np.abs(estimates) @ sizes > _MOST_CANCELLING * response_size)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "fit_")
        X = _with_gaps(X)
        if self.formula is None:
            X = self._checked(X)
            if not self._cancels:
                with np.errstate(invalid="ignore", over="ignore"):
                    values: Floats = X @ self.coef_
                values += self.intercept_
                if np.isfinite(values).all():
                    return values
            assert_all_finite(X, input_name="X")
        elif _is_matrix(X):  # its columns are known only by their places
            validate_data(self, X, reset=False, skip_check_array=True)
        with _as_value_errors():
            return point_predictions(
                self.fit_._model.estimate,
                lambda: self.fit_._rows.kept_range.require_counts(),
                open_source(self._table(X, {}) if _is_matrix(X) else X),
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any) -> Any:
        usual = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and len(X)
        if usual and X.shape[1] == len(self.coef_) and not hasattr(self, "feature_names_in_"):
            return X  # scikit-learn's checks take longer than predicting a thousand rows
        return validate_data(self, X, reset=False, accept_sparse="csr", ensure_all_finite=False)

    def _table(self, X: Any, others: dict[str, Any]) -> Any:
        if not _is_matrix(X):
            return attached(X, others)
        usual = [f"x{index}" for index in range(X.shape[1])]
        names = list(getattr(self, "feature_names_in_", usual))
        if sparse.issparse(X):
            return SparseSource(X, names, others)
        if X.dtype.kind == "f" or self.formula is None:
            return attached_to_matrix(X, names, others)
        return attached(dict(zip(names, X.T, strict=True)), others)


class Learner(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`leastwise.learn` as an estimator. `X` may be a raw frame, with text, dates and gaps.

    The parameters are those of `learn`. An array's columns are called x0, x1 and so on. After
    fitting, `fit_` is the `Fit`, and `formula_` its formula. Where `learn` would refuse for want of
    rows, of usable columns or of a target that varies, the model is the mean.
    """

    def __init__(
        self,
        *,
        ignore: Sequence[str] | str = (),
        factors: Sequence[str] | str = (),
        numbers: Sequence[str] | str = (),
        increasing: Sequence[str] | str = (),
        decreasing: Sequence[str] | str = (),
        time: str | None = None,
        series: Sequence[str] | str | None = None,
        horizon: int | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        pairs: bool = True,
        surface: bool = True,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.ignore = ignore
        self.factors = factors
        self.numbers = numbers
        self.increasing = increasing
        self.decreasing = decreasing
        self.time = time
        self.series = series
        self.horizon = horizon
        self.bounds = bounds
        self.pairs = pairs
        self.surface = surface
        self.time_limit = time_limit
        self.seed = seed

    def fit(self, X: Any, y: Any, weights: Any = None, groups: Any = None) -> "Learner":
        """`weights` are precisions. They are no `sample_weight`, which stands for repeated rows."""
        X, y = self._checked(X, reset=True), _checked_target(y)
        # As in any estimator, rows are matched by their places, and not by an index.
        weights, groups = (None if one is None else column_or_1d(one) for one in (weights, groups))
        target = unused_name("y", list(getattr(self, "feature_names_in_", ())))
        with _as_value_errors():
            refuse_if_forked()
            source = attached(X, {target: y})
            try:
                self.fit_ = learn(
                    source, target, weights=weights, groups=groups, **self.get_params()
                )
            except NothingToLearn as failure:
                warnings.warn(f"The model is the mean, since {failure}", stacklevel=2)
                self.fit_ = fit(f"{target} ~ 1", source, weights=weights)
        self.formula_ = self.fit_.formula
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "fit_")
        X = self._checked(X, reset=False)
        with _as_value_errors():
            return np.array(self.fit_.predict(X)["prediction"].to_numpy())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        named = hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
        if named and (reset or hasattr(self, "feature_names_in_")):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        X = validate_data(
            self,
            _with_gaps(X),
            reset=reset,
            dtype=None,
            ensure_all_finite="allow-nan",
            ensure_min_samples=1 + reset,
        )
        usual = [f"x{index}" for index in range(X.shape[1])]
        return dict(zip(getattr(self, "feature_names_in_", usual), X.T, strict=True))


def _is_matrix(X: Any) -> bool:
    return sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2)


def _with_gaps(values: Any) -> Any:
    """scikit-learn's checks drop a mask, and would take what lies under it for data."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def _checked_target(y: Any) -> Floats:
    if y is None:
        raise _InvalidInput("Learner requires y to be passed, but the target y is None.")
    column = column_or_1d(_with_gaps(y), warn=True)
    return np.asarray(check_array(column, ensure_2d=False, dtype=np.float64, input_name="y"))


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
    if X.shape[1] < (X.shape[0] if weights is None else np.count_nonzero(weights)):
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
