import subprocess
import sys

from numba.core import caching

from leastwise.solvers.compiled import kernel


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
