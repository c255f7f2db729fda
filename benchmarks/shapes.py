"""Workloads of many levels, many groups and many responses."""

import numpy as np
import polars as pl
from workloads import table

ROWS, YEARS, FIRMS = 10**6, 10, 5000
TERMS = "x0 + x1 + x2 + x3 + x4"


def with_effects(frame, **codes):
    """Add whole-number factors, whose effects are in the response and in the first column."""
    rng = np.random.default_rng(1)
    for name, values in codes.items():
        effect = rng.normal(size=values.max() + 1)[values]
        frame = frame.with_columns(pl.Series(name, values), pl.col("y", "x0") + effect)
    return frame, f"y ~ {TERMS} | {' + '.join(codes)}"


def panel():
    rng = np.random.default_rng(2)
    return with_effects(
        table(ROWS, 5), firm=rng.integers(0, 1000, ROWS), year=rng.integers(0, 20, ROWS)
    )


def units(**others):
    unit, year = np.divmod(np.arange(ROWS), YEARS)
    return with_effects(table(ROWS, 5), unit=unit, year=year, **others)


def crossed():
    return units(firm=np.random.default_rng(2).integers(0, FIRMS, ROWS))


def movers():
    rng, count = np.random.default_rng(2), ROWS // YEARS
    moves = rng.integers(1, 21, count) * rng.choice([-1, 1], count) * (rng.random(count) < 0.2)
    moved = np.arange(YEARS) >= rng.integers(1, YEARS, (count, 1))
    return units(
        firm=((rng.integers(0, FIRMS, (count, 1)) + moves[:, None] * moved) % FIRMS).ravel()
    )


PANELS = {"panel": panel, "units": units, "crossed": crossed, "movers": movers}
