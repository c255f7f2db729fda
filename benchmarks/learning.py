"""Set `learn` beside gradient boosting: uv run benchmarks/learning.py [FOLDER]

The folder holds NAME.csv.gz for each table in its jobs.json, which gives the target and the columns
to ignore. Both see the same 5 folds, or 2 of the 5 where there are over 5,000 rows.
"""

import json
import sys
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


WORKLOADS = {"learn": learn, "smooths": smooths}


def main(folder):
    print("| Table | Rows | RMSE | Boosting's | Ratio | Bias | 90% intervals cover |")
    print("|---|" + "--:|" * 6)
    ratios = []
    for name, frame, target, X in tables(folder):
        y, ours, theirs, covered = frame[target].to_numpy(), [], [], []
        for train, test in folds(len(y)):
            found = lw.learn(frame[train], target).predict(frame[test], "prediction", level=0.9)
            boosting = HistGradientBoostingRegressor(random_state=0).fit(X.iloc[train], y[train])
            ours.extend(found["prediction"].to_numpy() - y[test])
            theirs.extend(boosting.predict(X.iloc[test]) - y[test])
            covered.extend(
                (found["low"].to_numpy() <= y[test]) & (y[test] <= found["high"].to_numpy())
            )
        a, b = (np.sqrt(np.mean(np.square(errors))) for errors in (ours, theirs))
        ratios += [a / b] * (frame.width < frame.height)
        a_shown, b_shown = (f"{float(f'{rmse:.3g}'):,g}" for rmse in (a, b))
        shares = f"{np.mean(ours) / y.std():+.1%}", f"{np.mean(covered):.0%}"
        cells = name, f"{len(y):,}", a_shown, b_shown, f"{a / b:.2f}", *shares
        print("|", " | ".join(cells), "|", flush=True)
    print(f"\nGeometric mean where rows outnumber columns: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else TABLES)
