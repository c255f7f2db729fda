import hashlib
import json
import pickle
import subprocess
import sys
from functools import reduce
from operator import getitem

import numpy as np
import polars as pl
import pytest
from support import SURVEY, TESTS, assert_close

import leastwise as lw

FORMULA = (
    'log(y) ~ ns(x, df=3) * a + poly(z, 2) + g + scale(u) + ordinal(stars) + C(b, base="v")'
    " + ok + offset(w / 9)"
)


@pytest.fixture
def saved(tmp_path):
    lw.fit(FORMULA, SURVEY, weights="w", cluster="site").save(tmp_path / "model.json")
    return tmp_path / "model.json"


def answers(fit):
    tables = [
        fit.coefficients,
        fit.predict(SURVEY, "prediction"),
        fit.anova(),
        fit.vif(),
        fit.effects("x"),
    ]
    return [str(fit), fit.test("b[u] = b[w]"), fit.statistics, *(table.rows() for table in tables)]


def test_a_loaded_model_answers_identically_in_another_process(saved):
    script = "import sys, storage.test_saving as t; print(ascii(t.answers(t.lw.load(sys.argv[1]))))"
    other = subprocess.run(
        [sys.executable, "-c", script, saved], cwd=TESTS, capture_output=True, text=True, check=True
    )
    fit = lw.fit(FORMULA, SURVEY, weights="w", cluster="site")
    assert (
        other.stdout.strip()
        == ascii(answers(fit))
        == ascii(answers(pickle.loads(pickle.dumps(fit))))
    )


def test_a_file_of_format_version_1_opens_whole():
    old, fit = (
        lw.load(TESTS / "saved" / "version-1.json"),
        lw.fit(FORMULA, SURVEY, weights="w", cluster="site", errors="CR1"),
    )
    assert str(old) == str(fit)
    assert_close(old.predict(SURVEY, "confidence"), fit.predict(SURVEY, "confidence"))
    assert_close(old.anova()["f"], fit.anova()["f"])
    assert_close(old.influence(SURVEY), fit.influence(), 1e-8)


OTHER_KINDS = {
    "huber": lambda: lw.fit("y ~ x + b + I(2 * x)", SURVEY, loss="huber"),
    "quantile": lambda: lw.fit("y ~ x + z", SURVEY, loss="quantile", quantile=0.3, weights="w"),
    "selected": lambda: lw.select("y ~ x + z + a * b + gappy", SURVEY).best,
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_other_kinds_of_model_in_format_version_1_open_whole(kind):
    old, fit = lw.load(TESTS / "saved" / f"version-1-{kind}.json"), OTHER_KINDS[kind]()
    assert (old.statistics.n, old.notes) == (fit.statistics.n, fit.notes)
    assert_close(old.coefficients[:, 1:4], fit.coefficients[:, 1:4], 1e-8)
    if kind == "quantile":  # whose t had the residuals' degrees of freedom
        assert old.estimate("x")["df"][0] == 237
    else:
        digits = f"vouched for {fit.statistics.digits}"
        assert str(old) == str(fit).replace(digits, "vouched for 15")
    assert_close(old.predict(SURVEY), fit.predict(SURVEY), 1e-8)
    assert_close(old.influence(SURVEY)["fitted"], fit.influence()["fitted"], 1e-8)


def test_a_tuned_lasso_in_format_version_1_keeps_its_strength_and_curve():
    path = TESTS / "saved" / "version-1-lasso.json"
    old, written = lw.load(path), json.loads(path.read_text())["model"]
    fit = lw.fit("y ~ x + z + b", SURVEY, penalty="lasso", strength=written["details"]["strength"])
    assert_close(old.predict(SURVEY), fit.predict(SURVEY), 1e-8)
    assert_close(old.path()["estimate"], fit.path()["estimate"], 1e-8)
    assert old.curve()["validation_mse"].to_list() == written["curve"]["mse"]["values"]


@pytest.mark.parametrize(
    "path", sorted((TESTS / "saved").glob("version-2-*.json")), ids=lambda path: path.stem
)
def test_a_file_of_format_version_2_predicts_as_it_did_before_it_was_saved(path):
    before = pl.read_csv(path.with_name("version-2-predictions.csv"))
    before = before.filter(kind=path.stem.removeprefix("version-2-")).drop("kind")
    old = lw.load(path)
    assert_close(old.predict(SURVEY.head(5), "prediction", 0.9).select(before.columns), before)
    assert old.formula in str(old)


def test_a_file_of_format_version_3_keeps_its_missing_ranges_and_serial_labels():
    old = lw.load(TESTS / "saved" / "version-3-ranges.json")  # y is 2 x, and 5 more in part 3.11
    assert old.coefficients["term"].to_list() == ["x", "part[3.10]", "part[3.11]"]
    found = old.predict({"x": [4, 4, 950], "part": [3.1, 3.11, 3.1]})["prediction"]
    assert_close(found, [8, 13, None])


def test_a_file_of_format_version_3_keeps_its_scatter_and_blind_spots():
    rows = {
        "x": [5, 5, None, 5],
        "shop": ["s0", "s0", "s0", "new"],
        "room": ["quiet", "loud", "quiet", "quiet"],
    }
    found = lw.load(TESTS / "saved" / "version-3-learnt.json").predict(rows, "prediction")
    assert_close(found["low"], [53.026259, 50.21954, 49.146649, 51.50012], 1e-7)
    assert_close(found["high"], [55.171003, 58.2509, 58.915733, 60.400693], 1e-7)


def test_a_file_of_format_version_3_keeps_its_surface_units_words_and_averages():
    old = lw.load(TESTS / "saved" / "version-3-surface.json")
    rows = {"a": ["0.8 kg", "-0.8 kg"], "b": 0.7, "c": 0.6, "name": ["make1 x", "make3 y"]}
    assert_close(old.predict(rows)["prediction"], [5.079528419, 7.068226541], 1e-8)
    assert_close(
        old.effects("name")["estimate"], [0.10587393, 2.900276, 5.9100012, 8.8457199], 1e-7
    )


def test_a_file_of_format_version_3_keeps_its_random_effects():
    old = lw.load(TESTS / "saved" / "version-3-mixed.json")  # the manual's split-plot
    assert_close(old.anova()["df_residual"], [10, 45, 45], 1e-5)
    found = old.predict({"field": ["A", "G"], "water": "weekly", "nitrogen": 80}, "prediction")
    assert_close(found["high"], [6.7329, 7.4511], 1e-5)


def test_a_saved_model_does_not_grow_with_its_rows(tmp_path):
    for name, count in [("few", 2000), ("many", 50_000)]:
        lw.fit("y ~ x + b", SURVEY.sample(count, with_replacement=True, seed=0)).save(
            tmp_path / name
        )
    assert (tmp_path / "many").stat().st_size < 1.2 * (tmp_path / "few").stat().st_size


def test_a_loaded_model_asks_for_its_rows_and_checks_them(saved):
    with pytest.raises(lw.LeastwiseError, match="data="):
        lw.load(saved).influence()
    with pytest.raises(lw.LeastwiseError, match="not those"):
        lw.load(saved).check(SURVEY.with_columns(SURVEY["y"].reverse()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"n": 240', '"n": 241'), "damaged"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "newer"),
        (lambda text: json.dumps({"format": "leastwise-model", "version": 1}), "damaged"),
        (lambda text: '{"coefficients": []}', "not a saved"),
        (lambda text: "y,x\n1,2\n", "not a saved"),
        (lambda text: "", "not a saved"),
    ],
)
def test_a_spoilt_file_gets_a_clear_error(saved, spoil, message):
    saved.write_text(spoil(saved.read_text()))
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.load(saved)


def test_a_model_is_never_saved_over_its_data(tmp_path):
    SURVEY.write_csv(tmp_path / "data.csv")
    with pytest.raises(lw.LeastwiseError, match="input"):
        lw.fit("y ~ x", tmp_path / "data.csv").save(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == SURVEY.write_csv()


def places(node, path=()):
    keys = node if isinstance(node, dict) else range(isinstance(node, list) and min(1, len(node)))
    for key in keys:
        yield (*path, key)
        yield from places(node[key], (*path, key))


@pytest.mark.parametrize("version", [1, 3])
def test_a_model_with_any_field_changed_answers_or_is_refused(version, tmp_path):
    path, rows = tmp_path / "model.json", SURVEY[:3]
    lw.fit("log(y) ~ ns(x, df=2) + b", SURVEY, cluster="site").save(path)
    text = (path if version == 3 else TESTS / "saved" / "version-1-huber.json").read_text()
    refused = 0
    for index, (*keys, last) in enumerate(places(json.loads(text)["model"])):
        document = json.loads(text)
        reduce(getitem, keys, document["model"])[last] = [None, "x", [], {}, -1][index % 5]
        body = json.dumps(document["model"], sort_keys=True).encode()
        path.write_text(json.dumps(document | {"checksum": hashlib.sha256(body).hexdigest()}))
        try:
            model = lw.load(path)
            assert str(model)
            assert model.predict(rows, "confidence").height == 3
        except lw.LeastwiseError:
            refused += 1
    assert refused > 0.7 * index


def test_a_selected_model_that_marks_gaps_and_leaves_out_a_factor_opens(tmp_path):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=59), np.nan)
    data = {"x": x, "g": list("abc" * 20), "y": np.nan_to_num(x) + rng.normal(size=60) / 9}
    best = lw.select("y ~ x + missing(x) + g", data).best
    assert "g" not in best.formula.partition("~")[2].replace("missing", "")
    best.save(tmp_path / "m.json")
    assert lw.load(tmp_path / "m.json").predict(data).equals(best.predict(data))
