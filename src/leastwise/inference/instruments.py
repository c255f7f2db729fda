"""The tests of a fit's instruments, under its own kind of errors."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import special

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, listed
from leastwise.model.absent import optional, require
from leastwise.model.covariance import FTest
from leastwise.model.estimate import Estimate
from leastwise.model.instruments import (
    NO_LEVERAGES,
    WEAK,
    AndersonRubin,
    Auxiliary,
    Errors,
    FirstStage,
    Stages,
    Strength,
)
from leastwise.results import frame, number, ratio


def with_strength(estimate: Estimate, stages: Stages, errors: Errors) -> Estimate:
    """Test the first stages. The row model has then done its work, and is not kept."""
    has_errors = optional(estimate.covariance) is not None
    strength = _strength(estimate, stages, errors) if has_errors else Strength((), None)
    tested = replace(estimate, row_model=NO_LEVERAGES, instruments=strength)
    return tested.with_notes(*_notes(strength))


def first_stage_table(estimate: Estimate) -> pl.DataFrame:
    if not isinstance(strength := estimate.instruments, Strength):
        raise LeastwiseError("this fit has no instruments. Name some as in y ~ w | x ~ z.")
    require(estimate.covariance, "a test of the first stage")
    figures = dict.fromkeys(("f", "df", "p_value", "partial_r_squared"), pl.Float64)
    schema = {"term": pl.String, **figures, "df": pl.Int64}
    return pl.DataFrame([vars(one) for one in strength.first_stages], schema)


def instrument_tests(stages: Stages, errors: Errors, is_robust: bool) -> pl.DataFrame:
    """Wu and Hausman's statistic is an F, and that of over-identification a chi-squared."""
    endogeneity = _tested(stages.endogeneity(), errors)[0]
    spare = stages.overidentification()
    test = _tested(spare, errors)[0]
    name, statistic, p_value = "Hansen", test.f * test.df, test.p_value
    if not is_robust:
        sums = spare.row_model.sums
        statistic = sums.n * ratio(spare.values @ spare.values, sums.rss) if test.df else math.nan
        name, p_value = "Sargan", special.chdtrc(test.df, statistic)
    return frame(
        {
            "test": ["Wu-Hausman", f"Over-identification ({name})"],
            "statistic": np.array([endogeneity.f, statistic]),
            "p_value": np.array([endogeneity.p_value, p_value]),
        }
    )


def _tested(auxiliary: Auxiliary, errors: Errors) -> tuple[FTest, Floats]:
    """Also return the covariance matrix of the tested values."""
    if not len(auxiliary.values):
        return FTest(math.nan, 0, math.nan, math.nan), np.empty((0, 0))
    covariance, directions = errors(auxiliary)
    return covariance.test(directions, auxiliary.values), covariance.among(directions)


def _strength(estimate: Estimate, stages: Stages, errors: Errors) -> Strength:
    found, regressions = [], stages.first_stages()
    for name, one in regressions.items():
        test, covariance = _tested(one, errors)
        explained = float(one.values @ one.values)
        share = number(ratio(explained, explained + one.row_model.sums.rss))
        found.append(
            FirstStage(name, number(test.f), test.df, test.df_residual, number(test.p_value), share)
        )
    if len(found) > 1 or not found[0].is_weak or not estimate.description.figures["rss"]:
        return Strength(found, None)

    # The covariance is quadratic in the coefficient, so two of them and the first stage's give it.
    unit = math.sqrt(estimate.description.figures["rss"] / one.row_model.sums.rss)
    at_estimate, one_unit_up = stages.reduced_form(0.0), stages.reduced_form(unit)
    start, moved = (_tested(own, errors)[1] for own in (at_estimate, one_unit_up))
    square = unit**2 * covariance
    slopes = unit * one.values
    # Some errors shrink Wald's F, as Hotelling's test does. The first stage shows by how much.
    inflation = slopes @ np.linalg.solve(square, slopes) / test.df / test.f if test.f else 1.0
    covariances = inflation * np.array([start, start + square - moved, square])
    column, coordinates = estimate.recipe.names.index(name), np.array([at_estimate.values, slopes])
    if not np.isfinite(covariances).all():
        return Strength(found, None)
    return Strength(found, AndersonRubin(column, unit, coordinates, covariances, test.df_residual))


def _notes(strength: Strength) -> Iterator[str]:
    if not (weak := [one.term for one in strength.first_stages if one.is_weak]):
        return
    told = f"The instruments for {listed(weak)} are weak, with a first-stage F under {WEAK:g}."
    if strength.anderson_rubin is None:
        yield f"{told} So the estimates may be biased, and their intervals too narrow."
        return
    yield (
        f"{told} So its interval and p-value are Anderson and Rubin's, which still hold. Its "
        "standard error, and the other terms' intervals, do not."
    )
    if math.isnan(strength.anderson_rubin.interval(0.95)[0]):
        yield "That test rejects every value, so the instruments contradict each other."
