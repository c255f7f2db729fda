"""What rows and columns cost: uv run benchmarks/scale.py"""

import pickle
import tempfile
from pathlib import Path

from timing import best_process
from workloads import LEASTWISE, ours, table

import leastwise as lw

CELLS = 4 * 10**7
SHAPES = [(CELLS // columns, columns) for columns in (5, 20, 100, 500, 2000)]
COMMANDS = {
    "fit": ["fit"],
    "fit with HC3": ["fit", "--errors", "HC3"],
    "cv": ["cv"],
    "select and assess": ["select"],
    "fit with Huber's loss": ["fit", "--loss", "huber"],
}


def by_columns():
    print("| Columns | Rows | Per row | Per cell | Moments |\n|--:|--:|--:|--:|--:|")
    for rows, columns in SHAPES:
        frame = table(rows, columns)
        nanoseconds = ours(frame) / rows * 1e9
        size = len(pickle.dumps(lw.fit("y ~ .", frame)._model.estimate.moments))
        cost = f"{nanoseconds:,.0f} ns | {nanoseconds / columns:.1f} ns"
        print(f"| {columns:,} | {rows:,} | {cost} | {size / 1000:,.1f} kB |", flush=True)


def by_rows():
    print("\n| Command | 5,000,000 rows | 25,000,000 rows |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"part-{part}.parquet") for part in range(25)]
        for part, path in enumerate(paths):
            table(10**6, 20, seed=part).write_parquet(path)
        for name, (command, *flags) in COMMANDS.items():
            runs = [
                best_process([LEASTWISE, command, "y ~ .", *paths[:parts], *flags], 2)
                for parts in (5, 25)
            ]
            cells = " | ".join(f"{seconds:.1f} s, {peak:,.0f} MB" for seconds, peak in runs)
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    by_columns()
    by_rows()
