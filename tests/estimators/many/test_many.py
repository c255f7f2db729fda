"""Each group's and each response's row in the long tables equals its own separate fit."""

import pickle
from dataclasses import asdict
from datetime import date

import numpy as np
import polars as pl
import pytest
from support import assert_close, assert_same_fit

import leastwise as lw


def groups(count=40, rows=30, seed=0):
    rng, n = np.random.default_rng(seed), count * rows
    g, x, z = rng.permutation(n) % count, rng.normal(size=n), rng.uniform(1, 2, n)
    row = pl.int_range(n)
    return pl.DataFrame(
        {
            "g": g * 3,
            "x": x,
            "z": z,
            "t": rng.integers(1995, 2025, n),
            "kind": rng.choice(["a", "b", "c"], n, p=[0.08, 0.46, 0.46]),
            "month": rng.integers(0, 10, n),
            "w": rng.uniform(0.5, 2, n),
            "y": g * x / 10 + z + rng.normal(size=n),
        }
    ).with_columns(
        pl.when(row % 37 != 0).then("x"),
        pl.when(row % 43 != 0).then("y").otherwise(np.nan),
        pl.when(row % 47 != 0).then("w").otherwise(0.0),
    )


def without_other_bases(fit, note):
    """Take out what a note says is measured from another base, as a test below checks."""
    named = note.partition("long table: ")[2].removesuffix(".")
    unlike = pl.col("term").is_in(named.split(", "))
    return fit.coefficients.with_columns(pl.when(~unlike).then(pl.exclude("term")))


def assert_rows_are(fits, separate):
    coefficients, statistics = fits.coefficients, fits.statistics
    lead = coefficients.columns.index("term")
    expected = pl.concat(map(without_other_bases, separate, statistics["note"].fill_null("")))
    assert coefficients[:, lead:].schema == expected.schema
    assert coefficients["term"].to_list() == expected["term"].to_list()
    yardstick = expected["std_error"].fill_null(1).to_numpy()[:, None].clip(1e-300)
    numbers = ["estimate", "std_error", "low", "high"]
    found, wanted = (table[numbers].to_numpy() / yardstick for table in (coefficients, expected))
    assert_close(found, wanted, 1e-10, 1e-10)
    assert_close(coefficients["p_value"], expected["p_value"], 1e-7)
    expected = pl.DataFrame([asdict(fit.statistics) for fit in separate], infer_schema_length=None)
    assert_close(statistics[expected.columns].drop("digits"), expected.drop("digits"), 1e-9, 1e-12)
    assert_close(statistics["digits"].clip(0, 10), expected["digits"].cast(pl.Int64).clip(0, 10))


def one_by_one(formula, data, **options):
    parts = data.sort("g", maintain_order=True).partition_by("g")
    return [lw.fit(formula, part, **options) for part in parts]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ 1", {"weights": "w"}),
        ("y ~ 0 + x + log(z) + offset(z)", {"weights": "w"}),
        ("y ~ x * kind", {}),
        ("y ~ I(x * z - 1 / z) + C(month)", {}),
        ("y ~ t + t^2 + t^3", {}),
        ("y ~ poly(x, 2) + scale(z)", {}),
        ("y ~ x + z", {"errors": "HC3"}),
        ("y ~ x | kind", {"cluster": "month"}),
        ("y ~ x", {"loss": "huber"}),
        ("y ~ x", {"gaps": "fill"}),
    ],
    ids=str,
)
def test_each_group_equals_its_separate_fit(formula, options):
    data = groups(20)
    fits, separate = lw.fit_by(formula, data, "g", **options), one_by_one(formula, data, **options)
    assert_rows_are(fits, separate)
    assert fits.statistics["g"].to_list() == list(fits.keys()) == list(range(0, 60, 3))
    assert_same_fit(fits[9], separate[3])
    assert_close(fits[9].fitted(), separate[3].fitted())


def test_ill_conditioned_groups_equal_their_separate_fits():
    g, x = pl.col("g") // 3, pl.col("x")
    data = groups(60).with_columns(x=x + 10.0 ** (g % 12), y=pl.col("y") + 1e7 * g)
    data = data.with_columns(
        z=pl.when(g == 1)
        .then(2 * x)
        .when(g == 2)
        .then(7.1)
        .when(g % 5 == 3)
        .then(x + pl.col("z") / 10.0 ** (g // 5))
        .otherwise("z"),
        y=pl.when(g == 12).then(3 * x - pl.col("z")).when(g == 24).then(0.0).otherwise("y"),
    )
    fits = lw.fit_by("y ~ x + z", data, "g")
    assert_rows_are(fits, one_by_one("y ~ x + z", data))
    assert "g = 3: Not estimated, because aliased" in fits.notes[0]
    assert len(fits._fits) < 30  # most groups were only far from each other


@pytest.mark.parametrize(
    "lacking", [("a", 0), ("a", 1), ("b", 0), ("b", 2), ("cell", 0), ("on", 0)]
)
@pytest.mark.parametrize(
    "terms",
    [
        "x + a + C(b) + on",
        "x * a + C(b)",
        "a * C(b) + x",
        "a / C(b)",
        "0 + C(b) + a + x:on",
        'C(a, coding="sum") * x + C(b)',
        "a + x * ordinal(b)",
        'x * C(a, base="t") | b',
    ],
)
def test_a_term_has_one_meaning_in_the_long_table_or_is_null(terms, lacking):
    """Every group obeys the pooled fit exactly, so a coefficient differs only by its meaning."""
    rng, sizes = np.random.default_rng(1), pl.Enum(["s", "m", "t"])
    a, b, on = (rng.integers(0, levels, 900) for levels in (3, 4, 2))
    data = pl.DataFrame({"x": rng.normal(size=900), "y": rng.normal(size=900), "b": b})
    data = data.with_columns(a=pl.Series(["s", "m", "t"], dtype=sizes)[a], on=on > 0)
    pooled = lw.fit(f"y ~ {terms}", data)
    column, level = lacking
    lost = {"a": a, "b": b, "cell": a + b, "on": on}[column] == level
    first = np.arange(900) < 450
    data = data.with_columns(y=pooled.fitted(), g=np.where(first, "few", "more"))
    fits = lw.fit_by(f"y ~ {terms}", data.filter(~(first & lost)), "g")
    listed = dict(fits.coefficients.filter(g="few").select("term", "estimate").rows())
    for term, own in fits["few"].coefficients.select("term", "estimate").drop_nulls().rows():
        same = (
            own == pytest.approx(pooled[term].estimate)
            if term in pooled.coefficients["term"]
            else False
        )
        assert listed[term] == (own if same else None), term
    assert not fits.coefficients.filter(g="more")["estimate"].has_nulls()


def test_only_the_group_that_lacks_a_period_loses_its_event_study():
    g, firm, year = np.indices((3, 6, 4)).reshape(3, -1)
    data = pl.DataFrame({"g": g, "firm": firm, "year": year, "d": firm % 2, "y": firm % 2 * year})
    fits = lw.fit_by("y ~ d:C(year) | firm + year", data.filter((g > 0) | (year < 3)), "g")
    assert_close(fits.coefficients["estimate"], [None] * 3 + [-3, -2, -1, None] * 2)


def test_a_response_that_lacks_the_base_level_has_no_contrasts_with_it():
    data = pl.DataFrame({"g": [*"aabbcc"], "u": [1.0, 3, 4, 6, 7, 9]})
    fits = lw.fit_each(
        ["u", "v"], "~ g", data.with_columns(v=pl.when(g="a").then(None).otherwise("u"))
    )
    assert_close(fits.coefficients["estimate"], [2, 3, 6, None, None])
    assert fits["v"]["g[c]"].estimate == pytest.approx(3)
    assert "measured from another base" in fits.notes[0]


@pytest.mark.parametrize("index", [False, True])
def test_a_groups_rows_are_numbered_as_in_the_whole_table(index):
    data = groups(3).drop_nulls().drop_nans()
    wild = int((data["g"] == 3).arg_true()[20])
    data[wild, "y"] = 500.0
    data = data.to_pandas().set_index(np.arange(len(data)) + 1000) if index else data
    fit = lw.fit_by("y ~ x", data, "g")[3]
    assert any(f"row {wild}" in finding.sentence for finding in fit.check())
    for table in (fit.influence().sort("studentized", descending=True), fit.assess().worst):
        assert table["row"][0] == wild
        assert not index or table["index"][0] == wild + 1000


def test_a_fit_is_built_only_when_it_is_asked_for(monkeypatch):
    built, make = [], lw.Fit.__init__
    monkeypatch.setattr(lw.Fit, "__init__", lambda *given: built.append(make(*given)))
    fits = lw.fit_by("y ~ x + z", groups(), "g")
    assert (fits.coefficients.height, fits.statistics.height, len(built)) == (120, 40, 0)
    assert fits[6] is fits[6]
    assert len(built) == 1


@pytest.mark.parametrize("count", [6, 40])
def test_a_group_that_cannot_be_fitted_gets_nulls_and_a_note(count):
    data, g, row = groups(count), pl.col("g"), pl.int_range(pl.len()).over("g")
    data = data.filter((g != 0) | (row < 2)).with_columns(
        z=pl.when((g == 3) & (row > 20)).then(-1.0).otherwise("z"),
        w=pl.when(g == 6).then(-1.0).otherwise("w"),
        x=pl.when(g != 9).then("x"),
        g=pl.when((g != 12) | (row > 2)).then(g),
    )
    fits = lw.fit_by("y ~ x + log(z)", data, "g", weights="w")
    notes = fits.statistics["note"]
    for note, words in zip(
        notes, ["more columns", "no finite", "negative", "missing"], strict=False
    ):
        assert words in note
    assert notes[4:].is_null().all()
    assert fits.coefficients["estimate"].is_null().to_list() == [i < 12 for i in range(3 * count)]
    assert fits.notes[0] == "3 rows dropped for having no g."
    assert [fit is None for fit in fits] == [i < 4 for i in range(count)]
    with pytest.raises(lw.LeastwiseError, match=r"g = 3: log\(z\), row \d+"):
        fits[3]
    assert_same_fit(fits[12], lw.fit("y ~ x + log(z)", data.filter(g=12), weights="w"))


def test_several_columns_of_any_type_make_groups_and_the_dot_leaves_them_out():
    days = pl.Series("term", [date(2020, 1, 1 + i % 2) for i in range(1200)])
    data = groups()["kind", "x", "y"].with_columns(days)
    fits = lw.fit_by("y ~ .", data, ["term", "kind"])
    assert fits.coefficients.columns[:3] == ["by_term", "kind", "term"]
    assert fits.keys()[1] == (date(2020, 1, 1), "b")
    assert fits[1] is fits[date(2020, 1, 1), "b"] is dict(fits)[date(2020, 1, 1), "b"]
    assert_same_fit(fits[1], lw.fit("y ~ x", data.filter(term=date(2020, 1, 1), kind="b")))
    assert str(fits).startswith("6 fits by term, kind: y ~ .")
    assert pickle.loads(pickle.dumps(fits)).statistics.equals(fits.statistics)


@pytest.mark.parametrize("options", [{}, {"errors": "HC1"}], ids=str)
def test_files_beyond_memory_give_the_same_tables(options, tmp_path, monkeypatch):
    data = groups(20).with_columns(pl.when(pl.col("g") != 6).then("z").otherwise(1.0))
    monkeypatch.setattr("leastwise.tables.stored.HELD_BYTES", 0)
    monkeypatch.setattr("leastwise.passes.groups._GATHERED_ENTRIES", 900)
    for part, rows in enumerate(data.iter_slices(250)):
        rows.write_parquet(tmp_path / f"{part}.parquet")
    fits = lw.fit_by("y ~ x + z", tmp_path, "g", **options)
    separate = one_by_one("y ~ x + z", data, **options)
    assert_rows_are(fits, separate)
    assert_close(fits[3].influence().drop("row"), separate[1].influence().drop("row"))


@pytest.mark.parametrize("count", [1, 2, 300])
def test_batches_that_meet_few_of_the_groups_lose_none(count, tmp_path, monkeypatch):
    data = groups(count, 6 if count > 2 else 300).drop_nulls().drop_nans()
    monkeypatch.setattr("leastwise.tables.stored.HELD_BYTES", 0)
    for part, rows in enumerate(data.iter_slices(100)):
        rows.write_parquet(tmp_path / f"{part:02}.parquet")
    slopes = data.group_by("g").agg(slope=pl.cov("x", "y") / pl.var("x")).sort("g")
    found = lw.fit_by("y ~ x", tmp_path, "g").coefficients.filter(term="x")
    assert_close(found["estimate"], slopes["slope"])


def test_the_long_tables_print_whole_and_are_copies():
    fits = lw.fit_by("y ~ x", groups(6), "g")
    assert str(fits.coefficients).count("Intercept") == 6
    assert "log_likelihood" in str(fits.statistics)
    fits.coefficients.drop_in_place("term")
    assert "term" in fits.coefficients.columns


def test_a_fit_from_rows_that_have_since_changed_is_refused():
    rng = np.random.default_rng(0)
    data = {"g": np.arange(60_000) % 50, "x": rng.normal(size=60_000), "y": rng.normal(size=60_000)}
    fits = lw.fit_by("y ~ x", data, "g")
    data["y"] *= 2
    with pytest.raises(lw.LeastwiseError, match="have changed"):
        fits[0]


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("~ x + z", {}),
        ("~ 0 + x * kind + C(month)", {"weights": "w"}),
        ("~ t + t^2 + t^3", {}),
        ("~ x + z", {"gaps": "fill"}),
        ("~ ns(z, df=3) + offset(x)", {}),
    ],
    ids=str,
)
def test_each_response_equals_its_separate_fit(right, options):
    data, rng = groups(5), np.random.default_rng(1)
    values = rng.normal(size=(20, 150)) + 10.0 ** rng.integers(0, 9, (20, 1))
    values[10:][rng.random((10, 150)) < 0.2] = np.nan
    data = data.with_columns(
        *(pl.Series(f"y {i}", one) for i, one in enumerate(values)),
        exact=2 * pl.col("z"),
        whole=pl.col("month") * pl.col("t"),
        partial=pl.when(pl.col("kind") != "a").then("y"),
    )
    names = ["exact", *(f"y {i}" for i in range(20)), "log(whole + 1)", "whole", "partial"]
    fits = lw.fit_each(names, right, data, **options)
    spellings = [name if "(" in name else f"`{name}`" for name in names]
    separate = [lw.fit(f"{name} {right}", data, **options) for name in spellings]
    assert_rows_are(fits, separate)
    assert fits.statistics["response"].to_list() == names
    for fit, expected in zip(fits, separate, strict=True):
        assert_same_fit(fit, expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: lw.fit_by("y ~ x", d, []), "by takes a column"),
        (lambda d: lw.fit_by("y ~ x", d, "gg"), "no column 'gg'"),
        (lambda d: lw.fit_by("y ~ x", d, "z"), "no group can be fitted"),
        (lambda d: lw.fit_by("y ~ x", d, "g", weight="w"), "no option 'weight'"),
        (lambda d: lw.fit_by("y ~ x", d, "g")[1], "no g 1; there are 0, 3"),
        (lambda d: lw.fit_by("y ~ x", d.clear(), "g"), "no rows"),
    ],
)
def test_what_makes_no_groups_is_refused(call, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        call(groups(3, 10))
