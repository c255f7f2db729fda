"""Functions of the coefficients, such as `a / b` or `exp(c) - 1`, and their errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.evaluate import FUNCTIONS, OPERATORS
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, fraction
from leastwise.formula.syntax import Call, Chain, Name, Node, Pi, Power, Prefix, children
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.absent import optional
from leastwise.model.equations import CoefficientReader, read_sides
from leastwise.model.estimate import Estimate
from leastwise.model.instruments import AndersonRubin
from leastwise.results import frame, t_quantile, t_tail

_POINTS = 1000
_STEP = 1e-100  # along the imaginary axis, which gives a derivative with no cancellation


@dataclass(frozen=True)
class Function:
    """An expression whose largest linear parts are rows of weights, each with a constant last."""

    node: Node
    parts: dict[Node, Floats]

    @classmethod
    def read(cls, recipe: Recipe, text: str) -> "Function":
        def of_side(reader: CoefficientReader, node: Node) -> Function:
            return cls(node, _linear_parts(reader, node))

        left, *others = read_sides(recipe, text, of_side)
        if len(others) > 1:
            raise LeastwiseError(f"{text!r} is several equations; give each on its own.")
        if not others:
            return left
        difference, [right] = Chain(left.node, (("-", others[0].node),)), others
        if left.is_linear and right.is_linear:
            return cls(difference, {difference: left.weights[0] - right.weights[0]})
        return cls(difference, left.parts | right.parts)

    @property
    def is_linear(self) -> bool:
        return self.node in self.parts

    @property
    def weights(self) -> Floats:
        return np.array(list(self.parts.values()))

    def __call__(self, values: Floats) -> Floats:
        """Return it from its parts' values, which have a row for each part. NaN is undefined."""
        with np.errstate(all="ignore"):
            found = _value(self.node, dict(zip(self.parts, values, strict=True)))
        return np.where(np.isfinite(found), found, np.nan)

    def as_ratio(self) -> Floats | None:
        """Return the weights of its numerator and its denominator, if both are linear."""
        return None if self.is_linear else _ratio(self.node, self.parts)


def functions_of(estimate: Estimate, texts: Sequence[str], level: float) -> pl.DataFrame:
    """The errors are by the delta method, and a ratio's interval and p-value are Fieller's."""
    fraction("level", level)
    estimate = estimate.fixed
    functions = read_functions(estimate.recipe, texts)
    each = [_linearised(estimate, one, text) for one, text in zip(functions, texts, strict=True)]
    values, directions = (np.concatenate(one) for one in zip(*each, strict=True))
    table = LinearEstimates(estimate, values, directions).table(level)
    weak = estimate.anderson_rubin
    for row, function in enumerate(functions):
        found = table["low"][row], table["high"][row], table["p_value"][row]
        if weak is not None and function.weights[:, weak.column].any():
            if np.count_nonzero(function.weights[:, :-1].any(axis=0)) > 1:
                found = np.nan, np.nan, np.nan  # no valid interval is known
            elif not function.is_linear:
                found = _through(function, weak, estimate.coefficients.estimates, level)
        elif (ratio := function.as_ratio()) is not None and table["std_error"][row] > 0:
            parts = LinearEstimates.of_weights(estimate, ratio[:, :-1], ratio[:, -1])
            found = _fieller(parts, table["df"][row], level)
        table["low"][row], table["high"][row], table["p_value"][row] = found
    return frame({"term": list(texts), **table})


def read_functions(recipe: Recipe, texts: Sequence[str]) -> list[Function]:
    if not texts:
        raise LeastwiseError('state a function of the coefficients, as estimate("a - b").')
    return [Function.read(recipe, text) for text in texts]


def _linearised(estimate: Estimate, function: Function, text: str) -> tuple[Floats, Floats]:
    """Return a function's value, and the direction in which it changes with the coefficients."""
    if not np.isfinite(weights := function.weights).all():
        raise LeastwiseError(f"{text!r} says nothing about any coefficient: it divides by 0.")
    parts = LinearEstimates.of_weights(estimate, weights[:, :-1], weights[:, -1])
    if function.is_linear:
        return parts.values, parts.directions
    value = function(parts.values[:, None])
    if np.isnan(value[0]) and not np.isnan(parts.values).any():
        raise LeastwiseError(f"{text!r} has no finite value at the estimates.")
    steps = _STEP * np.where(parts.values, np.abs(parts.values), 1.0)
    slopes = function(parts.values[:, None] + 1j * np.diag(steps)).imag / steps
    return value, np.nan_to_num(slopes)[None] @ parts.directions


def _fieller(parts: LinearEstimates, df: float, level: float) -> tuple[float, float, float]:
    """Return the ends of the θ at which numerator - θ × denominator is not rejected, and p at 0."""
    covariance = optional(parts.estimate.covariance)
    assert covariance is not None
    sizes = np.maximum(np.abs(parts.values), np.abs(parts.directions).max(axis=1))
    sizes = np.where(sizes, sizes, 1.0)
    above, below = parts.values / sizes
    (own, shared), (_, other) = covariance.among(parts.directions / sizes[:, None])
    # Where each direction has its own degrees of freedom, the fewest keep the interval safe.
    degrees = parts.errors()[1]
    p_value = t_tail(above / np.sqrt(own), degrees[0]) if own else np.nan
    limit = t_quantile(level, np.nanmin([df, *degrees])) ** 2
    if (square := below**2 - limit * other) <= 0:  # the denominator may be 0
        return -np.inf, np.inf, p_value
    # About the estimate θ, the residual combination has this variance and this covariance.
    theta = above / below
    variance, cross = own - 2 * theta * shared + theta**2 * other, shared - theta * other
    half = np.sqrt(max((limit * cross) ** 2 + square * limit * variance, 0.0))
    low, high = (theta + (np.array([-half, half]) - limit * cross) / square) * sizes[0] / sizes[1]
    return low, high, p_value


def _through(
    function: Function, test: AndersonRubin, estimates: Floats, level: float
) -> tuple[float, float, float]:
    """Carry a weakly instrumented coefficient's own interval and test through a function of it."""
    from scipy import optimize

    def at(changes: Floats) -> Floats:
        weights, slope = function.weights, estimates[test.column] + changes
        return function(np.outer(weights[:, test.column], slope) + weights[:, -1:])

    changes = test.unit * np.tan(np.linspace(-np.pi / 2, np.pi / 2, _POINTS)[1:-1])
    signs, p_values = np.sign(at(changes)), []
    for place in np.flatnonzero(signs[:-1] * signs[1:] <= 0):
        bracket = changes[place : place + 2]
        root = optimize.brentq(lambda x: np.nan_to_num(at(x)[0]), *bracket, xtol=1e-14 * test.unit)
        if abs(at(root)[0]) <= np.abs(at(bracket)).min():  # and so is no pole
            p_values.append(test.p_value(root))
    p_value, (low, high) = max(p_values, default=np.nan), test.interval(level)
    if not np.isfinite(low):
        return low, high, p_value
    values = at(np.linspace(low, high, _POINTS))
    if (np.diff(values) >= 0).all() or (np.diff(values) <= 0).all():
        return values.min(), values.max(), p_value
    return -np.inf, np.inf, p_value


def _linear_parts(reader: CoefficientReader, node: Node) -> dict[Node, Floats]:
    """A coefficient's name comes first, so `log(x)` is that term's, if the model has it."""
    try:
        return {node: reader.linear(node)}
    except LeastwiseError:
        if node == Name("pi"):
            return {node: reader.linear(Pi())}
        if not _is_arithmetic(node):
            raise
    return {part: row for one in children(node) for part, row in _linear_parts(reader, one).items()}


def _is_arithmetic(node: Node) -> bool:
    match node:
        case Call(function=name, arguments=(_,), keywords=()):
            return name in (*FUNCTIONS, "abs")
        case Chain(rest=((sign, _), *_)) | Prefix(operator=sign):
            return sign in ("+", "-", "*", "/")
    return isinstance(node, Power)


def _value(node: Node, parts: dict[Node, Floats]) -> Floats:
    if node in parts:
        return parts[node]
    first, *others = (_value(one, parts) for one in children(node))
    match node:
        case Prefix():
            return -first if node.operator == "-" else first
        case Power():
            return np.asarray(first ** others[0])
        case Chain():
            for (sign, _), other in zip(node.rest, others, strict=True):
                first = OPERATORS[sign](first, other)
            return first
    assert isinstance(node, Call)
    return (
        first * np.sign(first.real) if node.function == "abs" else FUNCTIONS[node.function](first)
    )


def _ratio(node: Node, parts: dict[Node, Floats]) -> Floats | None:
    """A linear part is itself over 1. So `1 - a / b` and `-a / b / 2` are ratios too."""
    if node in parts:
        return np.array([parts[node], np.eye(1, len(parts[node]), len(parts[node]) - 1)[0]])
    if not isinstance(node, Chain | Prefix) or (total := _ratio(children(node)[0], parts)) is None:
        return None
    if isinstance(node, Prefix):
        return total * [[-1 if node.operator == "-" else 1], [1]]
    for sign, operand in node.rest:
        other = _ratio(operand, parts)
        if other is None or (total := _combined(total, sign, other)) is None:
            return None
    return total


def _combined(left: Floats, sign: str, right: Floats) -> Floats | None:
    """Do one step of arithmetic on a/b and c/d, if that leaves both sides of the bar linear."""
    (a, b), (c, d) = left, right[::-1] if sign == "/" else right
    if sign in ("*", "/"):
        numerator = _product(a, c)
    else:
        ad, cb = _product(a, d), _product(c, b)
        numerator = None if ad is None or cb is None else OPERATORS[sign](ad, cb)
    denominator = _product(b, d)
    return None if numerator is None or denominator is None else np.array([numerator, denominator])


def _product(first: Floats, second: Floats) -> Floats | None:
    """It is linear only if one of the two is a constant."""
    if not first[:-1].any():
        return np.asarray(first[-1] * second)
    return None if second[:-1].any() else np.asarray(first * second[-1])
