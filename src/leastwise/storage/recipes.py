"""The schema of a recipe: the formula, how columns are read, and what was learnt of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

from leastwise.arrays import Floats
from leastwise.design.finders import LevelFinder, SmoothFinder, SplineFinder, finders_for
from leastwise.design.knots import Knots
from leastwise.design.lags import Lags, inputs_of, lags_in
from leastwise.design.polynomials import Polynomials
from leastwise.design.recipe import Recipe
from leastwise.design.repairs import Repairs
from leastwise.design.smooths import Smooth
from leastwise.design.splines import Spline
from leastwise.design.surfaces import Surface
from leastwise.formula import functions
from leastwise.formula.expansion import is_bar, random_terms
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Call, Node, names_in, spelled, with_pi
from leastwise.formula.terms import Formula
from leastwise.frame.levels import Levels
from leastwise.model.codecs import (
    COUNT,
    FLAG,
    MATRIX,
    NUMBER,
    SIZE,
    TEXT,
    VECTOR,
    converted,
    demand,
    mapping,
    nullable,
    record,
    scalar,
    sequence,
    tagged,
    word,
)
from leastwise.storage.times import COLUMNS, TIMELINE
from leastwise.tables.source import Conventions, Kind

_STATE_OF: dict[type, Any] = {
    LevelFinder: Levels,
    SplineFinder: Spline,
    SmoothFinder: Smooth | Surface,
}
_NO_REPAIRS = Repairs()


def _expression(text: str) -> Node:
    node = parse_expression(text)
    if is_bar(node):
        [term] = random_terms(text, node)
        return term
    functions.check(text, node, whole_term=True)
    return node


def _levels(**fields: Any) -> Levels:
    found = Levels(**fields)
    demand(found.base < len(set(found.values)) == len(found))
    demand(len({isinstance(value, str) for value in found.values}) == 1)
    demand(found.words <= functions.MAX_WORDS)
    return found


def _polynomials(**fields: Any) -> Polynomials:
    found = Polynomials(**fields)
    demand(found.count and len(found.centres) == len(found.steps) + 1 and all(found.steps))
    return found


def _spline(**fields: Any) -> Spline:
    found = Spline(**fields)
    knots = [found.low, *found.knots, found.high]
    demand(found.low < found.high and knots == sorted(knots))
    demand(0 < found.degree <= functions.MAX_DEGREE)
    return found


def _knots(**fields: Any) -> Knots:
    found = Knots(**fields)
    demand(found.values and list(found.values) == sorted(set(found.values)))
    demand(found.period is None or (found.period > 0 and len(found.values) % 2 == 0))
    return found


def _surface(**fields: Any) -> Surface:
    found = Surface(**fields)
    count, axes = found.centres.shape
    demand(count and found.metric.shape == (sum(map(len, found.heights)), axes))
    demand([one.shape[1] for one in found.heights] == list(map(len, found.margins)))
    demand(found.weights is None or len(found.weights) == count)
    return found


def _conventions(**fields: Any) -> Conventions:
    found = Conventions(**fields)
    demand(len(found.codes) == len(found.value_labels))
    demand(all(len(ends) == 2 for ends in found.missing_ranges))
    if found.zone is not None:
        ZoneInfo(found.zone)  # raises for one that does not exist
    return found


def recipe_of(
    formula: Formula,
    kinds: Mapping[str, Kind],
    single: frozenset[str],
    states: Mapping[Node, Any],
    shift: Floats,
    conventions: Mapping[str, Conventions],
    repairs: Repairs = _NO_REPAIRS,
    lags: Lags | None = None,
    with_instruments: Recipe | None = None,
) -> Recipe:
    if "pi" not in kinds:
        terms = tuple(tuple(map(with_pi, term)) for term in formula.terms)
        response, offsets = with_pi(formula.response), tuple(map(with_pi, formula.offsets))
        stages = (formula.instrumented, formula.instruments)
        first, second = (tuple(tuple(map(with_pi, term)) for term in one) for one in stages)
        formula = replace(formula, response=response, terms=terms, offsets=offsets)
        formula = replace(formula, instrumented=first, instruments=second)
        states = {with_pi(node): state for node, state in states.items()}
        repairs = replace(repairs, shares={with_pi(n): one for n, one in repairs.shares.items()})
    demand(
        all(formula.terms) and kinds.keys() >= {*names_in(formula.response), *formula.predictors}
    )
    known, finders = finders_for(formula, kinds, (), repairs.fills)
    demand(all(states[node] == state for node, state in known.items()))
    for node, finder in finders.items():
        demand(isinstance(state := states[node], _STATE_OF.get(type(finder), Polynomials)))
        if isinstance(finder, SmoothFinder):
            demand(tuple(isinstance(one, Levels) for one in state.margins) == finder.factors)
            demand(isinstance(state, Surface) == functions.is_surface(node))
        if isinstance(state, Polynomials) and isinstance(node, Call) and node.function != "center":
            demand(len(state.steps) == state.degree == functions.settings(node).get("degree", 1))
    recipe = Recipe.unshifted(formula, kinds, states, single)
    demand(shift.shape == recipe.shift.shape and repairs.limits.keys() <= repairs.fills.keys())
    demand(all(len(one) == 2 and one[0] <= one[1] for one in repairs.limits.values()))
    factors = {node: len(state) for node, state in states.items() if isinstance(state, Levels)}
    # A selected model also has the shares of the factors that it left out.
    shares = {node: len(one) for node, one in repairs.shares.items()}
    demand(not shares or shares.items() >= factors.items())
    recipe = replace(recipe, shift=shift, conventions=conventions, repairs=repairs, lags=lags)
    return replace(recipe, with_instruments=with_instruments)


def _lags(nodes: tuple[Node, ...], **fields: Any) -> Lags:
    if "pi" not in fields["kinds"]:
        nodes = tuple(map(with_pi, nodes))
    found = Lags(tuple(lags_in(nodes)), **fields)
    demand(found.nodes and found.latest.keys() == found.kinds.keys())
    demand(found.kinds.keys() >= {*inputs_of(*nodes), *found.timeline.names})
    return found


EXPRESSION = converted(TEXT, spelled, _expression)
FORMULA_FIELDS = {
    "response": EXPRESSION,
    "intercept": FLAG,
    "terms": sequence(sequence(EXPRESSION)),
    "offsets": sequence(EXPRESSION),
}
KINDS = mapping(converted(word("number", "text", "boolean", "date"), str, Kind))
NAMES = converted(sequence(TEXT), sorted, frozenset)
_PLACES = nullable(scalar(int, holds=range(400).__contains__))
_LEVELS = record(
    _levels,
    values=sequence(scalar(str, float, int, bool)),
    coding=word("treatment", "sum", "cumulative"),
    base=COUNT,
    places=_PLACES,
    words=COUNT.otherwise(0),
)
_POLYNOMIALS = record(
    _polynomials,
    degree=COUNT,
    count=COUNT,
    origin=NUMBER,
    centres=sequence(NUMBER),
    steps=sequence(SIZE),
)
_SPLINE = record(
    _spline, low=NUMBER, high=NUMBER, knots=sequence(NUMBER), degree=COUNT, natural=FLAG
)
_KNOTS = record(_knots, values=sequence(NUMBER), period=nullable(SIZE), gap=FLAG)
_MARGINS = sequence(tagged({"levels": (Levels, _LEVELS), "knots": (Knots, _KNOTS)}))
_SMOOTH = record(Smooth, margins=_MARGINS)
_SURFACE = record(
    _surface,
    margins=_MARGINS,
    heights=sequence(MATRIX),
    metric=MATRIX,
    centres=MATRIX,
    weights=nullable(VECTOR),
)
_REPAIRS = record(
    Repairs,
    fills=mapping(NUMBER),
    limits=mapping(sequence(NUMBER)),
    shares=mapping(VECTOR, EXPRESSION),
    imputed=sequence(TEXT).otherwise(()),
)
STATES = mapping(
    tagged(
        {
            "levels": (Levels, _LEVELS),
            "polynomials": (Polynomials, _POLYNOMIALS),
            "spline": (Spline, _SPLINE),
            "smooth": (Smooth, _SMOOTH),
            "surface": (Surface, _SURFACE),
        }
    ),
    EXPRESSION,
)
CONVENTIONS = record(
    _conventions,
    missing=nullable(sequence(TEXT)),
    missing_ranges=sequence(sequence(NUMBER)).otherwise(()),
    separator=nullable(TEXT),
    decimal=nullable(word(".", ",")),
    percent=nullable(SIZE),
    label=FLAG,
    places=_PLACES,
    codes=sequence(TEXT),
    value_labels=sequence(TEXT),
    periods=nullable(scalar(int, holds=(2, 4, 12, 52).__contains__)),
    temporal=nullable(word("date", "time", "duration")),
    order=nullable(word("day-first", "month-first")),
    century=nullable(scalar(int, holds=range(1, 9900).__contains__)),
    zone=nullable(TEXT),
    unit=nullable(TEXT).otherwise(None),
    symbol=nullable(TEXT).otherwise(None),
    layout=nullable(TEXT).otherwise(None),
    tidied=FLAG.otherwise(False),
)
_LAGS = record(
    _lags,
    lags=sequence(EXPRESSION).named("nodes"),
    timeline=TIMELINE,
    kinds=KINDS,
    conventions=mapping(CONVENTIONS),
    latest=COLUMNS,
)
_TERMS = sequence(sequence(EXPRESSION)).otherwise(())
_RECIPE_FIELDS = {
    "formula": record(
        Formula,
        **FORMULA_FIELDS,
        absorbed=sequence(sequence(TEXT)),
        instrumented=_TERMS,
        instruments=_TERMS,
    ),
    "kinds": KINDS,
    "float32": NAMES.named("single"),
    "conventions": mapping(CONVENTIONS),
    "states": STATES,
    "repairs": _REPAIRS.otherwise(_NO_REPAIRS),
    "shift": VECTOR,
    "lags": nullable(_LAGS),
}
RECIPE = record(
    recipe_of, **_RECIPE_FIELDS, with_instruments=nullable(record(recipe_of, **_RECIPE_FIELDS))
)
