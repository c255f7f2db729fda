"""What the end of each training series says of the rows that come after it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.frame.rows import Rows
from leastwise.frame.time.timeline import Timeline
from leastwise.tables.source import Kind, Source


@dataclass(frozen=True)
class Outlook:
    """By itself it changes no prediction. Rows that do not tell their time gain nothing from it."""

    timeline: Timeline

    def columns_in(self, source: Source) -> dict[str, Kind]:
        """Return those that it would read from some new rows."""
        return self.timeline.kinds if self.timeline.is_in(source) else {}

    def carried(self, rows: Rows) -> tuple[Floats | float, Floats | None]:
        """Return what to add to each prediction, and what to take from its coordinates."""
        return 0.0, None

    def variance_factors(self, rows: Rows) -> Floats | float:
        """Return how many times the usual scatter's variance each row has."""
        return 1.0


@dataclass(frozen=True)
class LastResiduals(Outlook):
    """Under autoregressive errors, a share ρ^h of a series' last residual is left after h steps."""

    autocorrelation: float
    last: Floats
    """A column for each series: its last row's residual, and then that row's coordinates."""
    weights: str | None = None
    last_weights: Floats | None = None

    def columns_in(self, source: Source) -> dict[str, Kind]:
        weights = [name for name in [self.weights] if name and source.match(name) is not None]
        return super().columns_in(source) | dict.fromkeys(weights, Kind.NUMBER)

    def carried(self, rows: Rows) -> tuple[Floats, Floats]:
        series, shares = self._shares(rows)
        if self.last_weights is not None and self.weights in rows.batch.frame.columns:
            # It is the weighted residuals that follow each other.
            own = rows.raw_numbers(str(self.weights))
            shares = shares * np.sqrt(self.last_weights[series] / np.where(own > 0, own, np.inf))
        values = self.last[:, series] * shares
        return values[0], values[1:]

    def variance_factors(self, rows: Rows) -> Floats:
        return 1 - self._shares(rows)[1] ** 2

    def _shares(self, rows: Rows) -> tuple[Any, Floats]:
        series, steps = self._ahead(rows)
        return series, np.where(steps > 0, self.autocorrelation ** np.fmax(steps, 1), 0.0)

    def _ahead(self, rows: Rows) -> tuple[Any, Floats]:
        """Return each row's series, and its steps past the end: NaN for a new series or a gap."""
        if not set(self.timeline.names) <= set(rows.batch.frame.columns):
            return np.zeros(len(rows), np.intp), np.full(len(rows), np.nan)
        places = self.timeline.places(rows)
        known = places.series < len(self.timeline)
        return np.where(known, places.series, 0), np.where(known, places.steps, np.nan)


@dataclass(frozen=True)
class GrowingMisses(Outlook):
    """How far a forecaster misses, on the model's scale: its series' size times a growth."""

    horizons: Floats
    growth: Floats
    """At each of those steps ahead."""
    sizes: Floats
    """Of each series."""
    shape: Floats | None
    """Evenly spaced quantiles of a miss's absolute value, over its size and growth.

    Without them, the rows' scatter is learnt from held-out rows, and the growth multiplies that.
    """

    def variance_factors(self, rows: Rows) -> Floats:
        """A new series has the usual size. The past is as sure as the next step."""
        places, usual = self.timeline.places(rows), np.median(self.sizes)
        sizes = np.append(self.sizes, usual)[places.series.clip(-1, len(self.sizes))]
        steps = np.log(np.fmax(places.steps, 1))
        return np.asarray(
            (np.exp(np.interp(steps, np.log(self.horizons), np.log(self.growth))) * sizes) ** 2
        )

    def columns_in(self, source: Source) -> dict[str, Kind]:
        return self.timeline.kinds
