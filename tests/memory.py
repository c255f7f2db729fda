"""The resident memory of a job, which unlike tracemalloc's count includes Polars and BLAS."""

import re
import subprocess
import sys

import pytest


def peak_bytes(job):
    """Run some code in a new process, with `lw` imported and every file streamed."""
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    script = "\n".join(
        [
            "import leastwise as lw",
            "from leastwise.tables import stored",
            "stored.HELD_BYTES = 0",
            job,
            # Unlike getrusage, this does not start from the size of the parent.
            "print(open('/proc/self/status').read())",
        ]
    )
    status = subprocess.check_output([sys.executable, "-c", script], text=True)
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])
