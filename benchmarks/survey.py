"""Time every public call, to find the slow ones: uv run benchmarks/survey.py [PART...]

The parts are methods, doors, commands and growth. No peer runs. Each figure is in milliseconds.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw

SIZES = (300, 300_000)
PLAIN = "y ~ x0 + x1 + x2 + kind"


def shops(rows, columns=4, levels=40, series=10, seed=7):
    """Sales in some shops and regions over time, with skewed columns and a curve."""
    rng = np.random.default_rng(seed)
    x = rng.gamma(4, size=(columns, rows))
    shop, kind = rng.integers(0, levels, rows), rng.integers(0, 4, rows)
    day, region = np.divmod(np.arange(rows), series)
    z = x[0] + rng.normal(size=rows)
    signal = x[0] / 2 + np.sin(x[1]) + kind / 3 + rng.normal(size=levels)[shop] + np.sin(day / 9)
    return pl.DataFrame(
        {f"x{j}": column for j, column in enumerate(x)}
        | {
            "z": z,
            "kind": np.array(["a", "b", "c", "d"])[kind],
            "shop": np.char.add("s", shop.astype(str)),
            "region": np.char.add("r", region.astype(str)),
            "day": np.datetime64("1950-01-01") + day,
            "y": 20 + signal + rng.standard_t(6, rows),
        }
    )


DATED = {"time": "day", "series": "region"}
FITS = {
    "plain": partial(lw.fit, PLAIN),
    "HC3": partial(lw.fit, PLAIN, errors="HC3"),
    "cluster": partial(lw.fit, PLAIN, cluster="shop"),
    "HAC": partial(lw.fit, PLAIN, errors="HAC", **DATED),
    "ar": partial(lw.fit, PLAIN, ar=1, **DATED),
    "lag": partial(lw.fit, "y ~ x0 + kind + lag(y)", **DATED),
    "absorbed": partial(lw.fit, f"{PLAIN} | shop"),
    "instruments": partial(lw.fit, "y ~ x1 + kind | x0 ~ z"),
    "mixed": partial(lw.fit, f"{PLAIN} + (x0 | shop)"),
    "smooth": partial(lw.fit, "y ~ s(x0) + s(x1) + kind + s(shop)"),
    "huber": partial(lw.fit, PLAIN, loss="huber"),
    "mm": partial(lw.fit, PLAIN, loss="mm"),
    "median": partial(lw.fit, PLAIN, loss="absolute"),
    "lasso": partial(lw.fit, PLAIN, penalty="lasso"),
    "components": partial(lw.fit, PLAIN, components="best"),
    "constrained": partial(lw.fit, PLAIN, constraints="x0 >= 0.6"),
    "selected": lambda data: lw.select(PLAIN, data).best,
    "learnt": lambda data: lw.learn(data, "y", ignore=["day", "region", "z"]),
    "forecaster": lambda data: lw.learn(
        data, "y", ignore=["x0", "x1", "x2", "x3", "z", "kind", "shop"], **DATED
    ),
}


def methods_on(data, folder):
    one = data.row(0, named=True)
    named = (
        "standardized fitted importance tables equation anova influence vif correlations check "
        "assumptions lack_of_fit boxcox assess absorbed variances random_effects first_stage path "
        "curve to_latex plot"
    )
    return {name: lambda fit, name=name: getattr(fit, name)() for name in named.split()} | {
        "print": str,
        "statistics": lambda fit: fit.statistics,
        "predict": lambda fit: fit.predict(data),
        "one row": lambda fit: fit.predict(one),
        "interval": lambda fit: fit.predict(data, "prediction"),
        "forecast": lambda fit: fit.forecast(5),
        "score": lambda fit: fit.score(data),
        "contributions": lambda fit: fit.contributions(data),
        "invert": lambda fit: fit.invert(
            22.0, "x0", {k: one[k] for k in one if k not in ("x0", "y")}
        ),
        "estimate": lambda fit: fit.estimate("x0 / x1"),
        "test": lambda fit: fit.test(terms="kind"),
        "effects": lambda fit: fit.effects("x0"),
        "contrasts": lambda fit: fit.contrasts("kind"),
        "slopes": lambda fit: fit.slopes("x0"),
        "bootstrap 20": lambda fit: fit.bootstrap(20).coefficients,
        "save": lambda fit: fit.save(folder / "m.json"),
        "load": lambda fit: lw.load(folder / "m.json"),
        "export py": lambda fit: fit.export(folder / "m.py"),
        "export sql": lambda fit: fit.export(folder / "m.sql"),
        "export xlsx": lambda fit: fit.export(folder / "m.xlsx"),
        "report": lambda fit: fit.report(folder / "m.html"),
    }


def timed(call, *arguments):
    """Return the milliseconds of one call, or None if it is refused."""
    start = time.perf_counter()
    try:
        call(*arguments)
    except lw.LeastwiseError:
        return None
    return 1000 * (time.perf_counter() - start)


def warm(call, *arguments):
    first = timed(call, *arguments)
    return first if first is None or first > 3000 else min(first, timed(call, *arguments))


def show(label, times):
    cells = (f"{name} {ms:.{int(ms < 10)}f}" for name, ms in times.items() if ms is not None)
    print(f"{label}: {', '.join(cells)}", flush=True)


def methods(folder):
    """Each method of each kind of fit. A fit keeps what it learns, so earlier calls spare later."""
    for rows in (SIZES[0], *SIZES):  # the first round loads the modules
        data = shops(rows)
        for kind, make in FITS.items():
            times, fit = {"fit": warm(make, data)}, make(data)
            times |= {name: timed(call, fit) for name, call in methods_on(data, folder).items()}
            show(f"{kind}, {rows:,} rows", times)


def doors(folder):
    """Each call that takes data, from each kind of table."""
    for rows in SIZES:
        frame = shops(rows)
        frame.write_csv(folder / "d.csv")
        frame.write_parquet(folder / "d.parquet")
        tables = {
            "Polars": frame,
            "pandas": frame.to_pandas(),
            "NumPy": {column.name: column.to_numpy() for column in frame},
            "CSV": folder / "d.csv",
            "Parquet": folder / "d.parquet",
        }
        fit, learnt = FITS["plain"](frame), FITS["learnt"](frame)
        calls = FITS | {
            "fit_by": lambda data: lw.fit_by("y ~ x0 + x1", data, "region").coefficients,
            "fit_each": lambda data: lw.fit_each(["y", "z"], "~ x0 + kind", data).coefficients,
            "fit_rolling": lambda data: lw.fit_rolling("y ~ x0", data, 20, **DATED).coefficients,
            "cross_validate": lambda data: lw.cross_validate(PLAIN, data).scores,
            "split": lambda data: lw.split(data)[1].collect(),
            "fit and check": lambda data: lw.fit(PLAIN, data).check(),
            "fit and print": lambda data: str(lw.fit(PLAIN, data)),
            "predict": fit.predict,
            "learnt predict": learnt.predict,
            "score": fit.score,
            "contributions": learnt.contributions,
            "write_predictions": lambda data, fit=fit: fit.write_predictions(
                data, folder / "o.csv"
            ),
            "report": lambda data: lw.report(data, target="y", output=folder / "r.html"),
        }
        for name, call in calls.items():
            show(f"{name}, {rows:,} rows", {door: warm(call, one) for door, one in tables.items()})


def commands(folder):
    """Each command as a whole process."""
    lines = {
        "fit": ["fit", PLAIN, "{}", "--save", "f.json"],
        "learn": ["learn", "{}", "--target", "y", "--save", "m.json"],
        "predict": ["predict", "m.json", "{}", "--output", "p.csv"],
        "invert": ["invert", "f.json", "{}", "--variable", "x0", "--output", "p.csv"],
        "export": ["export", "m.json", "--output", "m.sql"],
        "cv": ["cv", PLAIN, "{}"],
        "select": ["select", PLAIN, "{}"],
        "report": ["report", "{}", "--target", "y", "--output", "r.html"],
    }
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    program = Path(sys.executable).with_name("leastwise")
    for rows in SIZES:
        frame = shops(rows).drop("day", "region")
        frame.write_csv(folder / "d.csv")
        frame.write_parquet(folder / "d.parquet")
        for path in ("d.csv", "d.parquet"):
            filled = {name: [part.format(path) for part in line] for name, line in lines.items()}
            times = {name: warm(run, [program, *line]) for name, line in filled.items()}
            show(f"{path}, {rows:,} rows", times)


def growth(folder):
    """Fit, print, predict and save; and again with ten times as much of one thing."""
    base = {"rows": 30_000, "columns": 10, "levels": 40, "series": 10}
    numbers = ". - z - shop - region - day"
    fits = {
        kind: partial(lw.fit, f"y ~ {numbers} + shop", **make.keywords)
        for kind, make in FITS.items()
        if getattr(make, "args", None) == (PLAIN,)
    } | {
        "absorbed": partial(lw.fit, f"y ~ {numbers} | shop"),
        "instruments": partial(lw.fit, f"y ~ {numbers} | shop | x0 ~ z"),
        "mixed": partial(lw.fit, f"y ~ {numbers} + (x0 | shop)"),
        "smooth": lambda data: lw.fit(
            "y ~ s(shop) + " + " + ".join(f"s({c})" for c in data.columns if c[0] == "x"), data
        ),
        "selected": lambda data: lw.select(f"y ~ {numbers} + shop", data).best,
        "learnt": FITS["learnt"],
        "forecaster": lambda data: lw.learn(data, "y", **DATED),
    }
    for kind, make in fits.items():
        for grown in (None, *base):
            data = shops(
                **{name: size * (10 if name == grown else 1) for name, size in base.items()}
            )
            if (first := timed(make, data)) is None:
                continue
            fit, calls = make(data), methods_on(data, folder)
            after = ("print", "predict", "interval", "effects", "check", "save", "export sql")
            times = {"fit": first} | {name: timed(calls[name], fit) for name in after}
            show(f"{kind}, {f'10 × {grown}' if grown else 'base'}", times)


PARTS = {part.__name__: part for part in (methods, doors, commands, growth)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(name))
