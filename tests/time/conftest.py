import json
from pathlib import Path

import polars as pl
import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def panel():
    """Eight firms over thirty years, shuffled, with about one row in seven missing."""
    return pl.read_csv(HERE / "panel.csv")


@pytest.fixture(scope="session")
def answers():
    return json.loads((HERE / "answers.json").read_text())
