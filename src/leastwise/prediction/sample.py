"""Some training rows in memory, with what the fit makes of them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.frame.rows import Rows
from leastwise.frame.sample import by_chance
from leastwise.model.absent import Absent
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.folds import Folds
from leastwise.passes.runner import Runner
from leastwise.passes.scan import Scan
from leastwise.tables.frames import FrameTable

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 1000, 2**22
# Nearer to 1, a residual is mostly rounding, and says nothing of the scatter.
_MOST_LEVERAGE = 0.999


@dataclass(frozen=True)
class FittedSample:
    """Everything here is on the model's own scale."""

    model: Model
    rows: Rows
    offered: tuple[str, ...]
    """The columns on offer as predictors, whether or not the model took them."""
    scan: Scan
    folds: Indices
    """Each row's place among some held-out folds, or -1."""

    @classmethod
    def of(cls, model: Model, offered: Scan, dealt: Folds | None = None) -> "FittedSample":
        scan = model.own_rows(offered)
        most = np.clip(_MOST_CELLS // len(scan.table.kinds), _FEWEST_ROWS, _MOST_ROWS)
        count = model.n if scan.table.held is None else min(model.n, scan.table.held.height)
        drawn = scan
        if scan.repeated is not None and scan.table.held is None and dealt is None and count > most:
            share = model.n / scan.table.count()  # the others are dropped
            drawn, count = replace(scan, table=scan.repeated.sampled(int(most / share))), most
        frames, folds = drawn.reduce(partial(_drawn, most / count, dealt), placed=True)
        frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)
        rows = scan.row_filter(Rows.of_frame(frame).batch)
        return cls(model, rows, _on_offer(model, offered), scan, np.concatenate(folds))

    def as_scan(self) -> Scan:
        return replace(self.scan, table=FrameTable(self.rows.frame()), runner=Runner())

    @cached_property
    def actual(self) -> Floats:
        return self.model.recipe.response(self.rows)

    @cached_property
    def fitted(self) -> Floats:
        return self.model.estimate.predictor.predictions(self.rows)

    @cached_property
    def leverages(self) -> Floats:
        """They are 0 for a fit that has none."""
        estimate, leverages = self.model.estimate, np.zeros(len(self.rows))
        if not isinstance(estimate.basis, Absent):
            whitening = Whitening.of(estimate.coefficients)
            columns = whitening.columns(self.rows)
            for run in whitening.runs(columns):
                leverages[run.rows] = run.leverages
            if not isinstance(estimate.row_model, Absent):
                leverages += self.rows.weights_or_ones * estimate.row_model.lent_leverages(columns)
        if estimate.random is not None:
            leverages += self.rows.weights_or_ones * estimate.random.leverages(
                estimate.recipe, self.rows
            )
        return leverages

    @cached_property
    def one_minus_leverage(self) -> Floats:
        """The share of a row's variance that its residual keeps."""
        return np.where(self.leverages < _MOST_LEVERAGE, 1 - self.leverages, np.nan)

    @cached_property
    def standardised(self) -> Floats:
        """The residuals, made to vary as a row of weight 1 does; NaN for a pinned row."""
        return np.asarray(
            self.rows.weighted(self.actual - self.fitted) / np.sqrt(self.one_minus_leverage)
        )


def _drawn(
    share: float, dealt: Folds | None, rows: Rows
) -> tuple[list[pl.DataFrame], list[Indices]]:
    rows = rows.take(by_chance(rows, share)) if share < 1 else rows
    if dealt is None:
        return [rows.frame()], [np.full(len(rows), -1)]
    return [rows.frame()], [dealt.places_of(rows)]


def _on_offer(model: Model, offered: Scan) -> tuple[str, ...]:
    if not model.description.is_learnt:
        return tuple(offered.recipe.formula.predictors)
    # No formula named them. The filter requires the target, and any weights, groups and time.
    others = (name for name in offered.table.kinds if name not in offered.row_filter.required)
    return tuple(dict.fromkeys([*model.recipe.formula.predictors, *others]))
