"""The correlation of residuals with those some rows earlier, as R's `acf` defines it."""

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.frame.rows import Rows
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan
from leastwise.results import ratio


def autocorrelations(model: Model, scan: Scan) -> Floats:
    """Return them from lag 1, for the weighted residuals of the rows used, in their order."""
    n, coefficients = model.n, model.estimate.coefficients
    lags = min(n - 1, math.floor(10 * math.log10(n)))
    whitening = Whitening(model.recipe, coefficients.on_rows(coefficients.residual_weights))

    def residuals(rows: Rows) -> Floats:
        return np.asarray(whitening.values(rows)[0])

    products, total, first, last = np.zeros(lags + 1), 0.0, np.empty(0), np.zeros(lags)
    for batch in scan.stream(residuals):
        run = np.concatenate([last, batch])
        products += [batch @ run[lags - lag : len(run) - lag] for lag in range(lags + 1)]
        total += batch.sum()
        first, last = np.append(first, batch[: lags - len(first)]), run[len(run) - lags :]
    # About the mean: at each lag, so many rows at either end have no partner.
    unpaired, mean = np.append(0.0, (first + last[::-1]).cumsum()), total / n
    products += mean * (unpaired - 2 * total + mean * (n - np.arange(lags + 1)))
    return np.asarray(ratio(products[1:], products[0]))
