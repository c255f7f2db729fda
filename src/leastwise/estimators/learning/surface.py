"""The last stage: a surface, for columns that act in threes or more."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.bounds import Limits
from leastwise.estimators.learning.criterion import deviance
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.form import LearntSurface
from leastwise.estimators.learning.joint import LEAST_RIDGE_IN_FOLDS, Joint
from leastwise.estimators.learning.search import Stage
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.geometry import (
    CENTRES,
    FEW_LEVELS,
    PILOT_CENTRES,
    ROWS_FOR_METRIC,
    Geometry,
)

_Placed = tuple[tuple[Variable, ...], Joint]


def with_surface(
    stage: Stage, offered: Sequence[Variable], drawn: DrawnRows, stated: Limits | None
) -> tuple[Stage, LearntSurface | None]:
    """Add one if it clearly lowers the held-out deviance. `stated` are the user's bounds."""
    fit, wild = stage
    if (placed := _placed(fit, offered, drawn.seed)) is None:
        return stage, None
    (variables, joint), limits = placed, _limits(drawn, stated)
    trusted = fit.outliers & _is_worth_trusting(joint, drawn.clusters)
    low, high = fit.scale.ends_at(limits)
    response = joint.uncensored(np.where(trusted, fit.scale.values, fit.response), low, high)

    ridge, held_out = joint.best(response)
    rivals, judged = [fit.held_out, held_out], ~wild & joint.unseen_rows | trusted
    if drawn.ties is not None:
        judged &= drawn.judged
        ridge, rivals = joint.best_by_folds(response, ridge, drawn.ties, judged)
    weights = drawn.weights * judged
    before, after = (deviance(fit.scale, one.clip(low, high), weights) for one in rivals)
    cost = max(constants.SURFACE_COST, constants.SURFACE_COST_A_ROW * judged.sum())
    if not after + cost < before:
        return stage, None

    mean, surface, effective_df = joint.solution(response, ridge)
    richer = replace(
        fit,
        response=response,
        posterior=replace(fit.posterior, mean=mean),
        held_out=held_out,
        deviations=np.where(trusted, 0.0, fit.deviations),
    )
    return Stage(richer, wild & ~trusted), LearntSurface(variables, surface, effective_df, limits)


def _is_worth_trusting(joint: Joint, folds: Indices | None) -> bool:
    if not joint.fit.outliers.any():
        return False
    response = joint.fit.trusting_response
    ridge, held_out = joint.best(response)
    ridge = max(ridge, LEAST_RIDGE_IN_FOLDS)
    fitted, hat_root = joint.fitted(response, ridge), partial(joint.hat_root, ridge)
    return joint.fit.is_worth_trusting(held_out, fitted, hat_root, folds)


def _placed(fit: AdditiveFit, offered: Sequence[Variable], seed: int) -> _Placed | None:
    """Among few rows, a learnt metric must clearly beat the plain one."""
    variables, effects = _usable(fit, offered)
    if len({one.source for one in variables}) < 3:
        return None
    margins, values = [one.axis for one in variables], [one.values for one in variables]
    plain = Geometry.of(margins, values, effects, fit.trusting_response, seed)
    rows = len(fit.response)
    if rows >= ROWS_FOR_METRIC:
        return _with_learnt_metric(fit, variables, plain)
    joint = Joint.of(fit, plain, CENTRES)
    worth_trying = rows >= constants.FEWEST_FOR_METRIC and joint.is_promising()
    if worth_trying and (learnt := _with_learnt_metric(fit, variables, plain)):
        unseen = learnt[1].unseen_rows
        if unseen.sum() * (learnt[1].gain(unseen) - joint.gain(unseen)) > constants.SURFACE_COST:
            return learnt
    return variables, joint


def _with_learnt_metric(
    fit: AdditiveFit, variables: Sequence[Variable], plain: Geometry
) -> _Placed | None:
    geometry = plain.fitted_to(fit.trusting_response, fit.model.weights)
    stretches = geometry.stretches
    kept = np.flatnonzero(stretches >= constants.LEAST_STRETCH * stretches.max())
    if len(kept) < 3:
        return None
    geometry = geometry.only(kept)
    if not Joint.of(fit, geometry, PILOT_CENTRES).is_promising():
        return None
    return tuple(variables[place] for place in kept.tolist()), Joint.of(fit, geometry, CENTRES)


def _usable(
    fit: AdditiveFit, offered: Sequence[Variable]
) -> tuple[tuple[Variable, ...], list[Floats | None]]:
    """A variable needs no term of its own, unless its many levels have no other order."""
    effects = {
        block.variables[0]: block.part(fit.posterior.mean[span])
        for block, span in zip(fit.model.blocks, fit.model.spans, strict=True)
        # A small level's effect holds much of each of its own rows, which would flatter a surface.
        if block.smooth.is_factor
        and len(fit.response) >= constants.ROWS_TO_ORDER_LEVELS * block.smooth.width
    }
    variables = [
        one
        for one in fit.one_way_each(offered)
        if len(one.axis) > 1 and (len(one.levels or ()) <= FEW_LEVELS or one in effects)
    ]
    return tuple(variables), list(map(effects.get, variables))


def _limits(drawn: DrawnRows, stated: Limits | None) -> Limits:
    """Many rows at one end of the range show that it cannot be passed, as with 0% and 100%."""
    many = max(constants.ROWS_AT_LIMIT, constants.SHARE_AT_LIMIT * len(drawn.target))
    low, high = (
        end if end == bound and np.count_nonzero(drawn.target == end) >= many else none
        for end, bound, none in zip(
            drawn.seen, stated or drawn.seen, (-np.inf, np.inf), strict=True
        )
    )
    return low, high
