"""Checks on the assumptions of least squares.

A finding must be both unlikely by chance and large enough to matter, so that large clean tables
stay quiet. Most checks come from one pass that correlates a few probes with the residuals.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.layout import TermLayout
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.formula.syntax import names_in
from leastwise.frame.rows import Rows
from leastwise.inference.diagnostics.autocorrelation import autocorrelations
from leastwise.inference.diagnostics.collinearity import overlap_of_variables
from leastwise.inference.diagnostics.influence import Standardizer
from leastwise.inference.diagnostics.lack_of_fit import lack_of_fit
from leastwise.inference.diagnostics.leverage_points import LeveragePoints, bad_leverage_points
from leastwise.inference.diagnostics.remedies import Remedies
from leastwise.inference.leverage import with_exact_leverages
from leastwise.model.absent import optional, require
from leastwise.model.likelihood import Likelihood
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.moments import double_double as dd
from leastwise.passes.scan import Scan
from leastwise.results import f_tail, t_tail

_WHAT = "checking the assumptions"
_CHANCE = 0.002
_LEAST_SHARE = 0.02
_MAX_PROBES = 50
_MOST_SETTINGS = 10_000
_NAMED_ROWS = 5
# An outlier matters if it makes up this much of the residual variance.
_OUTLIERS_SHARE = 0.1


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
class _Worst:
    count: int
    named: list[tuple[float, int, str]]
    """Sizes, positions and places, the largest first."""

    @classmethod
    def of(cls, rows: Rows, some: Indices, sizes: Floats) -> "_Worst":
        order = np.argsort(-sizes)[:_NAMED_ROWS]
        positions = rows.positions[some]
        return cls(len(some), [(float(sizes[i]), positions[i], rows.place(some[i])) for i in order])

    def __add__(self, other: "_Worst") -> "_Worst":
        named = sorted(self.named + other.named, reverse=True)[:_NAMED_ROWS]
        return _Worst(self.count + other.count, named)

    @property
    def largest(self) -> float:
        return self.named[0][0]

    @property
    def places(self) -> str:
        return listed([place for *_, place in self.named])


class _Probes(NamedTuple):
    """Sums of [constant, |z|, z, fitted squared and cubed, each number squared], z standardised."""

    own: Floats
    along_columns: Floats
    powers: Floats
    """Of z: the count, squares, fourth powers, those beyond 3, and products of neighbours."""
    influential: _Worst
    outlying: _Worst


def check(model: Model, scan: Scan) -> tuple[Finding, ...]:
    solution = _likelihood(model)
    model.estimate.refuse_if_restricted(_WHAT)
    if solution.df_residual < 3:
        raise LeastwiseError("checks need at least 3 more rows than coefficients.")
    remedies = Remedies(model, scan)
    if not solution.rss:
        return tuple(_collinearity(remedies))
    numeric = [term for term in model.recipe.layout.terms if len(term.raw) == 1][:_MAX_PROBES]
    sizes = model.estimate.coefficients.scaling / model.estimate.coefficients.scaling[0]
    task = partial(_probe, Standardizer.of(solution), [term.raw[0] for term in numeric], sizes)
    width = len(model.recipe.names) + len(numeric)
    probes = with_exact_leverages(
        require(model.estimate.row_model, _WHAT),
        scan,
        lambda whitening: scan.reduce(partial(task, whitening), width, placed=True),
    )
    remote = bad_leverage_points(model, scan)
    return (
        *_leverage_points(remedies, remote),
        *(() if remote else _curvature(remedies, probes, numeric)),
        *_lack_of_fit(remedies),
        *_variance(remedies, probes),
        *_tails(remedies, probes),
        *_serial(model, scan, probes),
        *_unusual_rows(remedies, probes),
        *_collinearity(remedies),
    )


def _likelihood(model: Model) -> Likelihood:
    return require(model.estimate.likelihood, _WHAT)


def _probe(
    standardizer: Standardizer, raw: list[int], sizes: Floats, whitening: Whitening, rows: Rows
) -> _Probes:
    columns = whitening.columns(rows)
    values = columns.times(whitening.combinations)
    root = rows.root_weights
    shifted = [
        (dd.rounded(columns.dense[i - 1]) - columns.shift[i - 1]) / sizes[i]
        for i in (*raw, len(columns.dense))
    ]
    fitted = shifted.pop() - values[0] / sizes[len(columns.dense)]
    run = whitening.whitened(columns, slice(None), values)
    free = ~run.pinned
    z = np.where(free, standardizer.standardized(run.residuals, run.one_minus_leverage), 0.0)
    bends = np.array([fitted**2, fitted**3, *(column**2 for column in shifted)]) * root
    probes = np.vstack([free, np.abs(z), values[0] / standardizer.sigma, bends])
    powers = [free.sum(), z @ z, (z**4).sum(), (np.abs(z) > 3).sum(), z[1:] @ z[:-1]]

    distances = np.nan_to_num(standardizer.cooks_distance(z, run.leverages, run.one_minus_leverage))
    df, rank = standardizer.df, standardizer.rank
    strong, large = distances * rank > min(4, rank), z**2 > _OUTLIERS_SHARE * df
    suspects = np.flatnonzero(strong | large)
    studentized = np.nan_to_num(np.abs(standardizer.studentized(z[suspects])), nan=np.inf)
    unlikely = t_tail(studentized, df - 1) * (df + rank) < _CHANCE
    influential = strong[suspects] & ((distances[suspects] > 2) | unlikely)
    outlying = unlikely & ~influential
    return _Probes(
        probes @ probes.T,
        probes @ values[1:].T,
        np.array(powers),
        _Worst.of(rows, suspects[influential], distances[suspects[influential]]),
        _Worst.of(rows, suspects[outlying], studentized[outlying]),
    )


def _leverage_points(remedies: Remedies, found: LeveragePoints | None) -> Iterator[Finding]:
    """A single one shows among the influential rows."""
    if found is None or (len(found.places) == 1 and found.among == remedies.model.n):
        return
    sampled = f" of a random {found.among:,}" if found.among < remedies.model.n else ""
    sentence = (
        f"{len(found.places):,}{sampled} rows lie apart in the predictors, and off the fit of the "
        f"others, which they move by {found.pull:.2g} times its scatter: "
        f"{listed(found.places, _NAMED_ROWS)}."
    )
    yield Finding("bad leverage points", found.pull, sentence, remedies.for_leverage_points)


def _lack_of_fit(remedies: Remedies) -> Iterator[Finding]:
    """Its size is the share of the residual variance that replicates do not show."""
    model = remedies.model
    if model.options.counts is not None:  # whose copies are no replicates
        return
    test = optional(lack_of_fit(model, remedies.scan, _MOST_SETTINGS))
    if test is None or test.p_value > _CHANCE:
        return
    share = test.df * (test.f - 1) / (test.df * test.f + test.df_residual)
    if share >= _LEAST_SHARE:
        sentence = (
            f"The model lacks fit: replicates agree with each other more closely than with it "
            f"({test}), which accounts for {share:.0%} of the residuals' variance."
        )
        yield Finding("lack of fit", share, sentence, remedies.for_lack_of_fit)


def _curvature(remedies: Remedies, probes: _Probes, numeric: list[TermLayout]) -> Iterator[Finding]:
    """The share of the residual variance that one more square or cube would explain."""
    df = _likelihood(remedies.model).df_residual
    whole = probes.own.diagonal()[3:]
    novel = whole - (probes.along_columns[3:] ** 2).sum(axis=1)
    usable = novel > 1e-8 * whole
    shares = np.where(usable, probes.own[2, 3:] ** 2 / np.where(usable, novel, 1.0), 0.0) / df
    # A named variable is more use than the fitted values, if it explains nearly as much.
    best = int((shares * np.where(np.arange(len(shares)) < 2, 0.8, 1.0)).argmax())
    share = min(float(shares[best]), 1 - 1e-15)
    if (
        share < _LEAST_SHARE
        or f_tail(share / (1 - share) * (df - 1), 1, df - 1) * usable.sum() > _CHANCE
    ):
        return
    along, column = "the fitted values", None
    if best >= 2:
        along, column = numeric[best - 2].label, names_in(*numeric[best - 2].variables)[0]
    sentence = (
        f"The residuals show curvature along {along}, which accounts for {share:.0%} of their "
        "variance."
    )
    yield Finding("curvature", share, sentence, remedies.for_curve_in(column))


def _variance(remedies: Remedies, probes: _Probes) -> Iterator[Finding]:
    """Glejser's test: regress the residuals' size on the columns, or on one of the squares."""
    model = remedies.model
    own, along, n = probes.own, probes.along_columns, probes.own[0, 0]
    mean = own[0, 1] / n
    total = own[1, 1] - n * mean**2
    with_size = own[3:, 1] - mean * own[3:, 0], along[1] - mean * along[0]
    spread = own.diagonal()[3:] - own[3:, 0] ** 2 / n
    varying = spread > 1e-8 * own.diagonal()[3:]
    trials = [(gain, 1) for gain in with_size[0][varying] ** 2 / spread[varying]]
    basis = require(model.estimate.basis, _WHAT)
    slopes = basis.rank - model.recipe.formula.intercept
    if 0 < slopes < n - 2:
        trials.append((float(with_size[1] @ with_size[1]), slopes))
        coordinates = basis.coordinates[-slopes:]
        if coordinates.any():
            trials.append(
                (float(with_size[1][-slopes:] @ coordinates) ** 2 / (coordinates @ coordinates), 1)
            )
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
    yield Finding("non-constant variance", float(size), sentence, remedies.for_variance)


def _tails(remedies: Remedies, probes: _Probes) -> Iterator[Finding]:
    n, squares, fourths, beyond, _ = probes.powers
    excess = n * fourths / squares**2 - 3
    # The sample kurtosis is skewed, so its standard error is given a wide berth.
    if excess > max(1.0, 6 * math.sqrt(24 / n)):
        sentence = (
            f"The residuals have heavy tails (excess kurtosis {excess:.1f}): {beyond / n:.1%} lie "
            "beyond 3 standard deviations, where normal errors put 0.3%."
        )
        yield Finding("heavy tails", float(excess), sentence, remedies.for_tails)


def _serial(model: Model, scan: Scan, probes: _Probes) -> Iterator[Finding]:
    if model.options.clusters or model.options.errors == "HAC":  # which allow for it
        return
    if model.options.counts is not None:  # the copies of a row are neighbours only by our doing
        return
    n, squares, *_, neighbours = probes.powers
    time = model.options.time
    correlation = neighbours / squares if time is None else float(autocorrelations(model, scan)[0])
    # Fitting alone makes neighbours correlate negatively, by up to about rank / n.
    departure = max(correlation, -correlation - _likelihood(model).rank / n)
    if departure > max(0.15, 3.3 / math.sqrt(n)):
        order = "row order" if time is None else f"the order of {time}"
        sentence = (
            f"The residuals show serial correlation in {order} ({correlation:.2f} between "
            "neighbours), so the standard errors are wrong."
        )
        remedy = 'Add the missing trend or group; or use errors="HAC" or ar=1, or else cluster=.'
        yield Finding("serial correlation", correlation, sentence, remedy)


def _unusual_rows(remedies: Remedies, probes: _Probes) -> Iterator[Finding]:
    if (rows := probes.influential).count:
        sentence = (
            f"{counted(rows.count, 'influential row')} can move the fit (Cook's distance up to "
            f"{rows.largest:.2g}): {rows.places}."
        )
        yield Finding("influential rows", rows.largest, sentence, remedies.for_rows)
    if (rows := probes.outlying).count:
        sentence = (
            f"The model misses {counted(rows.count, 'outlier')} by far more than chance allows "
            f"(studentized residual up to {rows.largest:.1f}): {rows.places}."
        )
        yield Finding("outliers", rows.largest, sentence, remedies.for_rows)


def _collinearity(remedies: Remedies) -> Iterator[Finding]:
    inflation = overlap_of_variables(remedies.model.estimate)
    if inflated := sorted(
        ((vif, name) for name, vif in inflation.items() if vif > 10), reverse=True
    ):
        sentence = (
            f"Collinearity blurs the separate effects of {listed([name for _, name in inflated])}: "
            f"errors are up to {math.sqrt(inflated[0][0]):,.1f} times those of unrelated columns."
        )
        yield Finding("collinearity", inflated[0][0], sentence, remedies.for_collinearity)
