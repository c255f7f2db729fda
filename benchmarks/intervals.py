"""How often 95% intervals hold the true slope: uv run benchmarks/intervals.py [TABLES]

Each kind of errors or loss meets the noise that it claims to handle, on 400 rows.
"""

import sys

import numpy as np
from scipy.signal import lfilter

import leastwise as lw

ROWS = 400
EVEN, UNEVEN = np.arange(ROWS) // 10, np.maximum(np.arange(ROWS) - 200, 0) // 5
# The clusters, and a predictor.
DESIGNS = {
    "Half of 40 clusters treated": lambda rng: (EVEN, 1.0 * (EVEN % 2)),
    "Skewed predictor": lambda rng: (EVEN, rng.lognormal(size=ROWS)),
    "2 of 40 treated": lambda rng: (EVEN, 1.0 * (EVEN % 20 == 3)),
    "One cluster has half the rows": lambda rng: (UNEVEN, rng.normal(size=40)[UNEVEN]),
    "5 clusters": lambda rng: (EVEN // 8, rng.normal(size=5)[EVEN // 8]),
}


def normal(rng, x, c, period):
    return rng.normal(size=ROWS)


def heavy(rng, x, c, period):
    return rng.standard_t(3, ROWS)


def uneven(rng, x, c, period):
    return rng.normal(size=ROWS) * np.sqrt(1 + abs(x - x.mean()) / x.std())


def serial(rng, x, c, period):
    return lfilter([1, 0.3], [1], rng.normal(size=ROWS))


def clustered(rng, x, c, period):
    return rng.normal(size=40)[c] + rng.normal(size=ROWS)


def two_way(rng, x, c, period):
    return clustered(rng, x, c, period) + rng.normal(size=10)[period]


KINDS = {
    "classical": (normal, {}),
    "HC3": (uneven, {"errors": "HC3"}),
    "clustered (the default)": (clustered, {"cluster": "c"}),
    "two-way (the default)": (two_way, {"cluster": ["c", "period"]}),
    "Huber": (heavy, {"loss": "huber"}),
    "median": (heavy, {"loss": "absolute"}),
    "quantile 0.9": (normal, {"loss": "quantile", "quantile": 0.9}),
    "quantile 0.99": (normal, {"loss": "quantile", "quantile": 0.99}),
    "HAC (the default)": (serial, {"errors": "HAC"}),
    **{name: (uneven, {"errors": name}) for name in ("HC2", "HC1", "HC0")},
    "HAC, 5 lags": (serial, {"errors": "HAC", "lags": 5}),
    "CR1": (clustered, {"cluster": "c", "errors": "CR1"}),
}


def coverage(noise, options, design, tables):
    rng, period, held = np.random.default_rng(0), np.arange(ROWS) % 10, []
    for _ in range(tables):
        c, x = design(rng)
        data = {"c": c, "period": period, "x": x, "y": x + noise(rng, x, c, period)}
        slope = lw.fit("y ~ x", data, **options)["x"]
        if slope.low is not None:
            held.append(slope.low <= 1 <= slope.high)
    if len(held) < tables / 20:
        return "null"
    null = 1 - len(held) / tables
    return f"{np.mean(held):.0%}" + f" ({null:.0%} null)" * (null >= 0.01)


def main(tables=1000):
    print(f"| Errors | {' | '.join(DESIGNS)} |\n|---|{'--:|' * len(DESIGNS)}")
    for name, (noise, options) in KINDS.items():
        cells = (coverage(noise, options, design, int(tables)) for design in DESIGNS.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
