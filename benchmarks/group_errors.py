"""How often a mixed model's 95% intervals hold: uv run benchmarks/group_errors.py [TABLES]

Half of the groups get a treatment that does nothing. The rows' own standard deviation is 1.
"""

import sys

import numpy as np

import leastwise as lw

# The terms, the groups, the fewest and most rows in one, and the deviations of their effects.
DESIGNS = [
    ("t + x + (1 | g)", 6, 10, 10, 1.0, 0.0),
    ("t + x + (1 | g)", 6, 3, 20, 1.0, 0.0),
    ("t + x + (1 | g)", 6, 3, 20, 0.3, 0.0),
    ("t + x + (1 | g)", 100, 1, 5, 0.5, 0.0),
    ("t * x + (x | g)", 6, 10, 10, 1.0, 0.5),
    ("t + x + (x | g)", 6, 10, 10, 1.0, 0.5),
    ("t + x + (x | g)", 20, 2, 10, 1.0, 0.5),
]


def held(rng, terms, groups, fewest, most, intercepts, slopes):
    """The last two rows are new: one in the first group, and one in a group that was not seen."""
    g = np.append(np.arange(groups).repeat(rng.integers(fewest, most + 1, groups)), [0, groups])
    x, effects = rng.normal(size=len(g)), rng.normal(size=(groups + 1, 2)) * [intercepts, slopes]
    means = effects[g, 0] + effects[g, 1] * x
    rows = {"g": g, "t": g % 2, "x": x, "y": means + rng.normal(size=len(g))}
    fit = lw.fit(f"y ~ {terms}", {name: values[:-2] for name, values in rows.items()})
    new = {name: values[-2:] for name, values in rows.items()}
    mean, row = fit.predict(new, "confidence"), fit.predict(new, "prediction")
    return [
        *(fit[name].low < 0 < fit[name].high for name in ("t", "x")),
        mean["low"][0] < means[-2] < mean["high"][0],
        *((row["low"] < new["y"]) & (row["high"] > new["y"])),
    ]


def main(tables=2000):
    headings = (
        "Terms|Groups|Rows in each|Deviations|`t`|`x`|A group's mean|Its new row|A new group's"
    )
    print(f"| {headings.replace('|', ' | ')} |\n|---|{'--:|' * 8}")
    for design in DESIGNS:
        rng, (terms, groups, fewest, most, *deviations) = np.random.default_rng(0), design
        shares = np.mean([held(rng, *design) for _ in range(tables)], axis=0)
        cells = ["`" + terms.replace("|", "\\|") + "`", str(groups)]
        cells.append(str(most) if fewest == most else f"{fewest} to {most}")
        cells.append(" and ".join(f"{one:g}" for one in deviations if one))
        print("|", " | ".join([*cells, *(f"{share:.0%}" for share in shares)]), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
