"""A sample of the rows, on which a formula's surface is placed before all the rows are fitted."""

from dataclasses import dataclass, replace
from functools import partial

from leastwise.arrays import Floats
from leastwise.design.layout import subject
from leastwise.design.recipe import Recipe
from leastwise.design.smooths import margin_values
from leastwise.design.surfaces import Surface
from leastwise.estimators.smooth.geometry import CENTRES, ROWS_FOR_METRIC, Geometry
from leastwise.formula.functions import is_surface, margins_of, settings
from leastwise.formula.syntax import Call, names_in
from leastwise.frame.levels import Levels
from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample
from leastwise.model.estimate import Estimate
from leastwise.model.parts import term_parts
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.passes.training import TrainingSet

_MOST_ROWS = 5000


@dataclass(frozen=True)
class Pilot:
    recipe: Recipe
    drawn: Rows
    seed: int

    @classmethod
    def of(cls, rows: TrainingSet) -> "Pilot":
        sample: Sample = rows.first_pass(partial(Sample.of, _MOST_ROWS, rows.rule.seed))
        return cls(rows.whole.recipe, sample.rows(rows.whole.row_filter), rows.rule.seed)

    @property
    def node(self) -> Call:
        found = next(filter(is_surface, self.recipe.formula.smooths))
        assert isinstance(found, Call)
        return found

    def placed(self, flat: Estimate) -> Recipe:
        """Return the recipe with a surface shaped to what the other columns' terms leave.

        `flat` is the fit in which the surface is still 0.
        """
        unplaced, sides = self.recipe.states[self.node], margins_of(self.node)
        assert isinstance(unplaced, Surface)
        parts = self._parts(flat)
        evaluator = replace(self.recipe.evaluator(self.drawn), rows=self.drawn)
        values = [
            margin_values(evaluator, subject(side), isinstance(margin, Levels))
            for side, margin in zip(sides, unplaced.margins, strict=True)
        ]
        used = set(names_in(self.node))
        effects = [parts.get(frozenset(names_in(side))) for side in sides]
        response = dd.rounded(self.recipe.target(self.drawn, precise=False))
        response = response - sum(part for names, part in parts.items() if not names <= used)
        weights = self.drawn.weights_or_ones
        with blas.one_thread():
            geometry = Geometry.of(unplaced.margins, values, effects, response, self.seed)
            if len(weights) >= ROWS_FOR_METRIC:
                geometry = geometry.fitted_to(response, weights / weights.mean())
        surface = geometry.surface(settings(self.node)["k"] or CENTRES)
        return self.recipe.with_surface(self.node, surface)

    def _parts(self, estimate: Estimate) -> dict[frozenset[str], Floats]:
        """Sum the terms that use the same columns. Offsets are left out."""
        predictor, parts = estimate.coefficients.predictor, dict[frozenset[str], Floats]()
        each = term_parts(predictor, predictor.columns(self.drawn, response=False))
        for _, (_, names, part) in zip(self.recipe.layout.terms, each, strict=False):
            parts[frozenset(names)] = parts.get(frozenset(names), 0.0) + part
        return parts
