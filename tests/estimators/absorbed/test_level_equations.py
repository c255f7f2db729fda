"""The solver for absorbed factors, on each of its routes, against dense linear algebra."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from support import assert_close

from leastwise import LeastwiseError
from leastwise.solvers.absorbed import reduced
from leastwise.solvers.absorbed.equations import LevelEquations
from leastwise.solvers.absorbed.graph import without_singletons


def mixed(rng):
    return [rng.integers(0, size, 1500) for size in (200, 60, 5)]


def ring(rng):
    unit = np.arange(1500) // 3
    return [unit, (unit // 4 + (rng.random(1500) < 0.3)) % 125]


def islands(rng):
    island = rng.integers(0, 4, 900)
    return [island * size + rng.integers(0, size, 900) for size in (30, 12, 3)]


def nested(rng):
    unit = rng.integers(0, 120, 800)
    return [unit, unit // 4, rng.integers(0, 6, 800)]


def cohorts(rng):
    cohort, year = rng.integers(0, 25, 900), rng.integers(0, 12, 900)
    return [year - cohort + 24, cohort, year]


def trade(rng):
    exporter, importer, year = (rng.integers(0, size, 1600) for size in (9, 9, 6))
    return [exporter * 9 + importer, exporter * 6 + year, importer * 6 + year]


SHAPES = [mixed, ring, islands, nested, cohorts, trade]
ROUTES = {
    "dense": {},
    "iterated or sparse": {"_ALWAYS_DENSE": 0},
    "only iterated": {"_ALWAYS_DENSE": 0, "_MAX_ENVELOPE": 0, "MAX_DENSE": 0},
}


def panel(shape):
    rng = np.random.default_rng(1)
    codes = [np.unique(own, return_inverse=True)[1] for own in shape(rng)]
    weights = rng.uniform(0.2, 3, len(codes[0]))
    indicators = [np.eye(own.max() + 1)[own] for own in codes]
    pairs = {
        (i, j): sparse.csr_array(a.T * weights @ b)
        for (i, a), (j, b) in combinations(enumerate(indicators), 2)
    }
    equations = LevelEquations([weights @ one for one in indicators], pairs)
    return equations, codes, indicators, weights, rng.normal(size=(len(weights), 3))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_route_projects_as_dense_least_squares_does(shape, route, monkeypatch):
    for name, value in ROUTES[route].items():
        monkeypatch.setattr(reduced, name, value)
    equations, _, indicators, weights, values = panel(shape)
    whole, roots = np.hstack(indicators), np.sqrt(weights)[:, None]
    effects, _, rank, _ = np.linalg.lstsq(whole * roots, values * roots, rcond=1e-10)
    sums = [one.T * weights @ values for one in indicators]
    found = equations.project(sums, 1e-13 * np.linalg.norm(values * roots, axis=0))
    fitted = whole @ effects
    assert_close(whole @ np.vstack(equations.referenced(found.effects, 1)), fitted, 0, 1e-10)
    assert_close(found.products, fitted.T * weights @ fitted, 0, 1e-10)
    assert equations.rank == rank


@pytest.mark.parametrize("shape", SHAPES)
def test_leverages_and_determined_rows_are_those_of_the_indicators(shape):
    equations, codes, indicators, weights, _ = panel(shape)
    whole = np.hstack(indicators)
    inverse = np.linalg.pinv(whole.T * weights @ whole, rcond=1e-11)
    assert_close(equations.leverages()(codes), np.einsum("ij,ij->i", whole @ inverse, whole))

    rng = np.random.default_rng(2)
    new = [np.append(own[:50], rng.permutation(own)[:300]) for own in codes]
    rows = np.hstack([np.eye(own.max() + 1)[one] for own, one in zip(codes, new, strict=True)])
    determined = np.abs(rows @ inverse @ (whole.T * weights @ whole) - rows).max(axis=1) < 1e-7
    relation = equations.relation() or [np.zeros(own.max() + 1) for own in codes]
    total = sum(one[own] for one, own in zip(relation, new, strict=True))
    assert ((np.abs(total) < 1e-6) == determined).all()


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    for name, value in (ROUTES["only iterated"] | {"_MAX_STEPS": 5}).items():
        monkeypatch.setattr(reduced, name, value)
    equations, _, indicators, weights, values = panel(ring)
    with pytest.raises(LeastwiseError, match="did not converge"):
        equations.project([one.T * weights @ values for one in indicators], np.full(3, 1e-12))


@pytest.mark.parametrize("seed", range(5))
def test_singletons_are_those_that_repeated_counting_removes(seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([rng.integers(0, size, 260) for size in (90, 70, 20)])
    partners = [np.eye(size)[rows[:, f]].T @ rows for f, size in enumerate((90, 70, 20))]
    counts = [np.bincount(own, minlength=len(s)) for own, s in zip(rows.T, partners, strict=True)]
    while (alone := np.any([np.bincount(own)[own] == 1 for own in rows.T], axis=0)).any():
        rows = rows[~alone]
    for left, own in zip(without_singletons(counts, partners), rows.T, strict=True):
        assert left.tolist() == np.bincount(own, minlength=len(left)).tolist()
