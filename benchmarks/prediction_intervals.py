"""How often 95% prediction intervals cover, and how wide they are, for each kind of fit and row.

    uv run benchmarks/prediction_intervals.py [TABLES]

Each table has 4,000 rows of 80 shops. Its response is 3x + z, plus the shop's effect, plus a noise
that is six times as large in one region as in another, and that grows with x. All are normal, so
the true interval of any row is known.
"""

import sys

import numpy as np
import polars as pl

import leastwise as lw

SHOPS, SHOP_DEVIATION, SLOPE = 80, 2.0, 3.0
NOISE = {"quiet": 0.5, "north": 1.0, "south": 1.0, "noisy": 3.0}
GROWTH = 0.25  # of the noise's logarithm, for each unit of x
PLAIN = "y ~ x + z + region + shop"
FITS = {
    "least squares": lambda data, **gaps: lw.fit(PLAIN, data, **gaps),
    "penalised": lambda data, **gaps: lw.fit(PLAIN, data, penalty="ridge", **gaps),
    "robust": lambda data, **gaps: lw.fit(PLAIN, data, loss="huber", **gaps),
    "smooth": lambda data, **_: lw.fit("y ~ s(x) + s(z) + s(region) + s(shop)", data),
    "absorbed": lambda data, **gaps: lw.fit("y ~ x + z + region | shop", data, **gaps),
    "learnt": lambda data, **_: lw.learn(data, "y"),
}


def drawn(rng, count, effects, prefix="shop"):
    """Return rows with their true deviation, given all their columns."""
    shop, region = rng.integers(len(effects), size=count), rng.choice(list(NOISE), count)
    x, z, noise = rng.normal(size=(3, count))
    deviation = np.array([NOISE[one] for one in region]) * np.exp(GROWTH * x)
    y = SLOPE * x + z + effects[shop] + deviation * noise
    shops = [f"{prefix} {one}" for one in shop]
    return pl.DataFrame({"y": y, "x": x, "z": z, "region": region, "shop": shops}), deviation


def tried(fit, rows, deviation):
    """Return each row's prediction, whether it is covered, and its width over the true one."""
    found = fit.predict(rows, "prediction", unseen="average")
    return found.select(
        "prediction",
        region=rows["region"],
        covered=rows["y"].is_between(found["low"], found["high"]).fill_null(False),
        width=(found["high"] - found["low"]) / pl.Series(2 * 1.959964 * deviation),
    )


def groups_of_rows(make_fit, seed):
    rng = np.random.default_rng(seed)
    effects = rng.normal(0, SHOP_DEVIATION, SHOPS)
    training = drawn(rng, 4000, effects)[0]
    fit = make_fit(training)
    known = tried(fit, *drawn(rng, 10_000, effects))
    rank = pl.col("prediction").rank() / pl.len()

    rows, deviation = drawn(rng, 2000, rng.normal(0, SHOP_DEVIATION, 2000), "new shop")
    new = tried(fit, rows, np.hypot(deviation, SHOP_DEVIATION))

    gappy = training.with_columns(x=pl.when(pl.int_range(pl.len()) % 20 > 0).then("x"))
    rows, deviation = drawn(rng, 2000, effects)
    deviation *= np.exp(GROWTH**2 - GROWTH * rows["x"].to_numpy())  # its mean square over x
    blank = rows.with_columns(x=pl.lit(None, pl.Float64))
    filled = tried(make_fit(gappy, gaps="fill"), blank, np.hypot(deviation, SLOPE))
    return {
        "Known levels": known,
        "New levels": new,
        "Filled gaps": filled,
        "Quietest level": known.filter(region="quiet"),
        "Noisiest level": known.filter(region="noisy"),
        "Lowest tenth": known.filter(rank <= 0.1),
        "Highest tenth": known.filter(rank > 0.9),
    }


def scores(make_fit, tables):
    """Return, for each group of rows, the share covered and the median width."""
    each = [groups_of_rows(make_fit, seed) for seed in range(tables)]
    pooled = {name: pl.concat(one[name] for one in each) for name in each[0]}
    return {name: (rows["covered"].mean(), rows["width"].median()) for name, rows in pooled.items()}


def main(tables="10"):
    found = {kind: scores(make_fit, int(tables)) for kind, make_fit in FITS.items()}
    print("| Rows |", " | ".join(kind.capitalize() for kind in found), "|")
    print("|---|" + "--:|" * len(found))
    for name in found["learnt"]:
        cells = (f"{one[name][0]:.1%} ({one[name][1]:.2f})" for one in found.values())
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
