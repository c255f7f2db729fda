"""The estimator of a formula with `s()` or random terms. Both are shrunk as far as REML says."""

from dataclasses import dataclass

from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.mixed.fitting import fit_mixed
from leastwise.estimators.smooth import shapes
from leastwise.estimators.smooth.pilot import Pilot
from leastwise.estimators.smooth.share import with_surface_share
from leastwise.estimators.smooth.smoothing import fit_smooths
from leastwise.formula.terms import Formula
from leastwise.model.estimate import Estimate
from leastwise.model.options import Options
from leastwise.passes.training import TrainingSet


@dataclass(frozen=True)
class Shrinking:
    restricted: bool = True
    """If not, a mixed model is fitted by maximum likelihood, for comparing it with others."""

    @classmethod
    def of(cls, options: Options, formula: Formula) -> "Shrinking":
        given = {name: getattr(options, name) for name in ("penalty", "cluster")}
        given |= {"loss": options.loss != "squared", "absorbing by '|'": formula.absorbed}
        given["errors"] = options.errors not in (None, "classical")
        clash = next((name for name, value in given.items() if value), None)
        if clash and formula.random:
            raise LeastwiseError(
                f"a mixed model has its own shrinkage and errors, so {clash} does not apply. Leave "
                "that out; or leave out the random terms, and absorb or cluster the groups."
            )
        if clash:
            raise LeastwiseError(
                f"s() has its own penalty and errors, so {clash} does not apply. Leave that out; "
                "or write a curve as ns(x, 5), and a factor as it is."
            )
        if not formula.intercept and len(formula.smooths) == len(formula.terms):
            raise LeastwiseError(
                "smooths are centred, so they need the intercept. Leave out the 0."
            )
        shapes.refuse_other_uses(formula)
        return cls()

    def fit(self, rows: TrainingSet) -> Estimate:
        recipe = rows.whole.recipe
        if not any(term.surface for term in recipe.layout.terms):
            return self._fit(rows, recipe)
        pilot = Pilot.of(rows)
        return with_surface_share(
            self._fit(rows, pilot.placed(self._fit(rows, recipe))), pilot.drawn
        )

    def _fit(self, rows: TrainingSet, recipe: Recipe) -> Estimate:
        if recipe.shrunk_factors:
            return fit_mixed(rows, recipe, self.restricted)
        return fit_smooths(rows, recipe)
