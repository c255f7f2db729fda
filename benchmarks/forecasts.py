"""Set `learn(time=)` beside the naive rule: uv run benchmarks/forecasts.py [FOLDER]

The folder holds NAME.csv.gz for each table in its jobs.json, which gives the steps in a season and
the steps to forecast. A table has `date`, `y`, and `unit` if there are several series. Each of the
last three horizons is forecast from all that comes before it.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw

TABLES = Path(__file__).parents[2] / "shared" / "reference" / "forecasting"


def naive(old, new, season):
    """Repeat the last season that was seen, or else a series' last value."""
    keys, phase = [name for name in ["unit"] if name in old.columns], pl.col("step") % season
    old = old.sort("step").with_columns(phase=phase, one=1)
    new = new.with_columns(phase=phase, one=1)
    for name, by in {"seasonal": [*keys, "phase"], "last": [*keys, "one"]}.items():
        seen = old.group_by(by).agg(pl.col("y").last().alias(name))
        new = new.join(seen, on=by, how="left", maintain_order="left")
    return new.select(pl.coalesce("seasonal", "last", old["y"].mean())).to_series()


def scores(table, season, horizon):
    """Return our RMSE over the naive rule's, and the coverage of 90% intervals."""
    table = table.drop_nulls("y").with_columns(step=pl.col("date").rank("dense").cast(pl.Int64))
    rows = []
    for origin in table["step"].max() - horizon * np.arange(1, 4):
        old = table.filter(pl.col("step") <= origin)
        new = table.filter(pl.col("step").is_between(origin + 1, origin + horizon))
        model = lw.learn(old.drop("step"), "y", time="date", horizon=horizon)
        found, y = model.predict(new, "prediction", 0.9), new["y"]
        inside = (found["low"] <= y) & (y <= found["high"])
        rows.append([y - found["prediction"], y - naive(old, new, season), inside])
    own, theirs, inside = np.hstack([np.array(one, np.float64) for one in rows])
    return np.sqrt(own @ own / (theirs @ theirs)), inside.mean()


def main(folder=TABLES):
    folder, found = Path(folder), []
    print("| Table | Steps ahead | RMSE over the naive rule's | 90% intervals cover |")
    print("|---|--:|--:|--:|")
    for name, job in json.loads((folder / "jobs.json").read_text()).items():
        table = pl.read_csv(
            folder / f"{name}.csv.gz", try_parse_dates=True, infer_schema_length=None
        )
        found.append(scores(table, job["season"], job["horizon"]))
        print(
            f"| {name} | {job['horizon']} | {found[-1][0]:.2f} | {found[-1][1]:.0%} |", flush=True
        )
    ratios, shares = np.transpose(found)
    print(f"| all | | {np.exp(np.log(ratios).mean()):.2f} | {shares.mean():.0%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
