"""The covariance that a fit's options ask for, in place of the classical one."""

from dataclasses import replace

import numpy as np

from leastwise.errors import LeastwiseError, listed
from leastwise.estimators.estimate import Absent, require
from leastwise.estimators.model import Model
from leastwise.passes.scan import Scan


def with_stated_errors(model: Model, scan: Scan) -> Model:
    """Take one more pass over the model's rows, or a few."""
    options, estimate = model.options, model.estimate
    if options.groups and not options.clusters and not isinstance(estimate.covariance, Absent):
        note = (
            f"groups keeps each {options.groups} together in folds, but the errors still assume "
            f"independent rows. For errors that do not, use cluster={options.groups!r}"
            f"{'' if estimate.projects else ' with plain least squares'}."
        )
        estimate = replace(estimate, notes=(*estimate.notes, note))
    if options.errors in (None, "classical") and not options.clusters:
        return replace(model, estimate=estimate)
    if not estimate.projects:
        raise LeastwiseError(
            f"errors and cluster are for plain least squares; this fit ({estimate.title}) has "
            "errors of its own, or none. To keep rows together in folds, use groups."
        )
    if isinstance(estimate.covariance, Absent):
        return model
    scan = model.own_rows(scan).after(model.counts)
    if options.clusters:
        from leastwise.inference.covariances.clustered import clustered

        covariance, told = clustered(estimate, scan, options.clusters, options.errors)
        estimate = replace(estimate, notes=(*estimate.notes, *told))
    else:
        from leastwise.inference.covariances.sandwiches import require_in_order, sandwich

        if options.errors == "HAC" and options.time is not None:
            require_in_order(scan, options.time)
        covariance = sandwich(estimate, scan, str(options.errors), options.lags)
    estimate = replace(estimate, covariance=covariance)
    undefined = np.isnan(covariance.variances(require(estimate.basis, "an error").loadings))
    if undefined.any():
        cause = "one cluster alone" if options.clusters else "a row of leverage 1"
        if len(options.clusters) > 1:
            cause += ", or whose two-way variance is negative"
        names = listed(estimate.recipe.names_of(undefined))
        note = f"No {covariance.name} error exists for estimates that rest on {cause}: {names}."
        estimate = replace(estimate, notes=(*estimate.notes, note))
    return replace(model, estimate=estimate)
