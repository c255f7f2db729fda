"""Numbers and terms as a reader would say them."""

import math
from collections.abc import Sequence

from leastwise.design.layout import TermLayout, variable_labels
from leastwise.design.levels import Levels
from leastwise.design.recipe import Recipe
from leastwise.display.number_formats import exponent
from leastwise.formula.syntax import Constant, Name, Node, Power, spelled, unwrapped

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


def spoken(node: Node) -> str:
    """Return an expression without the marks that only a formula needs."""
    match node := unwrapped(node):
        case Name(name=name):
            return name
        case Power(base=Name(name=name), exponent=Constant(value=float(by))) if by.is_integer():
            return name + str(int(by)).translate(_SUPERSCRIPTS)
    return spelled(node).replace("`", "")


def response_name(recipe: Recipe) -> str:
    return spoken(recipe.formula.response)


def term_names(recipe: Recipe) -> dict[str, str]:
    """Return words for each term's label: 'x² × g' for 'I(x^2):g'."""
    labels = variable_labels(recipe.formula.variables)
    return {term.label: " × ".join(_parts(term, labels)) for term in recipe.layout.terms}


def column_names(recipe: Recipe, contrasts: bool = True) -> list[str]:
    """Return words for each of the model's columns: 'g: oak vs ash' for 'g[oak]'."""
    names, labels = list(recipe.names), variable_labels(recipe.formula.variables)
    for term in recipe.layout.terms:
        contrast = _contrast(recipe, term) if contrasts else ""
        for column in term.columns:
            names[column] = _column_name(term, labels, names[column]) + contrast
    return names


def _parts(term: TermLayout, labels: dict[Node, str]) -> list[str]:
    # The label of C(g) is already plain g.
    return [spoken(v) if labels[v] == spelled(v) else labels[v] for v in term.variables]


def _column_name(term: TermLayout, labels: dict[Node, str], name: str) -> str:
    words = []
    following = [f"]:{labels[node]}" for node in term.variables[1:]]
    for node, word, end in zip(term.variables, _parts(term, labels), [*following, ""], strict=True):
        name = name.removeprefix(":").removeprefix(labels[node])
        if name.startswith("["):
            close = name.find(end) if end else -1
            part, name = name[1:close], name[close + 1 :]
            word += f": {part}" if node in term.factors else f", part {part}"
        words.append(word)
    return " × ".join(words)


def _contrast(recipe: Recipe, term: TermLayout) -> str:
    if len(term.variables) > 1 or len(term.columns) >= term.cells:
        return ""
    levels = recipe.states[term.factors[0]]
    assert isinstance(levels, Levels)
    against = {"sum": "the average", "cumulative": "the level below"}
    return f" vs {against.get(levels.coding, levels.labels[levels.base])}"
