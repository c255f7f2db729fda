"""Costs that must not grow with the square of the levels or the responses."""

import tracemalloc

import numpy as np
import pytest
from support import assert_close

import leastwise as lw
from leastwise.inference.combinations import LinearEstimates


def peak(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_effects_of_a_shrunk_factor_take_memory_in_proportion_to_its_levels():
    def cost(levels):
        rng, g = np.random.default_rng(0), np.arange(3 * levels) % levels
        y = rng.normal(size=levels)[g] + rng.normal(size=len(g))
        fit = lw.fit("y ~ s(C(g))", {"y": y, "g": g})
        assert_close(fit.effects("g")["estimate"], fit.fitted()[:levels], abs=1e-12)
        return peak(lambda: fit.effects("g"))

    assert cost(8400) < 6 * cost(2100)


def test_many_computed_responses_take_memory_in_proportion_and_equal_their_own_fits():
    def cost(count):
        data = {
            f"y{k}": y for k, y in enumerate(np.random.default_rng(0).uniform(1, 9, (count, 30)))
        }
        data, found = data | {"x": np.arange(30.0)}, []
        most = peak(
            lambda: found.append(lw.fit_each([f"log(y{k})" for k in range(count)], "~ x", data))
        )
        line = np.polyfit(data["x"], np.log(data[f"y{count - 1}"]), 1)
        assert_close(found[0][-1].coefficients["estimate"], line[::-1])
        return most

    cost(2)
    assert cost(320) < 6 * cost(80)


def test_the_contrasts_within_many_levels_share_one_product_with_the_basis(monkeypatch):
    place = np.arange(50 * 6)
    y = np.random.default_rng(0).normal(size=len(place))
    fit, calls = lw.fit("y ~ C(g) * C(f)", {"y": y, "g": place % 50, "f": place // 50 % 2}), []
    of_raw = LinearEstimates.of_raw
    monkeypatch.setattr(LinearEstimates, "of_raw", lambda *given: calls.append(1) or of_raw(*given))
    means = y.reshape(3, 2, 50).mean(axis=0)
    assert_close(fit.contrasts("f", by="g", adjust="none")["estimate"], means[1] - means[0])
    assert len(calls) == 1


@pytest.mark.parametrize("formula", ["y ~ s(g, h)", "y ~ g:h + s(x)"])
def test_a_model_with_smooths_is_refused_by_its_own_limit(formula):
    rng = np.random.default_rng(0)
    data = {name: rng.integers(0, 150, 3000).astype(str).astype(object) + "L" for name in "gh"}
    with pytest.raises(lw.LeastwiseError, match=r"with s\(\) or random terms the limit is 4,000"):
        lw.fit(formula, data | {"y": rng.normal(size=3000), "x": rng.normal(size=3000)})
