import pytest

from leastwise.estimators.mixed import sums
from leastwise.solvers.mixed import levels


@pytest.fixture(params=["usual", "dense", "sparse"])
def solver(request, monkeypatch):
    """Small tables are solved in one dense matrix; this also sends them the way of large ones."""
    if request.param != "usual":
        monkeypatch.setattr(sums, "FEW_COLUMNS", 1000 if request.param == "dense" else 0)
    if request.param == "sparse":
        monkeypatch.setattr(levels, "_DENSE_SHARE", 2.0)
        monkeypatch.setattr(sums, "_FEW_PAIRS", 0)
