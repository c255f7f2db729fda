"""Numbers and terms as a reader would say them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.design.layout import TermLayout, lay_out, variable_labels
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.display.number_formats import exponent
from leastwise.formula.syntax import Constant, Name, Node, Power, spelled, unwrapped
from leastwise.formula.terms import Formula
from leastwise.frame.level_index import joined_labels
from leastwise.frame.levels import Levels

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def amount(value: float | None, digits: int = 3, zeros: bool = False) -> str:
    """Round to significant digits, as 0.0365, 12,300 or 4.5 million. `zeros` keeps 2.50 so."""
    if value is None or not math.isfinite(value):
        return "–"
    mantissa, _, places = f"{abs(value):.{digits - 1}e}".partition("e")
    power, sign = int(places), "−" if value < 0 else ""
    if not -5 <= power < 12:
        return f"{sign}{float(mantissa):.{digits}g}×10{str(power).translate(_SUPERSCRIPTS)}"
    if power >= 6:
        word = "million" if power < 9 else "billion"
        return f"{sign}{float(mantissa) * 10 ** (power % 3):.{max(digits, 3)}g} {word}"
    text = f"{float(mantissa) * 10**power:,.{max(0, digits - 1 - power)}f}"
    return sign + (text.rstrip("0").rstrip(".") if "." in text and not (zeros and value) else text)


def digits_apart(*values: float) -> int:
    """Return the significant digits that show how values differ, as 1990 and 2024 do."""
    size, gap = max(map(abs, values)), max(values) - min(values)
    if not math.isfinite(gap):
        return 3
    return min(12, max(3, 2 + math.ceil(math.log10(size / gap)))) if gap else 3


def with_margin(value: float | None, margin: float | None) -> tuple[str, str]:
    """Round both at one place, as 61 and 11. A margin too small to show there is left empty."""
    if not value or not margin:
        return amount(value, zeros=True), ""
    place = min(max(exponent(value) - 2, exponent(margin) - 1), exponent(value))
    rounded = (round(one, -place) for one in (value, margin))
    shown, slack = (amount(v, exponent(v) - place + 1, zeros=True) if v else "" for v in rounded)
    return shown, slack


def percent(share: float) -> str:
    """Never round up to all, or down to nothing."""
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{amount(100 * share, 3 if share >= 0.99 else 2 if share >= 0.1 else 1)}%"


def chance(p_value: float | None) -> str:
    if p_value is None:
        return "–"
    return "< 0.001" if p_value < 0.001 else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def joined(names: Sequence[str], most: int = 6) -> str:
    """Return 'a, b and c', cutting a long list short."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def cell_words(column: pl.Series, row: int, digits: int) -> str:
    """Return a label, a date, or a number to so many digits."""
    if (value := column[row]) is None:
        return "missing"
    if not column.dtype.is_float():
        return str(joined_labels([column[row : row + 1]])[0])
    text = amount(value, digits)
    return text.replace(",", "") if abs(value) < 10_000 else text  # it may be a year


def spoken(node: Node) -> str:
    """Return an expression without the marks that only a formula needs."""
    match node := unwrapped(node):
        case Name(name=name):
            return name
        case Power(base=Name(name=name), exponent=Constant(value=float(by))) if by.is_integer():
            return name + str(int(by)).translate(_SUPERSCRIPTS)
    return spelled(node).replace("`", "")


def response_name(recipe: Recipe, scale: str = "model") -> str:
    """On any other scale than the model's, a transform is undone."""
    transform = None if scale == "model" else Transform.of(recipe.formula.response)
    return spoken(recipe.formula.response) if transform is None else transform.column


class Ingredient(NamedTuple):
    """One variable's share in one of the model's columns."""

    variable: Node
    label: str
    """As the coefficients' names have it."""
    level: str | None = None
    """Of a factor."""
    against: str | None = None
    """What the level is measured from, if anything."""
    part: int | None = None
    """Among the columns of a polynomial or a spline, from 1."""

    def words(self, name: str | None = None) -> str:
        name = name or _spoken_label(self.variable, self.label)
        if self.level is not None:
            return f"{name}: {self.level}"
        return name if self.part is None else f"{name}, part {self.part}"


def term_names(recipe: Recipe) -> dict[str, str]:
    """Return words for each term's label: 'x² × g' for 'I(x^2):g'."""
    labels = variable_labels(recipe.formula.variables)
    return {
        term.label: " × ".join(_spoken_label(node, labels[node]) for node in term.variables)
        for term in recipe.layout.terms
    }


class ColumnName(NamedTuple):
    """Words for one of the model's columns: 'g: oak vs ash' for 'g[oak]'."""

    subject: str
    level: str | None = None
    """With all that follows it."""

    @classmethod
    def of(cls, parts: Sequence[Ingredient], contrasts: bool) -> "ColumnName":
        words = [part.words() for part in parts]
        for place, part in enumerate(parts):
            if part.level is not None:
                subject = " × ".join([*words[:place], part._replace(level=None).words()])
                level = " × ".join([part.level, *words[place + 1 :]])
                if contrasts and len(parts) == 1 and part.against is not None:
                    level += f" vs {part.against}"
                return cls(subject, level)
        return cls(" × ".join(words))

    def __str__(self) -> str:
        return self.subject if self.level is None else f"{self.subject}: {self.level}"


def column_names(recipe: Recipe, contrasts: bool = True) -> list[ColumnName]:
    names, labels = list(map(ColumnName, recipe.names)), variable_labels(recipe.formula.variables)
    for term in recipe.layout.terms:
        for column, parts in zip(term.columns, ingredients(recipe, term, labels), strict=True):
            names[column] = ColumnName.of(parts, contrasts)
    return names


def ingredients(
    recipe: Recipe, term: TermLayout, labels: Mapping[Node, str]
) -> list[tuple[Ingredient, ...]]:
    """Return what each of a term's columns is the product of."""
    places = recipe.layout.coding.picks[term.columns.start : term.columns.stop] - term.raw.start
    shares = {}
    # Among a term's raw columns the factors vary fastest, the first one most.
    for node in sorted(term.variables, key=lambda node: node not in term.factors):
        whole = Ingredient(node, labels[node])
        if isinstance(levels := recipe.states.get(node), Levels):
            places, own = np.divmod(places, len(levels))
            names, others = levels.labels, {"sum": "the average", "cumulative": "the level below"}
            against = None if levels.base in own else others.get(levels.coding, names[levels.base])
            shares[node] = [whole._replace(level=names[index], against=against) for index in own]
        elif term.products == 1:
            shares[node] = [whole] * len(places)
        else:
            alone = Formula(recipe.formula.response, ((node,),), intercept=False)
            places, own = np.divmod(places, width := len(lay_out(alone, recipe.states).names))
            shares[node] = [whole._replace(part=int(i) + 1) if width > 1 else whole for i in own]
    return list(zip(*(shares[node] for node in term.variables), strict=True))


def _spoken_label(node: Node, label: str) -> str:
    # The label of C(g) is already plain g.
    return spoken(node) if label == spelled(node) else label
