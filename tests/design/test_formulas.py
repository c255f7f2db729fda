from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ELEMENTS, SURVEY, assert_close, assert_same_fit

import leastwise as lw
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import spelled

PIECES = [
    "x",
    "z",
    "u",
    "a",
    "b",
    "ok",
    "stars",
    "y",
    ".",
    "0",
    "1",
    "2",
    "0.5",
    "1e999",
    "+",
    "-",
    "*",
    "/",
    ":",
    "^",
    "**",
    "(",
    ")",
    ",",
    "=",
    "~",
    ">",
    "==",
    "&",
    "|",
    "!",
    "[",
    "]",
    "`",
    "'",
    '"',
    '"p"',
    "TRUE",
    "I(",
    "log(",
    "C(",
    "ordinal(",
    "poly(",
    "bs(",
    "ns(",
    "scale(",
    "center(",
    "offset(",
    "pmin(",
    "c(",
    "df=",
    "knots=",
    "base=",
    "é",
]
expressions = st.recursive(
    st.sampled_from(["x", "z", "a", "b", "ok", "stars", ".", "0", "1", "2", '"p"', "`u`", "TRUE"]),
    lambda inner: (
        st.builds(
            "{} {} {}".format,
            inner,
            st.sampled_from(["+", "+", "-", "*", "/", ":", "^", ">", "==", "&"]),
            inner,
        )
        | st.builds(
            "{}{})".format,
            st.sampled_from([p for p in PIECES if p[-1] == "("] + ["-(", "!("]),
            inner,
        )
        | st.builds(
            "{}({}, {})".format,
            st.sampled_from(["poly", "ns", "C", "pmax", "ordinal"]),
            inner,
            inner,
        )
    ),
    max_leaves=6,
)


def _terms(formula, data=SURVEY, **options):
    return lw.fit(formula, data, **options).coefficients["term"].to_list()


@settings(max_examples=700)
@given(
    st.text(max_size=20)
    | st.lists(st.sampled_from(PIECES), max_size=9).map(lambda parts: "y ~ " + " ".join(parts))
    | st.builds("{} ~ {}".format, st.just("y") | expressions, expressions)
)
def test_any_text_either_fits_or_is_refused(text):
    try:
        fit = lw.fit(text, SURVEY)
    except lw.LeastwiseError as refusal:
        message = str(refusal)
    else:
        message = str(fit)
        assert fit.predict(SURVEY).height == SURVEY.height
    assert message


@settings(max_examples=300)
@given(expressions)
def test_an_expression_is_spelled_so_that_it_parses_back(text):
    try:
        node = parse_expression(text)
    except lw.LeastwiseError:
        return
    assert parse_expression(spelled(node)) == node


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + + * z", r"found '\*'.\n  at character 11: y ~ x \+ \+ >>>\* z"),
        ("y ~ (x - 1)^2", r"I\(\(x - 1\)\^2\)"),
        ("y ~ (x - z)^2", r"I\(\(x - z\)\^2\)"),
        ("y ~ (1 + x + z)^2", r"I\("),
        ("y ~ 2 * x", r"use I\("),
        ("y ~ gapy", "no column 'gapy'.*Did you mean 'gappy'"),
        ("y ~ . - gapy", "no column 'gapy'"),
        ("y ~ np.log(x)", "Did you mean 'log'"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ unit price", "backticks"),
        ("y = x", "'~'"),
        ("y ~ y + x", "also be a predictor"),
        ("y ~ z + x > 3", r"I\(x > 3\)"),
        ("y ~ x * (1 | g)", "can only be added"),
        ("a ~ x", "'a' holds text"),
        ("y ~ log(a)", "'a' holds text"),
        ("y ~ log(poly(x, 2))", "term of its own"),
        ("y ~ x:offset(z)", "term of its own"),
        ("y ~ ns(x, dof=3)", "takes the settings df, knots"),
        ("y ~ ordinal(b)", 'no order.*"u", "v", "w"'),
        ('y ~ ordinal(b, "u", "v")', "level 'w'"),
        ('y ~ C(b, base="k")', "not a level"),
        ("y ~ poly(stars, 4)", "5 distinct values"),
        ("y ~ sqrt(z - 5)", r"sqrt\(z - 5\), row \d+"),
        ("y ~ I(log(x - x) > 0)", r"log\(x - x\), row 0"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nesting"),
        ("y ~ " + "-" * 5000 + "x", "nesting"),
        ("y ~ x" + "+x" * 200_000, "characters"),
        ("y ~ g:C(x):C(z)", "limit"),
        ("y ~ g:C(x)", "more columns than rows.*penalty="),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_refused_with_its_cause(formula, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, SURVEY)


def test_a_vast_expansion_is_refused():
    data = {f"x{i}": [1.0, 2.0] for i in range(200)} | {"y": [1.0, 2.0]}
    with pytest.raises(lw.LeastwiseError, match="limit of 250,000 terms"):
        lw.fit("y ~ .^5", data)


def test_a_column_that_names_the_rows_is_refused_when_swept_in():
    with pytest.raises(lw.LeastwiseError, match=r"\. - Element"):
        lw.fit("K ~ .", ELEMENTS)
    assert _terms("K ~ . - Element - block", ELEMENTS) == ["Intercept", "MP", "BP", "Z", "X", "r"]


def test_the_dot_leaves_out_columns_with_a_role():
    data = SURVEY["y", "u", "x", "w", "site", "g"]
    assert _terms("I(y / u) ~ .", data, weights="w", cluster="site", groups="g") == [
        "Intercept",
        "x",
    ]


def test_terms_are_named_after_columns_and_levels():
    assert _terms('y ~ x * C(b, base="v") + ordinal(stars) + poly(z, 2) + u**2 + ok') == [
        *["Intercept", "x", "b[u]", "b[w]", "stars[2]", "stars[5]", "stars[10]"],
        *["poly(z, 2)[1]", "poly(z, 2)[2]", "u^2", "ok[True]", "x:b[u]", "x:b[w]"],
    ]


@pytest.mark.parametrize("name", ["größe", "Air.Flow", "class", "C", "मूल्य", "价格", "_x", "log"])
def test_a_bare_name_may_be_in_any_script(name):
    fit = lw.fit(f"y ~ log({name}) + {name}", SURVEY.rename({"x": name}))
    assert_close(
        fit.coefficients["estimate"], lw.fit("y ~ log(x) + x", SURVEY).coefficients["estimate"], 0
    )


def test_an_enum_keeps_its_order_and_loses_its_unused_levels():
    data = SURVEY.cast({"b": pl.Enum(["never", "w", "u", "v"])})
    assert _terms("y ~ b", data) == ["Intercept", "b[u]", "b[v]"]
    assert_same_fit(lw.fit("y ~ ordinal(b)", data), lw.fit('y ~ ordinal(b, "w", "u", "v")', SURVEY))


def test_state_and_levels_come_from_the_rows_that_remain(small_batches):
    data = SURVEY.with_columns(y=pl.when(pl.col("b") != "u").then("y").otherwise(np.nan))
    formula = "y ~ b + ns(scale(log(center(x) + 9)), df=3)"
    fit = lw.fit(formula, data)
    assert_same_fit(fit, lw.fit(formula, SURVEY.filter(pl.col("b") != "u")))
    assert fit.statistics.n_dropped == (SURVEY["b"] == "u").sum()
    assert_close(fit.predict(data.drop_nans("y")[:1])["prediction"], fit.influence()["fitted"][:1])


def test_a_row_dropped_for_a_gap_cannot_cause_a_refusal():
    data = {"y": [1.0, np.nan, 2, 4, 3], "x": [1.0, -1, 2, 3, 5], "z": [1.0, np.inf, 0, 2, 1]}
    assert lw.fit("y ~ log(x) + z", data).statistics.n == 4


def test_weight_zero_is_a_dropped_row_and_negative_weight_is_refused():
    weighted = SURVEY.with_columns(w=pl.when(pl.col("b") == "u").then(0).otherwise("w"))
    expected = lw.fit("y ~ scale(x) + b", weighted.filter(pl.col("w") > 0), weights="w")
    assert_same_fit(lw.fit("y ~ scale(x) + b", weighted, weights="w"), expected)
    with pytest.raises(lw.LeastwiseError, match=r"row \d+.*negative"):
        lw.fit("y ~ x", SURVEY, weights="z")


def test_infinite_values_and_empty_tables_are_refused():
    with pytest.raises(lw.LeastwiseError, match=r"'x', row 2.*infinite"):
        lw.fit("y ~ x", {"y": [1, 2, 3, 4], "x": [1, 2, np.inf, 3.0]})
    with pytest.raises(lw.LeastwiseError, match="'x' is missing in 2"):
        lw.fit("y ~ x", {"y": [1, 2], "x": [np.nan, np.nan]})
    with pytest.raises(lw.LeastwiseError, match="no rows"):
        lw.fit("y ~ x", SURVEY.clear())


def test_levels_that_look_alike_are_named():
    data = SURVEY.with_columns(pl.col("b").replace({"v": "U "}))
    assert "'U ' and 'u'" in lw.fit("y ~ b", data).notes[0]


def test_an_offset_leaves_the_statistics_of_the_difference():
    offset, moved = (lw.fit(f, SURVEY).statistics for f in ("y ~ x + offset(z)", "I(y - z) ~ x"))
    assert_close([offset.r_squared, offset.f], [moved.r_squared, moved.f])


def test_a_users_text_stays_text():
    fit = lw.fit("y ~ b", SURVEY.with_columns(pl.col("b").replace({"v": "v\x1b[31m<script>"})))
    assert "\x1b" not in str(fit)
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()


def test_a_fit_cannot_be_changed():
    fit = lw.fit("y ~ x", SURVEY)
    with pytest.raises(AttributeError):
        fit.formula = "y ~ z"
    fit.coefficients[0, "estimate"] = 0.0
    assert fit.coefficients[0, "estimate"] != 0


def test_pi_is_the_number_unless_a_column_has_that_name(tmp_path):
    by_hand = SURVEY.with_columns(wave=(2 * np.pi * pl.col("x") / 7).sin())
    want = lw.fit("y ~ wave", by_hand).predict(by_hand)["prediction"]
    fit = lw.fit("y ~ sin(2*pi*x/7)", SURVEY)
    assert fit.coefficients["term"][1] == "sin(2*pi*x/7)"
    fit.save(tmp_path / "model.json")
    assert_close(lw.load(tmp_path / "model.json").predict(SURVEY)["prediction"], want)
    named = by_hand.rename({"wave": "pi"})
    lw.fit("y ~ I(pi)", named).save(tmp_path / "model.json")
    assert_close(lw.load(tmp_path / "model.json").predict(named)["prediction"], want)


@pytest.mark.parametrize("part", ["year", "month", "weekday", "hour", "yearday"])
def test_a_dates_parts_are_those_of_its_own_time_zone(part):
    zone = ZoneInfo("Pacific/Auckland")
    times = [datetime(2023, 12, 30, tzinfo=zone) + timedelta(hours=31 * i) for i in range(40)]
    field = {"weekday": "%u", "yearday": "%j", "year": "%Y", "month": "%m", "hour": "%H"}[part]
    data = pl.DataFrame({"at": times, "y": [int(time.strftime(field)) for time in times]})
    assert_close(lw.fit(f"y ~ {part}(at)", data).coefficients["estimate"], [0, 1], 0, 1e-9)


@pytest.mark.parametrize("spelt", ['C(b, base="v") + x + b:x', 'b + x + C(b, base="v"):x + C(b)'])
def test_a_factor_is_one_variable_however_it_is_spelt(spelt):
    fit, want = lw.fit(f"y ~ {spelt}", SURVEY), lw.fit('y ~ C(b, base="v") * x', SURVEY)
    assert_same_fit(fit, want)
    assert_close(fit.anova()["f"], want.anova()["f"])


def test_two_codings_of_one_factor_are_refused():
    with pytest.raises(lw.LeastwiseError, match="two ways"):
        lw.fit('y ~ C(b, base="v") + x:C(b, coding="sum")', SURVEY)
