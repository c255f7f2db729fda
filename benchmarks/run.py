"""Race Leastwise against its peers: uv run --group benchmarks benchmarks/run.py [ROW...]

Each contender gets its native input outside the timing, and its best of several runs counts.
R's rows are left out where Rscript is missing. The rows file-10gb and large-panel run only by name.
"""

import os
import platform
import sys
from importlib.metadata import version

# The first run of each process then compiles its bytecode, as an installer would have.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
if os.environ.pop("OPENBLAS_CORETYPE", None):
    # It holds NumPy's OpenBLAS to an old kernel, and is read when that loads.
    os.environ.pop("OPENBLAS_L2_SIZE", None)

import doors
import inference
import laboratory
import learning
import mixed
import papers
import shapes
import workloads
from threadpoolctl import threadpool_info

WORKLOADS = workloads.WORKLOADS | inference.WORKLOADS | doors.WORKLOADS | shapes.WORKLOADS
WORKLOADS |= learning.WORKLOADS | mixed.WORKLOADS | papers.WORKLOADS | laboratory.WORKLOADS
ON_REQUEST = {"file-10gb", "large-panel"}

PACKAGES = "leastwise numpy scipy polars numba scikit-learn statsmodels polars-ds glum pyfixest"


def main(names):
    if unknown := set(names) - set(WORKLOADS):
        sys.exit(f"no such row: {', '.join(unknown)}. The rows are {', '.join(WORKLOADS)}.")
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"{os.cpu_count()} cores, {platform.machine()}, BLAS kernel {', '.join(kernels)}")
    print(
        f"Python {platform.python_version()},",
        ", ".join(f"{p} {version(p)}" for p in PACKAGES.split()),
    )
    print("\n| Row | Leastwise | Beside | Its time | Leastwise is |\n|---|--:|---|--:|--:|")
    for name in names or [name for name in WORKLOADS if name not in ON_REQUEST]:
        for label, ours, others in WORKLOADS[name]():
            cells = f"{label} | {shown(ours)}"
            for other, seconds in others.items():
                if seconds is not None:
                    print(
                        f"| {cells} | {other} | {shown(seconds)} | {verdict(seconds / ours)} |",
                        flush=True,
                    )
                    cells = " | "


def verdict(ratio):
    times = max(ratio, 1 / ratio)
    decimals = 2 if times < 2 else 1 if times < 10 else 0
    return f"{times:.{decimals}f}× {'faster' if ratio > 1 else 'slower'}"


def shown(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


if __name__ == "__main__":
    main(sys.argv[1:])
