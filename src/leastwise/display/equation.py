"""An ordinary fit written out, with all the digits of its numbers."""

import re
from collections.abc import Iterator

from leastwise.design.layout import subject, variable_labels
from leastwise.design.polynomials import Polynomials
from leastwise.design.recipe import Recipe
from leastwise.design.splines import Spline
from leastwise.display.markup import latex_text
from leastwise.display.wording import Ingredient, ingredients
from leastwise.errors import LeastwiseError, one_of, printable
from leastwise.formula.functions import EXTREMES, ROW_WISE, settings
from leastwise.formula.syntax import (
    BINDING,
    POWER_BINDING,
    PREFIX_BINDING,
    Call,
    Chain,
    Constant,
    Name,
    Node,
    Pi,
    Power,
    Prefix,
    spelled,
    unwrapped,
)
from leastwise.frame.levels import Levels
from leastwise.model.estimate import Estimate
from leastwise.model.outlook import LastResiduals
from leastwise.tables.source import PLAIN_COLUMN, Kind

_SIGNS = {"*": r"\cdot", "==": "=", "!=": r"\ne", "<=": r"\le", ">=": r"\ge"}
_SIGNS |= {"&": r"\wedge", "|": r"\vee", "!": r"\neg "}


def equation(estimate: Estimate, format: str) -> str:
    """The numbers are those of the table of coefficients. Sentences define its columns."""
    one_of("format", format, ("text", "latex"))
    if curves := [
        one.label for one in estimate.recipe.fixed.layout.terms if one.smooth or one.surface
    ]:
        raise LeastwiseError(
            f"{curves[0]} has no short equation. See its values by tables(), or use export()."
        )
    latex, formula = format == "latex", estimate.recipe.formula
    first, *others = list(_summands(estimate, latex)) or ["0"]
    summands = [first[2:] if first[0] == "+" else first.replace("- ", "-", 1), *others]
    definitions = [printable(one) for one in dict.fromkeys(_definitions(estimate))]
    if not latex:
        left = printable(spelled(unwrapped(formula.response)))
        lines = f"\n{' ' * (len(left) + 1)}".join(summands)
        return "\n".join([f"{left} = {lines}", *([""] if definitions else []), *definitions])
    body = " \\displaybreak[0]\\\\\n  &\\quad ".join(summands)
    display = f"\\begin{{align*}}\n{_latex(formula.response)} &= {body}\n\\end{{align*}}"
    sentences = "\n\n".join(map(latex_text, definitions))
    return (
        f"{display}\n\\begin{{flushleft}}\n{sentences}\n\\end{{flushleft}}"
        if sentences
        else display
    )


def _summands(estimate: Estimate, latex: bool) -> Iterator[str]:
    fixed = estimate.fixed.coefficients
    recipe, labels = fixed.recipe, variable_labels(fixed.recipe.formula.variables)
    each: list[tuple[Ingredient, ...]] = [()] if recipe.formula.intercept else []
    each += [parts for term in recipe.layout.terms for parts in ingredients(recipe, term, labels)]
    for value, parts in zip(fixed.estimates.tolist(), each, strict=True):
        if value:
            factors = [_number(abs(value), latex), *(_factor(part, latex) for part in parts)]
            yield ("- " if value < 0 else "+ ") + (r" \cdot " if latex else " * ").join(factors)
    for offset in recipe.formula.offsets:
        yield f"+ {_expression(offset, latex)}"
    for label in _looked_up(estimate.recipe):
        yield f"+ {_text(label, latex)}"


def _looked_up(recipe: Recipe) -> dict[str, str]:
    """Return the terms that have an effect for each level, and the method that lists those."""
    absorbed = {f"effect of {':'.join(names)}": "absorbed" for names in recipe.formula.absorbed}
    return absorbed | {term.label: "random_effects" for term in recipe.shrunk_factors}


def _factor(part: Ingredient, latex: bool) -> str:
    node = part.variable
    if isinstance(node, Call) and settings(node).get("raw"):
        return _expression(Power(subject(node), Constant(float(part.part or 1))), latex)
    if (index := part.part if part.level is None else part.level) is None:
        return _expression(node, latex)
    return _text(f"{part.label}[{index}]", latex)


def _definitions(estimate: Estimate) -> Iterator[str]:
    recipe = estimate.recipe
    states, labels = recipe.fixed.states, variable_labels(recipe.fixed.formula.variables)
    for node, state in states.items():
        name = labels.get(node, spelled(node))
        if isinstance(state, Levels) and node in labels:
            yield from _of_factor(recipe, node, name, state)
        elif isinstance(state, Spline):
            knots, degree = ", ".join(map(repr, state.knots)), f", degree={state.degree}"
            yield (
                f"{name} has the columns of R's {'ns' if state.natural else 'bs'}"
                f"({spelled(subject(node))}, knots=c({knots}), Boundary.knots=c({state.low!r}, "
                f"{state.high!r}){'' if state.natural else degree})."
            )
        elif isinstance(state, Polynomials) and isinstance(node, Call):
            yield from _of_polynomials(node, state)
    for name in recipe.formula.predictors:
        if recipe.kinds[name] is Kind.DATE and name not in recipe.level_columns:
            known = recipe.conventions.get(name, PLAIN_COLUMN)
            yield f"As a number, {name} counts days{'' if known.is_span else ' since 1970'}."
            if known.zone is not None:
                yield f"The parts of {name} are those in the zone {known.zone}."
        if name in recipe.repairs.limits:
            yield f"{name} is held between {' and '.join(map(repr, recipe.repairs.limits[name]))}."
        if name in recipe.repairs.fills and name in recipe.ranged_columns:
            yield f"A missing {name} counts as {float(recipe.repairs.fills[name])!r}."
    if isinstance(estimate.outlook, LastResiduals):
        yield (
            "A forecast adds the last residual of its series, times "
            f"{float(estimate.outlook.autocorrelation)!r} for each step after it."
        )
    for label, method in _looked_up(recipe).items():
        yield f"{method}() lists the {label if method == 'absorbed' else f'effects in {label}'}."


def _of_factor(recipe: Recipe, node: Node, name: str, levels: Levels) -> Iterator[str]:
    whole = [
        term.label
        for term in recipe.fixed.layout.terms
        if node in term.factors and node not in term.contrasted
    ]
    contrasted = any(node in term.contrasted for term in recipe.layout.terms)
    if levels.coding == "treatment" or not contrasted:
        yield f"{name}[level] is 1 at that level, and otherwise 0."
        return
    if levels.coding == "sum":
        rule = f"1 at that level, -1 at {levels.labels[levels.base]}, and otherwise 0"
    else:
        rule = f"1 from that level on, in the order {', '.join(levels.labels)}, and otherwise 0"
    yield f"{name}[level] is {rule}."
    if whole:
        yield f"Within {' and '.join(whole)}, it is 1 at that level only."


def _of_polynomials(node: Call, state: Polynomials) -> Iterator[str]:
    mean = state.origin + state.centres[0]
    centred = (
        f"({spelled(node.arguments[0], BINDING['+'])} {'-' if mean >= 0 else '+'} {abs(mean)!r})"
    )
    if node.function != "poly":
        divisor = f" / {state.deviation!r}" if node.function == "scale" else ""
        yield f"{spelled(node)} is {centred}{divisor}."
        return
    for degree, coefficients in enumerate(state.about_mean(), 1):
        powers = [f"{one!r} * {centred}^{by}" for by, one in enumerate(coefficients.tolist())]
        text = " + ".join([repr(float(coefficients[0])), *powers[1:]]).replace("+ -", "- ")
        yield f"{spelled(node)}{f'[{degree}]' if state.degree > 1 else ''} is {text}."


def _number(value: float, latex: bool) -> str:
    text = repr(value).removesuffix(".0")
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text) if latex else text


def _text(text: str, latex: bool) -> str:
    return f"\\text{{{latex_text(text)}}}" if latex else printable(text)


def _expression(node: Node, latex: bool) -> str:
    """Return one factor of a product."""
    within = BINDING["*"] + 1
    return _latex(node, within) if latex else printable(spelled(unwrapped(node), within))


def _latex(node: Node, within: int = 0) -> str:
    match node := unwrapped(node):
        case Name(name=name):
            return _text(name, latex=True)
        case Pi():
            return r"\pi"
        case Constant(value=value):
            return _number(value, True) if isinstance(value, float) else _text(spelled(node), True)
        case Call(function="sqrt"):
            return f"\\sqrt{{{_latex(node.arguments[0])}}}"
        case Call(function=function) if function in ROW_WISE + EXTREMES:
            return f"\\operatorname{{{function}}}({', '.join(map(_latex, node.arguments))})"
        case Power():
            binding = POWER_BINDING
            text = f"{_latex(node.base, binding + 1)}^{{{_latex(node.exponent)}}}"
        case Prefix(operator=sign):
            binding = PREFIX_BINDING[sign]
            text = _SIGNS.get(sign, sign) + _latex(node.operand, binding)
        case Chain():
            binding = BINDING[node.rest[0][0]]
            rest = (
                f" {_SIGNS.get(sign, sign)} {_latex(one, binding + 1)}" for sign, one in node.rest
            )
            text = _latex(node.first, binding + 1) + "".join(rest)
        case _:
            return _text(spelled(node), latex=True)
    return f"({text})" if binding < within else text
