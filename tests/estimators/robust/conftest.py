import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def answers():
    return json.loads((Path(__file__).parent / "answers.json").read_text())


@pytest.fixture
def dataset():
    """Return the path of a named table, or skip if it is reference data that is absent."""

    def path(name):
        if name in ("elements", "weighted"):
            return ROOT / "examples" / "elements.csv"
        found = ROOT.parent / "shared" / "reference" / "data" / f"{name}.csv"
        if not found.exists():
            pytest.skip("the reference data are not here")
        return found

    return path


@pytest.fixture
def problem():
    """Return a table for "y ~ .", with weights `w`, and its design matrix."""

    def make(kind, n, seed=0):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(3, n)), rng.standard_t(2, n)
        if kind == "tied":
            x, noise = x.round(), noise.round()
        elif kind == "sorted":
            x[0], noise = np.sort(x[0]), np.sort(noise)
        elif kind == "fanning":
            noise *= np.exp(2 * x[0])
        elif kind == "mostly exact":
            noise *= rng.random(n) < 0.3
        elif kind == "leverage":
            x[0] = rng.standard_cauchy(n)
        y = 1 + x[0] - 2 * x[1] + noise
        table = {"y": 1.0 * (y > 2) if kind == "binary" else y, "a": x[0], "b": x[1], "c": x[2]}
        design = np.column_stack([np.ones(n), x.T])
        if kind == "rare levels":
            codes = np.minimum(rng.zipf(2.0, n), 40)
            table["g"] = [f"level {code:02}" for code in codes]
            design = np.column_stack([design, codes[:, None] == np.unique(codes)[1:]])
        table["w"] = np.exp(rng.normal(size=n)) if kind == "weighted" else np.ones(n)
        return pl.DataFrame(table), design

    return make
