"""The sides of an equation in coefficients, such as `2*x + g[oak] = 1`, as expression trees."""

import re
from collections.abc import Iterable

from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Call, Constant, Node, quoted, spelled

_QUOTED = r"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""

_RELATIONS = {"==": "=", "≥": ">=", "≤": "<="} | {s: s for s in ("=", ">=", "<=", ">", "<", "!=")}

# Stands for `variable[level]` in a tree. No formula can call it by accident: c() is no variable.
_PART = "c"


def parse_equation(text: str, levels: Iterable[str], names: Iterable[str] = ()) -> list[Node]:
    """Any of the `names` may stand as it is printed, with its spaces and signs."""
    return [parse_expression(side) for side in _sides(_with_backticks(text, names), levels)]


def split_relations(text: str) -> list[str]:
    """Cut at each `=`, `<=` or `>=` outside brackets. Return the sides with the signs between."""
    parts, depth = [""], 0
    for word in re.findall(rf"{_QUOTED}|\[[^\]]*\]|[<>!=]=?|.", text, re.DOTALL):
        depth += (word == "(") - (word == ")")
        if not depth and word in _RELATIONS:
            parts += [_RELATIONS[word], ""]
        else:
            parts[-1] += word
    return parts


def variable_and_level(node: Node) -> tuple[Node, str | None]:
    match node:
        case Call(function="c", arguments=(variable, Constant(value=str(level)))):
            return variable, level
    return node, None


def _with_backticks(text: str, names: Iterable[str]) -> str:
    choices = [rf"(?<![\w.]){re.escape(name)}(?![\w.\[(])" for name in sorted(names, key=len)]
    pattern = "|".join([f"(?P<kept>{_QUOTED})", *reversed(choices)])
    return re.sub(pattern, lambda found: found["kept"] or quoted(found[0]), text)


def _sides(text: str, levels: Iterable[str]) -> list[str]:
    """Cut at each `=` outside brackets, and write `g[oak]` as a call that the parser knows."""
    odd = [re.escape(level) for level in sorted(levels, key=len, reverse=True) if "]" in level]
    part = rf"(?<=[\w.)`])\[(?P<level>{''.join(f'{one}|' for one in odd)}[^\]]*)\]"
    sides, starts, depth, at = [""], [0], 0, 0
    for found in re.finditer(rf"{_QUOTED}|{part}|[<>!]=|==?|[\w.]+|.", text, re.DOTALL):
        word, joined = found[0], bool(at and re.match(r"[\w.`]", text[at - 1]))
        at = found.end()
        if word in ("=", "==") and not depth:
            sides.append("")
            continue
        if found["level"] is not None:
            variable = sides[-1][starts[depth] :]
            word = f"{_PART}({variable}, {spelled(Constant(found['level']))})"
            sides[-1] = sides[-1][: starts[depth]]
        elif word == ")":
            depth = max(depth - 1, 0)
        elif word != "(" or not joined:
            starts[depth:] = [len(sides[-1])]
        if word == "(":
            depth += 1
            starts[depth:] = [len(sides[-1]) + 1]
        sides[-1] += word
    return sides
