"""Checks on the assumptions of least squares.

A finding must be both unlikely by chance and large enough to matter, so that large clean tables
stay quiet. Every check comes from one pass that correlates a few probes with the residuals.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.layout import TermLayout
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.estimate import Likelihood, optional, require
from leastwise.estimators.model import Model
from leastwise.formula.syntax import Name, names_in, quoted, spelled
from leastwise.inference.collinearity import variance_inflation
from leastwise.inference.influence import InfluenceScale
from leastwise.inference.leverage import Whitening, with_exact_leverages
from leastwise.moments import double_double as dd
from leastwise.passes.scan import Scan
from leastwise.results import f_tail, t_tail

_WHAT = "checking the assumptions"
_CHANCE = 0.002
_MAX_PROBES = 50
_NAMED_ROWS = 5


@dataclass(frozen=True)
class Finding:
    """An assumption that the data contradict by enough to matter."""

    kind: str
    size: float
    sentence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.sentence} {self.remedy}"


@dataclass(frozen=True)
class _Probes:
    """Sums of [constant, |z|, z, fitted squared and cubed, each number squared], z standardised."""

    own: Floats
    along_columns: Floats
    powers: Floats
    """Of z: the count, squares, fourth powers, those beyond 3, and products of neighbours."""
    influential: list[tuple[float, int, str]]
    count: int

    def __add__(self, other: "_Probes") -> "_Probes":
        return _Probes(
            self.own + other.own,
            self.along_columns + other.along_columns,
            self.powers + other.powers,
            sorted(self.influential + other.influential, reverse=True)[:_NAMED_ROWS],
            self.count + other.count,
        )


def check(model: Model, scan: Scan) -> tuple[Finding, ...]:
    solution = _likelihood(model)
    moments = require(model.estimate.moments, _WHAT)
    if solution.df_residual < 3:
        raise LeastwiseError("checks need at least 3 more rows than coefficients.")
    if not solution.rss:
        return tuple(_collinearity(model))
    numeric = [term for term in model.recipe.layout.terms if len(term.raw) == 1][:_MAX_PROBES]
    sizes = np.sqrt(moments.squares() / moments.squares()[0])
    sizes[sizes == 0] = 1.0
    task = partial(_probe, InfluenceScale.of(solution), [term.raw[0] for term in numeric], sizes)
    width = solution.rank + len(numeric)
    probes = with_exact_leverages(
        model.estimate,
        scan,
        lambda whitening: scan.reduce(partial(task, whitening), width, placed=True),
    )
    return (
        *_curvature(model, probes, numeric),
        *_variance(model, probes),
        *_tails(probes),
        *_serial(model, probes),
        *_influence(probes),
        *_collinearity(model),
    )


def _likelihood(model: Model) -> Likelihood:
    return require(model.estimate.likelihood, _WHAT)


def _probe(
    influence_scale: InfluenceScale, raw: list[int], sizes: Floats, whitening: Whitening, rows: Rows
) -> _Probes:
    columns = whitening.columns(rows)
    values = columns.times(whitening.combinations)
    root = np.ones(len(rows)) if rows.weights is None else np.sqrt(rows.weights)
    shifted = [
        (dd.rounded(columns.dense[i - 1]) - columns.shift[i - 1]) / sizes[i]
        for i in (*raw, len(columns.dense))
    ]
    fitted = shifted.pop() - values[0] / sizes[len(columns.dense)]
    run = whitening.whitened(columns, slice(None), values)
    free = ~run.pinned
    z = np.where(free, influence_scale.standardized(run.residuals, run.one_minus_leverage), 0.0)
    bends = np.array([fitted**2, fitted**3, *(column**2 for column in shifted)]) * root
    probes = np.vstack([free, np.abs(z), values[0] / influence_scale.sigma, bends])
    powers = [free.sum(), z @ z, (z**4).sum(), (np.abs(z) > 3).sum(), z[1:] @ z[:-1]]

    distances = np.nan_to_num(
        influence_scale.cooks_distance(z, run.leverages, run.one_minus_leverage)
    )
    suspects = np.flatnonzero(distances * influence_scale.rank > min(4, influence_scale.rank))
    chance = np.nan_to_num(
        t_tail(influence_scale.studentized(z[suspects]), influence_scale.df - 1)
    ) * (influence_scale.df + influence_scale.rank)
    suspects = suspects[(distances[suspects] > 2) | (chance < _CHANCE)]
    worst = [(float(distances[i]), int(rows.positions[i]), rows.place(i)) for i in suspects]
    named = sorted(worst, reverse=True)[:_NAMED_ROWS]
    return _Probes(probes @ probes.T, probes @ values[1:].T, np.array(powers), named, len(suspects))


def _curvature(model: Model, probes: _Probes, numeric: list[TermLayout]) -> Iterator[Finding]:
    """The share of the residual variance that one more square or cube would explain."""
    df = _likelihood(model).df_residual
    whole = probes.own.diagonal()[3:]
    novel = whole - (probes.along_columns[3:] ** 2).sum(axis=1)
    usable = novel > 1e-8 * whole
    shares = np.where(usable, probes.own[2, 3:] ** 2 / np.where(usable, novel, 1.0), 0.0) / df
    # A named variable is more use than the fitted values, if it explains nearly as much.
    best = int((shares * np.where(np.arange(len(shares)) < 2, 0.8, 1.0)).argmax())
    share = min(float(shares[best]), 1 - 1e-15)
    if share < 0.02 or f_tail(share / (1 - share) * (df - 1), 1, df - 1) * usable.sum() > _CHANCE:
        return
    if best < 2:
        along, remedy = "the fitted values", "Try interactions, (a + b)^2, or splines, ns(x, df=4)"
        remedy += _or_log(model)
    else:
        term = numeric[best - 2]
        along, name = term.label, quoted(names_in(*term.variables)[0])
        remedy = f"Try poly({name}, 3) or ns({name}, df=4) in its place"
    sentence = (
        f"The residuals show curvature along {along}, which accounts for {share:.0%} of their "
        "variance."
    )
    yield Finding("curvature", share, sentence, f"{remedy}.")


def _variance(model: Model, probes: _Probes) -> Iterator[Finding]:
    """Glejser's test: regress the residuals' size on the columns, or on one of the squares."""
    own, along, n = probes.own, probes.along_columns, probes.own[0, 0]
    mean = own[0, 1] / n
    total = own[1, 1] - n * mean**2
    with_size = own[3:, 1] - mean * own[3:, 0], along[1] - mean * along[0]
    spread = own.diagonal()[3:] - own[3:, 0] ** 2 / n
    varying = spread > 1e-8 * own.diagonal()[3:]
    trials = [(gain, 1) for gain in with_size[0][varying] ** 2 / spread[varying]]
    slopes = _likelihood(model).rank - model.recipe.formula.intercept
    if 0 < slopes < n - 2:
        trials.append((float(with_size[1] @ with_size[1]), slopes))
        effects = require(model.estimate.basis, _WHAT).effects[-slopes:]
        if effects.any():
            trials.append((float(with_size[1][-slopes:] @ effects) ** 2 / (effects @ effects), 1))
    variations = [0.0]
    for gain, df in trials:
        noise = max(total - gain, 1e-15 * total) / (n - df - 1)
        if noise > 0 and f_tail(gain / df / noise, df, n - df - 1) * len(trials) < _CHANCE / 2:
            variations.append(math.sqrt(max(gain - df * noise, 0.0) / n) / mean)
    if (size := max(variations)) < 0.15:
        return
    sentence = (
        f"The variance is not constant: the residuals' typical size varies by about {size:.0%} "
        "with the predictors."
    )
    remedy = f'Use errors="HC3" for tests, or weights={_or_log(model)}.'
    if (errors := optional(model.estimate.covariance)) and not errors.spherical:
        remedy = f"The tests allow for it; for prediction intervals use weights={_or_log(model)}."
    yield Finding("non-constant variance", size, sentence, remedy)


def _tails(probes: _Probes) -> Iterator[Finding]:
    n, squares, fourths, beyond, _ = probes.powers
    excess = n * fourths / squares**2 - 3
    # The sample kurtosis is skewed, so its standard error is given a wide berth.
    if excess > max(1.0, 6 * math.sqrt(24 / n)):
        sentence = (
            f"The residuals have heavy tails (excess kurtosis {excess:.1f}): {beyond / n:.1%} lie "
            "beyond 3 standard deviations, where normal errors put 0.3%."
        )
        yield Finding("heavy tails", excess, sentence, 'Try loss="huber", or loss="absolute".')


def _serial(model: Model, probes: _Probes) -> Iterator[Finding]:
    n, squares, *_, neighbours = probes.powers
    correlation = neighbours / squares
    # Fitting alone makes neighbours correlate negatively, by up to about rank / n.
    departure = max(correlation, -correlation - _likelihood(model).rank / n)
    if departure > max(0.15, 3.3 / math.sqrt(n)) and model.options.cluster is None:
        sentence = (
            f"The residuals show serial correlation in row order ({correlation:.2f} between "
            "neighbours), so the standard errors are wrong."
        )
        remedy = "Add the missing trend or group to the formula, or use cluster= on blocks of rows."
        yield Finding("serial correlation", correlation, sentence, remedy)


def _influence(probes: _Probes) -> Iterator[Finding]:
    if probes.count:
        largest = probes.influential[0][0]
        places = listed([place for *_, place in probes.influential])
        sentence = (
            f"{counted(probes.count, 'influential row')} can move the fit (Cook's distance up to "
            f"{largest:.2g}): {places}."
        )
        remedy = 'Look at them in influence(), and compare with loss="huber".'
        yield Finding("influential rows", largest, sentence, remedy)


def _collinearity(model: Model) -> Iterator[Finding]:
    rows = variance_inflation(model.estimate).drop_nulls().iter_rows()
    inflated = sorted(((vif ** (1 / df), term) for term, vif, df in rows), reverse=True)
    if inflated := [(vif, term) for vif, term in inflated if vif > 10]:
        sentence = (
            f"Collinearity blurs the separate effects of {listed([term for _, term in inflated])}: "
            f"errors are up to {math.sqrt(inflated[0][0]):,.1f} times those of unrelated columns."
        )
        remedy = (
            "Test them together with test(terms=[...]), write powers as poly(x, 2), or use "
            'penalty="ridge". Predictions are not harmed.'
        )
        yield Finding("collinearity", inflated[0][0], sentence, remedy)


def _or_log(model: Model) -> str:
    response = model.recipe.formula.response
    return f", or log({spelled(response)}) if it is positive" if isinstance(response, Name) else ""
