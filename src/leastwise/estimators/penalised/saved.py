"""The saved form of a penalised fit's path."""

from leastwise.estimators.penalised.paths import PenaltyPath, TracedPath, WidePath
from leastwise.estimators.tuning import ValidationCurve
from leastwise.model.codecs import (
    FLAG,
    INDICES,
    SIZE,
    VECTOR,
    converted,
    demand,
    equally_long,
    nullable,
    record,
    tagged,
    word,
)
from leastwise.model.options import PENALTIES
from leastwise.solvers.penalties.paths import Penalty


def check_path(trace: object, columns: int) -> None:
    if not isinstance(trace, TracedPath):
        return
    points = len(trace.strengths)
    demand(0 < points == len(trace.sizes) == len(trace.training_mse) <= 1000)
    demand(len(trace.deviations) == columns and (not trace.curve or len(trace.curve.mse) == points))
    if trace.places is not None and trace.estimates is not None:
        demand(len(trace.places) == len(trace.estimates))
        demand(((trace.places >= 0) & (trace.places < points * columns)).all())


CURVE = record(equally_long(ValidationCurve), complexity=VECTOR, mse=VECTOR, std_error=VECTOR)
_PENALTY = record(Penalty, kind=word(*PENALTIES), mix=SIZE, standardize=FLAG)
_TRACE = record(
    TracedPath,
    strengths=VECTOR,
    curve=nullable(CURVE),
    sizes=INDICES,
    training_mse=VECTOR,
    deviations=VECTOR,
    places=nullable(INDICES),
    estimates=nullable(VECTOR),
)
PATH = converted(
    tagged(
        {
            "penalty": (PenaltyPath, record(PenaltyPath, penalty=_PENALTY, curve=nullable(CURVE))),
            "trace": (TracedPath, _TRACE),
        }
    ),
    lambda path: path.stored() if isinstance(path, WidePath) else path,
    lambda path: path,
)
