"""Mixed models, beside lme4 and lmerTest. Two of the tables come with lme4."""

import io
import shutil
import subprocess

import numpy as np
import polars as pl
from timing import best, best_in_r
from workloads import table

import leastwise as lw


def from_lme4(name):
    """Return None where R, or lme4, is not installed."""
    if shutil.which("Rscript") is None:
        return None
    code = f"write.csv(lme4::{name}, row.names = FALSE)"
    done = subprocess.run(["Rscript", "-e", code], capture_output=True)
    return None if done.returncode else pl.read_csv(io.BytesIO(done.stdout))


def race(label, frame, formula, in_r="lmer({}, d)", library="lme4", batch=1):
    ours = best(lambda: lw.fit(formula, frame).coefficients)
    return label, ours, {library: best_in_r(frame, in_r.format(formula), library, batch)}


def in_groups():
    frame, rng = table(500_000, 5), np.random.default_rng(1)
    terms, g = frame.drop("y").columns, rng.integers(0, 25_000, len(frame))
    effects = (rng.normal(size=(25_000, 2)) @ [[1, 0.2], [0, 0.5]])[g]
    own = effects[:, 0] + effects[:, 1] * frame[terms[0]].to_numpy()
    return frame.with_columns(y=frame["y"] + own, g=g), terms


def slopes():
    frame, terms = in_groups()
    formula = f"y ~ {' + '.join(terms)} + ({terms[0]} | g)"
    yield race("mixed: 500,000 × 5, with a slope in 25,000 groups", frame, formula)


def nested():
    frame, terms = in_groups()
    school = frame["g"] // 10
    own = np.random.default_rng(2).normal(size=2500)[school]
    frame = frame.with_columns(y=frame["y"] + own, school=school)
    formula = f"y ~ {' + '.join(terms)} + (1 | school) + (1 | g)"
    yield race("mixed nested: the same groups within 2,500", frame, formula)


def crossed():
    if (frame := from_lme4("InstEval")) is not None:
        yield race("mixed crossed: InstEval", frame, "y ~ service + (1 | s) + (1 | d) + (1 | dept)")


def small():
    if (frame := from_lme4("sleepstudy")) is not None:
        formula = "Reaction ~ Days + (Days | Subject)"
        yield race(
            "mixed small: sleepstudy", frame, formula, "summary(lmer({}, d))", "lmerTest", 10
        )


def responses():
    rng, g = np.random.default_rng(0), np.arange(120) // 4
    ys = {f"y{i}": rng.random() * rng.normal(size=30)[g] + rng.normal(size=120) for i in range(500)}
    frame = pl.DataFrame({"g": g, "t": g % 2, "x": rng.normal(size=120), **ys})
    loop = "for (y in d[-(1:3)]) summary(suppressMessages(lmer(y ~ t + x + (1 | g), d[1:3])))"
    yield (
        "mixed responses: 500 on 120 rows in 30 groups",
        best(lambda: lw.fit_each(list(ys), "~ t + x + (1 | g)", frame).coefficients),
        {"lmerTest": best_in_r(frame, loop, "lmerTest")},
    )


WORKLOADS = {
    "mixed": slopes,
    "mixed-nested": nested,
    "mixed-crossed": crossed,
    "mixed-small": small,
    "mixed-responses": responses,
}
