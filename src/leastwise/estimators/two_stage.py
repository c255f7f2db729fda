"""Two-stage least squares, from the cross-products of the terms and the instruments.

Let P be an orthonormal basis of the terms X, and Q one of the instruments Z, which include the
terms that need none. The cosines between them are Q'P = UR. Then QU is an orthonormal basis of the
fitted terms, and the estimates are least squares' plus PR⁻¹U'Q'r, where r is its residual.
"""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.aliasing import solve_gram
from leastwise.estimators.least_squares import TOO_FEW_ROWS, LeastSquares, solution_notes
from leastwise.formula.syntax import spelled_terms
from leastwise.formula.terms import Formula
from leastwise.model import notes
from leastwise.model.absent import Absent, require
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Description, Estimate
from leastwise.model.instruments import Auxiliary, Stages
from leastwise.model.likelihood import ResidualSums
from leastwise.model.options import Options
from leastwise.model.row_model import RowModel
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import DoubleDouble, Real
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.training import TrainingSet
from leastwise.results import number, ratio
from leastwise.solvers.least_squares import Solution, least_squares

_LEAST_COSINE, _LEAST_SQUARE = 1e-7, 1e-11  # between unit columns, less is rounding
NOT_LEAST_SQUARES = Absent(
    "belongs to least squares, and this fit has instruments. See first_stage() and assumptions()."
)


@dataclass(frozen=True)
class TwoStage:
    @classmethod
    def of(cls, options: Options, formula: Formula) -> "TwoStage":
        others = {
            "a penalty": options.penalty,
            "ar": options.ar,
            "s() or a random term": formula.smooths,
        }
        others[f"loss {options.loss!r}"] = options.loss != "squared"
        if clash := next((name for name, given in others.items() if given), None):
            raise LeastwiseError(f"instruments are for plain least squares, and not for {clash}.")
        return cls()

    def fit(self, rows: TrainingSet) -> Estimate:
        whole, moments = _on_all_columns(rows)
        columns = _Columns.of(whole)
        recipe = replace(whole.recipe.only(columns.terms), with_instruments=rows.whole.recipe)
        ordinary = solve_gram(columns.gram.take(columns.own), recipe.plain)
        reduced_form = columns.reduced_form()
        terms, instruments = columns.placed(ordinary.whitener, columns.own), reduced_form.whitener
        fitted, triangle = _identified(columns, columns.gram.inner(instruments, terms))

        residual = columns.placed(ordinary.residual_weights, columns.own)
        explained = columns.gram.inner(instruments, residual)[:, 0]
        inverse: Floats = np.asarray(np.linalg.inv(triangle))
        step = inverse @ (fitted.T @ explained)
        solution = replace(
            ordinary,
            residual_weights=ordinary.residual_weights
            - dd.scaled_matmul(ordinary.whitener, step[:, None]),
            whitener=dd.scaled_matmul(ordinary.whitener, inverse),
            coordinates=triangle @ (ordinary.coordinates + step),
            rss=ordinary.rss + math.fsum(step**2),
            digits=min(ordinary.digits or 0, reduced_form.digits or 0),
        )
        own_rows = columns.row_model(
            columns.placed(solution.residual_weights, columns.own),
            dd.scaled_matmul(instruments, fitted),
            solution.rss,
        )
        sums, moments = own_rows.sums, whole.recipe.plain.moments_of(columns.terms, moments)
        return Estimate(
            _coefficients(whole, recipe, columns, solution),
            _description(recipe, columns, solution, sums, moments),
            _classical(sums),
            NOT_LEAST_SQUARES,
            NOT_LEAST_SQUARES,
            own_rows,
            fingerprint=Fingerprint.of_moments(recipe.plain, moments),
            stages=_Stages(columns, instruments, terms, residual, ordinary.rss, own_rows),
        )


@dataclass(frozen=True)
class _Columns:
    """The terms' and the instruments' columns together, with the response last."""

    whole: Estimate
    gram: Gram
    terms: list[int]
    own: Indices
    """Those of the terms, and the response."""
    instrumented: Indices
    excluded: Indices
    """The instruments that are no terms."""

    @classmethod
    def of(cls, whole: Estimate) -> "_Columns":
        recipe, formula = whole.recipe, whole.recipe.formula
        terms = [at for at, term in enumerate(formula.terms) if term not in formula.instruments]
        instrumented, excluded = (
            np.array([c for t in recipe.layout.terms if t.variables in some for c in t.columns])
            for some in (formula.instrumented, formula.instruments)
        )
        gram = require(whole.gram, "instruments")
        return cls(whole, gram, terms, recipe.coded_columns_of(terms), instrumented, excluded)

    def reduced_form(self) -> Solution:
        """Regress the response on the instruments. The excluded ones' coordinates come last."""
        places = np.setdiff1d(np.arange(len(self.gram)), self.instrumented)
        found = least_squares(self.gram.take(places))
        return replace(found, whitener=self.placed(found.whitener, places))

    def placed(self, combinations: Real, places: Indices) -> Real:
        """Turn combinations of some of the columns into combinations of them all."""
        precise = isinstance(combinations, DoubleDouble)
        widened = dd.zeros((len(self.gram), combinations.shape[1]), precise)
        widened[places] = combinations
        return cast(Real, widened)

    def row_model(self, residual_weights: Real, whitener: Real, rss: float) -> RowModel:
        """Return that of any regression among the columns, absorbed levels included."""
        whole, rank = require(self.whole.row_model, "instruments"), whitener.shape[1]
        levels = whole.sums.rank - require(self.whole.basis, "instruments").rank
        basis = Basis.of(self.whole.recipe, whitener, np.zeros(rank))
        coefficients = replace(whole.coefficients, residual_weights=residual_weights, basis=basis)
        sums = ResidualSums(rss, whole.sums.n, rank + levels)
        return replace(whole, coefficients=coefficients, sums=sums, projects=False)


@dataclass(frozen=True)
class _Stages(Stages):
    columns: _Columns
    instruments: Real
    """Q."""
    terms: Real
    """P."""
    ordinary_residual: Real
    ordinary_rss: float
    own_rows: RowModel

    def first_stages(self) -> dict[str, Auxiliary]:
        names, units = self.columns.whole.recipe.names, np.eye(len(self.columns.gram))
        return {names[at]: self._on_instruments(units[:, [at]]) for at in self.columns.instrumented}

    def residuals_at(self, slope: float) -> Auxiliary:
        [column] = self.columns.instrumented
        shifted = np.eye(len(self.columns.gram))[:, [column]] * slope
        return self._on_instruments(self.own_rows.coefficients.residual_weights - shifted)

    def endogeneity(self) -> Auxiliary:
        """Add to least squares what the fitted terms have beside the terms themselves."""
        gram, fitted = self.columns.gram, self._fitted
        beside = fitted - dd.scaled_matmul(self.terms, gram.inner(self.terms, fitted))
        squares, axes = np.linalg.eigh(gram.inner(beside, beside))
        kept = squares > _LEAST_SQUARE
        added = dd.scaled_matmul(beside, axes[:, kept] / np.sqrt(squares[kept]))
        values = gram.inner(added, self.ordinary_residual)[:, 0]
        residual = self.ordinary_residual - dd.scaled_matmul(added, values[:, None])
        rss = max(self.ordinary_rss - float(values @ values), 0.0)
        return Auxiliary(
            self.columns.row_model(residual, dd.joined(self.terms, added), rss), values
        )

    def overidentification(self) -> Auxiliary:
        """Measure the fit's residuals along the instruments that its estimates did not use up."""
        gram, own, used = self.columns.gram, self.own_rows, self._fitted.shape[1]
        turn = np.linalg.qr(gram.inner(self.instruments, self._fitted), "complete")[0]
        turned, residual = (
            dd.scaled_matmul(self.instruments, turn),
            own.coefficients.residual_weights,
        )
        values = gram.inner(turned, residual)[used:, 0]
        return Auxiliary(self.columns.row_model(residual, turned, own.sums.rss), values)

    def _on_instruments(self, combination: Real) -> Auxiliary:
        gram, instruments = self.columns.gram, self.instruments
        coordinates = gram.inner(instruments, combination)
        residual = -dd.scaled_matmul(instruments, coordinates) + combination
        rows = self.columns.row_model(residual, instruments, float(gram.squares(residual)[0]))
        included = self.terms.shape[1] - len(self.columns.instrumented)
        return Auxiliary(rows, coordinates[included:, 0])

    @property
    def _fitted(self) -> Real:
        return require(self.own_rows.coefficients.basis, "instruments").whitener


def _on_all_columns(rows: TrainingSet) -> tuple[Estimate, Moments]:
    """Least squares on the terms and the instruments sums them, and absorbs any factors."""
    if not rows.whole.recipe.formula.absorbed:
        return LeastSquares().fit(rows), rows.moments
    from leastwise.estimators.absorbed.estimator import Absorbing

    return Absorbing().with_moments(rows)


def _identified(columns: _Columns, cosines: Floats) -> tuple[Floats, Floats]:
    """Return U and R, or refuse if the instruments leave some combination of the terms unmoved."""
    formula = columns.whole.recipe.formula
    wanted, given = listed(spelled_terms(formula.instrumented)), len(columns.excluded)
    if _takes_the_constant(columns.whole.recipe):
        raise LeastwiseError(
            "an instrumented factor with a factor as its instrument needs the intercept. Leave out "
            "the 0."
        )
    if given < len(columns.instrumented):
        raise LeastwiseError(
            f"{wanted} {'has' if len(formula.instrumented) == 1 else 'have'} "
            f"{counted(len(columns.instrumented), 'column')}, with {counted(given, 'instrument')}. "
            "Each column needs an instrument of its own."
        )
    enough = len(cosines) >= cosines.shape[1] > 0
    if not enough or np.linalg.svdvals(cosines).min() < _LEAST_COSINE:
        raise LeastwiseError(
            f"the instruments, {listed(spelled_terms(formula.instruments))}, tell nothing of "
            f"{wanted} beyond what the other terms do. Give instruments that vary on their own."
        )
    fitted, triangle = np.linalg.qr(cosines)
    signs = np.sign(triangle.diagonal())
    return fitted * signs, triangle * signs[:, None]


def _takes_the_constant(recipe: Recipe) -> bool:
    """Tell whether an instrumented factor has all its levels, which leaves an instrument short."""
    formula = recipe.formula
    factors = [term for term in recipe.layout.terms if term.has_only_factors]
    return (
        not formula.has_constant
        and any(term.variables in formula.instruments for term in factors)
        and factors[0].variables in formula.instrumented
    )


def _coefficients(
    whole: Estimate, recipe: Recipe, columns: _Columns, solution: Solution
) -> Coefficients:
    if (lost := np.isin(columns.own[:-1], columns.instrumented) & solution.aliased).any():
        raise LeastwiseError(
            f"{listed(recipe.names_of(lost))} cannot be instrumented, since the other terms or the "
            "absorbed factors determine it."
        )
    raw = whole.recipe.plain.raw_columns_of(columns.terms)
    return Coefficients(
        recipe,
        solution.residual_weights,
        solution.null_space,
        solution.aliased,
        whole.coefficients.sizes[columns.own],
        whole.coefficients.scaling[raw],
        whole.coefficients.weighted,
        basis=Basis(solution.whitener, solution.coordinates, solution.loadings),
    )


def _classical(sums: ResidualSums) -> Covariance | Absent:
    """Its residuals go with the terms, so they do not tell the scatter of a given new row."""
    if not sums.df_residual:
        return TOO_FEW_ROWS
    return Covariance(name="classical", df=sums.df_residual, variance=float(sums.variance))


def _description(
    recipe: Recipe, columns: _Columns, solution: Solution, sums: ResidualSums, moments: Moments
) -> Description:
    """R² is one less the residuals' share of the variance, and may be negative."""
    total = recipe.plain.gram(moments, columns.gram.weighted).centred()[-1, -1]
    figures = {
        "df_residual": sums.df_residual,
        "digits": solution.digits,
        "rss": sums.rss,
        "sigma": number(sums.variance**0.5),
        "r_squared": number(1 - ratio(sums.rss, total)),
        "adj_r_squared": number(
            1 - ratio(sums.variance * (sums.n - recipe.formula.has_constant), total)
        ),
    }
    if recipe.absorbed:
        figures["within_r_squared"] = number(1 - ratio(sums.rss, columns.gram.lengths[-1] ** 2))
    told = notes.on_aliasing(recipe, solution.aliased, solution.df_residual)
    title = columns.whole.description.title.replace("Least squares", "Two-stage least squares", 1)
    return Description(title, figures, (*told, *solution_notes(columns.gram, solution)))
