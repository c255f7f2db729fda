"""The search for what the series share: the scale, cycles, days that recur, columns and pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Mask
from leastwise.design.knots import knots_for_rows
from leastwise.design.smooths import Margin
from leastwise.errors import listed
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.cycles import YEAR, Cycles
from leastwise.estimators.forecasting.levels import WanderingLevel
from leastwise.estimators.forecasting.recurring_days import Day, recurring_days
from leastwise.estimators.forecasting.terms import TermsFit, blocks_of
from leastwise.estimators.learning.additive import Additive
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.gaps import without_explained_gaps
from leastwise.estimators.learning.offers import Offers, strongest_first, with_room
from leastwise.estimators.learning.scales import Scale, is_wild, scales_of
from leastwise.estimators.learning.search import Search
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Name, Node, names_in


@dataclass(frozen=True)
class SeriesSearch:
    """Its rows come series by series, and in time."""

    drawn: DrawnRows
    level: WanderingLevel
    cycles: Cycles
    stop: Callable[[], bool]

    def run(
        self, target: str, columns: Sequence[Node], stated: frozenset[str], pairs: bool
    ) -> tuple[TermsFit, list[str]]:
        """Also return any notes."""
        drawn, cycles = self.drawn, list(self.cycles.variables())
        blocks = blocks_of([*cycles, *self._curves(columns, stated)], drawn.weights)
        model, fits = Additive.constant(drawn.weights).plus(blocks), list[TermsFit]()
        for scale in scales_of(target, drawn.target, drawn.seen[0]):
            if not fits or not self.stop():
                fits.append(TermsFit.of(model, scale, scale.values, self.level).again())
        fit = min(fits, key=lambda one: one.deviance)
        days = self._recurring_days(fit)
        parts = dict.fromkeys(day.part for day in days)
        marks = [self.cycles.factor(p, [d.value for d in days if d.part == p]) for p in parts]
        if marks:
            fit = fit.again(model.plus(blocks_of(marks, drawn.weights)))
        on_such_days = np.any([variable.codes >= 0 for variable, _ in marks], axis=0)
        fit = self._finished(fit.without_idle(fit.model.blocks), on_such_days, pairs)
        used = {block.variables[0] for block in fit.model.blocks[1:]}
        kept = [part for part, (one, _) in zip(parts, marks, strict=True) if one in used]
        named = listed([day for day in days if day.part in kept], 10)
        return fit, [f"These days stand out in year after year: {named}."] if kept else []

    def _curves(
        self, columns: Sequence[Node], stated: frozenset[str]
    ) -> list[tuple[Variable, Margin]]:
        """A column that never changes within a series is part of its level."""
        within = np.diff(self.level.series) == 0

        def changes(variable: Variable) -> bool:
            values = np.asarray(variable.codes if variable.levels else variable.values, np.float64)
            return not np.array_equal(values[1:][within], values[:-1][within], equal_nan=True)

        changing = [one for one in Offers(self.drawn).of_columns(columns, stated) if changes(one)]
        deviations = self.drawn.target - self.level.of(self.drawn.target)
        variables = strongest_first(changing, deviations)[: constants.MOST_VARIABLES]
        variables = without_explained_gaps(with_room(variables, 0, constants.MOST_LEVELS))
        most = min(knots_for_rows(len(deviations)), constants.KNOTS_IN_ALL / max(len(variables), 1))
        return [(one, one.curve(int(np.clip(most, 3, constants.MOST_KNOTS)))) for one in variables]

    def _recurring_days(self, fit: TermsFit) -> list[Day]:
        clock, (time,) = self.cycles.clock, names_in(self.cycles.time)
        if "year" not in self.cycles.lengths or "week" not in clock.cycles:
            return []
        # The yearly curve, and a level that follows each day, would take up part of a holiday.
        rest = fit.rest + sum(fit.parts(lambda variable: variable.period == YEAR))
        stiffness = max(fit.level.stiffness, (2 * clock.cycles["week"]) ** 2)
        deviations = rest - replace(fit.level, stiffness=stiffness).of(rest)
        return recurring_days(self.drawn.rows.series(time), deviations, fit.level.weights)

    def _finished(self, fit: TermsFit, trusted: Mask, pairs: bool) -> TermsFit:
        """Let the usual search find wild rows and pairs: about the level, rows are independent."""
        if len(fit.model.blocks) == 1 or self.stop():
            return fit
        level, weights = fit.level.of(fit.rest), fit.level.weights / fit.level.weights.mean()
        deviations = Scale.of(Name("deviations"), fit.response - level)
        model = Additive.constant(weights).plus(fit.model.blocks[1:])
        plain = replace(AdditiveFit.of(model, deviations), trusted=trusted)
        plain = plain.tuned(constants.ITERATIONS, self.stop).cleaned().with_trust(self.stop, None)
        if pairs:
            variables = [block.variables[0] for block in model.blocks[1:]]
            search = Search(variables, [deviations], self.drawn, self.stop, lambda _: None)
            plain = search.with_pairs(plain, is_wild(plain.deviations))
        added = [block for block in plain.model.blocks if len(block.variables) > 1]
        fit = fit.again(fit.model.plus(added), plain.response + deviations.centre + level)
        return fit.without_idle(added)
