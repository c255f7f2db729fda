import os
import subprocess
import sys
import time

import numpy as np
import pytest
from numba.core import caching
from support import ELEMENTS

import leastwise as lw
from leastwise.solvers import compiled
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

    def run():
        done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
        return int(done.stdout), "is compiling" in done.stderr

    return run


def test_a_damaged_or_outdated_cache_is_rebuilt_with_a_word_to_the_user(run, tmp_path):
    assert [run(), run()] == [(42, True), (42, False)]
    for kind in ("nbi", "nbc"):
        (file,) = tmp_path.rglob(f"*.{kind}")
        file.write_bytes(b"")
        assert run() == (42, True)
        assert file.stat().st_size
    (tmp_path / "helper.py").write_text(HELPER.format(3))
    assert run() == (63, True)


def test_kernels_run_where_no_folder_can_hold_their_cache(monkeypatch):
    def read_only(_):
        raise PermissionError

    def double(value):
        return 2 * value

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert kernel(double)(21) == 42


def test_compiling_does_not_count_against_a_time_limit(monkeypatch):
    now = [0.0]

    def slowly(function, _):
        now[0] += 60
        return function

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(compiled, "_SECONDS", dict.fromkeys(compiled._SECONDS, 0.0))
    monkeypatch.setattr(compiled, "_compile", slowly)
    assert kernel(np.negative)(1) == -1
    assert (now[0], compiled.clock()) == (60, 0)


SMALL_JOBS = f"""
formula, path = "K ~ MP + BP + Z + X + r + block + MP:X", {str(ELEMENTS)!r}
tables = [lw.fit(formula, path, penalty=kind).path() for kind in ("lasso", "elastic-net")]
tables += [lw.select(formula, path, method=way).candidates for way in ("auto", "stepwise")]
digits = repr([table.rows() for table in tables])
"""


def test_small_problems_get_the_same_digits_without_importing_numba():
    script = f"import sys, leastwise as lw\n{SMALL_JOBS}\nprint('numba' in sys.modules, digits)"
    here = {"lw": lw}
    exec(SMALL_JOBS, here)
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.strip() == f"False {here['digits']}"


def test_kernels_run_as_plain_python_where_numba_is_switched_off():
    script = """
import numpy as np, leastwise as lw
X = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 30)))[0] * 10
data = {f"x{i}": column for i, column in enumerate(X.T)} | {"y": X[:, 0] - 0.05 * X[:, 1]}
fit = lw.fit("y ~ 0 + .", data, penalty="lasso", strength=0.1, standardize=False)
assert np.allclose(fit.coefficients["estimate"], 0.9 * np.eye(30)[0])
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )
