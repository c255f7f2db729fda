import contextlib
import io
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import stats
from support import ELEMENTS, assert_close, noisy_line

import leastwise as lw
from leastwise.plots.house_style import house_style

TABLE = pl.read_csv(ELEMENTS)
FIT = lw.fit("K ~ BP + X", ELEMENTS)
# The same fit, by the textbook.
X, Y = np.c_[np.ones(len(TABLE)), TABLE["BP", "X"].to_numpy()], TABLE["K"].to_numpy()
ESTIMATES = np.linalg.lstsq(X, Y)[0]
FITTED, DF = X @ ESTIMATES, len(Y) - 3
RESIDUALS, LEVERAGES = Y - FITTED, (X @ np.linalg.pinv(X)).diagonal()
COVARIANCE = RESIDUALS @ RESIDUALS / DF * np.linalg.inv(X.T @ X)
SCALED = RESIDUALS / np.sqrt(RESIDUALS @ RESIDUALS / DF * (1 - LEVERAGES))
T = stats.t.ppf(0.975, DF)


def axes(result, kind, **options):
    return result.plot(kind, **options).axes[0]


def points(ax, layer=0):
    return np.asarray(ax.collections[layer].get_offsets())


def texts(artists):
    return [artist.get_text() for artist in artists]


def rendered(ax):
    FigureCanvasAgg(ax.figure).draw()
    return ax


@pytest.mark.parametrize(
    ("kind", "x", "y", "notable"),
    [
        ("predicted", Y, FITTED, abs(RESIDUALS)),
        ("residuals", FITTED, RESIDUALS, abs(RESIDUALS)),
        ("qq", stats.norm.ppf((stats.rankdata(SCALED) - 0.5) / len(Y)), SCALED, abs(SCALED)),
        ("scale-location", FITTED, np.sqrt(abs(SCALED)), abs(SCALED)),
        ("leverage", LEVERAGES, SCALED, SCALED**2 * LEVERAGES / (1 - LEVERAGES)),
    ],
)
def test_each_row_is_a_point_and_the_notable_ones_bear_their_names(kind, x, y, notable):
    ax = axes(FIT, kind)
    assert_close(points(ax), np.c_[x, y], abs=1e-9)
    assert texts(ax.texts) == TABLE["Element"].gather(np.argsort(-notable)[:3]).to_list()


def test_rows_are_named_by_a_stated_column_or_else_by_their_place():
    worst = int(abs(RESIDUALS).argmax())
    assert texts(axes(FIT, "residuals", label="Z").texts)[0] == f"#{TABLE['Z'][worst]}"
    bare = lw.fit("K ~ BP + X", TABLE.drop("Element"))
    assert texts(axes(bare, "residuals").texts)[0] == f"row {worst}"


def test_the_dotted_contour_has_the_cooks_distance_that_the_axis_states():
    ax = axes(FIT, "leverage")
    h, r = ax.lines[-1].get_data()
    stated = float(ax.get_xlabel().split()[-1].rstrip(")"))
    assert_close(r**2 * h / (1 - h) / 3, np.full(len(h), stated))


@pytest.mark.parametrize("standardize", [False, True])
def test_coefficients_are_drawn_with_their_intervals(standardize):
    ax = axes(FIT, "coefficients", standardize=standardize)
    order = [["", "BP", "X"].index(name) for name in texts(ax.get_yticklabels())]
    steps = X.std(axis=0, ddof=1)[order] if standardize else 1
    margins = T * np.sqrt(COVARIANCE.diagonal())
    assert_close(ax.lines[-1].get_xdata(), ESTIMATES[order] * steps)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0].T
    assert_close(ends, np.array([ESTIMATES - margins, ESTIMATES + margins])[:, order] * steps)


def test_an_effect_has_its_line_band_and_partial_residuals():
    ax = axes(FIT, "effects", variable="X")

    def at(values):
        return np.c_[np.tile(X.mean(axis=0)[:2], (len(values), 1)), values]

    x, y = ax.lines[0].get_data()
    assert_close(y, at(x) @ ESTIMATES)
    x, edge = ax.collections[0].get_paths()[0].vertices.T
    margins = T * np.sqrt((at(x) @ COVARIANCE * at(x)).sum(axis=1))
    assert_close(abs(edge - at(x) @ ESTIMATES), margins)
    assert_close(points(ax, 1), np.c_[X[:, 2], at(X[:, 2]) @ ESTIMATES + RESIDUALS])


def test_a_lone_factors_effect_is_each_levels_mean_among_its_own_rows():
    ax = axes(lw.fit("K ~ block", TABLE), "effects")
    names = texts(ax.get_yticklabels())
    assert_close(ax.lines[0].get_xdata(), [TABLE.filter(block=b)["K"].mean() for b in names])
    values, heights = points(ax, 1).T
    assert_close(values, Y)
    assert [names[round(height)] for height in heights] == TABLE["block"].to_list()


def test_effects_pass_over_a_variable_that_aliasing_leaves_undetermined():
    fit = lw.fit("K ~ BP + I(2 * BP) + X + twice", TABLE.with_columns(twice=2 * pl.col("X")))
    assert [ax.get_xlabel() for ax in fit.plot("effects").axes] == ["BP"]
    with pytest.raises(lw.LeastwiseError, match="aliased"):
        fit.plot("effects", variable="X")


def test_an_effect_keeps_its_shape_when_other_terms_are_aliased():
    data = TABLE.with_columns(outer=pl.col("block").is_in(["s"]) * 1.0)
    ax = axes(lw.fit("K ~ BP + outer + block", data), "effects", variable="BP")
    x, y = ax.lines[0].get_data()
    design = np.c_[X[:, 1], TABLE["block"].to_dummies().to_numpy()]
    assert_close((y[-1] - y[0]) / (x[-1] - x[0]), np.linalg.lstsq(design, Y)[0][0])
    assert ax.get_ylabel() == "K, up to a constant"


@pytest.mark.parametrize("intercept", ["1", "0"])
def test_the_heat_map_holds_the_correlations(intercept):
    ax = axes(lw.fit(f"K ~ {intercept} + MP + BP + X", TABLE), "correlations")
    assert_close(ax.collections[0].get_array(), np.corrcoef(TABLE["MP", "BP", "X"].to_numpy().T))


def test_a_large_factor_does_not_crowd_other_terms_out_of_the_heat_map():
    data = noisy_line(3000).with_columns(g=pl.int_range(3000) % 30)
    ax = axes(lw.fit("y ~ C(g) + a + b + c", data), "correlations")
    assert {"a", "b", "c"} < set(texts(ax.get_yticklabels()))


def test_the_path_of_one_lasso_coefficient_is_the_soft_threshold():
    ax = axes(lw.fit("K ~ BP", TABLE, penalty="lasso", strength=10), "path")
    strengths, path = ax.lines[0].get_data()
    least_squares = np.corrcoef(X[:, 1], Y)[0, 1] * Y.std()
    assert_close(path, (least_squares - strengths).clip(0), abs=1e-6)
    assert ax.lines[-1].get_xdata()[0] == 10


def test_names_on_a_path_clear_the_lines_and_each_other():
    names = [f"a rather long name {i}" for i in range(6)]
    data = noisy_line(300, columns=names).with_columns(y=pl.sum_horizontal(names))
    ax = rendered(axes(lw.fit("y ~ .", data, penalty="ridge"), "path"))
    boxes = [text.get_window_extent() for text in ax.texts]
    end = ax.transData.transform(ax.lines[0].get_xydata()[-1])[0]
    assert len(boxes) == 6
    assert all(end < box.x0 and box.x1 < ax.figure.bbox.x1 for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_size_curve_omits_sizes_that_only_a_worse_model_reaches():
    data = noisy_line(200, columns="a").with_columns(g=pl.int_range(200) % 6)
    sizes, errors = axes(lw.select("y ~ a + C(g)", data), "curve").lines[0].get_data()
    assert sizes.tolist() == [0, 1, 6]
    unexplained = 1 - np.corrcoef(data["a"], data["y"])[0, 1] ** 2
    assert_close(errors[:2], data["y"].std(ddof=0) * np.sqrt([1, unexplained]))


def test_a_validation_draws_predictions_made_without_each_row():
    ax = axes(lw.cross_validate("K ~ BP + X", TABLE, folds="loo"), "predicted")
    assert_close(points(ax), np.c_[Y, Y - RESIDUALS / (1 - LEVERAGES)])


def test_a_learning_curve_ends_at_the_validations_own_error():
    validation = lw.cross_validate("K ~ BP + X", TABLE)
    rows, errors = axes(validation, "curve").lines[1].get_data()
    assert_close([rows[-1], errors[-1]], [round(0.9 * len(Y)), validation.scores.rmse])


def test_a_term_that_every_fold_chooses_has_a_full_bar():
    ax = axes(lw.select("y ~ c + a", noisy_line(2000)).assess(), "frequencies")
    assert texts(ax.get_yticklabels()) == ["a", "c"]
    assert [bar.get_width() for bar in ax.patches] == [1, 0]


def test_long_names_keep_the_level_that_tells_them_apart():
    places = ["Airport", "Old Town", "Riverside", "University Heights"]
    data = noisy_line(80).with_columns(Neighbourhood=np.array(places * 20))
    ax = axes(lw.fit("y ~ Neighbourhood", data), "coefficients")
    assert sorted(t.partition(": ")[2] for t in texts(ax.get_yticklabels())) == places[1:]


@pytest.mark.parametrize(
    ("low", "high", "tick"), [(1950, 2020, "2000"), (0, 8000, "4,000"), (0, 1e6, "400k")]
)
def test_ticks_are_short_and_years_take_no_comma(low, high, tick):
    data = noisy_line(30).with_columns(a=np.linspace(low, high, 30))
    ax = axes(lw.fit("y ~ a", data), "effects")
    ax.set_xlim(low, high)
    assert tick in texts(ax.get_xticklabels())


def test_a_large_table_is_sampled_but_keeps_its_extremes(tmp_path):
    n, odd, far = 150_000, 123_456, 77
    data = noisy_line(n, columns="a").with_row_index("order_id")
    data[odd, "y"], data[far, "a"], data[far, "y"] = 500.0, 40.0, 81.0
    data.write_parquet(tmp_path / "large.parquet")
    fit = lw.fit("y ~ a", tmp_path / "large.parquet")
    line = np.polyval(np.polyfit(data["a"], data["y"], 1), data["a"].to_numpy())
    residuals = np.sort(data["y"].to_numpy() - line)

    ax = axes(fit, "residuals")
    x, y = np.vstack([points(ax, 0), points(ax, 1)]).T
    assert len(x) < 2500
    assert_close(np.sort(y)[np.r_[:25, -25:0]], residuals[np.r_[:25, -25:0]])
    assert_close(x.max(), line[far])
    assert f"#{odd}" in texts(ax.texts)
    assert stats.kstest(points(ax)[:, 1], residuals).statistic < 0.04
    # The largest of n stands where it would among all n, not among those drawn.
    assert_close(np.nanmax(points(axes(fit, "qq"), 1)[:, 0]), stats.norm.ppf(1 - 0.5 / n))
    assert axes(fit, "effects").get_ylim()[1] < 100


def test_plots_go_on_the_given_axes():
    figure = Figure()
    grid = figure.subplots(2, 3)
    assert FIT.plot("diagnostics", grid[:, :2]) is figure
    assert FIT.plot("predicted", ax=grid[0, 2]) is figure
    assert [ax.has_data() for ax in grid.flat] == [True] * 5 + [False]
    with pytest.raises(lw.LeastwiseError, match="4 Matplotlib axes"):
        FIT.plot("diagnostics", grid[1, 2])


def test_drawing_leaves_global_style_alone_and_never_imports_pyplot(tmp_path):
    script = """if True:
        import sys, matplotlib as mpl, leastwise as lw
        mpl.rcParams["font.size"] = 17
        before = dict(dict.items(mpl.rcParams))
        fit = lw.fit("K ~ BP + X", sys.argv[1])
        fit.plot("correlations").savefig("plot.png")
        assert "scipy.optimize" not in sys.modules  # which is slow to load
        fit.report("report.html")
        assert before == dict(dict.items(mpl.rcParams))
        assert "matplotlib.pyplot" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script, ELEMENTS], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "residual"}, "must be one of"),
        ({"kind": "effects", "variable": "bp"}, "Did you mean 'BP'"),
        ({"kind": "qq", "variable": "X"}, "only applies"),
        ({"kind": "qq", "label": "Elemnt"}, "Element"),
        ({"kind": "qq", "scale": "model"}, "only applies"),
        ({"kind": "effects", "by": False, "terms": "X"}, "only applies"),
        ({"kind": "effects", "variable": "X", "by": "X"}, "another column"),
        ({"kind": "effects", "by": "block"}, "does not use"),
        ({"kind": "effects", "scale": "log"}, "scale must be"),
        ({"kind": "coefficients", "terms": ["bp"]}, "Did you mean 'BP'"),
        ({"kind": "path"}, "penalty"),
        ({"kind": "curve"}, "penalty"),
    ],
)
def test_a_mistaken_plot_is_refused_with_the_way_out(options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        FIT.plot(**options)


ODD = TABLE.with_columns(
    day=pl.date(2020, 1, 1) + pl.duration(days=pl.col("Z") * 9),
    hard=pl.col("MP") > 1500,
    double=pl.col("BP") * 2,
)


@pytest.mark.parametrize(
    ("formula", "data", "options", "refused"),
    [
        ("K ~ 0 + block + offset(Z)", ODD, {"weights": "r"}, []),
        ("log(K) ~ ns(X, df=3) * hard", ODD, {"errors": "HC3"}, []),
        ("hard ~ day + BP + double", lw.split(ODD)[0], {"cluster": "block"}, []),
        ("K ~ BP + X", ODD, {"loss": "huber"}, ["leverage"]),
        ("K ~ BP + X", ODD, {"loss": "quantile", "quantile": 0.9}, ["leverage"]),
        ("K ~ (BP + X + r + Z)^2", ODD[:9], {"penalty": "ridge", "strength": 1}, ["leverage"]),
        ("K ~ 1", ODD, {}, ["coefficients", "effects", "correlations"]),
        ("double ~ BP + X", ODD, {}, ["qq", "leverage"]),
    ],
)
def test_every_kind_of_fit_is_drawn_or_refused(formula, data, options, refused):
    fit, failed = lw.fit(formula, data, **options), []
    for kind in ("predicted", "qq", "leverage", "coefficients", "effects", "correlations"):
        try:
            assert all(ax.has_data() for ax in fit.plot(kind).axes)
        except lw.LeastwiseError:
            failed.append(kind)
    assert failed == refused


def test_a_loaded_model_draws_its_terms_alone_and_its_rows_when_given_them(tmp_path):
    FIT.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    loaded.plot("effects").savefig(io.BytesIO())
    with pytest.raises(lw.LeastwiseError, match="data="):
        loaded.plot("residuals")
    assert_close(points(axes(loaded, "residuals", data=TABLE)), np.c_[FITTED, RESIDUALS])


def test_notable_rows_of_a_pandas_frame_bear_its_labels():
    frame = TABLE.drop("Element").to_pandas().iloc[::-1]
    assert (
        texts(axes(lw.fit("K ~ BP + X", frame), "residuals").texts)[0]
        == f"#{abs(RESIDUALS).argmax()}"
    )


def test_stated_terms_are_drawn_in_their_order():
    fit = lw.fit("K ~ BP + X + block", TABLE)
    ax = axes(fit, "coefficients", terms=["X", "block[s]", "Intercept"])
    assert texts(ax.get_yticklabels()) == ["X", "block: s vs d", "Intercept"]
    assert_close(ax.lines[-1].get_xdata(), fit.coefficients["estimate"].gather([2, 5, 0]))
    assert len(axes(fit, "coefficients", terms="block").get_yticklabels()) == 3


@pytest.mark.parametrize("weights", [None, "r"])
def test_an_added_variable_plot_holds_the_residuals_of_two_regressions(weights):
    roots = np.sqrt(TABLE[weights].to_numpy()) if weights else np.ones(len(Y))
    both = np.c_[X[:, 2], Y]
    left = both - X[:, :2] @ np.linalg.lstsq(X[:, :2] * roots[:, None], both * roots[:, None])[0]
    fit = lw.fit("K ~ BP + X", TABLE, weights=weights)
    ax = axes(fit, "added-variable", variable="X")
    assert_close(points(ax), left, abs=1e-9)
    x, y = ax.lines[0].get_data()
    assert_close(
        y / x, [np.linalg.lstsq(left[:, :1] * roots[:, None], left[:, 1] * roots)[0][0]] * 2
    )
    assert len(fit.plot("added-variable").axes) == 2


@pytest.mark.parametrize("n", [5, 200, 300_000])
def test_autocorrelations_are_those_of_the_residuals_in_order(n):
    rng = np.random.default_rng(n)
    x, y = rng.normal(size=n), 1 + np.convolve(rng.normal(size=n + 2), [1, 0.8, 0.5], "valid")
    e = y - x * (x @ y) / (x @ x)
    e -= e.mean()
    lags, found = axes(lw.fit("y ~ 0 + x", {"x": x, "y": y}), "autocorrelation").lines[0].get_data()
    assert len(lags) == min(n - 1, int(10 * np.log10(n)))
    assert_close(found, [e[lag:] @ e[:-lag] / (e @ e) for lag in lags], abs=1e-10)


@pytest.mark.parametrize(
    ("formula", "n", "trends"), [("y ~ a", 99, 0), ("y ~ a", 100, 1), ("y ~ I(a > 0)", 500, 0)]
)
def test_a_trend_needs_enough_rows_and_enough_fitted_values(formula, n, trends):
    fit = lw.fit(formula, noisy_line(n))
    assert len(axes(fit, "scale-location").lines) == trends
    assert len(axes(fit, "residuals").lines) == 1 + trends


def test_the_hosts_style_survives_overlapping_and_failing_pages():
    def draw(fails):
        with contextlib.suppress(ZeroDivisionError), house_style({"font.size": 3}):
            time.sleep(0.01 * (2 + fails))
            return mpl.rcParams["font.size"] / (not fails)

    with mpl.rc_context({"font.size": 20}), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, [False, True] * 2)) == [3, None] * 2
        assert mpl.rcParams["font.size"] == 20


def test_residuals_stand_against_any_column_and_are_weighted_under_weights(small_batches):
    assert_close(points(axes(FIT, "residuals", variable="r")), np.c_[TABLE["r"], RESIDUALS])
    by_block = axes(FIT, "residuals", variable="block")
    names = np.array([one.get_text() for one in by_block.get_xticklabels()])
    assert names[np.rint(points(by_block)[:, 0]).astype(int)].tolist() == TABLE["block"].to_list()
    weighted = lw.fit("K ~ BP", TABLE, weights="1 / r", time="Z")
    want = np.c_[TABLE["Z"], weighted.residuals() / TABLE["r"].sqrt()]
    assert_close(points(axes(weighted, "residuals", variable="time")), want)
    assert_close(points(axes(weighted, "diagnostics"))[:, 1], want[:, 1])
    with pytest.raises(lw.LeastwiseError, match="no column 'time'"):
        FIT.plot("residuals", variable="time")
