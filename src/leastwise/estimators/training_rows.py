"""Going back to the rows that a model was fitted on."""

from dataclasses import replace

import numpy as np

from leastwise.design.levels import UnseenLevel
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Model
from leastwise.moments import double_double as dd
from leastwise.moments.sums import PLAIN, Moments
from leastwise.passes.runner import Runner
from leastwise.passes.scan import Scan
from leastwise.tables.source import Source


def unchanged(moments: Moments, scan: Scan) -> Scan:
    """Return the scan ready for another pass, or refuse if it no longer gives these moments."""
    scan = replace(scan, runner=scan.runner.still_open())
    if not scan.table.verify() and not _same_moments(moments, scan):
        raise LeastwiseError("the data have changed since the model was fitted. Fit it again.")
    return scan


def reopened(model: Model, source: Source) -> Scan:
    """Return a scan of data that the user says are the training rows, once they prove to be."""
    table = model.recipe.read(source, model.row_filter.required)
    scan = Scan(table, model.recipe, model.row_filter, Runner())
    if not _same_moments(model.moments, scan):
        raise LeastwiseError(
            f"the rows of {source.name} are not those that the model was fitted on. "
            "For other rows, use predict or score."
        )
    return scan


def _same_moments(moments: Moments, scan: Scan) -> bool:
    try:
        summed = scan.moments(PLAIN)
    except UnseenLevel:
        return False
    if summed is None or summed[0].n != moments.n:
        return False
    # The plain route rounds a computed column before shifting it, so allow for its whole size.
    norms = np.sqrt(moments.squares())
    leeway = 1e-11 * norms
    leeway[1 : len(scan.recipe.shift) + 1] += 1e-14 * np.abs(scan.recipe.shift) * norms[0]
    change = np.abs(dd.rounded(summed[0].matrix()) - dd.rounded(moments.matrix()))
    return bool((change <= np.outer(leeway, norms) + np.outer(norms + leeway, leeway)).all())
