"""The correlation of residuals with those some rows earlier, as R's `acf` defines it."""

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan
from leastwise.passes.time_order import in_order, ranks_in_time
from leastwise.results import ratio


def autocorrelations(model: Model, scan: Scan) -> Floats:
    """Return them from lag 1, for the weighted residuals of the rows used, in their order.

    With a time, that is series by series and then in time.
    """
    n, coefficients = model.n, model.estimate.coefficients
    lags = min(n - 1, math.floor(10 * math.log10(n)))
    whitening = Whitening(model.recipe, coefficients.on_rows(coefficients.residual_weights))

    products, total, first, last = np.zeros(lags + 1), 0.0, np.empty(0), np.zeros(lags)
    ranks = ranks_in_time(scan, model.options.time, model.options.series_columns)
    for (batch,) in in_order(scan, ranks, whitening.values, 1):
        run = np.concatenate([last, batch])
        products += [batch @ run[lags - lag : len(run) - lag] for lag in range(lags + 1)]
        total += batch.sum()
        first, last = np.append(first, batch[: lags - len(first)]), run[len(run) - lags :]
    # About the mean: at each lag, so many rows at either end have no partner.
    unpaired, mean = np.append(0.0, (first + last[::-1]).cumsum()), total / n
    products += mean * (unpaired - 2 * total + mean * (n - np.arange(lags + 1)))
    return np.asarray(ratio(products[1:], products[0]))
