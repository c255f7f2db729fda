"""Where each term's columns stand, raw and coded, and what they are called.

Raw columns hold one indicator for every cell of a term's factors. A coding is then a small linear
map from those, so that changing it needs no rows.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from leastwise.arrays import Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.smooths import Smooth
from leastwise.design.splines import Spline
from leastwise.design.surfaces import Surface
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.formula.functions import BASES, FACTORS, READERS, margins_of, settings, words_of
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import (
    BINDING,
    Call,
    Chain,
    Constant,
    Name,
    Node,
    Random,
    children,
    spelled,
    unwrapped,
)
from leastwise.formula.terms import Formula, Term
from leastwise.frame.levels import Levels
from leastwise.moments.gram import Coding, Mixture

MAX_COLUMNS = 12_000
MAX_RAW_COLUMNS = 20_000
MAX_WIDE_COLUMNS = 250_000  # for an estimator that forms no square matrix
MAX_SMOOTH_COLUMNS, MAX_SMOOTH_PRODUCTS = 4_000, 2**25
MAX_SLOPES = 20
MAX_SMOOTH_CELLS = 2**22  # that are only looked up
# Up to this many indicators cost less inside the BLAS product than as grouped sums.
_MAX_DENSE_CELLS = 8
MOST_LISTED = 30  # coefficients of one kind
INTERCEPT = "Intercept"


@dataclass(frozen=True)
class TermLayout:
    variables: Term
    label: str
    factors: tuple[Node, ...]
    cells: int
    """The combinations of its factors' levels, the first factor varying fastest."""
    products: int
    """The products of its numeric columns, each of which has all the cells."""
    raw: range
    columns: range
    smooth: Smooth | None = None
    contrasted: tuple[Node, ...] = ()
    """The factors that have no column for their base level."""
    surface: Surface | None = None
    slopes: "Layout | None" = None
    """Of what stands left of the bar in a random term. Each of its columns has all the levels."""

    @property
    def has_only_factors(self) -> bool:
        return len(self.factors) == len(self.variables)

    @property
    def is_shrunk_factor(self) -> bool:
        """Whether it is `s(g)` or a random term."""
        return self.smooth is not None and self.smooth.is_factor

    @property
    def is_random(self) -> bool:
        """Whether it is written with a bar."""
        return self.slopes is not None

    @property
    def is_correlated(self) -> bool:
        """Whether a level's effects may correlate with each other."""
        return not isinstance(node := self.variables[0], Random) or node.correlated

    @property
    def group(self) -> tuple[Node, ...]:
        """What a shrunk factor groups the rows by: one variable, or the columns of `a:b`."""
        node = self.variables[0]
        return node.group if isinstance(node, Random) else margins_of(node)

    @property
    def group_label(self) -> str:
        return ":".join(variable_labels(self.group).values())

    @property
    def group_count(self) -> int:
        return len(self.raw) // len(self.effect_names)

    @property
    def effect_names(self) -> Sequence[str]:
        """What each level of a shrunk factor has an effect on."""
        return [INTERCEPT] if self.slopes is None else self.slopes.names

    @property
    def grouped(self) -> bool:
        return self.cells > _MAX_DENSE_CELLS or self.smooth is not None

    @property
    def is_crowded(self) -> bool:
        """Whether a factor's coefficients would bury the other terms."""
        return bool(self.factors) and len(self.columns) > MOST_LISTED

    @property
    def group_cells(self) -> list[int]:
        """How many cells each of its groups of raw columns has."""
        if self.smooth is not None:
            return [len(cells) for cells in self.smooth.cells_by_group] * len(self.effect_names)
        return [self.cells] * (self.products * self.grouped)

    @cached_property
    def bare(self) -> str | None:
        """The table's column, if the term is just its numbers."""
        first, *others = self.variables
        return first.name if isinstance(first, Name) and not others and not self.factors else None


@dataclass(frozen=True)
class Layout:
    terms: Sequence[TermLayout]
    names: Sequence[str]
    response: int
    """The raw column of the response: the last dense one."""
    coding: Coding
    too_wide: str = ""
    """Why its columns are too many for all their cross-products, if they are."""

    @cached_property
    def work_for_row(self) -> int:
        """About how many products of one column a row's prediction costs."""
        groups = sum(len(term.group_cells) for term in self.terms)
        centres = sum(len(term.surface.centres) for term in self.terms if term.surface)
        return 8 + self.response + groups + centres // 4


def lay_out(formula: Formula, states: Mapping[Node, Any], standalone: bool = False) -> Layout:
    """With `standalone`, a term leans only on its own margins, so that others can be dropped."""
    labels = variable_labels(formula.variables)
    factors = {node: state for node in labels if isinstance(state := states.get(node), Levels)}
    sizes = {node: width_of(node, states) for node in labels}
    slopes: dict[Node, Layout] = {n: _slopes(n, states) for n in labels if isinstance(n, Random)}
    sizes |= {node: sizes[node] * len(layout.names) for node, layout in slopes.items()}
    contrasted = _contrasted(formula, factors, standalone)
    shapes = [[sizes[node] for node in term] for term in formula.terms]
    cells = [math.prod(sizes[v] for v in term if v in factors) for term in formula.terms]
    smooths = {node: state for node in labels if isinstance(state := states.get(node), Smooth)}
    if smooths:
        too_wide = _check_size_of_smooths(formula, labels, sizes, smooths)
    else:
        too_wide = _check_size(formula, labels, sizes, contrasted, factors)

    widths = [math.prod(shape) for shape in shapes]
    response = 1 + sum(w for w, c in zip(widths, cells, strict=True) if c <= _MAX_DENSE_CELLS)
    response -= sum(sizes[node] for node in smooths)
    starts = {False: 1, True: response + 1}
    names, picks = ([INTERCEPT], [0]) if formula.intercept else ([], [])
    terms, mixtures = [], []
    for term, shape, width, count, coded in zip(
        formula.terms, shapes, widths, cells, contrasted, strict=True
    ):
        smooth = smooths.get(term[0]) if smooths else None
        grouped = count > _MAX_DENSE_CELLS or smooth is not None
        raw = range(starts[grouped], starts[grouped] + width)
        starts[grouped] += width
        label, first = ":".join(labels[node] for node in term), len(names)
        random = slopes.get(term[0]) if slopes else None
        if smooth is not None and random is not None:
            levels = smooth.cell_names()
            names += [f"{label}[{effect}, {level}]" for effect in random.names for level in levels]
            picks += raw
        elif smooth is not None:
            names += [f"{label}[{cell}]" for cell in smooth.cell_names()]
            picks += (raw.start + smooth.raw_order).tolist()
        elif width == 1:
            names.append(label)
            picks.append(raw.start)
        else:
            grid = raw.start + raw_grid(shape, [node in factors for node in term])
            axes = [factors[v].contrasted if v in coded else np.arange(sizes[v]) for v in term]
            picks += grid[np.ix_(*axes)].ravel("F").tolist()
            parts = [
                _part_names(labels[node], factors.get(node), axis)
                for node, axis in zip(term, axes, strict=True)
            ]
            names += [":".join(reversed(name)) for name in product(*reversed(parts))]
            if any(factors[node].coding != "treatment" for node in coded):
                maps = [factors[v].contrasts() if v in coded else np.eye(sizes[v]) for v in term]
                matrix = reduce(
                    lambda faster, slower: np.kron(slower, faster).astype(np.float64), maps
                )
                mixtures.append(Mixture(np.arange(first, len(names)), grid.ravel("F"), matrix))
        own = tuple(node for node in term if node in factors)
        columns = range(first, len(names))
        surface = state if isinstance(state := states.get(term[0]), Surface) else None
        layout = term, label, own, count, width // count, raw, columns, smooth, tuple(coded)
        terms.append(TermLayout(*layout, surface, random))
    coding = Coding(starts[True], np.array([*picks, response], np.intp), mixtures)
    return Layout(terms, names, response, coding, too_wide)


def columns_at(term: TermLayout, factor: Node, marks: Mask, states: Mapping[Node, Any]) -> Mask:
    """Spread marks on a factor's own columns over those of a term that holds it."""
    before = term.variables[: term.variables.index(factor)]
    run = math.prod(width_of(node, states) - (node in term.contrasted) for node in before)
    return np.resize(marks.repeat(run), len(term.columns))


def find_term(layout: Layout, name: str) -> int:
    """Return the position of a term, named as it is printed or as it was written."""
    labels = [term.label for term in layout.terms]
    if name in labels:
        return labels.index(name)
    with suppress(LeastwiseError):
        node = parse_expression(name)
        crossed = isinstance(node, Chain) and node.rest[0][0] == ":"
        written = set(children(node) if crossed else [node])
        for index, term in enumerate(layout.terms):
            if written in (set(term.variables), set(map(subject, term.variables))):
                return index
    hint = did_you_mean(name, labels) or f" Its terms are {listed(labels, 12)}."
    raise LeastwiseError(f"the model has no term {name!r}.{hint}")


def ways_with_many_levels(factor: Node) -> str:
    """Return a sentence, with a leading space, for a factor that is too wide for indicators."""
    source = subject(factor)
    if words_of(factor):
        return f" To predict, use s({spelled(factor)})."
    shrunk = spelled(factor if factor == source else Call("C", (source,)))
    return f" To control for it, absorb it: y ~ x | {spelled(source)}. To predict, use s({shrunk})."


def subject(variable: Node) -> Node:
    """Return what a factor or a basis is made from."""
    if isinstance(variable, Call) and variable.function in (*FACTORS, *BASES):
        inner = variable.arguments[0]
        return unwrapped(inner) if isinstance(inner, Call) and inner.function in READERS else inner
    return variable


def variable_labels(variables: Sequence[Node]) -> dict[Node, str]:
    """Name a factor after its column, `g` for `C(g)`, unless that would be ambiguous."""

    def short(node: Node) -> str:
        whole = isinstance(node, Call) and node.function in FACTORS and not words_of(node)
        inner = subject(node) if whole else node
        if isinstance(inner, Name) and inner.name != INTERCEPT:
            return inner.name
        return f"`{INTERCEPT}`" if isinstance(inner, Name) else spelled(inner, BINDING[":"] + 1)

    labels = {node: short(node) for node in variables}
    uses = Counter(labels.values())
    return {node: text if uses[text] == 1 else spelled(node) for node, text in labels.items()}


def _slopes(node: Random, states: Mapping[Node, Any]) -> Layout:
    layout = lay_out(Formula(Constant(0.0), node.slopes, node.intercept), states)
    if len(layout.names) > MAX_SLOPES:
        raise LeastwiseError(
            f"{spelled(node)} gives each group {len(layout.names):,} effects; the limit is "
            f"{MAX_SLOPES}. To let a factor's levels differ within groups, write (1 | g/factor)."
        )
    return layout


def width_of(variable: Node, states: Mapping[Node, Any]) -> int:
    state = states.get(variable)
    if isinstance(state, Levels):
        return len(state)
    if isinstance(state, Spline | Smooth | Surface):
        return state.width
    if isinstance(variable, Call) and variable.function == "poly":
        return int(settings(variable)["degree"])
    return 1


def _contrasted(
    formula: Formula, factors: Mapping[Node, Levels], standalone: bool
) -> list[set[Node]]:
    """R's rule: a factor loses its base level where an earlier term holds the rest of its own."""
    if not factors:
        return [set() for _ in formula.terms]
    earlier: dict[Node, list[frozenset[Node]]] = {}
    result = []
    constant_spanned = formula.intercept
    for term in formula.terms:
        coded = set()
        for factor in (node for node in term if node in factors):
            rest = [node for node in term if node != factor]
            holders = min((earlier.get(node, []) for node in rest), key=len, default=[])
            if standalone:
                leans = frozenset(rest) in holders if rest else formula.intercept
            else:
                leans = not rest or any(other.issuperset(rest) for other in holders)
            if leans:
                coded.add(factor)
        # Without an intercept, the first factor of all keeps every level.
        if not constant_spanned and (first := next((v for v in term if v in factors), None)):
            coded.discard(first)
            constant_spanned = True
        result.append(coded)
        for node in term:
            earlier.setdefault(node, []).append(frozenset(term))
    return result


def _check_size(
    formula: Formula,
    labels: Mapping[Node, str],
    sizes: Mapping[Node, int],
    contrasted: Sequence[set[Node]],
    factors: Mapping[Node, Levels],
) -> str:
    raw = [math.prod(sizes[node] for node in term) for term in formula.terms]
    if sum(raw) < MAX_COLUMNS:
        return ""
    coded = formula.intercept + sum(
        math.prod(sizes[node] - (node in dropped) for node in term)
        for term, dropped in zip(formula.terms, contrasted, strict=True)
    )
    if coded <= MAX_COLUMNS and sum(raw) <= MAX_RAW_COLUMNS:
        return ""
    term = formula.terms[raw.index(max(raw))]
    widest, lone = ":".join(labels[node] for node in term), len(term) == 1 and term[0] in factors
    reason = (
        f"the model has {coded:,} columns ({sum(raw):,} with base levels); the limit is "
        f"{MAX_COLUMNS:,} ({MAX_RAW_COLUMNS:,}), or {MAX_WIDE_COLUMNS:,} for a penalty or a search "
        f"on fewer rows than columns. Its widest term is {widest!r}: leave it out or merge levels."
        f"{ways_with_many_levels(term[0]) if lone else ''}"
    )
    if sum(raw) > MAX_WIDE_COLUMNS:
        raise LeastwiseError(reason)
    return reason


def _check_size_of_smooths(
    formula: Formula,
    labels: Mapping[Node, str],
    sizes: Mapping[Node, int],
    smooths: Mapping[Node, Smooth],
) -> str:
    """Return why it is too wide to fit, if it is. It may still be a forecaster's table of paths.

    The levels of shrunk factors are solved for apart, and so have a limit of their own.
    """
    widths = {term: math.prod(sizes[node] for node in term) for term in formula.terms}
    levels = sum(widths.pop((node,)) for node, smooth in smooths.items() if smooth.is_factor)
    most = min(MAX_SMOOTH_COLUMNS, MAX_SMOOTH_PRODUCTS // max(levels, 1))
    width = sum(widths.values())
    if width <= most:
        return ""
    widest = ":".join(labels[node] for node in max(widths, key=widths.__getitem__))
    reason = (
        f"the model has {width:,} columns{f' beside {levels:,} levels' if levels else ''}; "
        f"with s() or random terms the limit is {most:,}. Its widest term is {widest!r}: leave it "
        "out, merge levels, or give it fewer knots, as s(x, k=5)."
    )
    if formula.random and most < MAX_SMOOTH_COLUMNS:
        reason = (
            f"beside {levels:,} random effects, a model may have {most:,} columns, and this has "
            f"{width:,}. Its widest term is {widest!r}: merge its levels, or make it random too."
        )
    if width > MAX_SMOOTH_CELLS:
        raise LeastwiseError(reason)
    return reason


def raw_grid(shape: Sequence[int], is_factor: Sequence[bool]) -> Indices:
    """Number a term's raw columns, with an axis for each variable and the factors fastest."""
    order = sorted(range(len(shape)), key=lambda axis: not is_factor[axis])
    grid = np.arange(math.prod(shape)).reshape([shape[axis] for axis in order], order="F")
    return grid.transpose(np.argsort(order))


def _part_names(label: str, levels: Levels | None, used: Indices) -> list[str]:
    if levels is not None:
        names = levels.labels
        return [f"{label}[{names[index]}]" for index in used]
    return [label] if len(used) == 1 else [f"{label}[{index + 1}]" for index in used]
