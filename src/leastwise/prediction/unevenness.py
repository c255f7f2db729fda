"""Whether the rows of a plain least-squares fit refute the one scatter that it assumes."""

import numpy as np

from leastwise.model.model import Model
from leastwise.prediction.sample import FittedSample
from leastwise.prediction.screening import WILD, Candidate, candidates_of, typical_size

# One scatter is refuted at this p-value over all the columns, if sizes also vary by this share.
_P_VALUE, _SPREAD = 0.001, 0.1
# Fewer held-out rows cannot bound a 95% interval.
_FEWEST_ROWS = 39


def assumes_one_scatter(model: Model) -> bool:
    """Tell whether it does so by default, and not because the user asked."""
    covariance = model.estimate.normal_errors
    stated = model.options.errors is not None or model.options.ar is not None
    return covariance is not None and bool(covariance.scatter) and not stated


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
