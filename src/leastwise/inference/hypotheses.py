"""Joint tests of linear hypotheses, and of whole terms."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from leastwise.arrays import Floats
from leastwise.design.layout import INTERCEPT
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.estimators.model import Covariance, Model
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Chain, Constant, Name, Node, Prefix, quoted, spelled
from leastwise.formula.terms import Term
from leastwise.inference.anova import contribution
from leastwise.inference.results import f_tail
from leastwise.inference.wald import wald
from leastwise.moments import double_double as dd


@dataclass(frozen=True)
class FTest:
    f: float
    df: int
    df_residual: int
    p_value: float

    def __str__(self) -> str:
        return f"F({self.df}, {self.df_residual}) = {self.f:.5g}, p = {self.p_value:.3g}"


def joint_test(model: Model, hypotheses: Sequence[str], terms: Sequence[str]) -> FTest:
    spread = model.require_covariance("a test")
    if not hypotheses and not terms:
        raise LeastwiseError('state a hypothesis, as test("a = b"), or terms, as terms=["g"].')
    if not all(isinstance(name, str) for name in terms):
        raise LeastwiseError(f'terms must list names, as terms=["g"], not {terms!r}.')
    columns = sorted({column for name in terms for column in columns_of(model.recipe, name)})
    if hypotheses or (model.recipe.formula.intercept and 0 in columns):
        stated = [_equation(model.recipe.names, text) for text in hypotheses]
        zeros = np.eye(len(model.recipe.names) + 1)[columns]
        f, df = _test_equations(model, spread, np.vstack([*stated, zeros]))
    else:
        added = contribution(model, model.recipe, model.gram, columns)
        f, df = added.f, added.df
        if not df:
            raise LeastwiseError(f"{listed(terms)} cannot be tested: aliased with other terms.")
    if math.isnan(f):
        raise LeastwiseError(
            f"the {spread.name} covariance of these estimates is singular, so they cannot be "
            "tested jointly. The cause is too few clusters, a row of leverage 1 or a perfect "
            "fit; test fewer at once."
        )
    return FTest(f, df, spread.df, f_tail(f, df, spread.df))


def columns_of(recipe: Recipe, name: str) -> Sequence[int]:
    """Return the columns of a term, named as it is printed or as it was written; or one column."""
    index = find_term(recipe, name, required=name not in recipe.names)
    return [recipe.names.index(name)] if index is None else recipe.layout.terms[index].columns


def find_term(recipe: Recipe, name: str, required: bool = True) -> int | None:
    terms = recipe.layout.terms
    labels = [term.label for term in terms]
    if name in labels:
        return labels.index(name)
    written = _variables(name)
    for index, term in enumerate(terms):
        if set(written) == set(term.variables) or set(name.split(":")) == set(
            term.label.split(":")
        ):
            return index
    if required:
        hint = did_you_mean(name, labels) or f" Its terms are {listed(labels, 12)}."
        raise LeastwiseError(f"the model has no term {name!r}.{hint}")
    return None


def _variables(text: str) -> Term:
    try:
        node = parse_expression(text)
    except LeastwiseError:
        return ()
    if isinstance(node, Chain) and node.rest[0][0] == ":":
        return (node.first, *(operand for _, operand in node.rest))
    return (node,)


def _test_equations(model: Model, spread: Covariance, equations: Floats) -> tuple[float, int]:
    """Each row holds weights on the coefficients and then a constant, which together give 0."""
    solution, weights = model.solution, equations[:, :-1]
    norms = model.gram.norms()[:-1]
    units = np.where(norms > 0, norms, 1.0)
    sizes = np.linalg.norm(weights / units, axis=1)
    null_space = solution.combined(np.eye(len(units)), solution.null_space) * units[:, None]
    leeway = 1e-7 * np.outer(sizes, np.linalg.norm(null_space, axis=0))
    if (np.abs(solution.combined(weights, solution.null_space)) > leeway).any():
        raise LeastwiseError(
            "the hypothesis involves aliased columns, whose separate effects the data cannot "
            "tell. Leave the aliased term out of the formula, or test whole terms."
        )
    balanced = weights / dd.power_of_two_above(np.abs(weights).max(axis=0))
    balanced /= dd.power_of_two_above(np.abs(balanced).max(axis=1))[:, None]
    if np.linalg.matrix_rank(balanced, rtol=1e-12) < len(weights):
        raise LeastwiseError("the hypotheses repeat or contradict each other; leave one out.")
    departures = equations[:, -1] - solution.combined(weights, solution.residual)[:, 0]
    directions, triangle = np.linalg.qr(solution.combined(weights, solution.whitener).T)
    return wald(spread, directions.T, solve_triangular(triangle, departures, trans=1)), len(weights)


def _equation(names: Sequence[str], text: str) -> Floats:
    """Read `2*X + r = 1`. With no right-hand side it is 0."""
    if not isinstance(text, str):
        raise LeastwiseError(f'a hypothesis is text such as "a = b", not {type(text).__name__}.')
    # Names such as g[oak] and I(x^2) are not expressions: quote them before parsing.
    squeezed = text.replace(" ", "")
    present = [name for name in (*names, f"({INTERCEPT})") if name.replace(" ", "") in squeezed]
    spellings = {_spacing_aside(name): name for name in sorted(present, key=len, reverse=True)}
    known = "".join(f"(?<![\\w.]){spelling}(?![\\w.\\[(])|" for spelling in spellings)
    pattern = (
        rf"{known}(?P<kept>`(?:[^`\\]|\\.)*`|[<>!]=)|(?P<equals>==?)|(?P<odd>[\w.]+\[[^\]]*\])"
    )

    def requoted(found: re.Match[str]) -> str:
        if found["equals"]:
            return "=="
        meant = (name for spelling, name in spellings.items() if re.fullmatch(spelling, found[0]))
        name = found[0] if found[0] in names else next(meant, found[0])
        return found["kept"] or quoted(name.replace(f"({INTERCEPT})", INTERCEPT))

    node = parse_expression(re.sub(pattern, requoted, text))
    if isinstance(node, Chain) and node.rest[0][0] == "==":
        node = Chain(node.first, (("-", node.rest[0][1]),))
    with np.errstate(all="ignore"):
        row = _linear(names, node)
    if not row[:-1].any() or not np.isfinite(row).all():
        raise LeastwiseError(f"the hypothesis {text!r} says nothing about any coefficient.")
    return row


def _spacing_aside(name: str) -> str:
    """Return a pattern for a name, with any spacing after its commas and around its signs."""
    return re.sub(r"(?:\\ )*(,|=|\\[+*^-]|/)(?:\\ )*", r" *\1 *", re.escape(name))


def _linear(names: Sequence[str], node: Node) -> Floats:
    match node:
        case Name(name=name) if name in names:
            return np.asarray(np.eye(1, len(names) + 1, names.index(name))[0])
        case Name(name=name):
            parts = any(known.startswith(f"{name}[") for known in names)
            hint = f" For all of it, use terms=[{name!r}]." if parts else did_you_mean(name, names)
            raise LeastwiseError(f"the model has no coefficient {name!r}.{hint}")
        case Constant(value=float(value)):
            return np.append(np.zeros(len(names)), value)
        case Prefix(operator="+" | "-"):
            return _linear(names, node.operand) * (1 if node.operator == "+" else -1)
        case Chain():
            total = _linear(names, node.first)
            for sign, operand in node.rest:
                other = _linear(names, operand)
                if sign in ("+", "-"):
                    total = total + other if sign == "+" else total - other
                elif sign in ("*", "/") and not other[:-1].any():
                    total = total * other[-1] if sign == "*" else total / other[-1]
                elif sign == "*" and not total[:-1].any():
                    total = total[-1] * other
                else:
                    break
            else:
                return total
    raise LeastwiseError(
        f"{spelled(node)} is not a linear equation in the coefficients, which are {listed(names)}."
    )
