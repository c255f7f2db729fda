"""Workloads of many levels, many groups, windows, series and responses.

fixest is run by the Rscript that FIXEST_RSCRIPT names, or else by the one on the path.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import best, best_in_r, best_process
from workloads import LEASTWISE, ours, table

import leastwise as lw

ROWS, YEARS, FIRMS = 10**6, 10, 5000
TERMS = "x0 + x1 + x2 + x3 + x4"


def with_effects(frame, **codes):
    """Add whole-number factors, whose effects are in the response and in the first column."""
    for seed, (name, values) in enumerate(codes.items()):
        effect = np.random.default_rng(seed).normal(size=values.max() + 1)[values]
        frame = frame.with_columns(pl.Series(name, values), pl.col("y", "x0") + effect)
    return frame


def firms_and_years(rng):
    return {"firm": rng.integers(0, 1000, ROWS), "year": rng.integers(0, 20, ROWS)}


def units(_):
    return dict(zip(("unit", "year"), np.divmod(np.arange(ROWS), YEARS), strict=True))


def crossed(rng):
    return units(rng) | {"firm": rng.integers(0, FIRMS, ROWS)}


def movers(rng):
    count = ROWS // YEARS
    moves = rng.integers(1, 21, count) * rng.choice([-1, 1], count) * (rng.random(count) < 0.2)
    moved = np.arange(YEARS) >= rng.integers(1, YEARS, (count, 1))
    firm = (rng.integers(0, FIRMS, (count, 1)) + moves[:, None] * moved) % FIRMS
    return units(rng) | {"firm": firm.ravel()}


def absorbed(label, factors):
    codes = factors(np.random.default_rng(2))
    frame, cluster = with_effects(table(ROWS, 5), **codes), next(iter(codes))
    formula = f"y ~ {TERMS} | {' + '.join(codes)}"
    theirs = best_in_r(
        frame,
        f"coeftable(feols({formula}, d, cluster = ~{cluster}, nthreads = {os.cpu_count()}))",
        "fixest",
        rscript=os.environ.get("FIXEST_RSCRIPT", "Rscript"),
    )
    yield label, ours(frame, formula, cluster=cluster, errors="CR1"), {"fixest": theirs}


def groups():
    import polars_ds

    frame = table(ROWS, 5).with_columns(g=np.random.default_rng(2).integers(0, 10_000, ROWS))
    expression = polars_ds.lin_reg(*frame.columns[:5], target="y", add_bias=True)
    yield (
        "groups: 10,000 fits of about 100 × 5",
        best(lambda: lw.fit_by("y ~ .", frame, "g").coefficients),
        {"polars-ds": best(lambda: frame.group_by("g").agg(expression))},
    )


def rolling():
    from statsmodels.regression.rolling import RollingOLS

    frame = table(100_000, 4)
    X, y = np.column_stack([np.ones(len(frame)), frame.drop("y")]), frame["y"].to_numpy()
    dated = frame.with_row_index("t")
    yield (
        "rolling: 100,000 × 4, windows of 250",
        best(lambda: lw.fit_rolling("y ~ .", dated, 250, time="t").coefficients),
        {"statsmodels": best(lambda: RollingOLS(y, X, 250).fit().bse)},
    )


def series():
    rng, shape = np.random.default_rng(0), (1000, 200)
    week = np.arange(shape[1])
    logs = rng.normal(3, 1, (shape[0], 1)) + rng.normal(0, 0.02, shape).cumsum(axis=1)
    logs = logs + 0.2 * np.sin(2 * np.pi * week / 52.18) + rng.normal(0, 0.1, shape)
    frame = pl.DataFrame(
        {
            "shop": np.repeat([f"s{index}" for index in range(shape[0])], shape[1]),
            "week": np.tile(np.datetime64("2018-01-01") + 7 * week, shape[0]),
            "y": np.exp(logs).ravel(),
        }
    )
    yield (
        "series: learning 1,000 of 200 weeks",
        best(lambda: lw.learn(frame, "y", time="week")),
        {"our undated learning": best(lambda: lw.learn(frame, "y"))},
    )


def responses():
    frame, noise = table(200, 5), np.random.default_rng(2).normal(size=(2000, 200))
    names = [f"y{index}" for index in range(len(noise))]
    frame = frame.drop("y").hstack(
        [frame["y"].alias(name) + one for name, one in zip(names, noise, strict=True)]
    )
    yield (
        "responses: 2,000 on 200 × 5",
        best(lambda: lw.fit_each(names, f"~ {TERMS}", frame).coefficients),
        {"R": best_in_r(frame, "summary(lm(X[, -(1:5)] ~ X[, 1:5]))")},
    )


def large_panel():
    """Each file is a year of a million units, in a random order."""
    formula = f"y ~ {TERMS} | unit + year"
    with tempfile.TemporaryDirectory() as folder:
        for year in range(20):
            unit = np.random.default_rng(year).permutation(ROWS)
            frame = with_effects(table(ROWS, 5, seed=year), unit=unit)
            frame.with_columns(year=year).write_parquet(Path(folder, f"{year}.parquet"))
        fit = [LEASTWISE, "fit", formula, folder, "--cluster", "unit"]
        seconds, peak = best_process(fit, 2)
        plain = best_process([LEASTWISE, "fit", f"y ~ {TERMS}", folder], 2)[0]
    label = f"large panel: 20,000,000 × 5 in Parquet, 1,000,000 units ({peak:,.0f} MB)"
    yield label, seconds, {"our plain fit": plain}


WORKLOADS = {
    "panel": partial(absorbed, "panel: 1,000,000 × 5, 1,000 and 20 levels", firms_and_years),
    "units": partial(absorbed, "units: 100,000 units × 10 years", units),
    "crossed": partial(absorbed, "crossed: units, and 5,000 firms at random", crossed),
    "movers": partial(absorbed, "movers: units, and 5,000 firms on a ring", movers),
    "groups": groups,
    "rolling": rolling,
    "series": series,
    "responses": responses,
    "large-panel": large_panel,
}
