import subprocess
import sys

import pytest
from support import ELEMENTS

FORKS = """
import multiprocessing, sys
import polars as pl, leastwise as lw

def job(data):
    try:
        return lw.fit("K ~ BP", data()).statistics.n
    except lw.LeastwiseError as refusal:
        return str(refusal)

def path(): return sys.argv[1]
def lazy(): return pl.scan_csv(sys.argv[1])

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(job, [path, lazy]).get(30), sep="\\n")
    job(lazy)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork by default")
def test_a_forked_worker_answers_if_polars_had_not_started_and_otherwise_names_spawn():
    said = subprocess.check_output([sys.executable, "-c", FORKS, ELEMENTS], text=True).splitlines()
    assert said[:2] == ["69", "69"]  # the elements that have both values
    assert ['"spawn"' in line for line in said[2:]] == [True, True]
