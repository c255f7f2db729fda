"""Bounds on the rounding that builds up within an expression.

One step is wrong by a tiny share of its own result. A later step can magnify that without limit:
in center(log(t)) of Unix times, most digits of the logarithm cancel and its error stays.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.evaluate import FUNCTIONS, OPERATORS, Evaluator, kind_of, whole_exponent
from leastwise.formula.functions import BASES, DATE_PARTS, MISSING, STANDARDISERS
from leastwise.formula.syntax import Call, Chain, Name, Node, Power, Prefix, unwrapped, walk
from leastwise.moments import double_double as dd
from leastwise.moments.factorisation import EPSILON
from leastwise.tables.source import Kind

_EXACT_CALLS = ("I", "abs", "pmin", "pmax", MISSING, *DATE_PARTS)
_NUDGE = 16


def builds_up(node: Node, evaluator: Evaluator) -> bool:
    """Tell whether an expression takes more than one step that rounds."""
    steps = 0
    for inner in walk(node):
        match inner:
            case Name():
                steps += evaluator.rows.is_long(inner.name)
            case Chain():
                steps += len(inner.rest)
            case Power():
                steps += 1
            case Call():
                steps += inner.function not in _EXACT_CALLS
    return steps > 1


def errors_of(node: Node, evaluator: Evaluator) -> Sequence[Floats]:
    """Return, for each of a variable's columns, a first-order bound on each row's error."""
    with np.errstate(all="ignore"):
        if isinstance(node, Call) and node.function in BASES:
            basis = partial(evaluator.basis_at, node)
            return list(_passed_on(basis, *_bounded(node.arguments[0], evaluator)))
        return [_bounded(node, evaluator)[1]]


def _bounded(node: Node, evaluator: Evaluator) -> tuple[Floats, Floats]:
    """Return an expression's values, and bounds on their errors."""
    node = unwrapped(node)
    values = dd.rounded(evaluator.numbers(node))
    sizes, unit = np.abs(values), 4 * EPSILON**2 if evaluator.precise else EPSILON
    bounded = partial(_bounded, evaluator=evaluator)
    match node:
        case Name() if evaluator.rows.is_long(node.name):
            return values, unit * sizes
        case Prefix(operator="+" | "-"):
            return values, bounded(node.operand)[1]
        case Chain() if kind_of(node, evaluator.kinds) is Kind.NUMBER:
            total, errors = bounded(node.first)
            for sign, operand in node.rest:
                other, its_errors = bounded(operand)
                if sign == "*":
                    errors, its_errors = errors * np.abs(other), its_errors * np.abs(total)
                elif sign == "/":
                    errors, its_errors = errors / other, its_errors / other * (total / other)
                total = OPERATORS[sign](total, other)
                errors = np.abs(errors) + np.abs(its_errors) + unit * np.abs(total)
            return values, errors
        case Power() if (whole := whole_exponent(node)) is not None:
            base, errors = bounded(node.base)
            return values, whole * (np.abs(base) ** (whole - 1) * errors + unit * sizes)
        case Power():
            # Both sides are rounded to float64 on any route.
            (base, errors), (power, its_errors) = bounded(node.base), bounded(node.exponent)
            base, errors = np.abs(base), errors + EPSILON * np.abs(base) * (errors > 0)
            its_errors = its_errors + EPSILON * np.abs(power) * (its_errors > 0)
            errors = _passed_on(lambda x: x**power, base, errors)
            errors += _passed_on(lambda x: base**x, power, its_errors)
            return values, errors + 2 * EPSILON * sizes
        case Call() if node.function in STANDARDISERS:
            # The mean and deviation were learnt to float64's share of the spread.
            state = evaluator.states[node]
            learnt = 4 * EPSILON * (abs(state.centres[0]) + sum(state.steps))
            divisor = state.deviation if node.function == "scale" else 1.0
            return values, (bounded(node.arguments[0])[1] + learnt) / divisor + 4 * EPSILON * sizes
        case Call(function="sin" | "cos"):
            # Far from 0 a step would span whole periods, but the slope never exceeds 1.
            return values, bounded(node.arguments[0])[1] + 2 * EPSILON
        case Call() if node.function in FUNCTIONS:
            errors = _passed_on(FUNCTIONS[node.function], *bounded(node.arguments[0]))
            return values, errors + 2 * EPSILON * sizes
        case Call() if node.function not in DATE_PARTS:
            return values, np.max([bounded(one)[1] for one in node.arguments], axis=0)
    return values, np.zeros(len(values))


def _passed_on(function: Callable[[Floats], object], values: Floats, errors: Floats) -> Floats:
    """Multiply errors by a function's slope, taken over a step that float64 can see."""
    step = _NUDGE * np.maximum(errors, np.spacing(np.abs(values)))
    change = np.abs(np.asarray(function(values + step)) - np.asarray(function(values)))
    return np.where(errors > 0, change * (errors / step), 0.0)
