import pytest
from hypothesis import HealthCheck, settings

import leastwise.tables.frames
from leastwise.passes import training

pytest_plugins = ["documents"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["precise", "plain"])
def route(request, monkeypatch):
    """Small tables start on the precise route; this also starts them as large ones do."""
    if request.param == "plain":
        monkeypatch.setattr(training, "_SMALL_TABLE", 0)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(leastwise.tables.frames, "batch_rows", lambda width: 37)
