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
    Relevance,
    Stages,
)
from leastwise.results import f_tail, frame, number, ratio


def with_relevance(estimate: Estimate, stages: Stages, errors: Errors) -> Estimate:
    """Test the first stages. They and the row model have then done their work, and are dropped."""
    has_errors = optional(estimate.covariance) is not None
    found = _relevance(estimate, stages, errors) if has_errors else Relevance((), None)
    tested = replace(estimate, row_model=NO_LEVERAGES, stages=None, instruments=found)
    untested = [one.term for one in found.first_stages if one.f is None]
    if any(_classical_f(stages.first_stages()[name]) < WEAK for name in untested):
        return tested.without_errors(
            f"the instruments for {listed(untested)} look weak, and these errors cannot test them, "
            "as happens with more instruments than clusters. Use fewer instruments."
        )
    return tested.with_notes(*_notes(found))


def first_stage_table(estimate: Estimate) -> pl.DataFrame:
    if estimate.instruments is None:
        raise LeastwiseError("this fit has no instruments. Name some as in y ~ w | x ~ z.")
    require(estimate.covariance, "a test of the first stage")
    figures = dict.fromkeys(("f", "df", "p_value", "partial_r_squared"), pl.Float64)
    schema = {"term": pl.String, **figures, "df": pl.Int64}
    return pl.DataFrame([vars(one) for one in estimate.first_stages], schema)


def instrument_tests(stages: Stages, errors: Errors, is_robust: bool) -> pl.DataFrame:
    """Wu and Hausman's statistic is an F, and Sargan's a chi-squared.

    Hansen's is on the scale of a chi-squared, but takes its p-value from F, as the errors do.
    """
    endogeneity = _tested(stages.endogeneity(), errors)[0]
    tests = {"Wu-Hausman": (endogeneity.f, endogeneity.p_value)}
    spare = stages.overidentification()
    if is_robust:
        test = _tested(spare, errors)[0]
        tests["Over-identification (Hansen)"] = test.f * test.df, test.p_value
    else:
        tests |= _classical_overidentification(spare)
    statistics, p_values = np.array(list(tests.values())).T
    return frame({"test": list(tests), "statistic": statistics, "p_value": p_values})


def _classical_overidentification(spare: Auxiliary) -> dict[str, tuple[float, float]]:
    """Only Basmann's test allows for the degrees of freedom that absorbed levels take."""
    sums, df = spare.row_model.sums, len(spare.values)
    explained = float(spare.values @ spare.values) if df else math.nan
    sargan = sums.n * ratio(explained, sums.rss)
    tests = {"Over-identification (Sargan)": (sargan, special.chdtrc(df, sargan))}
    if df and spare.row_model.coefficients.recipe.absorbed:
        f = ratio(explained / df * sums.df_residual, sums.rss - explained)
        tests["Over-identification (Basmann)"] = f, f_tail(f, df, sums.df_residual)
    return tests


def _tested(auxiliary: Auxiliary, errors: Errors) -> tuple[FTest, Floats]:
    """Also return the covariance matrix of the tested values."""
    if not len(auxiliary.values):
        return FTest(math.nan, 0, math.nan, math.nan), np.empty((0, 0))
    covariance, directions = errors(auxiliary)
    return covariance.test(directions, auxiliary.values), covariance.among(directions)


def _relevance(estimate: Estimate, stages: Stages, errors: Errors) -> Relevance:
    regressions = stages.first_stages()
    tests = {name: _tested(one, errors) for name, one in regressions.items()}
    found = [_first_stage(name, one, tests[name][0]) for name, one in regressions.items()]
    if len(found) > 1 or not found[0].is_weak:
        return Relevance(found, None)
    name = found[0].term
    column = estimate.recipe.names.index(name)
    rss = estimate.description.figures["rss"] or 0.0
    test = _anderson_rubin(column, rss, stages, errors, regressions[name], *tests[name])
    return Relevance(found, test)


def _first_stage(name: str, regression: Auxiliary, test: FTest) -> FirstStage:
    explained = float(regression.values @ regression.values)
    share = number(ratio(explained, explained + regression.row_model.sums.rss))
    return FirstStage(name, number(test.f), test.df, test.df_residual, number(test.p_value), share)


def _classical_f(regression: Auxiliary) -> float:
    return float(ratio(np.mean(regression.values**2), regression.row_model.sums.variance))


def _anderson_rubin(
    column: int,
    rss: float,
    stages: Stages,
    errors: Errors,
    first_stage: Auxiliary,
    test: FTest,
    covariance: Floats,
) -> AndersonRubin | None:
    """The covariance is quadratic in the coefficient, so two values and the first stage's give it.

    Some errors shrink Wald's F, as Hotelling's test does. The first stage shows by how much: its
    plain Wald statistic, b'V⁻¹b / df, over the F that was found.
    """
    if not rss:
        return None
    unit = math.sqrt(rss / first_stage.row_model.sums.rss)
    at_estimate, one_unit_up = stages.residuals_at(0.0), stages.residuals_at(unit)
    start, moved = (_tested(own, errors)[1] for own in (at_estimate, one_unit_up))
    slopes, square = unit * first_stage.values, unit**2 * covariance
    shrinkage = slopes @ np.linalg.solve(square, slopes) / test.df / test.f if test.f else 1.0
    covariances = shrinkage * np.array([start, start + square - moved, square])
    if not np.isfinite(covariances).all():
        return None
    coordinates = np.array([at_estimate.values, slopes])
    return AndersonRubin(column, unit, coordinates, covariances, test.df_residual)


def _notes(relevance: Relevance) -> Iterator[str]:
    stages, test = relevance.first_stages, relevance.anderson_rubin
    if not (weak := [one.term for one in stages if one.is_weak]):
        return
    told = f"The instruments for {listed(weak)} are weak, with a first-stage F under {WEAK:g}."
    if test is None:
        yield f"{told} So the estimates may be biased, and their intervals too narrow."
        return
    yield (
        f"{told} So its interval and p-value are Anderson and Rubin's, which still hold. Its "
        "standard error, and the other terms' intervals, do not."
    )
    if math.isnan(test.interval(0.95)[0]):
        yield "That test rejects every value, so the instruments contradict each other."
