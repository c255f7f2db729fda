"""The workloads. Each yields a label, our seconds, and the seconds of whatever it is set beside."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits
from timing import best, best_in_r, best_process

import leastwise as lw

LEASTWISE = Path(sys.executable).with_name("leastwise")
ELEMENTS = Path(__file__).parent.parent / "examples" / "elements.csv"


def table(rows, columns, heavy_tails=False, seed=0):
    """Normal columns of mean 3, neighbours correlated 0.5, every fifth with coefficient 0.3."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(columns, rows))
    for j in range(1, columns):
        x[j] = 0.5 * x[j - 1] + 0.75**0.5 * x[j]
    x += 3
    noise = rng.standard_t(3, rows) if heavy_tails else rng.normal(size=rows)
    return pl.DataFrame(
        {f"x{j}": x[j] for j in range(columns)} | {"y": 0.3 * x[::5].sum(0) + noise}
    )


def with_factors(frame, **codes):
    rng = np.random.default_rng(1)
    for name, values in codes.items():
        levels = pl.Series([f"{name}{level:04}" for level in range(values.max() + 1)])
        effect = rng.normal(size=len(levels))[values]
        frame = frame.with_columns(
            levels.cast(pl.Enum(levels))[values].alias(name), pl.col("y") + effect
        )
    return frame


def arrays(frame):
    return frame.drop("y").to_numpy(order="c"), frame["y"].to_numpy()


def ours(frame, formula="y ~ .", **options):
    return best(lambda: lw.fit(formula, frame, **options).coefficients)


def small():
    import statsmodels.formula.api as smf

    frame, formula = table(100, 5), "y ~ x0 + x1 + x2 + x3 + x4"
    pandas = frame.to_pandas()

    def statsmodels():
        fit = smf.ols(formula, pandas).fit()
        return fit.params, fit.bse, fit.pvalues

    r = best_in_r(frame, f"coef(summary(lm({formula}, d)))", batch=200)
    yield "small: 100 × 5", ours(frame, formula), {"statsmodels": best(statsmodels), "R": r}
    again = best(lambda: lw.fit(formula, frame).coefficients, parse_again=False)
    yield "small, in a loop that repeats the formula", again, {"R": r}


def dense(label, rows, columns):
    import polars_ds
    import statsmodels.api as sm
    from sklearn.linear_model import LinearRegression

    frame = table(rows, columns)
    X, y = arrays(frame)
    expression = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)
    with_constant = sm.add_constant(X)
    plain = ours(frame)
    with threadpool_limits(1):  # on a narrow table, BLAS's threads can slow it
        serial = best(lambda: X.T @ X)
    others = {
        "bare X.T @ X": min(serial, best(lambda: X.T @ X)),
        "polars-ds": best(lambda: frame.select(expression)),
        "scikit-learn": best(lambda: LinearRegression().fit(X, y)),
        "statsmodels": best(lambda: sm.OLS(y, with_constant).fit().bse),
    }
    if label == "tall":
        others["R"] = best_in_r(frame, "summary(lm(y ~ ., d))")
    yield f"{label}: {rows:,} × {columns}", plain, others
    if label == "tall":
        yield "tall with HC3", ours(frame, errors="HC3"), {"our plain fit": plain}


def factors():
    import glum
    import pyfixest

    rng = np.random.default_rng(2)
    frame = with_factors(
        table(10**6, 10), g=rng.integers(0, 200, 10**6), h=rng.integers(0, 20, 10**6)
    )
    pandas = frame.to_pandas()
    predictors, numbers = pandas.drop(columns="y"), " + ".join(frame.columns[:10])
    model = glum.GeneralizedLinearRegressor(alpha=0, drop_first=True)
    others = {
        "glum": best(lambda: model.fit(predictors, pandas["y"])),
        "pyfixest": best(lambda: pyfixest.feols(f"y ~ {numbers} | g + h", pandas, vcov="iid")),
    }
    yield "factors: 1,000,000 × 10, 200 and 20 levels", ours(frame), others


def hard():
    rng, clean = np.random.default_rng(3), table(2 * 10**6, 20)
    years = clean.drop("x17", "x18", "x19").with_columns(year=rng.integers(1990, 2025, len(clean)))
    yield (
        "hard: tall with a raw cubic in years",
        ours(years, "y ~ . + year^2 + year^3"),
        {"our clean fit": ours(clean)},
    )
    inner, free = rng.integers(0, 1000, 10**6), rng.integers(0, 20, 10**6)
    nested, crossed = (with_factors(table(10**6, 10), h=h, g=inner) for h in (inner // 50, free))
    yield "hard: 1,000 levels nested in 20", ours(nested), {"our clean fit": ours(crossed)}


def cv():
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import KFold, cross_val_predict

    frame = table(500_000, 50)
    X, y = arrays(frame)
    theirs = best(lambda: cross_val_predict(LinearRegression(), X, y, cv=KFold(10, shuffle=True)))
    yield (
        "cv: 10 folds, 500,000 × 50",
        best(lambda: lw.cross_validate("y ~ .", frame).scores),
        {"scikit-learn": theirs},
    )


def subsets():
    for columns in (40, 50):
        frame = table(1000, columns)
        seconds = best(
            lambda frame=frame: lw.select("y ~ .", frame, method="exhaustive").candidates
        )
        if columns == 40:
            forty = seconds
            others = {
                "R leaps": best_in_r(
                    frame, "regsubsets(X, d$y, nvmax = 40, really.big = TRUE)", "leaps"
                )
            }
        else:
            others = {"our 40 columns": forty}
        yield f"subsets: 1,000 × {columns}", seconds, others


def lasso():
    from sklearn.linear_model import LassoCV

    frame = table(200_000, 100)
    X, y = arrays(frame)
    others = {
        "scikit-learn": best(lambda: LassoCV(cv=10).fit(X, y)),
        "R glmnet": best_in_r(frame, "cv.glmnet(X, d$y)", "glmnet"),
    }
    yield "lasso: path and 10 folds, 200,000 × 100", ours(frame, penalty="lasso"), others


def with_few_that_matter(frame, count):
    """Give the response `count` evenly spaced columns of coefficient 0.3, and no others."""
    X = arrays(frame)[0]
    signal = 0.3 * X[:, :: X.shape[1] // count].sum(axis=1)
    return frame.with_columns(y=signal + np.random.default_rng(4).normal(size=len(X)))


def wide_penalty(penalty, alpha):
    frame = with_few_that_matter(table(200, 2000), 20)
    others = {"R glmnet": best_in_r(frame, f"cv.glmnet(X, d$y, alpha = {alpha})", "glmnet")}
    yield f"wide {penalty}: path and 10 folds, 200 × 2,000", ours(frame, penalty=penalty), others


def square_lasso():
    from sklearn.linear_model import LassoCV

    frame = table(5000, 1000)
    X, y = arrays(frame)
    others = {"scikit-learn": best(lambda: LassoCV(cv=10).fit(X, y))}
    yield "square lasso: path and 10 folds, 5,000 × 1,000", ours(frame, penalty="lasso"), others


def search():
    import abess

    frame = with_few_that_matter(table(2000, 100), 10)
    X, y = arrays(frame)
    peer, choice = abess.LinearRegression(ic_type="bic"), lw.select("y ~ .", frame)
    theirs = best(lambda: peer.fit(X, y))
    terms = " + ".join(f"x{j}" for j in np.flatnonzero(peer.coef_))
    their_bic = lw.fit(f"y ~ {terms}", frame).statistics.bic
    seconds = best(lambda: lw.select("y ~ .", frame).best.coefficients)
    yield (
        f"search: 2,000 × 100 (BIC {choice.candidates['bic'].min():.1f})",
        seconds,
        {f"abess (BIC {their_bic:.1f})": theirs},
    )
    assessing = best(lambda: lw.select("y ~ .", frame).assess().scores)
    yield "search, and its assessment", assessing, {"our search": seconds}


def huber():
    import statsmodels.api as sm
    from sklearn.linear_model import HuberRegressor

    frame = table(500_000, 20, heavy_tails=True)
    X, y = arrays(frame)
    with_constant = sm.add_constant(X)
    others = {
        "R rlm": best_in_r(frame, "rlm(cbind(1, X), d$y)", "MASS"),
        "scikit-learn": best(lambda: HuberRegressor().fit(X, y)),
        "statsmodels": best(lambda: sm.RLM(y, with_constant).fit()),
    }
    yield "huber: 500,000 × 20", ours(frame, loss="huber"), others


def median():
    import statsmodels.api as sm

    frame = table(500_000, 20, heavy_tails=True)
    X, y = arrays(frame)
    with_constant = sm.add_constant(X)
    others = {
        "R quantreg pfn": best_in_r(
            frame, 'suppressWarnings(rq.fit(cbind(1, X), d$y, method = "pfn"))', "quantreg"
        ),
        "statsmodels": best(lambda: sm.QuantReg(y, with_constant).fit()),
    }
    yield "median: 500,000 × 20", ours(frame, loss="absolute"), others


PARSE = """import polars as pl, sys
pl.scan_csv(sys.argv[1]).select(pl.all().sum()).collect(engine='streaming')"""
POLARS_DS = """import polars as pl, polars_ds, sys
d = pl.read_csv(sys.argv[1])
d.select(polars_ds.lin_reg(*d.columns[:-1], target='y', add_bias=True))"""
STATSMODELS = """import pandas, statsmodels.formula.api as smf, sys
d = pandas.read_csv(sys.argv[1])
print(smf.ols(sys.argv[2], d).fit().summary())"""


def file(gigabytes):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        with path.open("wb") as stream:
            for part in range(5 * gigabytes):
                table(10**6, 20, seed=part).write_csv(
                    stream, include_header=not part, float_precision=7
                )
        formula = "y ~ " + " + ".join(f"x{j}" for j in range(20))
        scripts = {"Polars, only parsing": PARSE}
        if gigabytes == 1:
            scripts |= {"polars-ds": POLARS_DS, "pandas and statsmodels": STATSMODELS}
        runs = 3 if gigabytes == 1 else 2
        seconds, peak = best_process([LEASTWISE, "fit", formula, path], runs)
        others = {}
        for name, script in scripts.items():
            theirs, their_peak = best_process([sys.executable, "-c", script, path, formula], runs)
            others[f"{name} ({their_peak:,.0f} MB)"] = theirs
    yield f"file: {gigabytes} GB of CSV ({peak:,.0f} MB)", seconds, others


def start():
    formula = "K ~ MP + BP + X + r + I(r**2)"
    plain = best_process([LEASTWISE, "fit", formula, ELEMENTS], 7)[0]
    theirs = best_process([sys.executable, "-c", STATSMODELS, ELEMENTS, formula], 7)[0]
    yield "start: the elements, whole process", plain, {"statsmodels": theirs}
    with tempfile.TemporaryDirectory() as folder:
        command = [
            LEASTWISE,
            "report",
            ELEMENTS,
            "--target",
            "K",
            "--output",
            Path(folder, "K.html"),
        ]
        yield (
            "report: the elements, whole process",
            best_process(command, 5)[0],
            {"our plain fit": plain},
        )


def first_use():
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "select": ["select", "log(K) ~ . - Element + X^2", ELEMENTS],
            "report": ["report", ELEMENTS, "--target", "K", "--output", Path(folder, "K.html")],
        }
        for name, arguments in commands.items():
            runs = [
                ["env", f"NUMBA_CACHE_DIR={folder}/{name}-{run}", LEASTWISE, *arguments]
                for run in range(3)
            ]
            first = min(best_process(command, 1)[0] for command in runs)
            later = best_process(runs[0])[0]
            yield f"first use: {name} on the elements", first, {"our later run": later}


WORKLOADS = {
    "small": small,
    "tall": partial(dense, "tall", 2_000_000, 20),
    "wide": partial(dense, "wide", 100_000, 500),
    "factors": factors,
    "hard": hard,
    "cv": cv,
    "subsets": subsets,
    "lasso": lasso,
    "wide-lasso": partial(wide_penalty, "lasso", 1),
    "wide-ridge": partial(wide_penalty, "ridge", 0),
    "square-lasso": square_lasso,
    "search": search,
    "huber": huber,
    "median": median,
    "file": partial(file, 1),
    "file-10gb": partial(file, 10),
    "start": start,
    "first-use": first_use,
}
