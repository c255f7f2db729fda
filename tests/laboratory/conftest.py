import polars as pl
import pytest
from support import TESTS


@pytest.fixture(scope="session")
def bench():
    return pl.read_csv(TESTS / "laboratory" / "bench.csv")
