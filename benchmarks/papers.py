"""Instruments beside fixest, and the bootstrap beside R's boot."""

import os

import numpy as np
from shapes import ROWS, units, with_effects
from timing import best, best_in_r
from workloads import table

import leastwise as lw


def instruments():
    rng = np.random.default_rng(3)
    z1, z2, confounder = rng.normal(size=(3, ROWS))
    frame = with_effects(table(ROWS, 4), **units(rng))
    x0 = frame["x0"] + z1 + 0.5 * z2 + confounder
    frame = frame.with_columns(x0=x0, y=frame["y"] + x0 - confounder, z1=z1, z2=z2)
    formula = "y ~ x1 + x2 + x3 | unit + year | x0 ~ z1 + z2"
    in_r = f"coeftable(feols({formula}, d, cluster = ~unit, nthreads = {os.cpu_count()}))"
    yield (
        "instruments: 1,000,000 × 4, two for one term, 100,000 units and 10 years, CR1",
        best(lambda: lw.fit(formula, frame, cluster="unit", errors="CR1").coefficients),
        {
            "fixest": best_in_r(
                frame, in_r, "fixest", 1, os.environ.get("FIXEST_RSCRIPT", "Rscript")
            )
        },
    )


def bootstrap():
    frame = table(5000, 10)
    statistic = "function(X, i) .lm.fit(X[i, ], d$y[i])$coefficients"
    yield (
        "bootstrap: 2,000 draws of 5,000 × 10",
        best(lambda: lw.fit("y ~ .", frame).bootstrap(2000).coefficients),
        {"boot with .lm.fit": best_in_r(frame, f"boot(cbind(1, X), {statistic}, 2000)", "boot")},
    )


WORKLOADS = {"instruments": instruments, "bootstrap": bootstrap}
