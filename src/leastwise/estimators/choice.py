"""The estimator that a fit's options ask for. Each is imported only when it is wanted."""

from leastwise.estimators.least_squares import LeastSquares
from leastwise.formula.terms import Formula
from leastwise.model.estimate import Estimator
from leastwise.model.options import Options


def estimator_for(options: Options, formula: Formula) -> Estimator:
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
    if options.loss != "squared":
        from leastwise.estimators.robust.quantile import Quantile

        return Quantile(options.quantile, options.seed)
    return LeastSquares()
