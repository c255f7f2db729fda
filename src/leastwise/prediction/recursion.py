"""Predictions that feed each other, where a model looks back at its own response.

Past a series' last known response, each prediction stands in for it in the rows that follow.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.lags import Lags, own_lag
from leastwise.design.response import Transform
from leastwise.formula.functions import DIFF, settings
from leastwise.formula.syntax import Lagged, unwrapped
from leastwise.formula.terms import Formula
from leastwise.frame.rows import Rows, as_numbers
from leastwise.frame.time.timeline import Places
from leastwise.model.outlook import Outlook
from leastwise.model.predictor import Predictor
from leastwise.tables.attached import Attached
from leastwise.tables.frames import gathered
from leastwise.tables.source import Batch, Source

# Columns of factors on a row's variances, as earlier rows' errors pass into its prediction.
SCATTER_GROWTH, MEAN_GROWTH = GROWTHS = "(growth of the scatter)", "(growth of the mean's error)"


@dataclass(frozen=True)
class Feedback:
    """The way from a prediction to the column that it is of."""

    transform: Transform
    differenced: int = 0
    """Over so many steps, if the response is a `diff`."""

    @classmethod
    def of(cls, formula: Formula, outlook: Outlook | None) -> "Feedback | None":
        """There is none under `ar=1`, whose errors would feed back too."""
        response, steps = unwrapped(formula.response), 0
        if isinstance(response, Lagged) and response.call.function == DIFF:
            steps, response = settings(response.call)["steps"], response.call.arguments[0]
        transform = Transform.of(response)
        return None if transform is None or outlook is not None else cls(transform, steps)


def looking_ahead(predictor: Predictor, outlook: Outlook | None, source: Source) -> Source:
    """Return the data with their lags, those of an unknown response included."""
    lags, formula = predictor.recipe.lags, predictor.recipe.formula
    feedback = None if lags is None else Feedback.of(formula, outlook)
    if lags is None or feedback is None or lags.are_in(source):
        return source
    column = feedback.transform.column
    if column not in lags.kinds or own_lag(formula, column) == np.inf:
        return source
    recursion = _Recursion.of(predictor, lags, feedback, source)
    filled, predictions = recursion.run()
    values = lags.values(recursion.with_response(filled), recursion.places)
    values |= recursion.growth(predictions)
    return Attached(source, {name: one[: recursion.count] for name, one in values.items()})


@dataclass(frozen=True)
class _Recursion:
    predictor: Predictor
    lags: Lags
    feedback: Feedback
    batch: Batch
    """The new rows, and then the last training rows."""
    places: Places
    count: int
    others: pl.DataFrame
    """The new rows' other predictors."""
    ahead: Floats
    """Each row's steps past the last response that its series has."""

    @classmethod
    def of(
        cls, predictor: Predictor, lags: Lags, feedback: Feedback, source: Source
    ) -> "_Recursion":
        batch, places, count = lags.with_latest(source)
        recipe, own = replace(predictor.recipe, lags=None), {node.name for node in lags.nodes}
        names = [name for name in recipe.formula.predictors if name not in own]
        others = gathered(recipe.read(source, names or [lags.timeline.time])).frame
        known = ~np.isnan(Rows(batch).raw_numbers(feedback.transform.column) + places.steps)
        ends = np.full(places.series.max(initial=0) + 1, np.nan)
        np.fmax.at(ends, places.series[known], places.steps[known])
        ahead = places.steps - ends[places.series]
        return cls(predictor, lags, feedback, batch, places, count, others, ahead)

    def with_response(self, values: Floats, rows: Indices | None = None) -> Batch:
        frame = self.batch.frame if rows is None else self.batch.frame[rows]
        column = pl.Series(values if rows is None else values[rows], nan_to_null=True)
        columns = frame.to_dict() | {self.feedback.transform.column: column}
        return replace(self.batch, frame=pl.DataFrame(columns))

    def run(self, nudge: float = 0.0) -> tuple[Floats, Floats]:
        """Return the response with its end filled in, and the predictions that filled it.

        Each series' first prediction is moved by the `nudge`, to show how far an error carries.
        """
        transform, steps = self.feedback.transform, self.feedback.differenced
        response = as_numbers(self.batch.frame[transform.column]).copy()
        predictions, new = np.full(len(response), np.nan), self.ahead[: self.count]
        order = np.argsort(self.ahead)
        nudges = np.full(self.places.series.max(initial=0) + 1, nudge)
        for step in np.unique(new[new > 0]):
            first, last = np.searchsorted(self.ahead[order], [step - self.lags.depth, step + 1])
            near = order[first:last]
            now = (self.ahead[near] == step) & (near < self.count)
            found = self._predicted(self.with_response(response, near), near, now)
            series = self.places.series[near[now]]
            values = predictions[near[now]] = found + nudges[series]
            nudges[series[~np.isnan(found)]] = 0.0
            if steps:
                earlier = self.places.find(self.places.take(near[now]), steps)
                values = values + transform.apply(np.append(response, np.nan)[earlier])
            response[near[now]] = transform.undo(values)
        return response, predictions

    def growth(self, predictions: Floats) -> dict[str, pl.Series]:
        """Return the factors on the variances, from ψ, the effect of an error on later steps.

        New errors add as Σψ². That of the estimates is nearly the same at every step: (Σψ)².
        """
        nudge = 1e-6 * (float(np.nanmax(np.abs(predictions), initial=0.0)) or 1.0)
        effects = (self.run(nudge)[1] - predictions) / nudge
        table = pl.DataFrame({"series": self.places.series, "step": self.places.steps})
        psi = pl.lit(pl.Series(np.nan_to_num(effects)))
        squares, total = table.with_columns(psi=psi).select(
            squares=(pl.col("psi") ** 2).cum_sum().over("series", order_by="step"),
            total=pl.col("psi").cum_sum().over("series", order_by="step") ** 2,
        )
        fed = pl.Series(~np.isnan(effects))
        return {SCATTER_GROWTH: squares.set(~fed, 1.0), MEAN_GROWTH: total.set(~fed, 1.0)}

    def _predicted(self, batch: Batch, near: Indices, now: Mask) -> Floats:
        values = self.lags.values(batch, self.places.take(near))
        columns = self.others[near[now]].to_dict()
        columns |= {name: column.filter(now) for name, column in values.items()}
        recipe = self.predictor.recipe
        needed = recipe.row_filter(recipe.formula.predictors)
        rows = needed(Rows.of_frame(pl.DataFrame(columns), "among the new rows").batch)
        return rows.scattered(self.predictor.predictions(rows))
