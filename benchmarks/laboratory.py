"""The MM-estimate beside robustbase's lmrob, and partial least squares beside pls."""

from timing import best, best_in_r
from workloads import table

import leastwise as lw


def mm():
    frame = table(50_000, 10, heavy_tails=True)
    yield (
        "mm: 50,000 × 10, heavy tails",
        best(lambda: lw.fit("y ~ .", frame, loss="mm").coefficients),
        {"lmrob": best_in_r(frame, "lmrob(y ~ ., d)", "robustbase")},
    )


def components():
    frame = table(20_000, 200)
    in_r = 'plsr(d$y ~ X, 20, scale = TRUE, validation = "CV", segments = 10)'
    yield (
        "components: 20,000 × 200, tuned on 10 folds",
        best(lambda: lw.fit("y ~ .", frame, components="best").coefficients),
        {"plsr, 20 components": best_in_r(frame, in_r, "pls")},
    )


WORKLOADS = {"mm": mm, "components": components}
