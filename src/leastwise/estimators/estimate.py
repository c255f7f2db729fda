"""What every way of fitting is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
import polars as pl

from leastwise.caching import cached_property
from leastwise.design.recipe import Recipe
from leastwise.design.response import Smearing
from leastwise.errors import LeastwiseError
from leastwise.estimators.coefficients import Basis, Coefficients, Predictor
from leastwise.estimators.covariance import Covariance
from leastwise.moments.gram import Gram, WithinGram
from leastwise.moments.sums import Moments
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.scan import RowCounts
from leastwise.passes.training import TrainingSet
from leastwise.results import ratio
from leastwise.solvers.wide_table import WideTable

if TYPE_CHECKING:
    from leastwise.solvers.absorbed.equations import LevelEquations

Part = TypeVar("Part")


@dataclass(frozen=True)
class Absent:
    """Stands for a part that an estimate lacks."""

    reason: str
    """Ends a sentence that starts with what was asked for, such as "a test"."""


def require(part: Part | Absent, what: str) -> Part:
    if isinstance(part, Absent):
        raise LeastwiseError(f"{what} {part.reason}")
    return part


def optional(part: Part | Absent) -> Part | None:
    return None if isinstance(part, Absent) else part


@dataclass(frozen=True)
class Likelihood:
    """Of normal errors about a least-squares fit; or, given arrays, about each of many."""

    rss: Any
    n: Any
    rank: int
    log_weights: Any

    @property
    def df_residual(self) -> Any:
        return self.n - self.rank

    @cached_property
    def variance(self) -> Any:
        return ratio(self.rss, self.df_residual)

    @cached_property
    def log(self) -> Any:
        """NaN for a perfect fit."""
        misfit = np.log(2 * np.pi / self.n) + np.log(np.where(self.rss, self.rss, np.nan)) + 1
        return (self.log_weights - self.n * misfit) / 2

    @property
    def aic(self) -> Any:
        return -2 * self.log + 2 * (self.rank + 1)

    @property
    def bic(self) -> Any:
        return -2 * self.log + (self.rank + 1) * np.log(self.n)


@dataclass(frozen=True)
class Within:
    """What a fit with absorbed factors has in place of moments."""

    gram: WithinGram
    equations: "LevelEquations | None"
    """None if they were too large to save."""


class Path(Protocol):
    """The fits at other complexities than the one chosen."""

    def coefficients(self, estimate: "Estimate") -> pl.DataFrame: ...

    def errors(self, estimate: "Estimate") -> pl.DataFrame: ...


_NOT_GIVEN = Absent("is not given by this way of fitting. Ask it of a least-squares fit.")
_NO_PATH = Absent('belongs to a penalised fit; fit with penalty="lasso".')


@dataclass(frozen=True)
class Estimate:
    title: str
    """The method, for a heading."""
    coefficients: Coefficients
    figures: Mapping[str, float | None] = field(default_factory=dict)
    """Those of a fit's statistics that have a meaning for this method."""
    notes: tuple[str, ...] = ()
    covariance: Covariance | Absent = _NOT_GIVEN
    likelihood: Likelihood | Absent = _NOT_GIVEN
    basis: Basis | Absent = _NOT_GIVEN
    """There is one wherever there is a covariance or a likelihood."""
    moments: Moments | Absent = _NOT_GIVEN
    """Of the rows used, under the user's weights alone."""
    path: Path | Absent = _NO_PATH
    effective_df: Mapping[str, float] = field(default_factory=dict)
    """For each term that is shown as one line, and not by its coefficients."""
    projects: bool = False
    """Whether it projects the response on fixed columns, so that leverages leave a row out."""
    aim: str = "the mean"
    """What it predicts of the response."""
    choice: str = ""
    """What the rows decided besides the coefficients, as a verb: "tuning", "choosing"."""
    scale: str = "model"
    """On which it predicts and is scored, unless another is asked for."""
    smearing: Smearing | None = None
    """The way to a transformed response's mean, if not by the training residuals."""
    within: Within | None = None
    counts: RowCounts | None = None
    """Of the rows that were left out, if its own passes can tell."""
    fingerprint: Fingerprint | None = None
    """Of its rows, if it has no moments and its own passes can tell."""
    offered: Moments | None = None
    """Of all the columns on offer, if it chose among them. They are not saved."""
    table: WideTable | None = None
    """Its columns, if they are too many for moments. They are not saved."""

    @property
    def recipe(self) -> Recipe:
        return self.coefficients.recipe

    @property
    def leverage(self) -> Basis | Absent:
        """Leverages tell each row's pull only on a least-squares fit."""
        return self.likelihood if isinstance(self.likelihood, Absent) else self.basis

    @property
    def normal_errors(self) -> Covariance | None:
        """Its covariance, if that also tells the scatter of a new row."""
        covariance = optional(self.covariance)
        return None if covariance is None or covariance.scatter is None else covariance

    @property
    def selected(self) -> bool:
        """Whether a search chose its terms among those of the user's formula."""
        return self.choice == "choosing"

    def refuse_other_aim(self, scale: str | None) -> None:
        if scale == "mean" and self.aim != "the mean":
            raise LeastwiseError(
                f"this fit predicts {self.aim}, so scale='mean' does not apply. Use 'original'."
            )

    @cached_property
    def predictor(self) -> Predictor:
        """It needs only the columns that bear on a prediction, or on its error."""
        whole = self.coefficients.predictor
        return whole.pruned() if isinstance(self.basis, Absent) else whole

    @cached_property
    def gram(self) -> Gram | Absent:
        if isinstance(self.moments, Absent):
            return self.moments if self.within is None else self.within.gram
        return self.recipe.gram(self.moments, self.coefficients.weighted)


class Estimator(Protocol):
    def fit(self, rows: TrainingSet) -> Estimate:
        """Raise `Imprecise` to be called again with more precise moments."""
        ...
