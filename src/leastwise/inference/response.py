"""A transformed response: the way back to its own units."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, one_of
from leastwise.formula.syntax import Call, Chain, Constant, Name, Node, spelled, unwrapped

# For each function: its inverse, and the logarithm of its slope.
_TRANSFORMS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "I": (np.positive, np.zeros_like),
    "log": (np.exp, lambda y: -np.log(y)),
    "log2": (np.exp2, lambda y: -np.log(y * math.log(2))),
    "log10": (lambda z: 10**z, lambda y: -np.log(y * math.log(10))),
    "log1p": (np.expm1, lambda y: -np.log1p(y)),
}


@dataclass(frozen=True)
class Transform:
    """`function(column + constant)`, the function being a logarithm or none."""

    function: str
    column: str
    constant: float = 0.0

    @classmethod
    def of(cls, response: Node) -> "Transform | None":
        function, inner = "I", unwrapped(response)
        if isinstance(inner, Call) and inner.function in _TRANSFORMS:
            function, inner = inner.function, unwrapped(inner.arguments[0])
        match inner:
            case Name(name=name):
                return cls(function, name)
            case Chain(
                first=Name(name=name), rest=(("+" | "-" as sign, Constant(value=float(by))),)
            ):
                return cls(function, name, by if sign == "+" else -by)
            case Chain(first=Constant(value=float(by)), rest=(("+", Name(name=name)),)):
                return cls(function, name, by)
        return None

    def undo(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return _TRANSFORMS[self.function][0](values) - self.constant

    def log_slopes(self, original: Floats) -> Floats:
        return _TRANSFORMS[self.function][1](original + self.constant)


def way_back(response: Node, scale: str) -> Callable[[Floats], Floats]:
    """Return the map from the model's scale to the one asked for."""
    one_of("scale", scale, ("model", "original"))
    if scale == "model":
        return np.positive
    transform = Transform.of(response)
    if transform is None:
        raise LeastwiseError(
            f"scale='original' undoes the logarithm of a column, but the response is "
            f"{spelled(response)}. Use scale='model' and transform the result yourself."
        )
    return transform.undo
