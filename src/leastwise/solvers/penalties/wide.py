"""Penalised paths where columns outnumber rows. No matrix is much larger than rows by rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, Indices, Mask
from leastwise.moments.blas import products_of_rows
from leastwise.solvers.penalties import active_set
from leastwise.solvers.penalties.scaled import ScaledProblem
from leastwise.solvers.wide_table import WideTable

# Condition numbers of the rows' products: up to the first they lose no digit that is promised,
# and up to the second one refinement regains what they lose.
_HARMLESS, _REFINABLE = 1e4, 1e11
_ROUNDING = 4e-15
_MOST_DENSIFIED_ENTRIES = 2**26
# So many strengths share a working set, and one product with the whole table checks them all.
_LONGEST_RUN = 16
_FEWEST_NEWCOMERS = 64
_MOST_NEWTON_STEPS = 50
_MOST_ACTIVE = 5000


@dataclass(frozen=True)
class Wide(ScaledProblem):
    table: WideTable

    def norm(self) -> float:
        return float(np.linalg.norm(self._row_products(1 / self.weights)))

    def ridge_path(self, strengths: Floats) -> Floats:
        """With A the columns over their weights, the weighted estimates are A'(AA' + s)⁻¹y."""
        eigenvalues, vectors = self._spectrum(1 / self.weights)
        ridges = self.l2 * strengths[:, None]
        floor = _ROUNDING * eigenvalues[-1]
        condition = eigenvalues[-1] / max(eigenvalues[0] + ridges.min(), floor)
        # Rows that repeat leave a part of y unfitted, which a weak ridge blows up into rounding.
        delicate = condition > (_HARMLESS if eigenvalues[0] < floor else _REFINABLE)
        cells = self.table.n * len(self.columns)
        if delicate and (not self.table.is_sparse or cells < _MOST_DENSIFIED_ENTRIES):
            squares, vectors = self._spectrum(np.ones(len(self.columns)))
            vectors = vectors[:, squares > _ROUNDING * squares[-1]]
            factor = vectors.T @ self._standardised(slice(None)).T
            graded = self.uneven or squares[-1] > _HARMLESS * squares[-len(factor)]
            return self._ridge_by_factor(factor, self._y @ vectors, strengths, graded)
        inverses = 1 / np.maximum(eigenvalues + ridges, floor)
        duals = (self._y @ vectors * inverses) @ vectors.T
        estimates = self._gradients(duals, self.weights**2)
        if condition > _HARMLESS:
            unmet = self._residuals(estimates) - ridges * duals
            estimates += self._gradients((unmet @ vectors * inverses) @ vectors.T, self.weights**2)
        return estimates

    def sparse_path(self, strengths: Floats) -> Floats:
        """Solve among the active columns and those nearest to entering; then check the rest."""
        path = np.zeros((len(strengths), len(self.columns)))
        estimates, gradient = np.zeros(len(self.columns)), self.correlations
        point, run, tried = 0, _LONGEST_RUN, set()
        while point < len(path):
            (active,) = estimates.nonzero()
            many = self.l2 and len(active) > 2 * max(self.table.n, _FEWEST_NEWCOMERS)
            if many and (solved := self._by_residuals(strengths[point], estimates)):
                estimates, gradient = solved
                path[point], point = estimates, point + 1
                continue
            if len(active) > max(_MOST_ACTIVE, 2 * self.table.n):
                raise active_set.not_converged()
            run = 1 if many else run
            working = np.sort(np.append(active, self._newcomers(gradient, active)))
            columns, ahead = self._standardised(working), strengths[point : point + run]
            found = active_set.solve(
                products_of_rows(columns, columns),
                columns @ self._y,
                *self.multiples(ahead, working),
                estimates[working],
            )
            gradients = self._gradients(self._y - np.dot(found, columns))
            failed = self._violated(gradients, ahead, working, np.abs(found).sum(axis=1))
            # If a solution comes up again, what spoke against it was the rounding of the check.
            solution = point, working[found[0] != 0].tobytes()
            failed[0] &= solution not in tried
            optimal = int(np.append(failed, True).argmax())
            tried.add(solution)
            path[point : point + optimal, working] = found[:optimal]
            # The first point that failed is the nearest start for solving it again.
            last = min(optimal, len(ahead) - 1)
            estimates[working], gradient = found[last], gradients[last]
            point += optimal
            run = min(_LONGEST_RUN, 2 * run if optimal == run else optimal + 1)
        return path

    def _violated(
        self, gradients: Floats, strengths: Floats, working: Indices, sizes: Floats
    ) -> Mask:
        """Mark the strengths at which a column outside the working set wants to enter."""
        suspect = np.abs(gradients).max(axis=0) > self.l1 * strengths.min() * self.weights
        suspect[working] = False
        excess = np.abs(gradients[:, suspect]) - self.multiples(strengths, suspect.nonzero()[0])[0]
        return np.asarray(excess.max(axis=1, initial=0.0) > 2 * active_set.TOLERANCE * (1 + sizes))

    def _newcomers(self, gradient: Floats, active: Indices) -> Indices:
        """Return the inactive columns that are nearest to entering; of equals, the first."""
        distance = -np.abs(gradient) / self.weights
        distance[active] = np.inf
        count = min(max(self.table.n, _FEWEST_NEWCOMERS), len(distance) - len(active))
        if not count:
            return active[:0]
        edge = np.partition(distance, count - 1)[count - 1]
        (nearer,) = (distance < edge * (1 + 1e-9)).nonzero()
        (tied,) = ((distance >= edge * (1 + 1e-9)) & (distance <= edge * (1 - 1e-9))).nonzero()
        return np.append(nearer, tied[: count - len(nearer)])

    def _by_residuals(self, strength: float, estimates: Floats) -> tuple[Floats, Floats] | None:
        """Solve an elastic net with far more active columns than rows, by Newton's method.

        Each estimate is its column's soft-thresholded product with the residuals, over its ridge.
        The residuals minimise a smooth convex function of as many unknowns as there are rows.
        Return the estimates and their gradient; or None if the ridge is too weak to divide by.
        """
        (l1,), (l2,) = self.multiples(np.array([strength]), slice(None))

        def implied(gradient: Floats) -> Floats:
            return np.asarray((gradient - np.clip(gradient, -l1, l1)) / l2)

        residuals = self._residuals(estimates[None])[0]
        gradient, settled = self._gradients(residuals[None])[0], False
        for _ in range(_MOST_NEWTON_STEPS if strength else 0):
            estimates = implied(gradient)
            curvature = self._row_products((estimates != 0) / np.sqrt(l2)) + np.eye(self.table.n)
            unmet = self._residuals(estimates[None])[0] - residuals
            _, step, failed = lapack.dposv(curvature, unmet)
            if failed:
                break
            change, length = self._gradients(step[None])[0], 1.0
            if np.array_equal(np.sign(implied(gradient + change)), np.sign(estimates)):
                if settled:  # This step only regains digits.
                    return self._if_optimal(estimates + (estimates != 0) * change / l2, l1, l2)
                settled = True
            else:
                settled = False
                while length > 1e-9 and (
                    (residuals + length * step - self._y) @ step
                    + implied(gradient + length * change) @ change
                ) > 0.1 * (unmet @ step):
                    length /= 2
            residuals, gradient = residuals + length * step, gradient + length * change
        return None

    def _if_optimal(
        self, estimates: Floats, l1: Floats, l2: Floats
    ) -> tuple[Floats, Floats] | None:
        gradient = self._gradients(self._residuals(estimates[None]))[0]
        unmet = np.abs(gradient - l2 * estimates - l1 * np.sign(estimates)) - l1 * (estimates == 0)
        slack = 50 * active_set.TOLERANCE * (1 + np.abs(estimates).sum())
        return (estimates, gradient) if unmet.max() <= slack else None

    def _spectrum(self, scale: Floats) -> tuple[Floats, Floats]:
        """Of the rows' products, less the intercept's direction."""
        eigenvalues, vectors = np.linalg.eigh(self._row_products(scale))
        first = int(self.table.intercept)
        return np.maximum(eigenvalues[first:], 0.0), vectors[:, first:]

    @property
    def _y(self) -> Floats:
        return self.table.y / self.response

    def _standardised(self, among: Indices | slice) -> Floats:
        columns = self.table.centred(self.columns[among])
        columns /= self.spreads[among, None]
        return columns

    def _gradients(self, residuals: Floats, over: Floats | float = 1.0) -> Floats:
        products = self.table.products_with(residuals)
        if len(self.columns) < products.shape[1]:
            products = products.take(self.columns, axis=1)
        products /= self.spreads * over
        return products

    def _residuals(self, estimates: Floats) -> Floats:
        return self.table.residuals(self._widened(estimates * self.units)) / self.response

    def _row_products(self, scale: Floats) -> Floats:
        return self.table.products_of_rows(self._widened(scale / self.spreads))

    def _widened(self, values: Floats) -> Floats:
        """Give the constant columns zeros."""
        widened = np.zeros((*values.shape[:-1], len(self.table.shift)))
        widened[..., self.columns] = values
        return widened
