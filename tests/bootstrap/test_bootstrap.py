"""Draws against separate fits of the same resampled rows, and intervals against the truth."""

import numpy as np
import polars as pl
import pytest
from support import assert_close

import leastwise as lw
from leastwise.bootstrap import least_squares, scheme, units
from leastwise.tables import repeated

DRAWS = 4


def table(n=72, seed=0):
    rng, row = np.random.default_rng(seed), np.arange(n)
    z, w, unit, year = *rng.normal(size=(2, n)), row // 6, row % 6
    x, g = 2 * z + rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    y = (
        x
        + (g == "b")
        + 2 * rng.normal(size=n)[unit]
        + rng.normal(size=6)[year]
        + rng.normal(size=n)
    )
    w[5] = np.nan
    columns = {"y": y, "x": x, "z": z, "w": w, "g": g, "unit": unit, "year": year, "row": row}
    return pl.DataFrame(columns | {"p": rng.uniform(1, 3, n), "n": rng.integers(0, 4, n)})


DATA = table()


def times_drawn(data=DATA, draws=DRAWS, **options):
    """One seed draws the same rows for any fit, and a mean of an indicator is its row's share."""
    shares = [
        lw.fit(f"I(1 * (row == {row})) ~ 1", data, **options).bootstrap(draws, 3).draws["Intercept"]
        for row in range(len(data))
    ]
    shares = np.column_stack(shares).round(12)
    once = np.where(shares > 0, shares, 1).min(axis=1, keepdims=True)
    assert_close(shares / once, np.rint(shares / once), 1e-6)
    return np.rint(shares / once).astype(int)


@pytest.fixture(scope="module")
def by_row():
    found = times_drawn()
    assert (found.sum(axis=1) == len(DATA)).all()
    return found


def resampled(times, data=DATA):
    rows = data[np.repeat(np.arange(len(data)), times)]
    return rows.with_columns(copy=pl.int_range(pl.len()).over("row"))


def assert_draws_are_fits(found, fits, rel=1e-9):
    for draw, fit in zip(found.draws.rows(named=True), fits, strict=True):
        want = dict(fit.coefficients.select("term", "estimate").rows())
        assert_close(list(draw.values()), [want.get(name, 0.0) for name in draw], rel, rel)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + w + g", {}),
        ("y ~ x * g + offset(z)", {"weights": "p", "errors": "HC3"}),
        ("y ~ x + I(2 * x) + z", {}),
        ("y ~ I(x + 1e7) + I((x + 1e4)^2)", {}),
        ("y ~ x + w | unit + year", {}),
        ("y ~ w | x ~ z", {}),
        ("y ~ x + g", {"loss": "huber"}),
        ("y ~ x + z", {"loss": "quantile", "quantile": 0.3137}),
        ("y ~ x + z + w + g", {"penalty": "lasso", "strength": 0.2}),
    ],
    ids=str,
)
def test_a_draw_is_the_fit_of_its_rows(formula, options, by_row):
    found = lw.fit(formula, DATA, **options).bootstrap(DRAWS, seed=3)
    fits = [lw.fit(formula, resampled(times), **options) for times in by_row]
    assert_draws_are_fits(found, fits, 1e-6 if "loss" in options else 1e-9)


def test_selection_and_tuning_are_done_again_and_give_no_p_values(by_row):
    formula = "y ~ x + z + p + g"
    found = lw.select(formula, DATA, by="aic").best.bootstrap(DRAWS, seed=3)
    chosen = [lw.select(formula, resampled(times), by="aic").best for times in by_row]
    assert len({one.formula for one in chosen}) > 1
    assert_draws_are_fits(found, chosen)
    kept = [
        np.mean([name in one.coefficients["term"] for one in chosen])
        for name in found.draws.columns
    ]
    assert_close(found.coefficients["frequency"], kept)

    lasso = lw.fit(formula, DATA, penalty="lasso").bootstrap(DRAWS, seed=3)
    tuned = [lw.fit(formula, resampled(one), penalty="lasso", groups="row") for one in by_row]
    assert_draws_are_fits(lasso, tuned, 1e-6)
    for one in (found, lasso):
        assert one.coefficients["p_value"].is_null().all()
        assert one.estimate("x + z")["p_value"].is_null().all()


def test_a_learnt_model_says_how_often_each_column_was_used():
    found = lw.learn(DATA.select("y", "x", "p"), "y").bootstrap(5)
    assert dict(found.coefficients.select("term", "frequency").rows())["x"] == 1
    assert found.coefficients["low"].is_null().all()


def test_clusters_are_drawn_whole_and_few_name_the_jackknife():
    times = times_drawn(cluster="unit")
    assert (times.reshape(DRAWS, 12, 6).std(axis=2) == 0).all()
    assert (times.sum(axis=1) == len(DATA)).all()
    for formula in ("y ~ x + w", "y ~ x + w | unit"):
        found = lw.fit(formula, DATA, cluster="unit").bootstrap(DRAWS, seed=3)
        assert_draws_are_fits(found, [lw.fit(formula, resampled(one)) for one in times])
    assert "jackknife" in found.notes[0]
    assert "12 values of unit" in str(found)

    # A group that is drawn twice is two groups, and so is each group within it.
    halves = DATA.with_columns(half=pl.format("h{}", pl.col("row") // 3))
    found = lw.fit("y ~ x + (1 | unit) + (1 | half)", halves).bootstrap(DRAWS, seed=3)
    formula = "y ~ x + (1 | unit:copy) + (1 | half:copy)"
    assert_draws_are_fits(found, [lw.fit(formula, resampled(one, halves)) for one in times], 1e-5)


def test_crossed_clusters_are_drawn_each_on_their_own():
    options = {"cluster": ["unit", "year"], "errors": "CR1"}
    times = times_drawn(**options)
    assert {np.linalg.matrix_rank(one.reshape(12, 6)) for one in times} == {1}
    found = lw.fit("y ~ x", DATA, **options).bootstrap(DRAWS, seed=3)
    assert_draws_are_fits(found, [lw.fit("y ~ x", resampled(one)) for one in times])

    def as_grid(times):
        units, years = (one * len(one) // one.sum() for one in (times.sum(1), times.sum(0)))
        rows = np.add.outer(np.repeat(np.arange(12), units) * 6, np.repeat(np.arange(6), years))
        unit, year = np.indices(rows.shape).reshape(2, -1)
        return DATA[rows.ravel()].with_columns(unit=unit, year=year)

    formula = "y ~ x + (1 | unit) + (1 | year)"
    found = lw.fit(formula, DATA).bootstrap(DRAWS, seed=3)
    fits = [lw.fit(formula, as_grid(one.reshape(12, 6))) for one in times]
    assert_draws_are_fits(found, fits, 1e-5)


def test_times_are_drawn_in_blocks():
    times = times_drawn(time="row")
    changes = np.abs(times - np.roll(times, 1, axis=1)).sum(axis=1)
    assert (times.sum(axis=1) == 7 * 11).all()
    assert (changes <= 2 * 11).all()
    found = lw.fit("y ~ x", DATA, errors="HAC").bootstrap(DRAWS, seed=3)
    assert_draws_are_fits(found, [lw.fit("y ~ x", resampled(one)) for one in times])
    found = lw.fit("y ~ x", DATA, ar=1).bootstrap(DRAWS, seed=3)
    fits = [lw.fit("y ~ x", resampled(one), ar=1, time="row", series="copy") for one in times]
    assert_draws_are_fits(found, fits, 1e-6)
    panel = lw.fit("y ~ x", DATA, time="year", series="unit").bootstrap(DRAWS)
    assert "12 values of unit" in str(panel)


@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}, {"time": "row"}], ids=str)
def test_draws_depend_on_no_batch_nor_way_of_solving(options, small_batches, monkeypatch, tmp_path):
    monkeypatch.setattr(units, "PAGE", 16)
    monkeypatch.setattr(least_squares, "PAGE", 16)
    fit = lw.fit("y ~ x + w", table(300).sample(fraction=1, shuffle=True, seed=0), **options)
    at_once = fit.bootstrap(40).draws
    assert_close(fit.bootstrap(7).draws, at_once.head(7))
    assert not np.allclose(fit.bootstrap(7, seed=1).draws, at_once.head(7))
    monkeypatch.setattr(least_squares, "_LARGEST_INVERSE", 0)
    assert_close(fit.bootstrap(40).draws, at_once)


def test_counted_rows_are_drawn_as_the_table_written_out(monkeypatch):
    long = resampled(DATA["n"].to_numpy())
    want = lw.fit("y ~ x", long).bootstrap()
    assert_close(lw.fit("y ~ x", DATA, counts="n").bootstrap().draws, want.draws)
    monkeypatch.setattr(repeated, "_HELD_CELLS", 0)
    assert_close(lw.fit("y ~ x", DATA, counts="n").bootstrap().draws, want.draws)
    monkeypatch.setattr(scheme, "_MOST_COPIES", 0)
    in_blocks = [
        lw.fit("y ~ x", rows, errors="HAC", **counts).bootstrap(DRAWS).draws
        for rows, counts in ((DATA, {"counts": "n"}), (long, {}))
    ]
    assert_close(*in_blocks)
    for options in ({}, {"loss": "huber"}):
        fits = [
            lw.fit("y ~ x", rows, cluster=None, groups="unit", **options, **counts)
            for rows, counts in ((DATA, {"counts": "n"}), (long, {}))
        ]
        assert_close(*(one.bootstrap(DRAWS).draws for one in fits), 1e-6)
    many = DATA.with_columns(n=pl.col("n") * 10**9)
    errors = lw.fit("y ~ x", many, counts="n").bootstrap().coefficients["std_error"]
    want = lw.fit("y ~ x", many, counts="n", errors="HC0").coefficients["std_error"]
    assert_close(errors, want, 0.05)


def test_intervals_are_percentiles_of_the_draws_and_of_any_function(tmp_path):
    lw.fit("y ~ x + z + w", DATA).save(tmp_path / "model.json")
    found = lw.load(tmp_path / "model.json").bootstrap(999, data=DATA)
    draws, got = found.draws, found.intervals(0.8)
    assert_close(got.select("low", "high"), np.quantile(draws, [0.1, 0.9], axis=0).T)
    assert_close(got["std_error"], draws.std().row(0))
    rarer = np.minimum(*((sign * draws.to_numpy() > 0).sum(axis=0) for sign in (1, -1)))
    assert_close(got["p_value"], np.minimum(1, (rarer + 1) / 500))
    ratio, whole = found.estimate("exp(z) / x - 1"), got["estimate"]
    assert_close(ratio["estimate"], [np.exp(whole[2]) / whole[1] - 1])
    values = draws["z"].exp() / draws["x"] - 1
    assert_close(ratio.select("low", "high"), [np.quantile(values, [0.025, 0.975])])
    with pytest.raises(lw.LeastwiseError, match=r"log\(abs.* has no finite value in"):
        found.estimate(f"log(abs(w) - {abs(whole[3]) * 0.99})")


def test_intervals_cover_under_uneven_scatter():
    covered = []
    for seed in range(300):
        x, noise = np.random.default_rng(seed).normal(size=(2, 200))
        found = lw.fit("y ~ x", {"x": x, "y": x + noise * abs(x)}).bootstrap(400, seed)
        low, high = found.coefficients.select("low", "high").row(1)
        covered.append(low <= 1 <= high)
    assert 0.91 < np.mean(covered) < 0.98


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}], ids=str)
def test_draws_that_lack_a_level_are_counted_and_many_are_refused(options):
    def with_rare_base(rows):
        return DATA.with_columns(g=pl.when(pl.col("row") < rows).then(pl.lit("A")).otherwise("g"))

    found = lw.fit("y ~ x + g", with_rare_base(3), **options).bootstrap(128, seed=3)
    shares = lw.fit("I(1 * (row < 3)) ~ 1", DATA).bootstrap(128, seed=3).draws["Intercept"]
    lacking = shares.abs() < 1e-9
    assert found.draws["x"].null_count() == 0 < lacking.sum()
    for name in ("Intercept", "g[a]", "g[c]"):
        assert found.draws[name].is_null().equals(lacking)
    assert f"{lacking.sum()} draws could not estimate Intercept" in found.notes[0]
    with pytest.raises(lw.LeastwiseError, match=r"over 10% of the draws cannot estimate .*g\[a\]"):
        lw.fit("y ~ x + g", with_rare_base(1), **options).bootstrap(128)


@pytest.mark.parametrize("given", [{"draws": 1}, {"draws": 2.5}, {"draws": 10**7}, {"seed": -1}])
def test_bad_arguments_are_refused(given):
    with pytest.raises(lw.LeastwiseError, match=next(iter(given))):
        lw.fit("y ~ x", DATA).bootstrap(**given)


def test_a_panel_with_hac_errors_keeps_the_shocks_that_its_series_share():
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(60 * 40), 40)
    x, y = rng.normal(size=(2, 40))[:, year] + 0.3 * rng.normal(size=(2, len(year)))
    data = {"x": x, "y": y, "unit": unit, "year": year}
    fit = lw.fit("y ~ x", data, errors="HAC", time="year", series="unit")
    assert_close(fit.bootstrap(300).coefficients["std_error"][1], fit["x"].std_error, 0.4)


def test_a_row_that_lacks_an_inner_group_is_in_no_draw():
    inner = pl.when(pl.col("row") % 6 > 0).then(pl.col("row") // 3)
    data = DATA.with_columns(inner=inner)
    spoilt = data.with_columns(y=pl.when(inner.is_null()).then(1e3).otherwise("y"))
    fits = [lw.fit("y ~ x + (1 | unit) + (1 | inner)", rows) for rows in (data, spoilt)]
    assert_close(*(one.bootstrap(DRAWS).draws for one in fits))


def test_a_function_without_a_value_in_some_draws_is_refused():
    drawn = lw.fit("y ~ x", DATA).bootstrap(200)
    with pytest.raises(lw.LeastwiseError, match="no finite value in 10 draws"):
        drawn.estimate(f"sqrt(x - {np.quantile(drawn.draws['x'], 0.05)})")


def test_filled_gaps_leave_the_bootstrap_no_p_values():
    drawn = lw.fit(
        "y ~ x + w", DATA.with_columns(w=pl.when(pl.col("z") < 0.5).then("w")), gaps="fill"
    ).bootstrap(20)
    assert drawn.coefficients["p_value"].is_null().all()
    assert any("filling the gaps" in note for note in drawn.notes)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x + z + s(total)", {}, "straight part of s.total."),
        ("y ~ x + z + s(total) + (1 | unit)", {}, "straight part of s.total."),
        ("y ~ x + rare", {"penalty": "lasso", "strength": 1e-4}, r"Intercept, rare\[b\]"),
    ],
)
def test_what_one_row_alone_determines_is_refused_under_any_shrinkage(formula, options, words):
    first = pl.col("row") == 0
    data = DATA.with_columns(
        total=pl.col("x") + pl.col("z") + first,
        rare=pl.when(first).then(pl.lit("A")).otherwise("g"),
    ).filter(pl.col("rare") != "a")
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, data, **options).bootstrap(30)


@pytest.mark.parametrize(("shrunk", "group"), [("s(name)", "name"), ("s(C(unit))", "unit")])
def test_a_shrunk_factor_is_drawn_as_the_random_intercept_that_it_is(shrunk, group):
    data = DATA.with_columns(name=pl.format("u{}", "unit"))
    one, other = (
        lw.fit(f"y ~ x + {term}", data).bootstrap(DRAWS, 3) for term in (shrunk, f"(1 | {group})")
    )
    assert one.draws["x"].to_list() == pytest.approx(other.draws["x"].to_list(), rel=1e-6)
