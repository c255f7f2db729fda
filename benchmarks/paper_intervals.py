"""How often intervals cover with weak instruments, for a ratio, and by the bootstrap."""

import numpy as np

import leastwise as lw

TABLES, ROWS = 2000, 200


def instrumented(rng, instruments, strength, uneven=False):
    """The first stage's F averages `strength`, and the two errors correlate at 0.9."""
    z, (w, u, v) = rng.normal(size=(instruments, ROWS)), rng.normal(size=(3, ROWS))
    u *= np.abs(z[0]) if uneven else 1
    x = z.sum(axis=0) * ((strength - 1) / ROWS) ** 0.5 + w + 0.9 * u + 0.19**0.5 * v
    columns = {f"z{at}": one for at, one in enumerate(z)}
    data = {**columns, "w": w, "x": x, "y": x + w + u}
    fit = lw.fit(f"y ~ w | x ~ {' + '.join(columns)}", data, errors="HC3" if uneven else None)
    return fit["x"].low, fit["x"].high


def ratio(rng):
    a, b, noise = rng.normal(size=(3, ROWS))
    fit = lw.fit("y ~ a + b", {"a": a, "b": b, "y": 0.2 * (a + b) + noise})
    return fit.estimate("a / b").select("low", "high").row(0)


def drawn(rng, rows=ROWS, clusters=None, **options):
    (x, noise), g = rng.normal(size=(2, rows)), np.arange(rows) % (clusters or rows)
    if clusters:
        x, noise = (one + rng.normal(size=clusters)[g] for one in (x, noise))
    for one in (x, noise) if options else ():
        for row in range(1, rows):
            one[row] += 0.5 * one[row - 1]
    data = {"x": x, "y": x + noise, "g": g}
    fit = lw.fit("y ~ x", data, cluster="g" if clusters else None, **options)
    return fit.bootstrap(1000, int(rng.integers(2**31))).coefficients.select("low", "high").row(1)


CASES = {
    "one instrument, F near 3": lambda rng: instrumented(rng, 1, 3),
    "five instruments, F near 3": lambda rng: instrumented(rng, 5, 3),
    "one instrument, F near 3, uneven scatter, HC3": lambda rng: instrumented(rng, 1, 3, True),
    "one instrument, F near 20": lambda rng: instrumented(rng, 1, 20),
    "five instruments, F near 20": lambda rng: instrumented(rng, 5, 20),
    "a ratio whose denominator has t near 3": ratio,
    "bootstrap of 200 rows": drawn,
    "bootstrap of 20 rows": lambda rng: drawn(rng, 20),
    "bootstrap of 50 clusters": lambda rng: drawn(rng, clusters=50),
    "bootstrap of 10 clusters": lambda rng: drawn(rng, clusters=10),
    "bootstrap in blocks, autocorrelation 0.5": lambda rng: drawn(rng, errors="HAC"),
}

if __name__ == "__main__":
    print("| Case | Covered | Unbounded |\n|---|--:|--:|")
    for name, interval in CASES.items():
        rng = np.random.default_rng(0)
        low, high = np.array([interval(rng) for _ in range(TABLES)], float).T
        print(f"| {name} | {np.mean((low <= 1) & (high >= 1)):.1%} | {np.isinf(high).mean():.0%} |")
