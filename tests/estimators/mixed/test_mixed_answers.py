"""Mixed models against lme4, lmerTest and emmeans, and against the exact analysis of variance."""

import io
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from estimators.mixed.groups import PLOTS, R
from scipy import stats
from support import assert_close

import leastwise as lw

SPLIT = "y ~ region + feed * cut + x + (1 | site/plot)"


def by_name(rows):
    """lme4 writes a:b as b:a, a level as `cutlate`, and numbers the parts of (x || g)."""

    def plain(name):
        return (name or "").translate(dict.fromkeys(map(ord, "()[]")))

    return {
        (frozenset(group.removesuffix(".1").split(":")), plain(term), plain(other)): value
        for group, term, other, value in rows
    }


def assert_as_in_r(fit, want):
    assert_close(fit.coefficients["estimate"], want["estimate"], 1e-5, 1e-6)
    assert_close(fit.coefficients["std_error"], want["std_error"], 2e-5)
    assert_close(fit.estimate(*fit.coefficients["term"])["df"], want["df"], 1e-3)
    assert_close(fit.statistics.log_likelihood, want["log_likelihood"], 1e-8)
    got, variances = (
        by_name(fit.variances().rows()),
        by_name(zip(*want["variances"].values(), strict=True)),
    )
    assert got.keys() == variances.keys()
    assert_close([got[key] for key in variances], list(variances.values()), 5e-5, 1e-5)
    for kind, table in want["anova"].items():
        for column, values in table.items():
            assert_close(fit.anova(kind)[column], values, 1e-3 if column == "df_residual" else 5e-5)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", R["seeded"])
def test_unbalanced_designs_equal_lmertests(formula, weights, solver):
    want = R["seeded"][formula]["weighted" if weights else "plain"]
    assert_as_in_r(lw.fit(formula, PLOTS, weights=weights), want)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="these tables come with R's lme4 and nlme")
@pytest.mark.parametrize("name", R["published"])
def test_published_tables_equal_lmertests(name):
    code = f"write.csv(get(data({name}, package = c('lme4', 'nlme'))), row.names = FALSE)"
    done = subprocess.run(["Rscript", "-e", code], capture_output=True, check=False)
    if done.returncode:
        pytest.skip("R's lme4 is not installed")
    want = R["published"][name]
    assert_as_in_r(lw.fit(want["formula"], pl.read_csv(io.BytesIO(done.stdout))), want)


def test_means_and_contrasts_equal_emmeans(solver):
    fit = lw.fit(SPLIT, PLOTS)
    for name, want in R["means"].items():
        got = fit.effects(name)
        assert_close(got["estimate"], want["estimate"], 1e-6)
        assert_close(got["std_error"], want["std_error"], 2e-5)
        assert_close(
            (got["high"] - got["estimate"]) / got["std_error"], stats.t.ppf(0.975, want["df"]), 1e-4
        )
    for got, want in zip(
        (fit.contrasts("region"), fit.contrasts("cut", by="feed")),
        R["contrasts"].values(),
        strict=True,
    ):
        assert got["contrast"].to_list() == want["contrast"]
        for column in ("estimate", "std_error", "df", "p_value", "low"):
            assert_close(got[column], want[column], 2e-4, 1e-5)


def test_slopes_equal_emtrends():
    got = lw.fit("y ~ x * feed + (x | plot)", PLOTS).slopes("x", by="feed")
    for column, want in R["slopes"].items():
        assert_close(got[column], want, 1e-4)


def test_a_joint_test_equals_contests():
    fit = lw.fit(SPLIT, PLOTS)
    test = fit.test("region[north] = 2 * feed[b]", "x = 0")
    assert_close([test.f, test.df_residual], [R["joint"]["f"], R["joint"]["df_residual"]], 1e-4)
    last = fit.anova(3).row(-1, named=True)
    test = fit.test(terms="feed:cut")
    assert_close([test.f, test.df_residual], [last["f"], last["df_residual"]], 1e-9)


def test_random_effects_equal_ranefs(solver):
    got, want = lw.fit("y ~ x + (x | plot) + (1 | rater)", PLOTS).random_effects(), R["effects"]
    assert got.columns == ["group", "level", "term", "estimate", "std_error"]
    assert got["group"].to_list() == want["grpvar"]
    assert got["level"].to_list() == want["grp"]
    assert got["term"].to_list() == [term.strip("()") for term in want["term"]]
    assert_close(got["estimate"], want["condval"], 0, 2e-5)
    assert_close(got["std_error"], want["condsd"], 2e-5)


def test_compare_gives_the_likelihood_ratios_of_r():
    rights = ["x", "x + (1 | plot)", "x + (x || plot)", "x + feed + (x | plot)"]
    table = lw.compare(*(lw.fit(f"y ~ {right}", PLOTS) for right in rights))
    for column in ("parameters", "aic", "bic"):
        assert_close(table[column], R["ratios"][column], 1e-8)
    assert_close(table["p_value"], [None, *R["ratios"]["p_value"]], 1e-5)


@pytest.mark.parametrize("other", ["z + feed + (1 | plot)", "x + feed + (1 | site)"])
def test_compare_tests_no_models_that_are_not_nested(other):
    table = lw.compare(lw.fit("y ~ x + (1 | plot)", PLOTS), lw.fit(f"y ~ {other}", PLOTS))
    assert table["p_value"].to_list() == [None, None]
    assert table["aic"].null_count() == 0


@pytest.mark.parametrize("spread", [3.0, 300.0])
def test_a_balanced_split_plot_equals_its_exact_analysis_of_variance(spread, solver):
    rng, shape = np.random.default_rng(1), (5, 3, 4)
    y = rng.normal(size=shape) + spread * (
        rng.normal(size=(5, 3, 1)) + 2 * rng.normal(size=(5, 1, 1))
    )
    block, whole, sub = np.indices(shape).reshape(3, -1)
    data = {"y": y.ravel(), "block": block, "whole": whole, "sub": sub}
    fit = lw.fit("y ~ C(whole) * C(sub) + (1 | block/whole)", data)

    def mean_square(*axes):
        part = y
        for axis in range(3):
            mean = part.mean(axis, keepdims=True)
            part = part - mean if axis in axes else mean
        return np.broadcast_to(part**2, shape).sum() / np.prod([shape[axis] - 1 for axis in axes])

    plots, within = mean_square(0, 1), (12 * mean_square(0, 2) + 24 * mean_square(0, 1, 2)) / 36
    f = [mean_square(1) / plots, mean_square(2) / within, mean_square(1, 2) / within]
    for kind in (1, 2, 3):
        assert_close(fit.anova(kind)["f"], f, 1e-6)
        assert_close(fit.anova(kind)["df_residual"], [8, 36, 36], 1e-6 * spread)
    variances = [(mean_square(0) - plots) / 12, (plots - within) / 4, within]
    assert_close(fit.variances()["estimate"] ** 2, variances, 2e-6)


def test_a_treatment_of_whole_groups_gets_the_t_test_of_their_means():
    rng, g = np.random.default_rng(4), np.repeat(np.arange(6), 10)
    y = 2 * rng.normal(size=6)[g] + rng.normal(size=60)
    means = y.reshape(6, 10).mean(axis=1)
    want = stats.ttest_ind(means[3:], means[:3])
    got = lw.fit("y ~ t + (1 | g)", {"y": y, "g": g, "t": g >= 3}).estimate("t[True]")
    assert_close(got.select("statistic", "p_value", "df").row(0), [*want, 4], 1e-6)


def test_a_variance_at_zero_gives_least_squares_and_a_note():
    fit, plain = lw.fit("flat ~ x + (1 | rater)", PLOTS), lw.fit("flat ~ x", PLOTS)
    assert fit.variances()["estimate"][0] == 0
    assert_close(fit.coefficients.drop("term"), plain.coefficients.drop("term"), 1e-9)
    assert "estimated as zero for (1 | rater)" in fit.notes[0]
    assert "correlation is 1 or -1" in lw.fit("tied ~ x + (x | rater)", PLOTS).notes[0]


@pytest.mark.parametrize("others", ["feed + x", "feed + s(x)"])
def test_a_shrunk_factor_is_a_random_intercept(others):
    shrunk, random = (lw.fit(f"y ~ {others} + {term}", PLOTS) for term in ("s(plot)", "(1 | plot)"))
    new = PLOTS.head(4).with_columns(plot=pl.Series(["p001", "p002", "new", None]))
    for ask in (
        lambda fit: fit.coefficients,
        lambda fit: fit.contrasts("feed"),
        lambda fit: fit.effects("feed"),
        lambda fit: fit.effects("plot"),
        lambda fit: fit.variances(),
        lambda fit: fit.random_effects(),
        lambda fit: fit.predict(new, "prediction"),
    ):
        assert ask(shrunk).equals(ask(random))


def test_a_curve_that_is_straight_leaves_the_mixed_model_as_it_is():
    curved = lw.fit("y ~ feed + s(z, k=2) + (x | plot)", PLOTS)
    straight = lw.fit("y ~ feed + z + (x | plot)", PLOTS)
    assert_close(curved.variances()["estimate"], straight.variances()["estimate"], 1e-5)
    assert_close(curved.contrasts("feed")[:, 1:], straight.contrasts("feed")[:, 1:], 1e-4)


def test_with_six_uneven_groups_a_five_percent_test_rejects_about_so_many_true_nulls():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(600):
        g = np.arange(6).repeat(rng.integers(3, 21, 6))
        data = {"y": rng.normal(size=6)[g] + rng.normal(size=len(g)), "g": g, "t": g % 2}
        rejected.append(lw.fit("y ~ t + (1 | g)", data)["t"].p_value < 0.05)
    assert 0.03 <= np.mean(rejected) <= 0.07
