"""Workloads for errors and tests, and for small robust fits."""

import numpy as np
from timing import best, best_in_r
from workloads import ours, table, with_factors

import leastwise as lw


def clusters():
    frame = table(1_000_000, 20)
    labelled = frame.with_columns(c=np.random.default_rng(2).integers(0, 50_000, frame.height))
    label = "clusters: 1,000,000 × 20 in 50,000"
    yield label, ours(labelled, cluster="c"), {"our plain fit": ours(frame)}


def indicators():
    frame = with_factors(table(200_000, 5), g=np.random.default_rng(2).integers(0, 1000, 200_000))
    label = "indicators: 200,000 × 5 and 1,000 levels, clustered on them"
    yield label, ours(frame, "y ~ . + g", cluster="g"), {"our plain fit": ours(frame)}


def anova():
    frame = table(3000, 400)
    yield "anova: 3,000 × 400", best(lw.fit("y ~ .", frame).anova), {"our plain fit": ours(frame)}


def small_robust():
    frame, formula = table(200, 3, heavy_tails=True), "y ~ x0 + x1 + x2"
    rlm = best_in_r(frame, f"summary(rlm({formula}, d))", "MASS", batch=100)
    yield "small Huber: 200 × 3", ours(frame, formula, loss="huber"), {"R rlm": rlm}
    rq = best_in_r(frame, f"summary(rq({formula}, data = d), se = 'nid')", "quantreg", batch=100)
    yield "small median: 200 × 3", ours(frame, formula, loss="absolute"), {"R rq": rq}


WORKLOADS = {
    "clusters": clusters,
    "indicators": indicators,
    "anova": anova,
    "small-robust": small_robust,
}
