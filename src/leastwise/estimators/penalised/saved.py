"""The saved form of a penalised fit's path."""

from leastwise.estimators.penalised.paths import Components, PenaltyPath, TracedPath, WidePath
from leastwise.estimators.tuning import ValidationCurve
from leastwise.model.codecs import (
    FLAG,
    INDICES,
    SIZE,
    VECTOR,
    Codec,
    converted,
    demand,
    equally_long,
    nullable,
    record,
    scalar,
    tagged,
    word,
)
from leastwise.model.options import MOST_COMPONENTS, PENALTIES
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
    axis=word(Penalty.axis, Components.axis).otherwise(Penalty.axis),
)
_COMPONENTS = record(
    Components, standardize=FLAG, most=scalar(int, holds=range(1, MOST_COMPONENTS + 1).__contains__)
)
# A penalty has no tag, as version 2 wrote none.
_METHOD = Codec(
    lambda method: (_PENALTY if isinstance(method, Penalty) else _COMPONENTS).write(method),
    lambda saved: (_COMPONENTS if isinstance(saved, dict) and "most" in saved else _PENALTY).read(
        saved
    ),
)
PATH = converted(
    tagged(
        {
            "penalty": (
                PenaltyPath,
                record(PenaltyPath, penalty=_METHOD.named("method"), curve=nullable(CURVE)),
            ),
            "trace": (TracedPath, _TRACE),
        }
    ),
    lambda path: path.stored() if isinstance(path, WidePath) else path,
    lambda path: path,
)
