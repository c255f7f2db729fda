"""Whether a fit's classical errors are far smaller than those that allow for uneven scatter."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, listed
from leastwise.inference.covariances.sandwiches import heteroskedastic
from leastwise.model.absent import require
from leastwise.model.model import Model
from leastwise.passes.scan import Scan

# HC3's errors are worth a note at the first ratio, and worth finding on all rows at the second.
_TOO_SMALL, _SUSPECT = 1.5, 1.3


def on_hc3(model: Model, sample: Scan, all_rows: Callable[[], Scan]) -> tuple[str, ...]:
    """Say so if some classical errors are far too small. A sample spares most fits the pass."""
    count = sample.table.count()
    ratios = _hc3_over_classical(model, sample) * np.sqrt(model.n / count)
    if count < model.n and ratios.max(initial=0) > _SUSPECT:
        with suppress(LeastwiseError):  # the rows may have gone
            ratios = _hc3_over_classical(model, all_rows())
    if not (ratios > _TOO_SMALL).any():
        return ()
    return (
        f"Errors that allow for uneven scatter are up to {ratios.max():.1f} times these, for "
        f'{listed(model.recipe.names_of(ratios > _TOO_SMALL))}. To use them, give errors="HC3".',
    )


def _hc3_over_classical(model: Model, scan: Scan) -> Floats:
    """It is 0 where there is no error, and for a factor of so many levels that some must differ."""
    estimate = model.estimate
    row_model, classical = require(estimate.row_model, "HC3"), require(estimate.covariance, "HC3")
    loadings = require(estimate.basis, "HC3").loadings
    robust = heteroskedastic(row_model, scan, "HC3" if row_model.has_cheap_leverages else "HC1")
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = robust.variances(loadings) / classical.variances(loadings)
    for term in model.recipe.layout.terms:
        if term.is_crowded:
            ratios[term.columns] = 0.0
    return np.sqrt(np.where(np.isfinite(ratios), ratios, 0.0))
