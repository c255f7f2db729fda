"""Small random panels, with the model that has an indicator for each level."""

import numpy as np
import polars as pl
import pytest


def _panel(seed=0, n=240, islands=1, gaps=False):
    """Workers move among firms, within their own island. `region` holds whole firms."""
    rng = np.random.default_rng(seed)
    worker = rng.permutation(np.arange(n) % (n // 6))
    firm = rng.integers(0, 8 // islands, n) * islands + worker % islands
    year, z = rng.integers(2001, 2006, n), rng.normal(size=n)
    x = rng.normal(size=n) + np.sin(worker) + firm / 4
    noise = rng.normal(size=n) * (1 + np.abs(z))
    frame = pl.DataFrame(
        {
            "worker": worker,
            "firm": [f"f{one}" for one in firm],
            "year": year,
            "region": firm // 2,
            "team": worker // 3,
            "shift": rng.integers(0, 12, n),
            "kind": rng.choice(["a", "b", "c"], n),
            "born": 1950.0 + worker * 0.7,
            "x": x,
            "z": z,
            "w": rng.uniform(0.3, 3, n),
            "y": 50 + x - z / 2 + np.cos(worker) + firm / 3 + year % 3 + noise,
        }
    )
    if not gaps:
        return frame
    row = pl.int_range(n)
    return frame.with_columns(
        pl.when(row % 41 != 3).then("x"),
        pl.when(row % 53 != 7).then("firm"),
        pl.when(row % 59 != 9).then("z").otherwise(np.nan),
        pl.when(row % 61 != 11).then("w").otherwise(0.0),
    )


@pytest.fixture(scope="session")
def panel():
    return _panel
