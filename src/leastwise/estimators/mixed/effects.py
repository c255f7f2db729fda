"""A mixed model's variances, its levels' effects, and what those add to any error."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from leastwise.arrays import Floats, spans_of, squares_of_rows
from leastwise.caching import cached_property
from leastwise.design.layout import TermLayout
from leastwise.design.recipe import Recipe
from leastwise.estimators.mixed.satterthwaite import Satterthwaite
from leastwise.frame.rows import Rows
from leastwise.model.absent import Absent
from leastwise.model.coefficients import Coefficients
from leastwise.model.random_effects import EstimatedVariance
from leastwise.moments import double_double as dd
from leastwise.moments.sums import Moments
from leastwise.results import frame, ratio
from leastwise.solvers.mixed.levels import Dense, Eliminated, LevelProducts

RESIDUAL = "Residual"


@dataclass(frozen=True)
class GroupEffects:
    """A fit's `RandomEffects`. Its matrices are of the solver's columns, in the solver's order."""

    labels: Sequence[str]
    """Of the random terms."""
    counts: Sequence[int]
    """Each one's effects."""
    from_solver: Floats
    """The terms' own columns, times this, are the solver's."""
    root: Floats
    products: LevelProducts
    errors: Satterthwaite
    fixed_moments: Moments | Absent

    def variances(self, recipe: Recipe) -> pl.DataFrame:
        root = self.from_solver @ self.root * self.errors.variance**0.5
        for term, own in self._terms(recipe):  # all else is rounding
            kept = root[own, own] * (1.0 if term.is_correlated else np.eye(own.stop - own.start))
            root[own], root[own, own] = 0.0, kept
        deviations = np.linalg.norm(root, axis=1)
        directions = ratio(root.T, deviations)
        correlations = (directions.T @ directions).clip(-1, 1)
        rows: list[tuple[Any, ...]] = []
        for term, own in self._terms(recipe):
            named = list(zip(term.effect_names, range(own.start, own.stop), strict=True))
            rows += [(term.group_label, name, None, deviations[i]) for name, i in named]
            for (name, i), (other, j) in combinations(named, 2) if term.is_correlated else ():
                rows.append((term.group_label, name, other, correlations[i, j]))
        rows.append((RESIDUAL, None, None, self.errors.variance**0.5))
        *names, estimates = zip(*rows, strict=True)
        texts = zip(("group", "term", "other"), names, strict=True)
        columns = {name: pl.Series(values, dtype=pl.String) for name, values in texts}
        return frame({**columns, "estimate": np.array(estimates)})

    def effects(self, coefficients: Coefficients) -> pl.DataFrame:
        """As in lme4, their errors take the fixed coefficients as known."""
        leverages = squares_of_rows(self._system.whitened(self._on_levels))
        spans = spans_of([len(self._term(coefficients.recipe, one).raw) for one in self.labels])
        errors = dict(zip(self.labels, map(leverages.__getitem__, spans), strict=True))
        tables = []
        for term, _ in self._terms(coefficients.recipe):
            assert term.smooth is not None
            levels, names = pl.Series(term.smooth.cell_names()), pl.Series(term.effect_names)
            effect, level = np.divmod(np.arange(len(term.raw)), len(levels))
            columns = {
                "group": pl.repeat(term.group_label, len(level), eager=True),
                "level": levels.gather(level),
                "term": names.gather(effect),
                "estimate": coefficients.estimates[term.columns.start : term.columns.stop] + 0.0,
                "std_error": np.sqrt(self.errors.variance * errors[term.label]),
            }
            tables.append(frame(columns))
        return pl.concat(tables)

    def of_directions(self, directions: Floats) -> EstimatedVariance:
        return self.errors.of_directions(directions)

    def of_scatter(self, multiples: Floats) -> EstimatedVariance:
        return self.errors.of_scatter(multiples)

    def covariance_of(self, label: str) -> Floats:
        root = (self.from_solver @ self.root)[spans_of(self.counts)[self.labels.index(label)]]
        return np.asarray(self.errors.variance * root @ root.T)

    def of_new_levels(self, recipe: Recipe, rows: Rows) -> EstimatedVariance:
        columns = map(recipe.group_columns(rows).__getitem__, self.labels)
        return self._of_slopes([one.values * (one.codes < 0) for one in columns])

    def of_terms(self, recipe: Recipe, rows: Rows, labels: Collection[str]) -> EstimatedVariance:
        columns = recipe.group_columns(rows)
        return self._of_slopes([columns[one].values * (one in labels) for one in self.labels])

    def leverages(self, recipe: Recipe, rows: Rows) -> Floats:
        columns = list(map(recipe.group_columns(rows).__getitem__, self.labels))
        values = np.vstack([one.values * (one.codes >= 0) for one in columns])
        codes = np.array([one.codes.clip(0) for one in columns for _ in one.values])
        starts = np.append(0, self.products.level_counts.cumsum()).astype(np.intp)
        places = (codes.T + starts[:-1]).ravel(), np.arange(0, values.size + 1, len(values))
        own = (values.T @ self.from_solver).ravel()
        combinations = sparse.csr_array((own, *places), (len(rows), starts[-1]))
        return squares_of_rows(self._system.whitened(combinations))

    def whitened(self, recipe: Recipe, raw: Any) -> Iterable[Any]:
        raw, spans = (
            sparse.csr_array(dd.rounded(raw)),
            (self._term(recipe, one).raw for one in self.labels),
        )
        own = sparse.vstack([raw[span.start : span.stop] for span in spans])
        return self._system.whitened(own.T.tocsr() @ self._on_levels)

    def _of_slopes(self, by_term: Sequence[Floats]) -> EstimatedVariance:
        """Return σ²z'Ψz for each column z."""
        slopes = self.from_solver.T @ np.vstack(by_term)
        found = self.of_scatter(np.square(self.root.T @ slopes).sum(axis=0))
        for own, change in zip(found.changes.T, self.errors.changes, strict=True):
            own += self.errors.variance * (slopes * (change @ slopes)).sum(axis=0)
        return found

    def _terms(self, recipe: Recipe) -> Iterator[tuple[TermLayout, slice]]:
        """Yield the random terms in the formula's order, each with its place in Ψ."""
        spans = dict(zip(self.labels, spans_of(self.counts), strict=True))
        return ((term, spans[term.label]) for term in recipe.layout.terms if term.label in spans)

    def _term(self, recipe: Recipe, label: str) -> TermLayout:
        return next(term for term in recipe.layout.terms if term.label == label)

    @cached_property
    def _system(self) -> Eliminated | Dense:
        return self.products.factorised(self.root)

    @cached_property
    def _on_levels(self) -> Any:
        """`from_solver`, for every level."""
        each = zip(self.products.spans, self.products.shapes, strict=True)
        blocks = [
            sparse.kron(self.from_solver[own, own], sparse.eye_array(shape.levels), "csr")
            for (own, _), shape in each
        ]
        return sparse.block_diag(blocks, "csr")
