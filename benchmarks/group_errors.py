"""How often a mixed model's 95% intervals hold: uv run benchmarks/group_errors.py [TABLES]

Half of the groups get a treatment that does nothing. The rows' own standard deviation is 1.
"""

import sys

import numpy as np

import leastwise as lw

# The groups, the fewest and most rows in one, and the deviations of their intercepts and slopes.
DESIGNS = [
    (6, 10, 10, 1.0, 0.0),
    (6, 3, 20, 1.0, 0.0),
    (6, 3, 20, 0.3, 0.0),
    (6, 10, 10, 1.0, 0.5),
    (20, 2, 10, 1.0, 0.5),
    (100, 1, 5, 0.5, 0.0),
]


def held(rng, groups, fewest, most, intercepts, slopes):
    """The last two rows are new: one in the first group, and one in a group that was not seen."""
    g = np.append(np.arange(groups).repeat(rng.integers(fewest, most + 1, groups)), [0, groups])
    x, effects = rng.normal(size=len(g)), rng.normal(size=(groups + 1, 2)) * [intercepts, slopes]
    means = effects[g, 0] + effects[g, 1] * x
    rows = {"g": g, "t": g % 2, "x": x, "y": means + rng.normal(size=len(g))}
    formula = f"y ~ t + x + ({'x' if slopes else 1} | g)"
    fit = lw.fit(formula, {name: values[:-2] for name, values in rows.items()})
    new = {name: values[-2:] for name, values in rows.items()}
    mean, row = fit.predict(new, "confidence"), fit.predict(new, "prediction")
    return [
        *(fit[name].low < 0 < fit[name].high for name in ("t", "x")),
        mean["low"][0] < means[-2] < mean["high"][0],
        *((row["low"] < new["y"]) & (new["y"] < row["high"])),
    ]


def main(tables=2000):
    print(
        "| Groups | Rows in each | Deviations | Treatment | Slope | A known group's mean |", end=""
    )
    print(" Its new row | A new group's row |\n|--:|--:|--:|--:|--:|--:|--:|--:|")
    for groups, fewest, most, *deviations in DESIGNS:
        rng = np.random.default_rng(0)
        each = [held(rng, groups, fewest, most, *deviations) for _ in range(tables)]
        rows = most if fewest == most else f"{fewest} to {most}"
        cells = [groups, rows, " and ".join(f"{one:g}" for one in deviations if one)]
        print(
            "|", " | ".join(map(str, [*cells, *(f"{s:.1%}" for s in np.mean(each, axis=0))])), "|"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
