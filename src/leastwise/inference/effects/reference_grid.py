"""The rows that an adjusted mean averages: numbers at their means, and every factor's levels."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
import polars as pl
from scipy import sparse

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.dates import from_days, to_days
from leastwise.design.evaluate import with_code_as_level
from leastwise.design.layout import TermLayout, subject
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.formula.functions import margins_of
from leastwise.formula.syntax import Chain, Constant, Name, Node, names_in, quoted, unwrapped, walk
from leastwise.frame.coder import Coder
from leastwise.frame.labels import label, without_nan
from leastwise.frame.levels import MISSING_LEVEL, Levels
from leastwise.frame.rows import Rows
from leastwise.inference.combinations import LinearEstimates
from leastwise.inference.effects.partial_dependence import PartialDependence
from leastwise.model.absent import Absent
from leastwise.model.estimate import Estimate
from leastwise.model.training_range import TrainingRange
from leastwise.moments import double_double as dd
from leastwise.tables.source import Kind, nameless

_POINTS, _POINTS_AT_ONCE = 50, 2**18
_PLACE = "\0place"
_MOST_ENTRIES = 2**26
_MOST_SAMPLED = 360  # combinations of the factors in a surface, which may have dozens
SEVERAL = "Give one column, and others as by=; or give rows to predict, with interval='confidence'."


@dataclass(frozen=True)
class _Nesting:
    parents: tuple[str, ...]
    occurs: Mask
    """With an axis for each parent's levels, and a last for the nested factor's."""


class OverRows(Protocol):
    """Averages over the training rows, which take the place of a grid's wherever they can."""

    def covers(self, focus: pl.DataFrame, /) -> bool: ...

    def __call__(self, focus: pl.DataFrame, level: float) -> dict[str, Floats]: ...


class ReferenceGrid:
    """Its settings are the model's columns, and the factors that the formula makes of others."""

    def __init__(self, estimate: Estimate, training_range: TrainingRange) -> None:
        self.estimate, self.training_range = estimate, training_range
        self.recipe = estimate.recipe.plain
        self.usual = reference_values(self.recipe, training_range)
        self._made = _made_factors(self.recipe)
        known = {*self.recipe.factor_columns, *self.recipe.ranged_columns}
        self._only_paired = set(self.recipe.formula.grouping_columns) - known

    def averaged_out(self, names: Collection[str]) -> list[TermLayout]:
        """Return the random terms that stand at zero, in means that are given these columns.

        A mean is that of the population of groups, unless it is asked of particular ones.
        """
        if self.estimate.random is None:
            return []
        factors, others = self.recipe.factor_columns, self.recipe.fixed
        # In x + s(C(x)), the levels are the values over which x itself is averaged.
        numbers = set(others.formula.predictors) - others.factor_columns.keys()
        given = {*names, *(factors.keys() & numbers)} - self.training_range.ranges.keys()
        terms = self.recipe.shrunk_factors
        return [t for t in terms if not given.issuperset(names_in(*margins_of(t.variables[0])))]

    def with_shared_values(self, focus: pl.DataFrame) -> pl.DataFrame:
        """A group's own mean is at the values that all its rows share. Add those to the focus.

        A row of the focus that gives a group another level than its own is left out.
        """
        factors, known = self.recipe.factor_columns, self.training_range
        for group in [name for name in focus.columns if name in known.shared.keys() - known.ranges]:
            codes, possible = factors[group].codes_of(focus[group]), np.ones(len(focus), np.bool_)
            if (new := np.flatnonzero(codes < 0)).size:
                raise factors[group].refusal(group, "in at", focus[group].gather(new[:1]))
            for name, values in known.shared[group].columns.items():
                own = values[codes]
                if name not in focus.columns:
                    focus = focus.hstack([self._shared_column(name, own)])
                elif name not in known.ranges:
                    possible &= factors[name].codes_of(focus[name]) == own
            focus = focus.filter(possible)
        return focus

    def _shared_column(self, name: str, values: Floats) -> pl.Series:
        """A factor's values are its codes."""
        if name in self.training_range.ranges:
            return self._typed(name, values)
        levels = self.recipe.factor_columns[name].values
        return pl.Series(name, levels).gather(values.astype(np.intp))

    def rows_over(self, focus: pl.DataFrame, names: Collection[str]) -> tuple[Rows, Floats]:
        """Cross the focus with some columns' usual values. Also return each row's weight."""
        grid, weights = _over_grid(focus, frozenset(names), self.usual, {}, {})
        return grid.rows, weights

    def require_column(self, name: Any) -> str:
        if not isinstance(name, str):
            raise LeastwiseError(f"expected the name of one column, not {name!r}. {SEVERAL}")
        if name in self._only_paired:
            raise LeastwiseError(
                f"{name!r} only tells groups apart, so it has no means. See random_effects(); "
                "or give predict a row for each group."
            )
        if name not in self.usual:
            self.refuse_absorbed(name)
            hint = did_you_mean(name, self.usual) or f" It uses {listed(list(self.usual))}."
            raise LeastwiseError(f"the model does not use a column {name!r}.{hint}")
        return name

    def is_absorbed(self, name: str) -> bool:
        return any(name in factor for factor in self.estimate.recipe.formula.absorbed)

    def refuse_absorbed(self, *names: str) -> None:
        """The grid holds absorbed factors at their average, so it lacks part of their effect."""
        for name in names:
            if self.is_absorbed(name):
                raise LeastwiseError(
                    f"{name!r} is absorbed, so its levels have no means to compare. See "
                    f"absorbed(), or write it before the '|' as C({quoted(name)})."
                )

    def is_continuous(self, name: str) -> bool:
        return name in self.training_range.ranges and not self.training_range.ranges[name].values

    def along(self, name: str, at: Any = None) -> pl.Series:
        """Return a column's levels or few values, or else points across its range."""
        known = self.training_range.ranges.get(name)
        if at is None and known is not None:
            return self._typed(name, known.values or np.linspace(known.low, known.high, _POINTS))
        if at is None:
            return self.usual[name]
        if isinstance(at, Mapping):
            raise LeastwiseError(f"at lists values of {name!r} alone. {SEVERAL}")
        if isinstance(at, np.ndarray | np.generic) and at.dtype.kind in "mM":
            at = at.astype(f"{at.dtype.kind}8[us]")  # finer ones would turn into integers
        stated = pl.Series(name, np.atleast_1d(np.asarray(at, object)).tolist(), strict=False)
        wordy = known and self.recipe.kinds[name] is Kind.NUMBER and stated.dtype == pl.String
        if not len(stated) or without_nan(stated).has_nulls() or wordy:
            raise LeastwiseError(f"at must list values of {name!r}, not {at!r}.")
        if known is None:
            return stated
        return self._typed(name, to_days(stated, self.recipe.conventions.get(name)))

    def typical(self, name: str) -> pl.Series:
        """Return a column's levels or few values, or else its mean and a deviation either side."""
        if not self.is_continuous(name):
            return self.along(name)
        known = self.training_range.ranges[name]
        spread = known.mean + known.deviation * np.array([-1.0, 0.0, 1.0])
        return self._typed(name, spread.clip(known.low, known.high))

    def means(
        self, focus: pl.DataFrame, level: float, over: OverRows | None = None
    ) -> tuple[Indices, dict[str, Floats]]:
        """Return the places of those rows of `focus` that can occur, and their means' table."""
        if over is not None and over.covers(focus):
            return np.arange(len(focus)), over(focus, level)
        if len(focus) * len(self.usual) > _MOST_ENTRIES:
            raise _too_many_rows(focus.columns)
        places, tables = [], []
        for some in focus.with_row_index(_PLACE).iter_slices(_POINTS_AT_ONCE):
            kept, raw = self.averages(some)
            places.append(kept[_PLACE].to_numpy())
            tables.append(LinearEstimates.of_raw(self.estimate, raw).table(level))
        return np.concatenate(places), {
            k: np.concatenate([t[k] for t in tables]) for k in tables[0]
        }

    def averages(self, focus: pl.DataFrame) -> tuple[pl.DataFrame, Any]:
        """Return those rows of `focus` that nesting allows, and their mean raw columns.

        Each term is averaged over its own factors only: the full grid may be far too large.
        """
        layout, precise = self.recipe.layout, self.estimate.coefficients.precise
        asked, focus = focus.columns, self.with_shared_values(focus)
        made = {node: key for node, key in self._made.items() if not _uses(node, focus.columns)}
        settings = self.usual | {
            key: pl.Series(key, cast(Levels, self.recipe.states[node]).values)
            for node, key in made.items()
        }
        nesting = _nesting(self.estimate.fixed, made)
        focus = focus.filter(
            _over_grid(focus, frozenset(), settings, nesting, {})[1].sum(axis=1) > 0
        )
        at_zero = self.averaged_out(focus.columns)
        spans = [(term.variables, term.raw) for term in layout.terms if term not in at_zero]
        spans.append((self.recipe.formula.offsets, range(layout.response, layout.response + 1)))
        sharing: dict[frozenset[str], list[int]] = {}
        for nodes, raw in spans:
            keys = {
                key for node in nodes for key in ([made[node]] if node in made else names_in(node))
            }
            sharing.setdefault(frozenset(k for k in keys if len(settings[k]) > 1), []).extend(raw)
        stated = {unwrapped(subject(node)): key for node, key in made.items()}
        ones = np.ones((1, len(focus)))
        parts, places = [dd.extended(ones) if precise else sparse.csr_array(ones)], [0]
        in_surface = {term.raw.start for term in layout.terms if term.surface}
        for varied, owned in sharing.items():
            sampled = not in_surface.isdisjoint(owned)
            grid, weights = _over_grid(focus, varied, settings, nesting, stated, sampled)
            parts.append(grid.mean_columns(self.recipe, weights, precise)[owned])
            places += owned
        for term in at_zero:
            parts.append(sparse.csr_array((len(term.raw), len(focus))))
            places += term.raw
        whole = dd.joined(*(part.T for part in parts)).T if precise else sparse.vstack(parts, "csr")
        return focus[asked], whole[np.argsort(places)]

    def _typed(self, name: str, numbers: Sequence[float] | Floats) -> pl.Series:
        return _typed(self.recipe, name, np.asarray(numbers, np.float64))


def reference_values(recipe: Recipe, training_range: TrainingRange) -> dict[str, pl.Series]:
    """Return the values of each column that an adjusted mean averages over."""
    values: dict[str, Any] = {}
    factors = recipe.factor_columns
    for name in names_in(*recipe.formula.variables, *recipe.formula.offsets):
        if name in training_range.ranges:
            values[name] = _typed(recipe, name, np.array([training_range.ranges[name].mean]))
        elif name in recipe.curved_factors and MISSING_LEVEL in factors[name].values:
            # Beside a level for gaps the others are text, which a curve cannot take.
            values[name] = [float(one) for one in factors[name].values if one != MISSING_LEVEL]
        elif name in factors:
            values[name] = factors[name].values
        else:
            truths = recipe.kinds[name] is Kind.BOOLEAN
            values[name] = [False, True] if truths else [*_compared_with(recipe, name), "(other)"]
    return {name: pl.Series(name, some, strict=False) for name, some in values.items()}


def _over_grid(
    focus: pl.DataFrame,
    varied: frozenset[str],
    settings: Mapping[str, pl.Series],
    nesting: Mapping[str, _Nesting],
    stated: Mapping[Node, str],
    sampled: bool = False,
) -> tuple[PartialDependence, Floats]:
    """Cross the focus with the `varied` settings. Also return the weights that nesting gives."""
    involved = [*focus.columns, *sorted(varied - set(focus.columns))]
    for key in involved:  # which grows, to reach the parents of parents
        involved += [p for p in nesting[key].parents if p not in involved] if key in nesting else []
    sizes = [len(settings[key]) for key in involved[focus.width :]]
    size = min(math.prod(sizes), _MOST_SAMPLED) if sampled else math.prod(sizes)
    if len(focus) * size * len(settings) > _MOST_ENTRIES:
        raise _too_many_rows(involved)
    picks = dict(zip(involved[focus.width :], _combinations(sizes, size), strict=True))
    first = np.zeros(size, np.intp)
    background = {key: nameless(one).gather(picks.get(key, first)) for key, one in settings.items()}
    points = focus[np.arange(len(focus)).repeat(size)]
    grid = PartialDependence.of(pl.DataFrame(background), points, stated)
    weights = np.ones(len(grid.rows))
    for key in nesting.keys() & involved:
        parents, occurs = nesting[key].parents, nesting[key].occurs
        codes = [Coder(settings[k])(grid.rows.series(k)) for k in (*parents, key)]
        shares = occurs / np.maximum(occurs.sum(axis=-1, keepdims=True), 1)
        weights *= np.where(np.min(codes, axis=0) < 0, 1.0, shares[tuple(codes)])
    return grid, weights.reshape(len(focus), size)


def _too_many_rows(names: Sequence[str]) -> LeastwiseError:
    named = listed([name for name in names if name != _PLACE])
    return LeastwiseError(f"adjusted means over {named} need too many rows. State fewer in at.")


def _combinations(sizes: Sequence[int], count: int) -> Indices:
    """Return them all, or so many in which each factor's levels come equally often."""
    if count == math.prod(sizes):
        return np.indices(sizes).reshape(-1, count)
    generator = np.random.default_rng(0)
    return np.array([generator.permutation(count) % size for size in sizes])


def _typed(recipe: Recipe, name: str, numbers: Floats) -> pl.Series:
    dated = recipe.kinds[name] is Kind.DATE
    return (
        from_days(numbers, recipe.conventions.get(name)) if dated else pl.Series(numbers)
    ).alias(name)


def _compared_with(recipe: Recipe, name: str) -> list[str]:
    found: list[str] = []
    for node in (inner for root in recipe.formula.variables for inner in walk(root)):
        if isinstance(node, Chain) and Name(name) in (sides := (node.first, node.rest[0][1])):
            sides = with_code_as_level(*sides, recipe.conventions)
            found += [label(side.value) for side in sides if isinstance(side, Constant)]
    return list(dict.fromkeys(found))


def _uses(node: Node, names: Sequence[str]) -> bool:
    return not set(names).isdisjoint(names_in(node))


def _made_factors(recipe: Recipe) -> dict[Node, str]:
    """Name the factors made of columns that enter in no other way, as `C(pmin(visits, 3))` is.

    Where the column also enters itself, as in `x + I(x > 3)`, the factor must follow its value.
    """
    variables = recipe.formula.variables
    made = [
        node
        for node in variables
        if isinstance(recipe.states.get(node), Levels)
        and not isinstance(unwrapped(subject(node)), Name)
        and all(recipe.kinds[name] is not Kind.TEXT for name in names_in(node))
    ]
    others = names_in(*(node for node in variables if node not in made), *recipe.formula.offsets)
    return {node: f"\0{place}" for place, node in enumerate(made) if not _uses(node, others)}


def _nesting(estimate: Estimate, made: Mapping[Node, str]) -> dict[str, _Nesting]:
    """Find the factors that the formula, or else the rows, show to be nested in others."""
    recipe, moments = estimate.recipe, estimate.moments
    direct = {node: subject(node) for node in recipe.formula.variables}
    keys = {node: v.name for node, v in direct.items() if isinstance(v, Name)} | dict(made)
    terms = recipe.layout.terms
    cells = {
        frozenset(term.factors): term
        for term in terms
        if term.has_only_factors and keys.keys() >= set(term.factors)
    }
    if isinstance(moments, Absent) or len(cells) < 2:
        return {}
    found, counts = {}, moments.squares
    for term in cells.values():
        occurs = (
            counts[term.raw].reshape(
                [len(cast(Levels, recipe.states[f])) for f in term.factors], order="F"
            )
            > 0
        )
        for axis, child in enumerate(term.factors):
            parents = [factor for factor in term.factors if factor != child]
            always = all(set(parents) <= set(t.variables) for t in terms if child in t.variables)
            if always and frozenset(parents) in cells:
                found[keys[child]] = _Nesting(
                    tuple(keys[p] for p in parents), np.moveaxis(occurs, axis, -1)
                )
    mains = sorted(
        (term for term in cells.values() if len(term.factors) == 1), key=lambda t: t.cells
    )
    products = dd.rounded(moments.matrix()) if len(mains) > 1 else counts
    for place, inner in enumerate(mains):
        for outer in mains[:place]:  # the finest parent comes last, and stays
            occurs = products[np.ix_(outer.raw, inner.raw)] > 0
            if (occurs.sum(axis=0) == 1).all():
                found[keys[inner.factors[0]]] = _Nesting((keys[outer.factors[0]],), occurs)
    return found
