"""How often 95% intervals hold under persistent errors: uv run benchmarks/serial_errors.py

The errors are autoregressive. The predictor is a trend, or is as persistent as they are.
"""

import sys

import numpy as np
from scipy.signal import lfilter

import leastwise as lw

# The times, the autocorrelation, the predictor, and the series.
DESIGNS = [
    (100, 0.8, "trend", 1),
    (100, 0.5, "trend", 1),
    (300, 0.8, "trend", 1),
    (100, 0.0, "trend", 1),
    (500, 0.9, "persistent", 1),
    (100, 0.8, "persistent", 1),
    (100, 0.0, "persistent", 1),
    (1000, 0.0, "persistent", 1),
    (20, 0.8, "persistent", 30),
    (50, 0.8, "persistent", 30),
]


def table(rng, times, rho, predictor, series):
    """The series of a panel also share a part that is as large as their own."""
    walks = lfilter([1], [1, -rho], rng.normal(size=(2, series + 1, times + 100)))[..., 100:]
    x, y = walks[:, :1] if series == 1 else walks[:, 1:] + walks[:, :1]
    firm, t = np.divmod(np.arange(series * times), times)
    return {"firm": firm, "t": t, "x": t if predictor == "trend" else x.ravel(), "y": y.ravel()}


def coverage(design, tables):
    rng, times, held = np.random.default_rng(0), design[0], []
    lags = int(4 * (times / 100) ** (2 / 9))
    for _ in range(tables):
        rows = table(rng, *design)
        kinds = ({"errors": "HAC"}, {"errors": "HAC", "lags": lags}, {"ar": 1})
        slopes = (lw.fit("y ~ x", rows, time="t", series="firm", **kind)["x"] for kind in kinds)
        held.append([slope.low <= 0 <= slope.high for slope in slopes])
    return np.mean(held, axis=0)


def main(tables=2000):
    print("| Times | Autocorrelation | Predictor | Series | HAC | HAC with `lags` | `ar=1` |")
    print("|--:|--:|---|--:|--:|--:|--:|")
    for design in DESIGNS:
        cells = [*map(str, design), *(f"{share:.0%}" for share in coverage(design, int(tables)))]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
