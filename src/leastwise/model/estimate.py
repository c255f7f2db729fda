"""What every way of fitting is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from typing import Protocol, Self

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.recipe import Recipe
from leastwise.design.response import Bounds, Smearing, Transform, way_back, within
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows
from leastwise.frame.time.timeline import Timeline
from leastwise.model.absent import NOT_GIVEN, Absent, optional, require
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.model.covariance import Covariance
from leastwise.model.cross_products import CrossProducts, PlainProducts
from leastwise.model.instruments import AndersonRubin, FirstStage, Relevance, Stages
from leastwise.model.likelihood import Likelihood
from leastwise.model.outlook import Outlook
from leastwise.model.predictor import Predictor
from leastwise.model.random_effects import (
    NO_RANDOM_TERMS,
    EstimatedVariance,
    RandomEffects,
    unknown_of,
)
from leastwise.model.row_model import RowModel
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.training import TrainingSet

THE_MEAN = "the mean"
NO_PATH = Absent('belongs to a penalised fit; fit with penalty="lasso", or with components=.')

LearnSmearing = Callable[[], Smearing | Absent]
"""It may take passes over the training rows, so it is called only if a mean needs it."""


class Choice(StrEnum):
    """What the rows decided besides the coefficients, which an assessment must decide again."""

    NOTHING = ""
    STRENGTH = "tuning"
    TERMS = "choosing"
    FORMULA = "learning"


@dataclass(frozen=True)
class Description:
    """What an estimator says of its fit."""

    title: str
    """The method, for a heading."""
    figures: Mapping[str, float | None] = field(default_factory=dict)
    """Those of a fit's `Statistics` that have a meaning for this method."""
    notes: tuple[str, ...] = ()
    effective_df: Mapping[str, float] = field(default_factory=dict)
    """For each term that is shown as one line, and not by its coefficients."""
    choice: Choice = Choice.NOTHING
    estimand: str = THE_MEAN
    """What it predicts of the response, in words."""
    scale: str = "model"
    """The scale on which it predicts and is scored, unless another is asked for."""
    smearing: Smearing | None = None
    """The way back to a transformed response's mean, if not by the training residuals."""
    bounds: Bounds | None = None
    """They hold on every scale but the model's own, where a prediction is the sum of its parts."""
    robust_weights: Callable[[Floats], Floats] | None = None
    """The weight that a robust loss gives a row, from its weighted residual."""
    surface_share: float | None = None
    """Of the predictions' variance, what a surface carries."""

    @property
    def predicts_mean(self) -> bool:
        return self.estimand == THE_MEAN

    @property
    def selected(self) -> bool:
        """Whether a search chose its terms among those of the user's formula."""
        return self.choice is Choice.TERMS

    @property
    def is_learnt(self) -> bool:
        return self.choice is Choice.FORMULA

    def ceiling(self, scale: str) -> float:
        """Return the value on the model's scale above which a prediction rises no more."""
        ceiling = self.smearing.ceiling if self.smearing and scale == "mean" else None
        return np.inf if ceiling is None else ceiling

    def scale_for(self, asked: str | None) -> str:
        return self.scale if asked is None else asked

    def refuse_other_estimand(self, scale: str | None) -> None:
        if scale == "mean" and not self.predicts_mean:
            raise LeastwiseError(
                f"this fit predicts {self.estimand}, so scale='mean' does not apply. Use "
                "'original'."
            )


class Path(Protocol):
    """The fits at other complexities than the one chosen."""

    def coefficients(self, estimate: "Estimate") -> pl.DataFrame: ...

    def errors(self, estimate: "Estimate") -> pl.DataFrame: ...


@dataclass(frozen=True)
class Estimate:
    """All that is known of a fit. Code above the estimators asks for a part, never for a kind."""

    coefficients: Coefficients
    description: Description
    covariance: Covariance | Absent = NOT_GIVEN
    likelihood: Likelihood | Absent = NOT_GIVEN
    cross_products: CrossProducts | Absent = NOT_GIVEN
    row_model: RowModel | Absent = NOT_GIVEN
    path: Path | Absent = NO_PATH
    outlook: Outlook | None = None
    """If the end of each series bears on the rows after it."""
    fingerprint: Fingerprint | None = None
    """The training rows' fingerprint. Left out, it comes from their moments, or takes a pass."""
    random: RandomEffects | None = None
    """If it is a mixed model."""
    stages: Stages | None = None
    """The regressions that test any instruments. They are dropped once they have done so."""
    instruments: Relevance | None = None
    """What those tests found, under the fit's own errors."""

    @property
    def recipe(self) -> Recipe:
        return self.coefficients.recipe

    @property
    def basis(self) -> Basis | Absent:
        return self.coefficients.basis

    @property
    def gram(self) -> Gram | Absent:
        products = self.cross_products
        return products if isinstance(products, Absent) else products.gram

    @property
    def moments(self) -> Moments | Absent:
        products = self.cross_products
        return products if isinstance(products, Absent) else products.moments

    @property
    def fixed(self) -> "Estimate":
        """What a mixed model says of the population of groups: itself without its random terms."""
        # Cached, `self` would be a cycle, and a fit's matrices would outlive the fit.
        return self if self.random is None else self._without_random

    @cached_property
    def _without_random(self) -> "Estimate":
        assert self.random is not None
        coefficients, products = self.coefficients.without_levels(), self.cross_products
        if not isinstance(moments := self.random.fixed_moments, Absent):
            products = PlainProducts(coefficients.recipe, moments, coefficients.weighted)
        return replace(
            self, coefficients=coefficients, cross_products=products, fingerprint=None, random=None
        )

    @property
    def is_restricted(self) -> bool:
        """Whether constraints leave least squares fewer free directions than it has columns."""
        if isinstance(self.likelihood, Absent) or isinstance(self.basis, Absent):
            return False
        return self.basis.rank < int(np.count_nonzero(~self.coefficients.aliased))

    @property
    def first_stages(self) -> Sequence[FirstStage]:
        return () if self.instruments is None else self.instruments.first_stages

    @property
    def anderson_rubin(self) -> AndersonRubin | None:
        return None if self.instruments is None else self.instruments.anderson_rubin

    @property
    def timeline(self) -> Timeline | None:
        """Where each series ends, if its predictions depend on that."""
        in_time = self.outlook or self.recipe.lags
        return None if in_time is None else in_time.timeline

    @property
    def normal_errors(self) -> Covariance | None:
        """Its covariance, if that also tells the scatter of a new row."""
        covariance = optional(self.covariance)
        return None if covariance is None or covariance.scatter is None else covariance

    @cached_property
    def predictor(self) -> Predictor:
        """It needs only the columns that bear on a prediction, or on its error."""
        whole = self.coefficients.predictor
        return whole.pruned() if isinstance(self.basis, Absent) else whole

    @property
    def needs_smearing(self) -> bool:
        """Whether its predictions, in the response's own units, fall short of being means."""
        transform = Transform.of(self.recipe.formula.response)
        robust = self.description.robust_weights is not None
        return transform is not None and (robust or not transform.is_linear)

    def way_back(
        self, scale: str, learn_smearing: LearnSmearing | None = None
    ) -> Callable[[Floats], Floats]:
        """Return the map from the model's scale to the one that is asked for."""
        response, description = self.recipe.formula.response, self.description
        back, transform = way_back(response, scale), Transform.of(response)
        if scale == "model" or transform is None:
            return back
        if (smearing := self.smearing_on(scale, learn_smearing)) is not None:
            back = partial(smearing.mean, transform)
        return partial(within, description.bounds.predictions, back) if description.bounds else back

    def smearing_on(self, scale: str, learn_smearing: LearnSmearing | None) -> Smearing | None:
        """Return the residuals over which predictions on a scale are averaged, if they are."""
        transform = Transform.of(self.recipe.formula.response)
        if scale != "mean" or transform is None:
            return None
        if self.description.smearing is not None or not self.needs_smearing:
            return self.description.smearing
        found = learn_smearing() if learn_smearing else Absent("needs the training rows.")
        return optional(found) if transform.is_linear else require(found, "scale='mean'")

    def refuse_if_restricted(self, what: str) -> None:
        if self.is_restricted:
            raise LeastwiseError(
                f"{what} needs every coefficient to be free, and constraints tie some. Ask it of "
                "the fit without them."
            )

    def require_random(self, what: str) -> RandomEffects:
        if self.random is None and self.recipe.shrunk_factors:
            require(self.covariance, what)  # whose absence has the better reason
        return require(self.random or NO_RANDOM_TERMS, what)

    def effects_to_average(self, scale: str) -> RandomEffects | None:
        """Return the random effects, if what is unknown of them moves predictions on a scale."""
        return self.random if scale == "mean" and self.needs_smearing else None

    def unknown_effects(self, scale: str) -> Callable[[Rows], EstimatedVariance] | None:
        """Return what gives the variance of the effects over which each row's mean is averaged."""
        random = self.effects_to_average(scale)
        return None if random is None else partial(unknown_of, random, self.recipe)

    def centre_limits(self, scale: str) -> tuple[float, float]:
        """Return, on the model's scale, the least and greatest centre of an interval."""
        description, low, high = self.description, -np.inf, np.inf
        transform = Transform.of(self.recipe.formula.response)
        if description.bounds and transform and scale != "model":
            limits = np.array(description.bounds.predictions)
            low, high = transform.apply(limits if transform.is_linear else limits.clip(0))
        return float(low), min(float(high), description.ceiling(scale))

    def with_notes(self, *notes: str) -> Self:
        told = (*self.description.notes, *notes)
        return replace(self, description=replace(self.description, notes=told))

    def without_errors(self, reason: str) -> Self:
        bare = replace(
            self, covariance=Absent(f"needs standard errors, and there are none: {reason}")
        )
        return bare.with_notes(f"There are no standard errors: {reason}")


class Estimator(Protocol):
    def fit(self, rows: TrainingSet) -> Estimate:
        """Raise `Imprecise` to be called again with more precise moments."""
        ...
