"""What is expected of a smooth before the rows are seen.

A curve is a straight line, plus a walk of its slope (which is smooth), plus a walk of its height
(which can jump). Each has a strength of its own. One basis makes all three diagonal, so that
changing the strengths only changes a ridge.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import sparse

from leastwise.arrays import Floats, spans_of
from leastwise.design.knots import Knots
from leastwise.design.smooths import Margin, Smooth
from leastwise.solvers.evidence import Variances


class Shape(IntEnum):
    LINE = 0
    SMOOTH = 1
    ROUGH = 2
    LEVELS = 3
    GAP = 4
    PAIR = 5


@dataclass(frozen=True)
class Prior:
    basis: Floats | None
    """A row for each raw column, a column for each coefficient. None if they are the same."""
    parts: Sequence[tuple[Shape, Floats]]
    """The coefficients' variances at a strength of 1, which is about the variance it explains."""

    @property
    def size(self) -> int:
        return len(self.parts[0][1])

    @classmethod
    def free(cls, basis: Floats) -> "Prior":
        return cls(basis, [(Shape.LINE, np.zeros(basis.shape[1]))])

    @classmethod
    def of(cls, smooth: Smooth, totals: Floats) -> "Prior":
        """`totals` are the sums of its raw columns, by which it is centred."""
        cells = totals[smooth.raw_order].reshape([len(margin) for margin in smooth.margins])
        if len(smooth.margins) == 2:
            prior = _pair(*map(margin_prior, smooth.margins, (cells.sum(1), cells.sum(0))))
        elif isinstance(knots := smooth.margins[0], Knots):
            prior = _curve(knots, cells)
        else:
            return cls(None, [(Shape.LEVELS, np.ones(len(cells)))])
        assert prior.basis is not None
        return cls(prior.basis[smooth.raw_order.argsort()], prior.parts)

    @classmethod
    def of_surface(cls, whitening: Floats, totals: Floats) -> "Prior":
        """It sums to 0 over the rows, so that the intercept keeps its meaning."""
        basis = whitening @ _complement(totals @ whitening)
        return cls(basis, [(Shape.PAIR, np.ones(basis.shape[1]))])

    def merged(self) -> "Prior":
        """Return this with one strength for all its parts."""
        loads = np.mean([loads for _, loads in self.parts], axis=0)
        return Prior(self.basis, [(self.parts[0][0], loads)])

    def on_raw(self, coefficients: Floats) -> Floats:
        return coefficients if self.basis is None else self.basis @ coefficients

    def from_raw(self, products: Floats) -> Floats:
        return products if self.basis is None else self.basis.T @ products


def from_raw(priors: Sequence[Prior], products: Floats) -> Floats:
    """Turn products with the priors' raw columns, in rows, into those with their coefficients."""
    widths = [prior.size if prior.basis is None else len(prior.basis) for prior in priors]
    each = zip(priors, spans_of(widths), strict=True)
    return np.concatenate([prior.from_raw(products[span]) for prior, span in each])


def on_raw(priors: Sequence[Prior], coefficients: Floats) -> Floats:
    each = zip(priors, spans_of([prior.size for prior in priors]), strict=True)
    return np.concatenate([prior.on_raw(coefficients[span]) for prior, span in each])


def variances(priors: Sequence[Prior], pooling: Mapping[Shape, float]) -> Variances:
    """Lay the priors side by side. A coefficient on which no part loads is free."""
    parts = [part for prior in priors for part in prior.parts]
    starts = np.cumsum([0, *(prior.size for prior in priors)])
    rows = [np.arange(a, a + p.size) for a, p in zip(starts, priors, strict=False) for _ in p.parts]
    components = sparse.csc_array(
        (
            np.concatenate([loads for _, loads in parts]),
            np.concatenate(rows),
            np.cumsum([0, *map(len, rows)]),
        ),
        shape=(starts[-1], len(parts)),
    )
    fixed = np.where(components.sum(axis=1) > 0, 0.0, np.inf)
    pools = np.array([shape if loads.any() else len(Shape) for shape, loads in parts], np.intp)
    return Variances(components, fixed, pools, np.array([pooling.get(pool, 0.0) for pool in pools]))


def margin_prior(margin: Margin, totals: Floats) -> Prior:
    """Return one side of a pair: centred, so that the pair leaves main effects to their terms."""
    if not isinstance(margin, Knots):
        shares = totals / (totals.sum() or 1.0)
        basis = _complement(np.ones(len(margin)))
        return Prior(basis - shares @ basis, [(Shape.LEVELS, np.ones(basis.shape[1]))])
    curve = _curve(margin, totals)
    parts = dict(curve.parts)
    if Shape.SMOOTH in parts:
        parts[Shape.ROUGH] = (parts[Shape.ROUGH] + parts.pop(Shape.SMOOTH)) / 2
    return Prior(curve.basis, list(parts.items()))


def _pair(first: Prior, second: Prior) -> Prior:
    assert first.basis is not None
    assert second.basis is not None
    parts = [(Shape.PAIR, np.outer(a, b).ravel()) for _, a in first.parts for _, b in second.parts]
    return Prior(np.asarray(np.kron(first.basis, second.basis)), parts)


def _curve(knots: Knots, totals: Floats) -> Prior:
    count = len(knots.values)
    basis, parts = _open(np.array(knots.values)) if knots.period is None else _cyclic(count)
    shares = totals[:count] / (totals[:count].sum() or 1.0)
    basis = basis - shares @ basis
    sizes = shares @ basis**2
    parts = [(shape, loads / (loads @ sizes or 1.0)) for shape, loads in parts]
    if knots.gap:
        gaps = totals[count] / (totals.sum() or 1.0)
        basis = np.pad(basis, (0, 1))
        basis[:, -1] = np.append(np.full(count, -gaps), 1 - gaps)
        parts = [(shape, np.append(loads, 0.0)) for shape, loads in parts]
        parts.append((Shape.GAP, np.eye(basis.shape[1])[-1]))
    return Prior(basis, parts)


def _open(places: Floats) -> tuple[Floats, list[tuple[Shape, Floats]]]:
    """Work on the rises between knots, scaled so that the rough walk makes them standard normal."""
    steps = len(places) - 1
    if not steps:
        return np.zeros((1, 0)), []
    widths = np.diff(places) / (places[-1] - places[0])
    # Curves change fastest where the rows are dense, so distance is mostly in rank.
    lengths = 0.15 * widths + 0.85 / steps
    line = widths / np.sqrt(lengths)
    rises, first = (line / np.linalg.norm(line))[:, None], np.eye(steps)[0]
    parts = [(Shape.LINE, first)]
    if steps > 1:
        spans, extents = lengths[1:] + lengths[:-1], widths[1:] + widths[:-1]
        turns = np.sqrt(spans) * spans / extents
        # Slopes walk outwards from the middle; the line takes up the choice of origin.
        others = _complement(line)
        bends, sizes, _ = np.linalg.svd(
            others.T @ (line[:, None] * np.tri(steps, steps - 1, -1) * turns)
        )
        rises = np.hstack([rises, others @ bends])
        parts += [(Shape.SMOOTH, np.append(0.0, sizes**2)), (Shape.ROUGH, np.ones(steps))]
    heights = np.cumsum(np.sqrt(lengths)[:, None] * rises, axis=0)
    return np.pad(heights, ((1, 0), (0, 0))), parts


def _cyclic(count: int) -> tuple[Floats, list[tuple[Shape, Floats]]]:
    waves = np.arange(2, count + 1) // 2
    angles = np.outer(np.arange(count), waves) * (2 * np.pi / count)
    basis = np.where(np.arange(count - 1) % 2, np.sin(angles), np.cos(angles))
    rough = np.sin(np.pi * waves / count) ** -2.0
    return basis / np.linalg.norm(basis, axis=0), [(Shape.SMOOTH, rough**2), (Shape.ROUGH, rough)]


def _complement(direction: Floats) -> Floats:
    """Return orthonormal columns that span what is orthogonal to a direction."""
    mirror = direction / (np.linalg.norm(direction) or 1.0)
    mirror *= np.copysign(1.0, mirror[0])
    mirror[0] += 1.0
    return np.asarray(np.eye(len(mirror))[:, 1:] - np.outer(mirror, mirror[1:]) / mirror[0])
