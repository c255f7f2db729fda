"""Set `learn` beside gradient boosting: uv run --group benchmarks benchmarks/learning.py [FOLDER]

The folder holds NAME.csv.gz for each table in its jobs.json, which gives the target and the columns
to ignore. All see the same 5 folds, or 2 of the 5 where there are over 5,000 rows.
"""

import json
import runpy
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from timing import best, best_in_r

import leastwise as lw

TABLES = Path(__file__).parents[2] / "shared" / "reference" / "prediction"


def tables(folder):
    """Yield each table's name, its rows, its target, and its predictors as boosting takes them."""
    for name, job in json.loads((folder / "jobs.json").read_text()).items():
        path = folder / f"{name}.csv.gz"
        frame = pl.read_csv(path, null_values=["", "NA"], infer_schema_length=None)
        frame = frame.drop(job["ignore"])
        X = frame.drop(job["target"])
        X = X.with_columns(commonest(column) for column in X if column.dtype == pl.String)
        yield name, frame, job["target"], X.to_pandas()


def commonest(text):
    """Boosting takes at most 255 levels, so the rarer ones become gaps."""
    levels = text.value_counts(name="rows").sort("rows", text.name, descending=True).to_series()
    return text.set(~text.is_in(levels.head(250).implode()), None).cast(pl.Categorical)


def folds(rows):
    return list(KFold(5, shuffle=True, random_state=0).split(range(rows)))[
        : 2 if rows > 5000 else 5
    ]


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def learn():
    if not TABLES.exists():
        return
    times = []
    for _, frame, target, X in tables(TABLES):
        if frame.width < frame.height:
            boosting, y = HistGradientBoostingRegressor(), frame[target].to_numpy()
            calls = (lambda: lw.learn(frame, target), lambda: boosting.fit(X, y))  # noqa: B023
            times.append([best(call) for call in calls])
    ours, theirs = map(geometric_mean, np.transpose(times))
    yield f"learn: {len(times)} real tables, geometric mean", ours, {"gradient boosting": theirs}


def smooths():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(5, 1_000_000))
    y = sum(np.sin((2 + j) * x[j]) for j in range(5)) + rng.normal(size=x.shape[1])
    frame = pl.DataFrame({f"x{j}": x[j] for j in range(5)} | {"y": y})
    formula = "y ~ " + " + ".join(f"s(x{j})" for j in range(5))
    ours = best(lambda: lw.fit(formula, frame).coefficients)
    bam = best_in_r(frame, f"bam({formula}, data = d, discrete = TRUE)", "mgcv")
    yield "smooths: 1,000,000 × 5", ours, {"mgcv's bam": bam}


def learnt_row():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (20, 5000))
    y = np.sin(x).sum(axis=0) + (x[:6] * x[6:12]).sum(axis=0) / 2 + rng.normal(size=5000) / 2
    frame = pl.DataFrame({f"x{j}": x[j] for j in range(20)})
    model, boosting = lw.learn(frame.with_columns(y=y), "y"), HistGradientBoostingRegressor()
    row, array = frame.row(0, named=True), x.T[:1].copy()
    theirs = best(partial(boosting.fit(x.T, y).predict, array))
    yield "learnt row: 20 columns", best(lambda: model.predict(row)), {"gradient boosting": theirs}


def exported_row():
    """Boosting is given the codes of the levels in an array, which is its quickest way."""
    if not TABLES.exists():
        return
    [(_, frame, target, X)] = (one for one in tables(TABLES) if one[0] == "ames")
    levels = [X[name].dtype == "category" for name in X]
    X = X.apply(lambda one: one.cat.codes.replace(-1, np.nan) if one.dtype == "category" else one)
    boosting = HistGradientBoostingRegressor(categorical_features=levels)
    theirs = best(partial(boosting.fit(X.to_numpy(), frame[target]).predict, X[:1].to_numpy()))
    with tempfile.TemporaryDirectory() as folder:
        predict = runpy.run_path(lw.learn(frame, target).export(Path(folder, "ames.py")))["predict"]
    ours = best(partial(predict, frame.row(0, named=True)))
    yield "exported row: Ames, in Python", ours, {"gradient boosting": theirs}


WORKLOADS = {"learn": learn, "smooths": smooths}
WORKLOADS |= {"learnt-row": learnt_row, "exported-row": exported_row}


def by_boosting(X, y):
    model = HistGradientBoostingRegressor(random_state=0).fit(X, y)
    return model.predict


def by_catboost(X, y):
    from catboost import CatBoostRegressor

    text = [name for name in X if X[name].dtype == "category"]

    def labelled(rows):
        return rows.assign(**{name: rows[name].cat.codes for name in text})

    model = CatBoostRegressor(verbose=False, allow_writing_files=False, cat_features=text)
    model.fit(labelled(X), y)
    return lambda rows: model.predict(labelled(rows))


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def scored(frame, target, X, all_labels):
    """Return each contender's RMSE and seconds for a fit; and our bias and coverage."""
    y, errors, seconds, covered = frame[target].to_numpy(), [[], [], []], np.zeros(3), []
    for train, test in (dealt := folds(len(y))):
        ours, taken = timed(lw.learn, frame[train], target)
        found = ours.predict(frame[test], "prediction", level=0.9)
        errors[0].extend(found["prediction"].to_numpy() - y[test])
        covered.extend(pl.Series(y[test]).is_between(found["low"], found["high"]))
        seconds[0] += taken
        for place, (peer, rows) in enumerate([(by_boosting, X), (by_catboost, all_labels)], 1):
            predict, taken = timed(peer, rows.iloc[train], y[train])
            errors[place].extend(predict(rows.iloc[test]) - y[test])
            seconds[place] += taken
    rmses = np.sqrt(np.mean(np.square(errors), axis=1))
    return rmses, seconds / len(dealt), np.mean(errors[0]) / y.std(), np.mean(covered)


def main(folder):
    print(
        "| Table | Rows | RMSE | Over boosting's | Over CatBoost's | Bias | 90% intervals cover |"
    )
    print("|---|" + "--:|" * 6)
    errors, times = [], []
    for name, frame, target, X in tables(folder):
        if not errors:
            lw.learn(frame, target)  # for its imports
        all_labels = frame.drop(target).cast({pl.String: pl.Categorical}).to_pandas()
        rmses, seconds, bias, covered = scored(frame, target, X, all_labels)
        if frame.width < frame.height:
            errors.append(rmses[0] / rmses[1:])
            times.append(seconds)
        ratios = (f"{ratio:.2f}" for ratio in rmses[0] / rmses[1:])
        shown = f"{float(f'{rmses[0]:.3g}'):,g}", *ratios, f"{bias:+.1%}", f"{covered:.0%}"
        print("|", " | ".join([name, f"{frame.height:,}", *shown]), "|", flush=True)
    print("\nWhere rows outnumber columns, over boosting's and over CatBoost's:")
    errors, times = np.array(errors), np.array(times)
    for title, ratios in {"error": errors, "time": times[:, :1] / times[:, 1:]}.items():
        print(title, *(f"{geometric_mean(one):.3f}" for one in ratios.T), "(geometric means)")
    print("time", *(f"{one:.3f}" for one in times[:, 0].sum() / times[:, 1:].sum(0)), "(in all)")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else TABLES)
