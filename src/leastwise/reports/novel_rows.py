"""Signs in the training rows that new rows will differ from them."""

from collections.abc import Iterator

import numpy as np

from leastwise.arrays import Mask
from leastwise.design.repairs import gaps_in
from leastwise.display.wording import joined, percent
from leastwise.prediction.blind_spots import BlindSpots, Cause, Key
from leastwise.prediction.novelty import MATTERS, Novelty
from leastwise.reports.row_sample import RowSample

_LATEST = 0.1  # of the rows


def on_latest_rows(sample: RowSample, time: str) -> Iterator[str]:
    """The next rows are likely to be like the latest ones."""
    times, recipe = sample.numbers(time), sample.model.estimate.predictor.recipe
    late = times >= np.quantile(times, 1 - _LATEST, method="higher")
    if late.all():
        return
    marks: dict[Key, Mask] = {}
    expected: dict[Key, float] = {}
    for name in (name for name in recipe.formula.predictors if name != time):
        gaps = gaps_in(sample.rows, name)
        marks[name, Cause.GAP], expected[name, Cause.GAP] = gaps[late], gaps[~late].mean()
        if name in recipe.level_columns:
            codes = sample.levels(name)[0]
            counts = np.bincount(codes[~late], minlength=codes.max() + 1)
            marks[name, Cause.LEVEL] = ((counts[codes] == 0) & ~gaps)[late]
            expected[name, Cause.LEVEL] = np.count_nonzero(counts == 1) / counts.sum()
        elif name in recipe.ranged_columns:
            earlier, latest = sample.numbers(name)[~late], sample.numbers(name)[late]
            low, high = np.fmin.reduce(earlier), np.fmax.reduce(earlier)
            marks[name, Cause.OUTSIDE] = (latest < low) | (latest > high)
    novelty = Novelty.of(marks, int(late.sum()))
    for difference in novelty.differences(expected, int((~late).sum())):
        yield (
            f"Unlike the earlier rows, many of the latest {difference}. If that goes on, "
            "predictions will be less sure."
        )


def on_rare_levels(blind_spots: BlindSpots) -> Iterator[str]:
    common = [
        f"{spot.column} ({percent(spot.share)})"
        for spot in blind_spots.spots
        if spot.cause is not Cause.GAP and spot.share >= MATTERS
    ]
    if common:
        yield (
            f"Many new rows will have a level of {joined(common)} that the model does not know. "
            "Their predictions are less sure."
        )
