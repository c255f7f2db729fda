"""A term means what was asked, in a fit and in whatever is said of it."""

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close

import leastwise as lw

SHOP, QUARTER = np.repeat(np.arange(12), 4), np.tile(["q1", "q2", "q3", "q4"], 12)
DOSE = SHOP % 3 * 1.5
PANEL = pl.DataFrame({"shop": SHOP, "q": QUARTER, "dose": DOSE})
PANEL = PANEL.with_columns(y=np.random.default_rng(0).normal(size=48))


def rss(formula, data):
    return lw.fit(formula, data).statistics.rss


@pytest.mark.parametrize("base", ["q1", "q3"])
@pytest.mark.parametrize(
    ("others", "options"),
    [
        ("| shop + q", {}),
        ("| shop", {"cluster": "shop"}),
        ("+ C(shop) + q", {}),
        ("+ C(shop) + q", {"loss": "huber"}),
    ],
)
def test_slopes_by_level_are_measured_from_the_stated_base_where_one_must_go(base, others, options):
    factor = f'C(q, base="{base}")'
    fit = lw.fit(f"y ~ dose:{factor} {others}", PANEL, **options)
    explicit = lw.fit(f"y ~ dose + dose:{factor} {others}", PANEL, **options)
    assert fit[f"dose:q[{base}]"].estimate is None
    for level in {"q1", "q2", "q3", "q4"} - {base}:
        found, wanted = (one[f"dose:q[{level}]"] for one in (fit, explicit))
        assert_close([found.estimate, found.std_error], [wanted.estimate, wanted.std_error], 1e-7)


@pytest.mark.parametrize("treated", [pl.col("dose") > 0, pl.col("dose").sign()])
def test_an_event_study_is_tested_against_its_base_whatever_the_treatments_type(treated):
    data = PANEL.with_columns(d=treated)
    fit = lw.fit('y ~ d:C(q, base="q2") | shop + q', data)
    explicit = lw.fit('y ~ d * C(q, base="q2") | shop + q', data)
    found, wanted = (one.coefficients.drop_nulls() for one in (fit, explicit))
    assert found["term"].equals(wanted["term"])
    assert_close(found[:, 1:], wanted[:, 1:])
    assert_close(fit.estimate(found["term"][0])["estimate"], found["estimate"][:1])
    assert fit.test(" = ".join([*found["term"], "0"])).f == pytest.approx(fit.statistics.f)


def test_a_stated_base_that_has_no_slope_to_give_is_not_taken_for_zero():
    data = PANEL.filter((pl.col("q") != "q2") | (pl.col("dose") == 0))
    fit = lw.fit('y ~ dose:C(q, base="q2")', data)
    assert fit.estimate("dose:q[q1] - dose:q[q2]")["estimate"][0] is None


def test_a_stated_base_without_treated_rows_is_refused():
    data = PANEL.filter((pl.col("q") != "q2") | (pl.col("dose") == 0))
    with pytest.raises(lw.LeastwiseError, match="stated base has no rows"):
        lw.fit('y ~ dose:C(q, base="q2") | shop + q', data)


def test_a_coding_that_slopes_by_level_cannot_have_is_refused():
    with pytest.raises(lw.LeastwiseError, match=r'write dose \* C\(q, coding="sum"\)'):
        lw.fit('y ~ dose:C(q, coding="sum") | shop + q', PANEL)


@pytest.mark.parametrize("absorbed", ["", " | q"])
def test_type_1_adds_each_term_to_those_before_it_even_if_later_ones_span_it(absorbed):
    steps = ["1", "dose", "dose + dose^2", "dose + dose^2 + C(shop)"]
    table = lw.fit(f"y ~ {steps[-1]}{absorbed}", PANEL).anova(1)
    assert table["df"].to_list()[:3] == [1, 1, 9]
    sums = [rss(f"y ~ {terms}{absorbed}", PANEL) for terms in steps]
    assert_close(table["sum_sq"][:3], -np.diff(sums))


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ("dose", "C(shop)", True),
        ("dose + q", "C(shop)", False),
        ("dose | q", "C(shop) | q", True),
        ("dose", "1 | shop", True),
        ("1 | dose", "q | shop", True),
        ("C(shop)", "q | shop", True),
        ("1 | q", "1 | shop", False),
    ],
)
def test_nesting_is_found_through_any_column_or_absorbed_factor(
    small_batches, small, large, nested
):
    data = PANEL.with_columns(pl.when(pl.int_range(48) != 5).then("y"))
    inner, outer = lw.fit(f"y ~ {small}", data), lw.fit(f"y ~ {large}", data.drop_nulls())
    few, many = inner.statistics, outer.statistics
    f = (few.rss - many.rss) / (few.df_residual - many.df_residual) / many.sigma**2
    assert_close(lw.compare(inner, outer)["f"], [None, f if nested else None])


def test_nesting_through_another_column_is_tested_under_the_larger_models_errors():
    line, means = lw.fit("y ~ dose", PANEL), lw.fit("y ~ C(shop)", PANEL, errors="HC3")
    both = lw.fit("y ~ poly(dose, 2)", PANEL, errors="HC3")
    groups = lw.fit("y ~ g", PANEL.with_columns(g=pl.format("d{}", "dose")), errors="HC3")
    assert_close(lw.compare(line, groups)["f"][1], both["poly(dose, 2)[2]"].statistic ** 2)
    assert lw.compare(line, means)["f"][1] is not None


def test_a_table_for_a_paper_names_each_models_offsets():
    plain, rate = lw.fit("y ~ x", SURVEY), lw.fit("y ~ x + offset(2 * z) + offset(u)", SURVEY)
    row = next(line for line in str(lw.tabulate(plain, rate)).splitlines() if "Offset" in line)
    assert row.split() == ["Offset", "2*z", "+", "u"]
    assert "Offset: 2\\*z + Exposure." in rate.to_markdown(labels={"u": "Exposure"})
    assert "Offset" not in str(lw.tabulate(plain))


@pytest.mark.parametrize(
    "formula", ["y ~ x * b + z", "y ~ x + z + I(x * z)", "y ~ b / a + x", "y ~ x * z | b"]
)
def test_importance_is_the_same_for_any_origin_base_or_order_of_rows(formula):
    other = SURVEY.reverse().with_columns(pl.col("x") + 1990, pl.col("b").replace("v", "A"))
    first, second = (lw.fit(formula, data).importance() for data in (SURVEY, other))
    assert first["variable"].equals(second["variable"])
    assert_close(first["importance"], second["importance"], 1e-6)


@pytest.mark.parametrize("rows", [20, 240])
def test_importance_is_the_move_when_a_row_takes_anothers_value(rows):
    data = SURVEY.head(rows).filter(pl.col("w") > 0)
    fit = lw.fit("y ~ x * b + z", data, weights="w")
    own, others = np.nonzero(~np.eye(len(data), dtype=bool))
    w = data["w"].to_numpy() / data["w"].mean()
    for name, importance in fit.importance().rows():
        swapped = data[own].with_columns(data[name][others])
        moves = fit.predict(swapped)["prediction"].to_numpy() - fit.fitted().to_numpy()[own]
        assert_close(importance, np.mean(w[own] * w[others] * moves**2 / 2) ** 0.5, 0.01)


def test_a_rare_level_and_a_heavy_tail_get_their_importance_on_a_long_table():
    """Swapping u in a u + b u z moves it by (u - u')(a + b z), with z independent of u'."""
    rng, rows = np.random.default_rng(6), 300_000
    rare, z = np.isin(np.arange(rows), rng.choice(rows, 12)) * 1.0, rng.normal(size=rows)
    for u, term in [(rare, "u"), (rare, "C(u)"), (rng.lognormal(0, 2, rows), "u")]:
        fit = lw.fit(f"y ~ {term} * z", {"u": u, "z": z, "y": u * (3 + z)})
        exact = np.mean(((u - u.mean()) ** 2 + u.var()) * (3 + z) ** 2 / 2) ** 0.5
        assert_close(dict(fit.importance().rows())["u"], exact, 0.02)


def test_pairs_outside_a_terms_domain_are_left_out_of_importance():
    data = SURVEY.with_columns(top=pl.col("x") + pl.col("u").exp(), y=pl.col("x") * pl.col("z"))
    found = dict(lw.fit("y ~ x * z + log(top - x)", data).importance().rows())
    assert found["top"] < 1e-9 < found["x"]


def test_the_parent_of_a_nested_factor_has_the_importance_of_both():
    fit = lw.fit("y ~ C(dose) / C(shop)", PANEL)
    assert_close(dict(fit.importance().rows())["dose"], fit.fitted().std())


X = np.r_[0, 0, np.geomspace(0.01, 3e6, 58)]


@pytest.mark.parametrize(
    ("term", "function", "derivative"),
    [
        ("sqrt(x + 0.25)", np.sqrt(X + 0.25), 0.5 / np.sqrt(X + 0.25)),
        ("I(1 / (x + 2))", 1 / (X + 2), -1 / (X + 2) ** 2),
        ("sin(x / 3)", np.sin(X / 3), np.cos(X / 3) / 3),
        ("exp(-x)", np.exp(-X), -np.exp(-X)),
        ("pmin(x, 50)", np.minimum(X, 50), X < 50),
        ("poly(log1p(x), 2)", np.log1p(X) ** 2, 2 * np.log1p(X) / (1 + X)),
        ("bs(x, degree=1, knots=c(1, 9))", X.clip(1, 9), (X > 1) & (X < 9)),
    ],
)
def test_a_slope_is_right_however_sharply_a_term_bends_within_the_range(term, function, derivative):
    found = lw.fit(f"y ~ {term}", {"x": X, "y": 3 * function}).slopes("x")["estimate"]
    assert_close(found, [3 * derivative.mean()], 1e-8)
