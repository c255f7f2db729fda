"""The covariance that a fit's options ask for, in place of the classical one."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, listed
from leastwise.model.absent import Absent, require
from leastwise.model.covariance import Covariance
from leastwise.model.instruments import Auxiliary, Errors
from leastwise.model.model import Model
from leastwise.model.options import Options
from leastwise.model.row_model import RowModel
from leastwise.moments import blas
from leastwise.passes.scan import Scan


def with_stated_errors(model: Model, offered: Scan) -> Model:
    """Take one more pass over the model's rows, or a few; and as many for each first stage."""
    model = _with_covariance(model, offered)
    if (stages := model.estimate.stages) is None:
        return model
    from leastwise.inference.instruments import with_relevance

    with blas.threads_for(len(model.recipe.names)):
        return replace(
            model, estimate=with_relevance(model.estimate, stages, errors_of(model, offered))
        )


def errors_of(model: Model, offered: Scan) -> Errors:
    scan, options = model.own_rows(offered).after(model.counts), model.options

    def errors(auxiliary: Auxiliary) -> tuple[Covariance, Floats]:
        own = auxiliary.narrowed() if options.errors in ("HC0", "HC1", "CR1") else auxiliary
        if options.has_robust_errors:
            return _covariance(own.row_model, scan, options)[0], own.directions
        sums = own.row_model.sums
        classical = Covariance(name="classical", df=sums.df_residual, variance=float(sums.variance))
        return classical, own.directions

    return errors


def _with_covariance(model: Model, offered: Scan) -> Model:
    options, estimate, row_model = model.options, model.estimate, model.estimate.row_model
    independent = options.cluster is None and estimate.random is None
    if options.groups and independent and not isinstance(estimate.covariance, Absent):
        how = " with plain least squares" if isinstance(row_model, Absent) else ""
        estimate = estimate.with_notes(
            f"groups keeps each {options.groups} together in folds, but the errors still assume "
            f"independent rows. For errors that do not, use cluster={options.groups!r}{how}."
        )
    if not options.has_robust_errors:
        return model if estimate is model.estimate else replace(model, estimate=estimate)
    if isinstance(row_model, Absent):
        raise LeastwiseError(
            f"errors and cluster are for plain least squares; this fit ({model.description.title}) "
            "has errors of its own, or none. To keep rows together in folds, use groups."
        )
    if isinstance(estimate.covariance, Absent):
        return model
    with blas.threads_for(len(model.recipe.names)):
        scan = model.own_rows(offered).after(model.counts)
        covariance, told = _covariance(row_model, scan, options)
        loadings = require(estimate.basis, "an error").loadings
        undefined = np.isnan(covariance.variances(loadings))
    if undefined.any():
        cause = "one cluster alone" if options.clusters else "a row of leverage 1"
        if options.errors == "HAC":
            cause = "one time alone"
        if len(options.clusters) > 1:
            cause += ", or whose two-way variance is negative"
        names = listed(estimate.recipe.names_of(undefined))
        told.append(
            f"No {covariance.name} error exists for estimates that rest on {cause}: {names}."
        )
    return replace(model, estimate=replace(estimate, covariance=covariance).with_notes(*told))


def _covariance(row_model: RowModel, scan: Scan, options: Options) -> tuple[Covariance, list[str]]:
    """Also return any notes. Each kind is imported late, so that a plain fit starts sooner."""
    if options.clusters:
        from leastwise.inference.covariances.clustered import clustered

        return clustered(row_model, scan, options.clusters, options.errors)
    if options.errors == "HAC":
        from leastwise.inference.covariances.hac import hac

        return hac(row_model, scan, options.time, options.lags), []
    from leastwise.inference.covariances.sandwiches import heteroskedastic

    return heteroskedastic(row_model, scan, str(options.errors)), []
