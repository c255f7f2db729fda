"""An interior-point method for the linear programme of a quantile fit."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.robust.row_blocks import RowBlock, step_solver

_MAX_STEPS = 60
_TO_BOUNDARY = 0.99


@dataclass(frozen=True)
class Programme:
    """Minimise Σ max(0, z'step - r) - tilt'step, over the rows z of a block.

    With a tilt of τ Σ z, this differs from the loss of quantile τ by a constant. The dual
    minimises r'a, over shares 0 ≤ a ≤ 1 with Σ a z = tilt: 1 for rows below the fit, 0 above.
    """

    block: RowBlock
    residuals: Floats
    tilt: Floats


def approach(programme: Programme, quantile: float) -> Floats | None:
    """Return a step close to the optimum, or None if the programme has no minimum.

    This is Mehrotra's predictor and corrector, as in Portnoy and Koenker's Frisch-Newton method.
    """
    block, residuals = programme.block, programme.residuals
    unit = float(np.median(np.abs(residuals)) or np.abs(residuals).max() or 1.0)
    # Rows: each share and its complement; the residual's positive part and its negative part.
    shares = np.repeat([[quantile], [1 - quantile]], len(block), axis=1)
    parts = np.maximum([residuals, -residuals], 0.0) + unit
    step = np.zeros(len(programme.tilt))
    for _ in range(_MAX_STEPS):
        gap = float(np.vdot(shares, parts))
        moved = residuals - parts[0] + parts[1]
        # Far enough along this step the residuals no longer count: does the loss fall for ever?
        if np.maximum(moved, 0.0).sum() < programme.tilt @ step - 1e-9 * gap - unit:
            return None
        if gap <= 1e-3 * unit:
            break
        step = step + _newton_step(programme, shares, parts, gap)
    return step


def _newton_step(programme: Programme, shares: Floats, parts: Floats, gap: float) -> Floats:
    """Move the shares and the parts in place, and return the change in the fit."""
    block, ratios = programme.block, parts / shares
    weights = 1 / (ratios[0] + ratios[1])
    solve = step_solver(block.gram(weights))
    shortfall = programme.tilt - block.total(shares[0])

    def direction(aim: Floats) -> tuple[Floats, Floats, Floats]:
        """Solve for the move in which `parts * shares` changes by `aim * shares`."""
        push = aim[0] - aim[1]
        change = solve(shortfall - block.total(weights * push))
        in_share = weights * (block.times(change) + push)
        in_shares = np.array([in_share, -in_share])
        return change, in_shares, aim - ratios * in_shares

    _, in_shares, in_parts = direction(-parts)
    predicted = np.vdot(
        shares + _length(shares, in_shares) * in_shares, parts + _length(parts, in_parts) * in_parts
    )
    centre = (predicted / gap) ** 3 * gap / shares.size
    change, in_shares, in_parts = direction((centre - in_shares * in_parts) / shares - parts)
    length = _length(parts, in_parts)
    shares += _length(shares, in_shares) * in_shares
    parts += length * in_parts
    return length * change


def _length(positive: Floats, direction: Floats) -> float:
    """Return how much of a move keeps these values positive."""
    return _TO_BOUNDARY / max(_TO_BOUNDARY, -float((direction / positive).min()))
