"""Leastwise leaves another program's threads as it found them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401
from support import noisy_line
from threadpoolctl import threadpool_info, threadpool_limits

import leastwise as lw
from leastwise.inference.diagnostics import collinearity
from leastwise.moments import blas
from leastwise.passes import threads

DATA = noisy_line(400)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def three_blas_threads(small_batches, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    pools = threadpool_info()

    def limit(limits):
        # On a thread that ends, so that this one does not come to own the setting.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, limits).result()

    limit({"blas": 3})
    yield
    limit(pools)


def test_each_of_our_threads_gets_one_blas_thread_while_the_caller_waits():
    both_looked = threading.Barrier(2)

    def look(_):
        seen = blas_threads()
        both_looked.wait(20)  # The limit is lifted whenever a result is handed over.
        return seen

    assert list(threads.map_in_order(look, range(2))) == [{1}] * 2
    assert blas_threads() == {3}


def test_a_caller_that_holds_the_limit_keeps_it_between_results():
    with blas.one_thread():
        assert list(threads.map_in_order(lambda _: blas_threads(), range(9))) == [{1}] * 9


def test_a_table_of_one_batch_is_fitted_on_one_blas_thread():
    seen = []
    lw.fit("y ~ a", DATA.head(20), progress=lambda *_: seen.append(blas_threads()))
    assert (seen, blas_threads()) == ([{1}], {3})


def test_a_results_methods_run_on_one_blas_thread(monkeypatch):
    monkeypatch.setattr(collinearity, "variance_inflation", lambda _: [*blas_threads()])
    assert (lw.fit("y ~ a", DATA).vif().item(), blas_threads()) == (1, {3})


def test_blas_has_its_threads_after_calls_that_end_in_the_order_they_began():
    both_inside, first_done = threading.Barrier(2), threading.Event()

    def meet_then_wait_for(event):
        met = []

        def progress(*_):
            if not met:
                met.append(both_inside.wait(20))
                assert event is None or event.wait(20)

        return progress

    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(lw.fit, "y ~ a", DATA, progress=meet_then_wait_for(first_done))
        lw.fit("y ~ a", DATA, progress=meet_then_wait_for(None))
        first_done.set()
        second.result()
    assert blas_threads() == {3}


def test_blas_has_its_threads_after_a_failure():
    with pytest.raises(lw.LeastwiseError, match="negative"):
        lw.fit("y ~ a", DATA, weights="b")
    assert blas_threads() == {3}


def test_blas_has_its_threads_while_a_stream_lies_abandoned():
    stream = threads.map_in_order(abs, range(-3, 0))
    assert [next(stream) for _ in range(3)] == [3, 2, 1]
    assert blas_threads() == {3}


def test_another_thread_can_limit_blas_after_a_fit():
    def host():
        with threadpool_limits(2, "blas"):
            return blas_threads()

    lw.fit("y ~ a", DATA)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(host).result() == {2}


def test_workers_that_are_still_running_hold_no_limit():
    release = threading.Event()
    stream = threads.map_in_order(lambda item: item and release.wait(20), range(9))
    next(stream)
    seen = blas_threads()
    release.set()
    assert seen == {3}


def test_a_limit_for_each_thread_is_set_in_every_worker_and_restored_in_the_caller(monkeypatch):
    class Library(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library = Library()
    monkeypatch.setattr(blas, "_libraries", lambda per_thread: [library] if per_thread else [])
    with blas.one_thread():
        assert library.num_threads == 1
        assert list(threads.map_in_order(lambda _: library.num_threads, range(9))) == [1] * 9
    assert library.num_threads == 4


@pytest.mark.parametrize("shape", [(2, 4097), (7, 5120), (24, 9001)])
def test_products_by_small_kernels_are_those_of_whole_numbers(shape, monkeypatch):
    monkeypatch.setattr(blas, "_has_small_kernels", lambda: True)
    whole = np.random.default_rng(0).integers(-999, 999, shape)
    assert (blas.products_with_itself(whole.astype(float)) == whole @ whole.T).all()
