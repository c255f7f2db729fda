import pytest

from leastwise.solvers import compiled


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """These tests run so many small problems that they would be compiled anyway."""
    monkeypatch.setattr(compiled, "_PATIENCE", 0.0)
