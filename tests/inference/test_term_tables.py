"""A model read as tables, as an equation, and as the parts of a prediction."""

import math
import re

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.cli.running import run


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(1, 9, 900), rng.normal(size=900), rng.integers(0, 3, 900)
    signal = np.sin(x) / 2 + 0.3 * g + 0.3 * z * (g == 1) + rng.normal(size=900) / 10
    columns = {"x": x, "z": z, "g": np.array(["ash", "elm", "oak"])[g], "y": np.exp(3 + signal)}
    return pl.DataFrame(columns).with_columns(k=np.arange(900) % 30)


@pytest.fixture(scope="module")
def learnt(data):
    return lw.learn(data.drop("k"), "y", surface=False)


def looked_up(table, row):
    """Read a table as a person would."""
    keys = [name for name in table.columns if name in row]
    if not keys:
        return table["value"].item()
    name = keys[0]
    if table[name].dtype == pl.String:
        return looked_up(table.filter(pl.col(name) == str(row[name])).drop(name), row)
    knots = table[name].unique().sort()
    values = [looked_up(table.filter(pl.col(name) == one).drop(name), row) for one in knots]
    return np.interp(row[name], knots, values)


@pytest.mark.parametrize(
    "formula",
    [None, "log(y) ~ x * g + z", "y ~ 0 + x:z + offset(z) | k", "y ~ s(x) + s(x, z) + (z | g)"],
)
def test_the_tables_add_up_to_the_prediction(formula, data, learnt):
    fit = learnt if formula is None else lw.fit(formula, data)
    sums = [
        sum(looked_up(one, row) for one in fit.tables().values()) for row in data[:8].to_dicts()
    ]
    assert sums == pytest.approx(fit.predict(data[:8], scale="model")["prediction"], rel=1e-10)


def test_a_factors_table_has_its_means_ratios_and_counts(data):
    groups = data.group_by("g").agg(pl.col("y").log().mean().exp(), pl.len()).sort("g")
    tables = lw.fit("log10(y) ~ g", data).tables()
    assert tables["g"].columns == ["g", "value", "multiplier", "rows"]
    assert tables["g"]["rows"].to_list() == groups["len"].to_list()
    multiplied = tables["baseline"]["multiplier"][0] * tables["g"]["multiplier"]
    assert multiplied.to_list() == pytest.approx(groups["y"].to_list())
    assert "multiplier" not in lw.fit("sqrt(y) ~ g", data).tables()["g"].columns


@pytest.mark.parametrize("term", ["log(x)", "ns(x, df=4)", "poly(x, 3)", "I(1/(x - 5))"])
def test_a_numbers_table_follows_the_column_and_counts_the_nearest_rows(term, data):
    fit = lw.fit(f"y ~ {term}", data)
    baseline, table = fit.tables().values()
    expected = fit.predict(table.select("x"))["prediction"]
    assert (baseline["value"][0] + table["value"]).to_list() == pytest.approx(expected.to_list())
    if "/" not in term:
        nearest = np.abs(data["x"].to_numpy()[:, None] - table["x"].to_numpy()).argmin(axis=1)
        assert table["rows"].to_list() == np.bincount(nearest).tolist()


def test_a_loaded_model_has_the_same_tables_and_prints_alike(learnt, tmp_path):
    learnt.save(tmp_path / "m.json")
    loaded = lw.load(tmp_path / "m.json")
    assert all(table.equals(loaded.tables()[name]) for name, table in learnt.tables().items())
    assert str(loaded) == str(learnt)


def test_a_printed_learnt_model_says_what_each_term_does(learnt, data):
    [line] = [one for one in str(learnt).splitlines() if one.startswith("s(g) ")]
    ash, oak = (float(re.search(rf"{level}: ×([\d.]+)", line)[1]) for level in ("ash", "oak"))
    assert oak / ash == pytest.approx(math.exp(0.6), rel=0.03)
    added = data.with_columns(y=100 * (pl.col("g") == "oak") + pl.col("z") + pl.col("k") / 30)
    printed = str(lw.learn(added.select("g", "z", "y"), "y"))
    oak = float(re.search(r"oak: \+([\d.]+)", printed)[1])
    assert oak == pytest.approx(100 * (data["g"] != "oak").mean(), abs=0.2)


def test_the_report_folds_the_tables_away(learnt, tmp_path):
    page = learnt.report(tmp_path / "r.html").read_text("utf-8")
    folded = re.search(r"<details><summary>s\(g\): 4 values</summary>(.*?)</details>", page, re.S)
    assert f"{learnt.tables()['s(g)']['multiplier'][2]:.4f}" in folded[1]


def test_the_equation_of_a_line_known_by_construction():
    x, g = np.arange(8.0), ["a", "b_1"] * 4
    data = {"x": x, "g": g, "y": np.exp(-1 + x / 4 - np.array([0, 2] * 4) + x**2 / 8)}
    fit = lw.fit("log(y) ~ x + I(x^2) + g", data)

    def rounded(text):
        return re.sub(r"\d+\.\d+", lambda found: f"{float(found[0]):.9g}", text)

    assert rounded(fit.equation()).splitlines() == [
        "log(y) = -1",
        "       + 0.25 * x",
        "       + 0.125 * x^2",
        "       - 2 * g[b_1]",
        "",
        "g[level] is 1 at that level, and otherwise 0.",
    ]
    assert r"+ 0.125 \cdot \text{x}^{2}" in rounded(fit.equation("latex"))
    assert r"- 2 \cdot \text{g{[}b\_1{]}}" in rounded(fit.equation("latex"))


def test_an_equation_reproduces_the_predictions(data):
    fit = lw.fit("y ~ poly(x, 3) + scale(z):g + I(x - z):z + offset(x/2)", data)
    body, _, rules = fit.equation().partition("\n\n")
    body = " ".join(body.partition("=")[2].split())
    for name, rule in re.findall(r"^((?:poly|scale).*) is (.*)\.$", rules, re.M):
        body = body.replace(name, f"({rule})")
    body = re.sub(r"g\[(\w+)\]", r"(g == '\1')", body).replace("^", "**")
    found = [eval(body, row) for row in data[:5].to_dicts()]
    assert found == pytest.approx(fit.predict(data[:5])["prediction"], rel=1e-12)


def test_an_equation_defines_its_columns_or_is_refused(data):
    text = lw.fit('y ~ C(g, coding="sum") + ns(x, knots=5) | k', data).equation()
    assert "-1 at oak" in text
    assert f"knots=c(5.0), Boundary.knots=c({data['x'].min()}, {data['x'].max()})" in text
    assert "+ effect of k" in text
    with pytest.raises(lw.LeastwiseError, match=r"s\(x\) has no short equation"):
        lw.fit("y ~ s(x)", data).equation()


@pytest.mark.parametrize("scale", ["mean", "original", "model"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (None, {}),
        ("sqrt(y) ~ x * g + offset(z/9)", {}),
        ("log(y) ~ x + (z | g)", {}),
        ("log(y) ~ x + z", {"ar": 1, "time": "t"}),
        ("log(y) ~ x + lag(log(y))", {"time": "t"}),
        ("log(y) ~ 1", {}),
    ],
)
def test_contributions_add_up_to_the_quoted_prediction(formula, options, scale, data, learnt):
    data = data.with_row_index("t")
    fit = learnt if formula is None else lw.fit(formula, data[:890], **options)
    rows = data[890:].drop("y").with_columns(x=pl.col("x") * 3, z=pl.col("z") * 4)
    sums = fit.contributions(rows, scale=scale).to_numpy().sum(axis=1)
    assert sums == pytest.approx(fit.predict(rows, scale=scale)["prediction"], rel=1e-12)


def test_terms_share_a_change_in_proportion_even_if_they_cancel():
    a, b = np.array([[-1.0, -1, 1, 1], [-1, 1, -1, 1]])
    fit = lw.fit("log2(y) ~ a + b", {"a": a, "b": b, "y": 2 ** (3 + a + b)})
    found = fit.contributions({"a": [2.0, 1.0, 0.0], "b": [1.0, -1.0, 0.0]}, scale="original")
    slope = 8 * math.log(2)
    expected = [[8, 56 * 2 / 3, 56 / 3], [8, slope, -slope], [8, 0, 0]]
    np.testing.assert_allclose(found.to_numpy(), expected, rtol=1e-6, atol=1e-12)


def test_the_waterfall_goes_from_the_baseline_to_the_prediction(learnt, data):
    prediction = learnt.predict(data[7])["prediction"][0]
    for options in ({"row": 7}, {"row": data.row(7, named=True)}, {"row": 2, "data": data[5:]}):
        [ax] = learnt.plot("contributions", **options).axes
        assert ax.patches[-1].get_x() + ax.patches[-1].get_width() == pytest.approx(prediction)
        assert f"s(g): {data['g'][7]}" in [one.get_text() for one in ax.get_yticklabels()]
    for row in (None, 900, -1, "seven"):
        with pytest.raises(lw.LeastwiseError, match="row"):
            learnt.plot("contributions", row=row)


def test_the_command_line_explains_its_predictions(data, tmp_path):
    model, rows, output = (str(tmp_path / name) for name in ("m.json", "rows.csv", "out.csv"))
    lw.fit("log(y) ~ x + g", data).save(model)
    data[:20].write_csv(rows)
    assert run(["predict", model, rows, "--explain", "--scale", "mean", "--output", output]) == 0
    found = pl.read_csv(output)
    assert found.columns[5:] == ["prediction", "extrapolated", "baseline", "model_x", "model_g"]
    assert found[:, 7:].to_numpy().sum(axis=1) == pytest.approx(found["prediction"])
