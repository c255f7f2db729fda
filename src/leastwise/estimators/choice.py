"""The estimator that a fit's options ask for. Each is imported only when it is wanted."""

from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import LeastSquares
from leastwise.formula.terms import Formula
from leastwise.model.estimate import Estimator
from leastwise.model.options import Options


def estimator_for(options: Options, formula: Formula) -> Estimator:
    if options.components is not None:
        from leastwise.estimators.penalised.components import PartialLeastSquares

        _require_ordinary_terms(formula, "components")
        return PartialLeastSquares.of(options)
    if options.constraints is not None:
        from leastwise.estimators.constrained import Constrained

        _require_ordinary_terms(formula, "constraints")
        return Constrained(options.constraint_texts)
    if formula.instruments:
        from leastwise.estimators.two_stage import TwoStage

        return TwoStage.of(options, formula)
    if options.ar is not None:
        from leastwise.estimators.autoregressive import Autoregressive

        return Autoregressive.of(options, formula)
    if formula.smooths:
        from leastwise.estimators.shrinking import Shrinking

        return Shrinking.of(options, formula)
    if formula.absorbed:
        from leastwise.estimators.absorbed.estimator import Absorbing

        return Absorbing.of(options)
    if options.penalty is not None:
        from leastwise.estimators.penalised.estimator import Penalised

        return Penalised.of(options)
    if options.loss == "huber":
        from leastwise.estimators.robust.huber import Huber

        return Huber(options.delta)
    if options.loss == "mm":
        from leastwise.estimators.robust.mm import MM

        return MM(options.seed)
    if options.loss != "squared":
        from leastwise.estimators.robust.quantile import Quantile

        return Quantile(options.quantile, options.seed)
    return LeastSquares()


def _require_ordinary_terms(formula: Formula, option: str) -> None:
    if formula.instruments:
        raise LeastwiseError(f"{option} and instruments do not go together. Leave one out.")
    if formula.absorbed:
        raise LeastwiseError(f"{option} needs every column, so write absorbed factors as C(g).")
    if formula.smooths:
        way_out = ' For a curve that never falls, write s(x, shape="increasing").'
        raise LeastwiseError(
            f"{option} does not apply to s() or random terms, which are shrunk in their own way."
            + (way_out if option == "constraints" else "")
        )
