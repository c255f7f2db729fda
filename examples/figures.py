"""Draw two of the manual's figures. Run it from the project's root."""

import numpy as np
from matplotlib.figure import Figure

import leastwise as lw

BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#777777"
LOSSES = {
    "squared": {"color": GREY, "linewidth": 4, "alpha": 0.5},
    "huber": {"color": ORANGE, "linewidth": 1.5},
    "absolute": {"color": "#1b9e77", "linewidth": 1.5, "linestyle": ":"},
    "mm": {"color": BLUE, "linewidth": 2, "linestyle": "--"},
}


def losses():
    """The true line is y = x. Each panel moves some of the 50 rows, which are drawn as crosses."""
    panels = {
        "Outliers: least squares fails": (np.r_[36:48:2], 0, 14),
        "Bad leverage points: all but MM fail": (np.r_[0:50:7], 20, -2),
        "Most rows wrong: all fail": (np.r_[22:50], 0, -1),
    }
    figure, rng = Figure((10.5, 3.3), layout="constrained"), np.random.default_rng(0)
    for ax, (title, (wrong, across, up)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        x, noise, right = np.linspace(0, 10, 50), rng.normal(0, 0.4, 50), np.full(50, True)
        y, right[wrong] = x + noise, False
        y[wrong] = y[wrong] + up if up > 0 else noise[wrong] + up
        x[wrong] = across + x[wrong] / 4 if across else x[wrong]
        ax.plot(x[right], y[right], "o", color="#bbbbbb", markersize=3.5)
        ax.plot(x[wrong], y[wrong], "x", color="black", markersize=4.5)
        ends = np.array([0, x.max()])
        for loss, style in LOSSES.items():
            fit = lw.fit("y ~ x", {"x": x, "y": y}, loss=loss)
            ax.plot(ends, fit.predict({"x": ends})["prediction"], label=loss, **style)
        ax.set(xticks=[], yticks=[], xlabel="x", ylabel="y", ylim=(y.min() - 1, y.max() + 2))
        ax.set_title(title, loc="left", fontsize=10.5)
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    figure.savefig("docs/losses.png", dpi=110)


def calibration():
    formula, weights = "area ~ caffeine + caffeine^2", "1/caffeine^2"
    curve, x = lw.fit(formula, "examples/standards.csv", weights=weights), np.linspace(70, 100)
    band, measured = curve.predict({"caffeine": x}, "prediction"), 31_000
    figure = Figure((5.3, 3.3), layout="constrained")
    ax = figure.subplots()
    ax.fill_between(x, band["low"], band["high"], color=BLUE, alpha=0.16, linewidth=0)
    ax.plot(x, band["prediction"], color=BLUE)
    ax.axhline(measured, color=ORANGE, linewidth=1)
    ax.text(x[0], measured + 100, "measured", color=ORANGE)
    for name, value in curve.invert(measured).drop("note").row(0, named=True).items():
        ax.plot([value, value], [25_000, measured], color=GREY, linewidth=1, linestyle="--")
        ax.text(value - 0.2, 25_200, name, rotation=90, ha="right", color=GREY)
    ax.set(xlabel="caffeine", ylabel="area", ylim=(25_000, None))
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/calibration.png", dpi=110)


if __name__ == "__main__":
    losses()
    calibration()
