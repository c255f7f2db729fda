"""Effects are drawn as the model has them: within each level of a partner, on the scale asked."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import assert_close

import leastwise as lw

RNG, N = np.random.default_rng(0), 240
SLOPES = {"$yew$": 0.91, "_oak": -0.13, "ash": 0.85}
DATA = pl.DataFrame(
    {
        "x": RNG.uniform(0, 10, N),
        "z": RNG.normal(50, 10, N),
        "g": RNG.choice(list(SLOPES), N),
        "h": RNG.choice(["high", "low"], N),
        "noise": RNG.normal(size=N),
    }
).with_columns(
    y=pl.col("x") * pl.col("g").replace_strict(SLOPES) + pl.col("noise"),
    wave=pl.col("x").sin() + pl.col("x") * (pl.col("z") - 50) / 60 + pl.col("noise") / 5,
)


def effect(fit, variable, **options):
    return fit.plot("effects", variable=variable, **options).axes[0]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def points(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def test_each_level_gets_its_own_line_across_its_own_rows():
    ax = effect(lw.fit("y ~ x * g", DATA), "x")
    assert legend(ax) == list(SLOPES)
    for level, line in zip(SLOPES, ax.lines, strict=True):
        own, (x, y) = DATA.filter(g=level), line.get_data()
        assert_close(y, np.polyval(np.polyfit(own["x"], own["y"], 1), x), abs=1e-9)
        assert_close([x[0], x[-1]], [own["x"].min(), own["x"].max()])
    assert_close(points(ax), DATA["x", "y"].to_numpy(), abs=1e-9)


def test_two_factors_show_each_cells_mean():
    ax = effect(lw.fit("y ~ g * h", DATA), "g")
    for level, line in zip(legend(ax), ax.lines, strict=True):
        assert_close(line.get_xdata(), [DATA.filter(g=g, h=level)["y"].mean() for g in SLOPES])
    assert_close(points(ax)[:, 0], DATA["y"])


def test_a_numeric_partner_stands_at_its_mean_and_a_deviation_either_side():
    x, z, wave = DATA["x", "z", "wave"].to_numpy().T
    b = np.linalg.lstsq(np.c_[np.ones(N), x, z, x * z], wave)[0]
    lines = effect(lw.fit("wave ~ x * z", DATA), "x").lines
    for line, at in zip(lines, z.mean() + z.std() * np.array([-1, 0, 1]), strict=True):
        assert_close(line.get_ydata(), b[0] + b[2] * at + (b[1] + b[3] * at) * line.get_xdata())


def test_by_chooses_the_partner_and_the_title_owns_up_to_the_others():
    fit = lw.fit("y ~ x * h + x * g", DATA)
    assert effect(fit, "x").get_title("left") == "x by g, averaged over h"
    assert legend(effect(fit, "x", by="h")) == ["high", "low"]
    alone = effect(fit, "x", by=False)
    assert (len(alone.lines), alone.get_title("left")) == (1, "x, averaged over g and h")


def test_a_factor_is_not_split_by_one_that_is_nested_in_it():
    data = DATA.with_columns(plot=pl.col("g") + pl.col("h"))
    assert len(effect(lw.fit("y ~ g / plot", data), "g").lines) == 1


def test_one_predictor_gives_the_data_the_line_and_both_bands():
    ax = lw.fit("y ~ x", DATA, errors="classical").plot().axes[0]
    line = stats.linregress(DATA["x"], DATA["y"])
    x, y = DATA["x", "y"].to_numpy().T
    sigma = np.sqrt(((y - line.intercept - line.slope * x) ** 2).sum() / (N - 2))

    def margin(at, new_rows):
        leverage = 1 / N + (at - x.mean()) ** 2 / (N * x.var())
        return stats.t.ppf(0.975, N - 2) * sigma * np.sqrt(new_rows + leverage)

    confidence, data, prediction = ax.collections
    assert_close(data.get_offsets(), np.c_[x, y], abs=1e-9)
    for new_rows, band in enumerate([confidence, prediction]):
        at, edge = band.get_paths()[0].vertices.T
        assert_close(abs(edge - line.intercept - line.slope * at), margin(at, new_rows))
    assert ax.get_ylabel() == "y"


def test_on_the_original_scale_the_curve_and_the_rows_are_in_the_responses_units():
    data = DATA.with_columns(price=(pl.col("y") / 4).exp())
    fit, line = lw.fit("log(price) ~ x", data), np.polyfit(data["x"], data["y"] / 4, 1)
    smearing = np.exp(data["y"].to_numpy() / 4 - np.polyval(line, data["x"].to_numpy())).mean()
    for scale, factor, name in [("original", 1, "median"), ("mean", smearing, "mean")]:
        ax = effect(fit, "x", scale=scale)
        x, y = ax.lines[0].get_data()
        assert y == pytest.approx(factor * np.exp(np.polyval(line, x)), rel=1e-3)
        assert_close(ax.collections[1].get_offsets(), data["x", "price"].to_numpy())
        assert ax.get_ylabel() == f"price ({name})"


@pytest.fixture(scope="module")
def pair():
    return lw.fit("wave ~ s(x) + s(z) + s(x, z)", DATA)


def test_a_smooth_pair_is_drawn_as_it_predicts(pair):
    ax = effect(pair, "x")
    for line, shift in zip(ax.lines, [-1, 0, 1], strict=True):
        x, y = line.get_data()
        z = np.full(len(x), DATA["z"].mean() + shift * DATA["z"].std(ddof=0))
        assert_close(y, pair.predict({"x": x, "z": z})["prediction"], abs=1e-9)


def test_a_surfaces_contours_pass_through_equal_predictions(pair):
    contours = pair.plot("surface", variable="x", by="z").axes[0].collections[0]
    for low, high, path in zip(
        contours.levels, contours.levels[1:], contours.get_paths(), strict=False
    ):
        if len(path.vertices):
            found = pair.predict(dict(zip("xz", path.vertices.T, strict=True)))["prediction"]
            assert low - 0.1 < found.min() <= found.max() < high + 0.1
    assert len(contours.levels) > 5


def test_a_surface_covers_what_its_rows_enclose_and_no_far_corner():
    blends = {
        "x": [0, 1, 0, 0.5, 0.5, 0, 0.3],
        "z": [0, 0, 1, 0, 0.5, 0.5, 0.3],
        "y": RNG.normal(size=7),
    }
    contours = (
        lw.fit("y ~ x * z", blends).plot("surface", variable="x", by="z").axes[0].collections[0]
    )

    def drawn(point):
        return any(path.contains_point(point) for path in contours.get_paths() if len(path))

    assert all(map(drawn, [(0.72, 0.21), (0.11, 0.77), (0.26, 0.06), (0.26, 0.72)]))
    assert not drawn((0.9, 0.9))


def test_a_daily_cycle_is_drawn_apart_from_the_trend():
    hours = np.arange(24 * 60)
    y = hours / 240 + 3 * np.cos(hours / 24 * 2 * np.pi) + RNG.normal(0, 0.1, len(hours))
    data = pl.DataFrame({"d": (hours * 3_600_000).astype("datetime64[ms]"), "y": y})
    fit = lw.fit("y ~ d + s(hour(d), period=24)", data)
    cycle, trend = (ax.lines[0].get_data() for ax in fit.plot("effects").axes)
    assert np.ptp(cycle[1] - 3 * np.cos(cycle[0] / 24 * 2 * np.pi)) < 0.15
    assert np.ptp(trend[1] - trend[0] / 10) < 0.05


def test_a_factor_made_of_a_number_is_drawn_only_at_values_that_occur():
    data = DATA.with_columns(visits=(pl.col("x") * 2).floor())
    x, y = effect(lw.fit("y ~ C(pmin(visits, 3))", data), "visits").lines[0].get_data()
    capped = np.minimum(data["visits"].to_numpy(), 3)
    assert_close(y, [data["y"].filter(capped == min(at, 3)).mean() for at in x])


WIDE = pl.DataFrame(RNG.normal(size=(30, 2100))).with_columns(y=3 * pl.col("column_7"))
KINDS = (
    "predicted",
    "autocorrelation",
    "added-variable",
    "coefficients",
    "effects",
    "correlations",
)


@pytest.mark.parametrize(
    ("make", "refused"),
    [
        (lambda: lw.fit("y ~ s(x, g) + z", DATA), ["added-variable", "correlations"]),
        (
            lambda: lw.learn(DATA["x", "z", "wave"], "wave"),
            ["added-variable", "coefficients", "correlations"],
        ),
        (lambda: lw.fit("y ~ x * z | g + h", DATA), []),
        (lambda: lw.fit("y ~ .", WIDE, penalty="lasso", strength=0.5), ["added-variable"]),
    ],
)
def test_a_fit_with_no_moments_is_drawn_or_says_what_it_lacks(make, refused):
    fit, failed = make(), []
    for kind in KINDS:
        try:
            assert all(ax.has_data() for ax in fit.plot(kind).axes)
        except lw.LeastwiseError:
            failed.append(kind)
    assert failed == refused


@pytest.mark.parametrize(("kind", "variable"), [("effects", "x"), ("added-variable", "z")])
def test_absorbing_a_factor_draws_what_its_indicators_do(kind, variable):
    balanced = DATA.with_columns(h=pl.int_range(N) % 2 == 0)
    absorbed, plain = (
        lw.fit(f"y ~ x * g + z {sign} h", balanced).plot(kind, variable=variable).axes[0]
        for sign in "|+"
    )
    for one, other in zip(absorbed.lines, plain.lines, strict=True):
        assert_close(one.get_xydata(), other.get_xydata(), abs=1e-9)
    assert_close(points(absorbed), points(plain), abs=1e-9)
