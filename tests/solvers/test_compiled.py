import os
import subprocess
import sys

import pytest
from numba.core import caching

from leastwise.solvers.compiled import kernel

HELPER = """
from leastwise.solvers.compiled import subroutine

@subroutine
def scaled(value):
    return {} * value
"""
MAIN = """
from helper import scaled
from leastwise.solvers.compiled import kernel

@kernel
def job(value):
    return scaled(value)

print(job(21))
"""


@pytest.fixture
def run(tmp_path):
    """Run a kernel that calls into another file, in a new process each time."""
    (tmp_path / "helper.py").write_text(HELPER.format(2))
    (tmp_path / "main.py").write_text(MAIN)
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-B", tmp_path / "main.py"]
    return lambda: int(subprocess.check_output(command, env=settings))


def test_a_damaged_or_outdated_cache_is_rebuilt(run, tmp_path):
    assert run() == 42
    for kind in ("nbi", "nbc"):
        (file,) = tmp_path.rglob(f"*.{kind}")
        file.write_bytes(b"")
        assert run() == 42
        assert file.stat().st_size
    (tmp_path / "helper.py").write_text(HELPER.format(3))
    assert run() == 63


def test_kernels_run_where_no_folder_can_hold_their_cache(monkeypatch):
    def read_only(_):
        raise PermissionError

    def double(value):
        return 2 * value

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert kernel(double)(21) == 42


def test_importing_the_solvers_does_not_import_numba():
    modules = "leastwise.solvers.subsets, leastwise.solvers.penalties"
    script = f"import sys, {modules}; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
