"""A predictor as a baseline plus terms, each with its coefficients arranged by level and knot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.knots import Knots
from leastwise.design.layout import Layout, TermLayout, raw_grid, subject, variable_labels, width_of
from leastwise.design.recipe import Recipe
from leastwise.design.smooths import Margin
from leastwise.design.surfaces import Surface
from leastwise.formula.functions import INTERACTION, margins_of
from leastwise.formula.syntax import Call, Name, Node, names_in, unwrapped
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.levels import MISSING_LEVEL, Levels
from leastwise.model.parts import terms_of
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd


@dataclass(frozen=True, eq=False)
class LevelSide:
    """Its entries are the levels, then a gap, then any other level."""

    name: str
    node: Node
    known: Levels | LevelIndex
    filled: bool = False
    """Whether it is computed from columns whose gaps have been filled."""

    @cached_property
    def labels(self) -> list[str]:
        known = self.known
        return known.labels if isinstance(known, Levels) else known.labels().to_list()

    @property
    def words(self) -> int:
        """If not 0, a text has the level of so many of its first words."""
        return self.known.words if isinstance(self.known, Levels) else 0

    @cached_property
    def gap_level(self) -> int | None:
        """The place of the level that stands for gaps, if training had any."""
        known = self.known
        has_one = isinstance(known, Levels) and MISSING_LEVEL in known.values
        return self.labels.index(MISSING_LEVEL) if has_one else None


@dataclass(frozen=True, eq=False)
class KnotSide:
    """Its entries are the knots, and then a gap."""

    name: str
    node: Node
    knots: Knots


@dataclass(frozen=True, eq=False)
class BasisSide:
    """Its entries multiply a number, or the columns of a polynomial or a spline."""

    node: Node
    shift: float = 0.0
    """What is first taken from the product of a term's numbers."""


Side = LevelSide | KnotSide | BasisSide


@dataclass(frozen=True)
class Product:
    sides: tuple[Side, ...]
    values: Floats
    """An axis for each side. NaN stands where there is no prediction."""


@dataclass(frozen=True)
class WeightedSurface:
    surface: Surface
    coordinates: Sequence[Product]
    """Those that the surface's metric takes."""
    weights: Floats


@dataclass(frozen=True)
class Term:
    """The sum of a constant, some products and any surface."""

    label: str
    products: Sequence[Product] = ()
    constant: float = 0.0
    surface: WeightedSurface | None = None

    @property
    def is_zero(self) -> bool:
        """Whether it is 0 in every row that it has a value for."""
        values = [self.surface.weights] if self.surface else [one.values for one in self.products]
        return not self.constant and not any(np.nan_to_num(one).any() for one in values)

    def plus(self, amount: float) -> "Term":
        """A term that is only looked up takes the amount into its table."""
        if len(self.products) != 1 or any(isinstance(s, BasisSide) for s in self.products[0].sides):
            return replace(self, constant=self.constant + amount)
        return replace(
            self, products=[replace(one := self.products[0], values=one.values + amount)]
        )


@dataclass(frozen=True)
class AdditiveForm:
    """The baseline is the sum when every term is 0."""

    recipe: Recipe
    baseline: float
    terms: Sequence[Term]

    @classmethod
    def of(cls, predictor: Predictor) -> "AdditiveForm":
        coefficients = 0.0 - dd.rounded(predictor.residual_weights.coefficients)[:, 0]
        if predictor.unseen is not None:
            coefficients[predictor.unseen] = np.nan
        return cls.of_raw(predictor, coefficients)

    @classmethod
    def of_raw(cls, predictor: Predictor, coefficients: Floats) -> "AdditiveForm":
        """Arrange any coefficients of the shifted raw columns."""
        recipe, layout = predictor.recipe, predictor.recipe.layout
        labels = [label for label, _, _ in terms_of(predictor)]
        terms = [_term(recipe, term, coefficients) for term in layout.terms]
        start = recipe.plain.layout.coding.raw_width
        for index in recipe.absorbed:
            cells = coefficients[start : (start := start + len(index) + 2)]
            other = cells[-2] if recipe.repairs.unseen == "average" else np.nan
            values = np.append(cells[:-2], [np.nan, other])
            terms.append(Term(labels[len(terms)], [Product((side_of_index(index),), values)]))
        on_target = coefficients[layout.response]  # which is the response less the offsets
        if offsets := recipe.formula.offsets:
            each = [Product((BasisSide(node),), np.array([-on_target])) for node in offsets]
            terms.append(Term(labels[-1], each))
        return cls(recipe, float(coefficients[0] - on_target * recipe.shift[-1]), terms)

    def centred(self, means: Mapping[str, float]) -> "AdditiveForm":
        """Move each term's mean into the baseline."""
        terms = [term.plus(-means[term.label]) for term in self.terms]
        return replace(self, baseline=self.baseline + sum(means.values()), terms=terms)


def side_of_index(index: LevelIndex) -> LevelSide:
    first, *others = columns = tuple(map(Name, index.names))
    return LevelSide(":".join(index.names), Call(INTERACTION, columns) if others else first, index)


def of_smooth(recipe: Recipe, node: Node, margins: Sequence[Margin], values: Floats) -> Product:
    """The values have an axis for each margin. What a margin cannot place is worth 0."""
    sides = list(map(_margin_side, margins_of(node), margins))
    for axis, side in enumerate(sides):
        values = _with_others(recipe, side, values, axis)
    return Product(tuple(sides), values)


def slope_products(recipe: Recipe, term: TermLayout, effects: Floats) -> Iterator[Product]:
    """For a shrunk factor, `effects` has a row for each of its effects, by its levels."""
    assert term.smooth is not None
    node, slopes = term.variables[0], term.slopes
    if slopes is None:
        yield of_smooth(recipe, node, term.smooth.margins, effects[0])
        return
    group = _margin_side(margins_of(node)[0], term.smooth.margins[0])
    raw = _with_others(recipe, group, _on_raw(slopes, effects), 1)
    if len(slopes.names) > sum(len(one.columns) for one in slopes.terms):  # it has an intercept
        yield Product((group,), raw[0])
    for slope in slopes.terms:
        own = _ordinary(recipe, slope, raw)
        yield Product((group, *own.sides), np.moveaxis(own.values, -1, 0))


def _term(recipe: Recipe, term: TermLayout, coefficients: Floats) -> Term:
    own, node = coefficients[term.raw.start : term.raw.stop], term.variables[0]
    if term.is_shrunk_factor:
        effects = own.reshape(len(term.effect_names), -1)
        return Term(term.label, list(slope_products(recipe, term, effects)))
    if (smooth := term.smooth) is not None:
        values = own[smooth.raw_order].reshape([len(margin) for margin in smooth.margins])
        return Term(term.label, [of_smooth(recipe, node, smooth.margins, values)])
    if (surface := term.surface) is not None:
        weights = own if surface.weights is None else own * surface.weights
        coordinates = list(_coordinates(recipe, node, surface))
        return Term(term.label, surface=WeightedSurface(surface, coordinates, weights))
    product = _ordinary(recipe, term, coefficients)
    if term.factors:
        return Term(term.label, [product])
    shifts = recipe.shift[term.raw.start - 1 : term.raw.stop - 1]
    if len(own) > 1:
        return Term(term.label, [product], -float(own @ shifts))
    shifted = BasisSide(node, float(shifts[0]))
    return Term(term.label, [replace(product, sides=(shifted, *product.sides[1:]))])


def _ordinary(recipe: Recipe, term: TermLayout, coefficients: Floats) -> Product:
    """Any further axis of the coefficients comes last."""
    shape = [width_of(node, recipe.states) for node in term.variables]
    places = raw_grid(shape, [node in term.factors for node in term.variables])
    values, sides = coefficients[term.raw.start + places], list[Side]()
    for axis, node in enumerate(term.variables):
        if not isinstance(levels := recipe.states.get(node), Levels):
            sides.append(BasisSide(node))
            continue
        name, source = variable_labels(term.factors)[node], subject(node)
        sides.append(side := LevelSide(name, source, levels, filled=not isinstance(source, Name)))
        shares = recipe.repairs.shares.get(node, np.full(len(levels), np.nan))
        blend = np.tensordot(shares[shares != 0], values.compress(shares != 0, axis), (0, axis))
        other = blend if recipe.repairs.unseen == "average" else np.nan
        values = _with_others(recipe, side, values, axis, blend, other)
    return Product(tuple(sides), values)


def _coordinates(recipe: Recipe, node: Node, surface: Surface) -> Iterator[Product]:
    for variable, margin, heights in zip(
        margins_of(node), surface.margins, surface.heights, strict=True
    ):
        side = _margin_side(variable, margin)
        yield from (Product((side,), one) for one in _with_others(recipe, side, heights, 1))


def _margin_side(variable: Node, margin: Margin) -> LevelSide | KnotSide:
    if isinstance(margin, Knots):
        name = variable_labels([inner := unwrapped(variable)])[inner]
        return KnotSide(name, variable, margin)
    source = subject(variable)
    named = variable if margin.words else source
    return LevelSide(variable_labels([named])[named], source, margin)


def _with_others(
    recipe: Recipe,
    side: LevelSide | KnotSide,
    values: Floats,
    axis: int,
    gap: Floats | float = 0.0,
    other: Floats | float = 0.0,
) -> Floats:
    """Add the entries that training gave no cell: for an unforeseen gap, and for a new level."""
    values = np.moveaxis(values, axis, 0)
    if recipe.optional.isdisjoint(names_in(side.node)):
        gap = np.nan
    if isinstance(side, KnotSide):
        added = [] if side.knots.gap else [gap]
    else:
        added = [gap if side.gap_level is None else values[side.gap_level], other]
    entries = [np.broadcast_to(one, (1, *values.shape[1:])) for one in added]
    return np.moveaxis(np.concatenate([values, *entries]), 0, axis)


def _on_raw(slopes: Layout, effects: Floats) -> Floats:
    no_response = np.zeros((1, effects.shape[1]))
    return dd.rounded(slopes.coding.on_raw(np.vstack([effects, no_response])))
