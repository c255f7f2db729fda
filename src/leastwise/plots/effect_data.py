"""Which effects a model has to show, and their curves."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.layout import TermLayout
from leastwise.design.response import way_back
from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import Call, names_in
from leastwise.inference.effects import effect_curves
from leastwise.inference.effects.date_parts import date_parts, grid_of_parts
from leastwise.inference.effects.effect_axes import EffectAxis, partners_of
from leastwise.inference.effects.effect_curves import Effect, PairGrid, Rescale
from leastwise.inference.effects.group_means import OverGroups
from leastwise.inference.effects.reference_grid import OverRows, ReferenceGrid
from leastwise.inference.plot_sample import PlotSample, training_sample
from leastwise.model.absent import Absent, optional
from leastwise.model.coefficients import entangled
from leastwise.passes.runner import Runner
from leastwise.plots.plot_data import PlotData
from leastwise.prediction.task import Tally
from leastwise.tables.frames import FrameSource


@dataclass(frozen=True)
class EffectData:
    """Its variables are the model's columns, and the parts of its dates."""

    plot_data: PlotData

    @cached_property
    def leading(self) -> list[str]:
        """The variables that move the prediction: the most first, where that is known."""
        names = names_in(*(node for term in self._working_terms for node in term.variables))
        if (parts := optional(self.plot_data.rows.parts)) is None:
            return names
        shared = {*self._parts, *names_in(*self._parts.values())}
        sizes = {n: self._spread(n) if n in shared else parts.deviations[n] for n in names}
        return sorted(names, key=lambda name: -sizes[name])

    @property
    def sole_predictor(self) -> str | None:
        formula = self.plot_data.model.recipe.formula
        alone = len(formula.predictors) == 1 and formula.terms and not self._parts
        return formula.predictors[0] if alone else None

    def axis(self, variable: str) -> EffectAxis:
        """A date that enters only by its parts stands for the leading one."""
        own = [name for name, node in self._parts.items() if names_in(node) == [variable]]
        if own and variable not in self._grid.usual:
            variable = max(own, key=self._spread)
        return EffectAxis(
            self._grid, self._grid.require_column(variable), self._parts.get(variable)
        )

    def partners(self, variable: str) -> list[str]:
        """Return the variables that one interacts with, the leading ones first."""
        found = partners_of(self._grid.recipe, self._working_terms, variable)
        return [name for name in self.leading if name in found] if found[1:] else found

    def determines(self, variable: str) -> bool:
        """Whether a variable has an effect of its own, which aliased terms can deny it."""
        if self._grid.is_absorbed(variable):
            return False
        if not self.plot_data.model.estimate.coefficients.aliased.any():
            return True
        partner = next(map(self.axis, self.partners(variable)), None)
        return self._effect(self.axis(variable), partner) is not None

    def effects(self, pairs: Sequence[tuple[str, str | None]], scale: str) -> list[Effect]:
        """Return each variable's effect, within each level of a partner if it is given one."""
        response = self._grid.recipe.formula.response
        rescale = self.plot_data.rows.way_back(scale), way_back(response, scale)
        over = self._over(scale)
        axes = [(self.axis(name), None if by is None else self.axis(by)) for name, by in pairs]
        rows, found = self._sample([axis for pair in axes for axis in pair if axis]), []
        for axis, partner in axes:
            self._grid.refuse_absorbed(axis.name)
            if partner is not None and partner.name == axis.name:
                raise LeastwiseError(f"by must name another column than {axis.name!r}.")
            if (effect := self._effect(axis, partner, rows, rescale, over)) is None:
                raise LeastwiseError(
                    f"the data do not determine an effect of {axis.name!r} on its own, because "
                    "some terms are aliased. Leave those out of the formula."
                )
            others = [n for n in self.partners(axis.name) if partner is None or n != partner.name]
            found.append(replace(effect, others=others, predictions=self._limits(effect, scale)))
        return found

    def surface(self, x: str, y: str, scale: str) -> PairGrid:
        axes, rescale = (self.axis(x), self.axis(y)), self.plot_data.rows.way_back(scale)
        found = effect_curves.surface(
            self._grid, axes, self._sample(axes), rescale, self._over(scale)
        )
        if not np.isfinite(found.means).all(axis=1).any():
            raise LeastwiseError(
                f"the data do not determine the means over {x!r} and {y!r}, because some terms "
                "are aliased. Leave those out of the formula."
            )
        return found

    @cached_property
    def _parts(self) -> dict[str, Call]:
        return date_parts(self.plot_data.model.recipe)

    @cached_property
    def _grid(self) -> ReferenceGrid:
        make = grid_of_parts if self._parts else ReferenceGrid
        return make(self.plot_data.model.estimate, self.plot_data.rows.training_range)

    @cached_property
    def _working_terms(self) -> list[TermLayout]:
        estimates = self.plot_data.model.estimate.coefficients.estimates
        terms = self._grid.estimate.recipe.layout.terms
        return [term for term in terms if not term.is_random and estimates[term.columns].any()]

    def _over(self, scale: str) -> OverRows | None:
        rows = self.plot_data.rows
        if rows.model.description.is_learnt:
            return rows.over_rows(self._grid, scale)
        return OverGroups.of(self._grid, scale, rows.way_back(scale))

    def _spread(self, variable: str) -> float:
        """Stands in for a variable's importance, which is known only for a date as a whole."""
        effect = self._effect(self.axis(variable))
        return 0.0 if effect is None else float(np.nanstd(effect.curves[0].mean))

    def _sample(self, axes: Sequence[EffectAxis]) -> PlotSample | None:
        if self.plot_data.source is None:
            return None
        measures = {axis.key: axis.measure for axis in axes}
        return training_sample(self.plot_data.model, self.plot_data.scan, measures)

    def _effect(
        self,
        axis: EffectAxis,
        partner: EffectAxis | None = None,
        rows: PlotSample | None = None,
        rescale: tuple[Rescale, Rescale] = (np.positive, np.positive),
        over: OverRows | None = None,
    ) -> Effect | None:
        effect = effect_curves.effect(self._grid, axis, partner, rows, rescale, over)
        if not effect.is_determined and (grid := self._unentangled(axis.name)) is not None:
            effect = effect_curves.effect(grid, axis, partner, rows, rescale)
            effect = replace(effect, anchored=False)
        return effect if effect.is_determined else None

    def _unentangled(self, variable: str) -> ReferenceGrid | None:
        """Take the aliased columns as absent, unless that changes this effect.

        Aliasing elsewhere leaves the height of an effect undetermined, but not its shape.
        """
        estimate, terms = self._grid.estimate, self._grid.estimate.recipe.layout.terms
        own = [column for t in terms if variable in names_in(*t.variables) for column in t.columns]
        found = estimate.coefficients
        if entangled(found.null_space, found.sizes)[own].any() or found.aliased[own].any():
            return None
        found = replace(found, null_space=found.null_space[:, :0])
        unknown = Absent("rests on aliased columns.")
        estimate = replace(estimate, coefficients=found, covariance=unknown)
        return ReferenceGrid(estimate, self._grid.training_range)

    def _limits(self, effect: Effect, scale: str) -> tuple[Floats, Floats] | None:
        if self.sole_predictor and not effect.axis.levels:
            # Some fits have no such interval, as for want of a new row's weight.
            with suppress(LeastwiseError):
                points = effect.axis.column(effect.curves[0].x).to_frame()
                job = self.plot_data.rows.prediction_task("prediction", 0.95, scale)
                table = pl.concat(job.stream(job.read(FrameSource(points)), Runner(), Tally()))
                return table["low"].to_numpy(), table["high"].to_numpy()
        return None
