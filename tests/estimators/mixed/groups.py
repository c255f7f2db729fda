"""Tables in groups, and the mixed model written out with a row and a column for each row."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.linalg import block_diag

FOLDER = Path(__file__).parent
PLOTS = pl.read_csv(FOLDER / "plots.csv")
R = json.loads((FOLDER / "answers.json").read_text())


def covariance_of(fit, group, terms):
    """Return the covariance matrix of one group's effects, from the table of variances."""
    rows = fit.variances().filter(group=group).rows()
    deviations = np.array([v for name in terms for _, t, o, v in rows if (t, o) == (name, None)])
    correlations = np.eye(len(terms))
    for _, term, other, value in rows:
        if other is not None:
            i, j = terms.index(term), terms.index(other)
            correlations[i, j] = correlations[j, i] = value or 0.0
    return correlations * np.outer(deviations, deviations)


def design(data, group, terms, levels):
    """Return Z, with each level's effects side by side."""
    values = np.array([np.ones(len(data)) if t == "Intercept" else data[t] for t in terms]).T
    marks = data[group].to_numpy()[:, None] == np.array(levels)
    return (marks[:, :, None] * values[:, None, :]).reshape(len(data), -1)


def restricted_deviance(y, x, covariance):
    inverse = np.linalg.inv(covariance)
    information = x.T @ inverse @ x
    residuals = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    sizes = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return sizes + residuals @ inverse @ residuals + (len(y) - x.shape[1]) * np.log(2 * np.pi)


@dataclass
class BruteForce:
    """Kriging at a fit's own variances, for the formula `y ~ x` with some random terms."""

    fit: object
    data: pl.DataFrame
    groups: dict
    weights: object = 1.0

    def predictions(self, new):
        """Return the new rows' predictions, and the variances of their misses of the true means."""
        both = pl.concat([self.data, new], how="diagonal_relaxed")
        levels = {group: both[group].unique().to_list() for group in self.groups}
        z = np.hstack([design(both, g, terms, levels[g]) for g, terms in self.groups.items()])
        blocks = [covariance_of(self.fit, g, t) for g, t in self.groups.items() for _ in levels[g]]
        whole, n = z @ block_diag(*blocks) @ z.T, len(self.data)
        x, y = np.array([np.ones(len(both)), both["x"]]).T, self.data["y"].to_numpy()
        inverse = np.linalg.inv(
            whole[:n, :n] + np.eye(n) * self.fit.statistics.sigma**2 / self.weights
        )
        unsure, pull = np.linalg.inv(x[:n].T @ inverse @ x[:n]), whole[n:, :n] @ inverse
        rest = x[n:] - pull @ x[:n]
        variances = whole[n:, n:] - pull @ whole[:n, n:] + rest @ unsure @ rest.T
        return pull @ y + rest @ unsure @ x[:n].T @ inverse @ y, variances.diagonal()
