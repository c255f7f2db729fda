"""Messages and remedies that are safe to follow."""

import re

import numpy as np
import polars as pl
import pytest
from support import SURVEY, noisy_line

import leastwise as lw

DATA = SURVEY.rename({"u": "melting_point"})


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: lw.fit("y ~ melting_piont", DATA), "Did you mean 'melting_point'"),
        (lambda: lw.fit("y ~ Melting", DATA), "Did you mean 'melting_point'"),
        (lambda: lw.fit("y ~ sqtr(x)", DATA), "Did you mean 'sqrt'"),
        (lambda: lw.fit("y ~ np.log(x)", DATA), "Did you mean 'log'"),
        (lambda: lw.fit("y ~ x", DATA, wieghts="w"), "Did you mean 'weights'"),
        (lambda: lw.fit("y ~ x", DATA).coeficients, "Did you mean 'coefficients'"),
        (lambda: lw.fit("y ~ x", DATA).params, "coefficients"),
        (lambda: lw.fit("y ~ x", DATA).resid, r"residuals\(\)"),
        (lambda: lw.fit("y ~ x", DATA).summary(), r"print\(fit\)"),
        (lambda: lw.fit("y ~ x", DATA, cov_type="HC3"), "errors="),
        (lambda: lw.fit("y ~ x", DATA, subset="x > 0"), "filtered"),
        (lambda: lw.fit('y ~ relevel(b, "v")', DATA), "base="),
        (lambda: lw.fit("y ~ C(b, Sum)", DATA), 'coding="sum"'),
        (lambda: lw.fit("y ~ i.b", DATA), r"C\(b\)"),
        (lambda: lw.fit("y ~ lead(x)", DATA), "shift"),
        (lambda: lw.fit("y ~ lag(x)", DATA), "time="),
        (lambda: lw.fit("y ~ x", DATA).anova(lw.fit("y ~ 1", DATA)), "lw.compare"),
    ],
)
def test_a_slip_or_a_habit_is_led_to_our_way(mistake, advice):
    with pytest.raises(lw.LeastwiseError, match=advice):
        mistake()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"groups": "1/w"}),
        ("y ~ x", {"counts": "1/melting_point"}),
        ("y ~ x", {"cluster": "a+b"}),
        ("y ~ x2", {}),
        *((f"y ~ {name}(x)", {}) for name in ("logit", "lag", "sinh", "asin", "tan", "expm1")),
    ],
)
def test_what_means_something_else_is_not_taken_for_a_slip(formula, options):
    with pytest.raises(lw.LeastwiseError) as refusal:
        lw.fit(formula, DATA, **options)
    assert "Did you mean" not in str(refusal.value)


def test_a_fit_has_no_attribute_of_another_tool():
    assert not hasattr(lw.fit("y ~ x", DATA), "params")


@pytest.mark.parametrize("options", [{}, {"errors": "HC3"}, {"cluster": "c"}], ids=str)
def test_every_option_that_a_remedy_names_is_accepted(options):
    data = noisy_line(400).with_columns(
        pl.col("y") + pl.col("b") ** 3 * pl.col("a").exp(), c=pl.int_range(400) % 40
    )
    findings = lw.fit("y ~ a", data, **options).check()
    assert "heavy tails" in [finding.kind for finding in findings]
    for finding in findings:
        lw.fit("y ~ a", data, **options | dict(re.findall(r'(\w+)="(\w+)"', finding.remedy)))


def test_powers_and_interactions_are_not_collinearity_but_twins_are():
    data = noisy_line(300).with_columns(x=pl.col("a") + 50, g=pl.col("c") > 0)
    data = data.with_columns(twin=pl.col("x") + pl.col("b") / 30)
    assert not lw.fit("y ~ x + x^2 + x * g", data).check()
    assert [one.kind for one in lw.fit("y ~ (x + twin + g)^2", data).check()] == ["collinearity"]


def test_an_outlier_of_little_leverage_is_named():
    data = noisy_line(47).sort(pl.col("a").abs())
    data = data.with_columns(data["y"].clone().scatter(0, 9.0))
    (finding,) = (one for one in lw.fit("y ~ a", data).check() if one.kind == "outliers")
    assert finding.sentence.endswith("row 0.")
    assert finding.size == pytest.approx(lw.fit("y ~ a", data).influence()["studentized"][0])


@pytest.mark.parametrize("multiplicative", [True, False])
def test_a_logarithm_is_advised_only_where_it_predicts_as_well(multiplicative):
    rng = np.random.default_rng(0)
    x, z, noise = rng.uniform(0, 3, 2000), rng.uniform(0, 3, 2000), rng.normal(size=2000)
    y = np.exp(x + 0.3 * noise) if multiplicative else (0.1 + 5 * x + 5 * z) * np.exp(0.05 * noise)
    remedies = " ".join(one.remedy for one in lw.fit("y ~ x + z", {"x": x, "z": z, "y": y}).check())
    assert "HC3" in remedies
    assert ("log(y)" in remedies) == multiplicative
