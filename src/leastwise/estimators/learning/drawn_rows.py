"""The rows that a search works on: all of them, or a sample of a long table."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.bounds import Limits
from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample
from leastwise.passes.folds import USUAL_FOLDS, FoldMaker, Stream
from leastwise.passes.runner import Runner
from leastwise.passes.training import TrainingSet
from leastwise.tables.frames import FrameTable

_FEW_COPIES, _MANY_COPIES, _LATEST = 0.01, 1 / 3, 0.2  # shares of the rows
_JUDGED_ROWS = 4000


@dataclass(frozen=True)
class DrawnRows:
    training: TrainingSet
    rows: Rows
    target: Floats
    total: int
    """How many they were drawn from."""
    seen: Limits
    """The target's range in all of those."""

    @classmethod
    def of(cls, training: TrainingSet, target: str) -> "DrawnRows":
        most = constants.MOST_SAMPLED_CELLS // len(training.whole.table.kinds)
        most = int(np.clip(most, constants.FEWEST_ROWS, constants.MOST_ROWS))
        sample, extremes = training.first_pass(partial(_draw, target, most, training.rule.seed))
        rows = sample.rows(training.whole.row_filter)
        return cls(
            training, rows, rows.numbers(target), sample.total, (min(extremes), max(extremes))
        )

    @property
    def is_sample(self) -> bool:
        return len(self.rows) < self.total

    @property
    def seed(self) -> int:
        return self.training.rule.seed

    @cached_property
    def weights(self) -> Floats:
        return np.asarray(self.rows.weights_or_ones / self.rows.weights_or_ones.mean())

    def folds(self, most: int) -> Indices:
        """Keep each group, each period of time, or a row's copies, in one fold."""
        maker = FoldMaker(FrameTable(self.rows.batch.frame), Runner(), self.training.rule)
        return maker.deal(min(most, maker.usual_count()), Stream.INNER)(self.rows.batch)

    @cached_property
    def ties(self) -> Indices | None:
        """Folds; or None if each row stands alone, so that leaving out one is a fair test.

        With a time, the first holds the latest rows, and the second all the others.
        """
        if self.training.rule.time is not None:
            periods = self.folds(USUAL_FOLDS)
            return (periods < np.quantile(periods, 1 - _LATEST, method="lower")).astype(np.intp)
        alone = self.training.rule.groups is None and self._copies < _FEW_COPIES
        return None if alone else self.folds(USUAL_FOLDS)

    @property
    def clusters(self) -> Indices | None:
        """The `ties`, if they are of groups or copies."""
        return self.ties if self.training.rule.time is None else None

    @cached_property
    def judged(self) -> Mask:
        """Enough whole folds of the `ties` to judge by."""
        if self.ties is None:
            return np.ones(len(self.rows), np.bool_)
        enough = 0 if self.training.rule.time else _JUDGED_ROWS
        return self.ties <= np.searchsorted(np.bincount(self.ties).cumsum(), enough)

    @property
    def is_clustered(self) -> bool:
        """Whether even curves and pairs could gain by reciting a row's group or its copies."""
        rule = self.training.rule
        return rule.time is None and (rule.groups is not None or self._copies > _MANY_COPIES)

    @cached_property
    def _copies(self) -> float:
        """The share of the rows that repeat an earlier one."""
        names = enumerate(self.training.rule.copies)
        columns = {str(place): self.rows.series(name) for place, name in names}
        return 1 - pl.DataFrame(columns).n_unique() / len(self.rows) if columns else 0.0


def _draw(target: str, most: int, seed: int, rows: Rows) -> tuple[Sample, list[float]]:
    values = rows.numbers(target)
    return Sample.of(most, seed, rows), [float(values.min()), float(values.max())]
