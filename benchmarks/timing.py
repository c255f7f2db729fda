"""Best-of-several timings: of a call, of an R expression, and of a whole process."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from leastwise.design.request import remembered

_SECONDS = 1.5
_R = """
invisible(suppressMessages({{ {libraries} }}))
d <- as.data.frame(data.table::fread("{path}", stringsAsFactors = TRUE))
if ({matrix}) X <- as.matrix(d[names(d) != "y"])
run <- function() system.time(for (i in seq_len({batch})) {expression})[["elapsed"]] / {batch}
times <- run()
while (length(times) < 2 || sum(times) * {batch} < {seconds}) times <- c(times, run())
cat(min(times))
"""
# A small go-between, because a child's peak memory starts from its parent's.
_PEAK = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def best(call, parse_again=True):
    # The last contender's BLAS threads spin for a while before they sleep.
    time.sleep(0.5)
    times = []
    while len(times) < 3 or sum(times[1:]) < _SECONDS:
        if parse_again:
            remembered.cache_clear()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_in_r(frame, expression, library=None, batch=1, rscript="Rscript"):
    """The expression sees the frame as `d`, and its predictors as the matrix `X`.

    Return None where R, or the library, is not installed.
    """
    if shutil.which(rscript) is None:
        return None
    if subprocess.run(
        [rscript, "-e", f"library({library or 'base'})"], capture_output=True
    ).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        frame.write_csv(path)
        script = _R.format(
            libraries=f"library({library})" if library else "",
            path=path.as_posix(),
            matrix=str("X" in expression).upper(),
            expression=expression,
            batch=batch,
            seconds=_SECONDS,
        )
        return float(subprocess.check_output([rscript, "-"], input=script, text=True))


def best_process(command, runs=3):
    """Return the seconds of the quickest run, and the greatest peak of memory in MB."""
    launch = [sys.executable, "-S", "-c", _PEAK, *map(str, command)]
    results = [subprocess.check_output(launch).split() for _ in range(runs)]
    return min(float(seconds) for seconds, _ in results), max(float(peak) for _, peak in results)
