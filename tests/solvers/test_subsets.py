import json
import math
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from leastwise.errors import LeastwiseError
from leastwise.solvers.subsets import (
    MEDIUM_BUDGET,
    METHODS,
    Problem,
    Subset,
    exhaustive,
    path_coefficients,
    search,
)

HERE = Path(__file__).parent
HITTERS = HERE.parents[2] / "shared/reference/data/Hitters.csv"


def bic(rss, size):
    return 40 * math.log(rss) + size * math.log(40)


def problem_of(x, y, terms=None, needs=None, keep=()):
    terms = terms or tuple((j,) for j in range(x.shape[1]))
    both = np.column_stack([x, y])
    return Problem(
        factor=np.linalg.qr(both - both.mean(axis=0), mode="r"),
        noise=1e-14 * np.linalg.norm(x, axis=0),
        terms=terms,
        needs=needs or (frozenset(),) * len(terms),
        keep=frozenset(keep),
        max_size=len(x) - 2,
    )


def correlated(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    x[:, 1:] += 0.7 * x[:, :-1]
    return x, x[:, ::5].sum(axis=1) + rng.normal(size=rows)


def awkward(seed):
    """Eight terms with several columns, a hierarchy, kept terms and aliased columns, by turns."""
    rng = np.random.default_rng(seed)
    widths = rng.choice([[1], [1, 1, 2, 3], [2, 3]][seed % 3], size=8)
    ends = np.cumsum(widths)
    x, y = correlated(rng.choice([8, 40, 40]), ends[-1], seed)
    for _ in range(rng.integers(4)):
        target, *sources = rng.choice(ends[-1], size=rng.integers(1, 4), replace=False)
        x[:, target] = x[:, sources].sum(axis=1)
    needs, rate, order = [frozenset()] * 8, rng.choice([0, 0.2]), rng.permutation(8).tolist()
    for place, term in enumerate(order):
        direct = [other for other in order[:place] if rng.random() < rate]
        needs[term] = frozenset(direct).union(*(needs[other] for other in direct))
    keep = {order[1], *needs[order[1]]} if rng.random() < 0.3 else ()
    terms = tuple(tuple(range(end - width, end)) for end, width in zip(ends, widths, strict=True))
    return problem_of(x, y, terms, tuple(needs), keep)


def refit(problem, terms):
    x = problem.factor[:, [column for term in terms for column in problem.terms[term]]]
    y = problem.factor[:, -1]
    estimates, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
    return Subset(tuple(terms), rank, np.sum((y - x @ estimates) ** 2))


def admissible(problem, terms):
    return problem.keep.union(*(problem.needs[term] for term in terms)) <= set(terms)


def brute_force(problem):
    best, count = {}, len(problem.terms)
    for bits in range(2**count):
        terms = [term for term in range(count) if bits >> term & 1]
        if admissible(problem, terms):
            model = refit(problem, terms)
            if model.size not in best or model.rss < best[model.size].rss * (1 - 1e-10):
                best[model.size] = model
    return [best[size] for size in sorted(best) if size <= problem.max_size]


def assert_same(found, expected, rel=1e-9):
    assert [(m.terms, m.size) for m in found] == [(m.terms, m.size) for m in expected]
    assert [m.rss for m in found] == pytest.approx([m.rss for m in expected], rel=rel, abs=0)


def terms_of(found):
    return [model.terms for model in found.best]


@pytest.mark.parametrize("seed", range(90))
def test_exhaustive_search_equals_brute_force(seed):
    problem = awkward(seed)
    found = search(problem, "exhaustive", bic)
    assert found.proven
    assert_same(found.best, brute_force(problem))


@pytest.mark.parametrize("method", ["forward", "backward", "stepwise"])
def test_greedy_models_and_rivals_are_admissible_and_carry_no_idle_term(method):
    for problem in map(awkward, range(45)):
        if method == "backward" and problem.max_size < len(problem.noise):
            continue
        found = search(problem, method, bic, rivals=True)
        assert (found.method, found.proven) == (method, False)
        assert set(found.best[0].terms) == problem.keep
        for model in found.best + found.others:
            assert admissible(problem, model.terms)
            assert model.size <= problem.max_size
            assert_same([model], [refit(problem, model.terms)])
            for rest in combinations(model.terms, max(len(model.terms) - 1, 0)):
                if rest != model.terms and admissible(problem, rest):
                    assert refit(problem, rest).size < model.size


@pytest.mark.skipif(not HITTERS.exists(), reason="needs the reference data")
@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_hitters_matches_leaps(method):
    table = pl.read_csv(HITTERS).drop("Player").drop_nulls()
    text = pl.col(pl.String)
    x = table.drop("Salary").with_columns(text == text.max()).cast(pl.Float64).to_numpy()
    leaps = json.loads((HERE / "answers.json").read_text())["leaps"][method]
    pairs = zip(leaps["terms"], leaps["rss"], strict=True)
    found = search(problem_of(x, table["Salary"].to_numpy()), method, bic)
    assert_same(found.best[1:], [Subset(tuple(terms), len(terms), rss) for terms, rss in pairs])


@pytest.mark.parametrize("method", METHODS)
def test_the_choice_does_not_depend_on_units(method):
    x, y = correlated(40, 10)
    x[:, 7], x[:, 9] = x[:, 0], x[:, 4] + x[:, 5]
    plain = search(problem_of(x, y), method, bic)
    for unit in (1e-30, 3.7, 1e30):
        scaled = search(problem_of(x * np.logspace(-30, 30, 10), y * unit), method, bic)
        assert terms_of(scaled) == terms_of(plain)
    assert not any(7 in terms for terms in terms_of(plain))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 2, 0]])
def test_a_difference_of_large_columns_is_aliased_in_any_order(method, order):
    rng = np.random.default_rng(1)
    start, duration = rng.uniform(1.6e9, 1.7e9, 40), rng.uniform(0, 3e3, 40)
    times = np.column_stack([start, start + duration, duration])[:, order]
    x, y = correlated(40, 3)
    found = search(problem_of(np.column_stack([times, x]), y + duration / 1e3), method, bic)
    assert found.best[-1].size <= 5
    assert not any({0, 1, 2} <= set(terms) for terms in terms_of(found))


def test_raw_powers_of_condition_1e9_keep_their_rank_and_their_ranking():
    rng = np.random.default_rng(2)
    t = rng.uniform(-9, -3, 80)
    x, y = t[:, None] ** np.arange(1, 11), np.sin(2 * t) + rng.normal(size=80) / 100
    problem = problem_of(x, y)
    unit = replace(problem, factor=problem.factor / np.linalg.norm(problem.factor, axis=0))
    assert terms_of(search(problem, "exhaustive", bic)) == [m.terms for m in brute_force(unit)]


def test_a_perfect_fit_is_found_at_its_own_size_and_padded_with_the_earliest_terms():
    x, _ = correlated(60, 36)
    found = search(problem_of(x, x[:, 30] - x[:, 35]), "auto", bic)
    assert found.proven
    assert terms_of(found)[2:] == [(*range(k), 30, 35) for k in range(31)] + [
        (*range(k), 35) for k in range(32, 36)
    ]
    assert min(found.best, key=lambda model: bic(model.rss, model.size)).size == 2


@pytest.mark.parametrize("method", METHODS)
def test_nothing_to_choose_or_to_explain_is_no_failure(method):
    x, y = correlated(20, 4)
    assert terms_of(search(problem_of(x[:, :0], y), method, bic, rivals=True)) == [()]
    assert terms_of(search(problem_of(0 * x, y), method, bic, rivals=True)) == [()]
    assert terms_of(search(problem_of(x, y, keep=range(4)), method, bic)) == [(0, 1, 2, 3)]
    flat = search(problem_of(x, 0 * y), method, lambda rss, size: rss + size)
    assert flat.best == tuple(Subset(tuple(range(k)), k, 0.0) for k in range(len(flat.best)))


def test_stepwise_drops_a_term_that_later_ones_make_redundant():
    rng = np.random.default_rng(3)
    a, b, error, noise = rng.normal(size=(4, 40))
    problem = problem_of(np.column_stack([a + b + error / 2, a, b]), a + b + noise / 10)
    assert terms_of(search(problem, "forward", bic))[1] == (0,)
    found = search(problem, "stepwise", bic)
    assert min(found.best, key=lambda model: bic(model.rss, model.size)).terms == (1, 2)


def test_rivals_begin_with_the_winners_closest_neighbour():
    problem = problem_of(*correlated(40, 9))
    found = search(problem, "exhaustive", bic, rivals=True)
    winner = set(min(found.best, key=lambda model: bic(model.rss, model.size)).terms)
    nearby = [
        refit(problem, terms)
        for size in range(10)
        for terms in combinations(range(9), size)
        if len(winner - set(terms)) <= 1 >= len(set(terms) - winner)
        and terms not in terms_of(found)
    ]
    assert_same(found.others[:4], sorted(nearby, key=lambda model: bic(model.rss, model.size))[:4])


def test_slicing_changes_nothing_and_progress_rises_to_one(monkeypatch):
    problem, shares = problem_of(*correlated(60, 22)), []
    whole = search(problem, "exhaustive", bic)
    monkeypatch.setattr(exhaustive, "SLICE", 1)
    assert search(problem, "exhaustive", bic, progress=shares.append) == whole
    assert len(shares) > 20
    assert all(0 <= earlier <= later + 1e-12 for earlier, later in pairwise(shares))
    assert shares[-1] == 1


def test_a_time_limit_gives_the_best_so_far_unproven():
    problem = problem_of(*correlated(200, 90))
    found = search(problem, "exhaustive", bic, time_limit=0)
    assert not found.proven
    assert_same(found.best, [refit(problem, model.terms) for model in found.best])
    assert len(found.best) == 91


def test_auto_beyond_its_budget_improves_on_greedy_search():
    problem = problem_of(*correlated(50, 80))
    auto, forward = (
        search(problem, "auto", bic, budget=MEDIUM_BUDGET),
        search(problem, "forward", bic),
    )
    assert (auto.method, auto.proven) == ("swap", False)
    ratios = [ours.rss / theirs.rss for ours, theirs in zip(auto.best, forward.best, strict=True)]
    assert min(ratios) < 0.9
    assert max(ratios) < 1 + 1e-9


def test_auto_beyond_its_budget_leaves_no_better_swap_or_removal():
    x, y = correlated(300, 100)
    problem = replace(problem_of(x, y), max_size=40)
    found = search(problem, "auto", bic)
    assert found.method == "swap"
    for model in found.best[3], found.best[27]:
        for rest in combinations(model.terms, model.size - 1):
            assert refit(problem, rest).rss >= found.best[model.size - 1].rss * (1 - 1e-9)
            left = np.linalg.qr(problem.factor[:, rest], mode="complete")[0][:, len(rest) :]
            *others, response = (left.T @ np.delete(problem.factor, rest, axis=1)).T
            gain = max((other @ response) ** 2 / (other @ other) for other in others)
            assert response @ response - gain >= model.rss * (1 - 1e-9)


def test_searches_that_cannot_work_are_refused_with_a_way_out():
    wide = problem_of(*correlated(10, 20))
    with pytest.raises(LeastwiseError, match="method='forward'"):
        search(wide, "backward", bic)
    with pytest.raises(LeastwiseError, match="Keep fewer"):
        search(replace(wide, keep=frozenset(range(9))), "auto", bic)
    with pytest.raises(LeastwiseError, match="method='auto'"):
        search(problem_of(*correlated(100, 2000)), "exhaustive", bic)
    with pytest.raises(LeastwiseError, match="must be one of"):
        search(wide, "best", bic)


def test_coefficients_are_least_squares_with_the_later_collinear_column_at_zero():
    x, y = correlated(40, 6)
    x[:, 4] = x[:, 0] - x[:, 1]
    units = np.logspace(-20, 20, 6)
    problem = problem_of(x * units, y, terms=((0,), (1,), (5, 2), (3, 4)))
    models = {(): [], (3,): [3, 4], (0, 1, 3): [0, 1, 3], (0, 2): [0, 2, 5], (1, 3): [1, 3, 4]}
    subsets = [Subset(terms, len(columns), 0.0) for terms, columns in models.items()]
    for subset, row in zip(subsets, path_coefficients(problem, subsets), strict=True):
        columns, expected = models[subset.terms], np.zeros(6)
        expected[columns] = np.linalg.lstsq(np.column_stack([x[:, columns], np.ones(40)]), y)[0][
            :-1
        ]
        np.testing.assert_allclose(row * units, expected, rtol=1e-11)
        np.testing.assert_allclose(path_coefficients(problem, [subset])[0], row, rtol=1e-11)
