"""Whether the rows of a plain least-squares fit refute the one scatter that it assumes."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, listed
from leastwise.inference.covariances.sandwiches import sandwich
from leastwise.model.absent import require
from leastwise.model.model import Model
from leastwise.passes.scan import Scan
from leastwise.prediction.sample import FittedSample
from leastwise.prediction.screening import WILD, Candidate, candidates_of, typical_size

# One scatter is refuted at this p-value over all the columns, if sizes also vary by this share.
_P_VALUE, _SPREAD = 0.001, 0.1
# Fewer held-out rows cannot bound a 95% interval.
_FEWEST_ROWS = 39
# HC3's errors are worth a note at this ratio, and worth finding on all rows at the second.
_TOO_SMALL, _SUSPECT = 1.5, 1.3
_MOST_LEVELS = 30


def assumes_one_scatter(model: Model) -> bool:
    """Tell whether it does so by default, and not because the user asked."""
    covariance = model.estimate.normal_errors
    return covariance is not None and bool(covariance.scatter) and model.options.errors is None


def uneven_with(sample: FittedSample) -> str | None:
    """Name what the scatter most clearly varies with, if there is anything."""
    places = np.flatnonzero(np.isfinite(sample.standardised))
    sizes = np.abs(sample.standardised[places])
    if len(places) < _FEWEST_ROWS:
        return None
    sizes = np.minimum(sizes, WILD * typical_size(sizes))
    columns = candidates_of(sample, sample.rows.take(places))
    candidates = {repr(name): candidate for name, candidate in columns.items()}
    if len(columns) != 1:
        candidates["the prediction"] = Candidate.of_numbers(sample.fitted[places])
    tests = {name: candidate.tested(sizes) for name, candidate in candidates.items()}
    clear = {
        name: spread
        for name, (p_value, spread) in tests.items()
        if p_value < _P_VALUE / len(tests) and spread >= _SPREAD
    }
    return max(clear, key=clear.__getitem__, default=None)


def on_intervals(varies_with: str) -> str:
    return (
        f"The scatter varies with {varies_with}, so prediction intervals come from held-out rows. "
        """For the textbook's, fit with errors="classical"."""
    )


def on_errors(sample: FittedSample, all_rows: Callable[[], Scan]) -> tuple[str, ...]:
    """Say so if some classical errors are far too small. A sample spares most fits the pass."""
    model = sample.model
    ratios = _hc3_over_classical(model, sample.as_scan()) * np.sqrt(model.n / len(sample.rows))
    if len(sample.rows) < model.n and ratios.max(initial=0) > _SUSPECT:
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
    row_model, loadings = (
        require(estimate.row_model, "HC3"),
        require(estimate.basis, "HC3").loadings,
    )
    robust = sandwich(row_model, scan, "HC3" if row_model.has_cheap_leverages else "HC1", None)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = robust.variances(loadings) / require(estimate.covariance, "HC3").variances(
            loadings
        )
    for term in model.recipe.layout.terms:
        if term.factors and len(term.columns) > _MOST_LEVELS:
            ratios[term.columns] = 0.0
    return np.sqrt(np.where(np.isfinite(ratios), ratios, 0.0))
