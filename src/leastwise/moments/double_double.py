"""Arrays of about 32 digits, each the unevaluated sum of two float64 arrays."""

import math
from typing import Any

import numpy as np

from leastwise.arrays import Floats

_SPLITTER = 2.0**27 + 1
_PRODUCT_ENTRIES = 2**21


class DoubleDouble:
    """`high + low`, where `high` is the nearest float64. Operators broadcast as NumPy's do."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that `array + DoubleDouble` comes here

    def __init__(self, high: Floats, low: Floats) -> None:
        self.high = high
        self.low = low

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: "Operand") -> None:
        self.high[index], self.low[index] = _parts(value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.high.shape

    @property
    def T(self) -> "DoubleDouble":
        return DoubleDouble(self.high.T, self.low.T)

    def reshape(self, *shape: int) -> "DoubleDouble":
        return DoubleDouble(self.high.reshape(shape), self.low.reshape(shape))

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.high, -self.low)

    def __add__(self, other: "Operand") -> "DoubleDouble":
        high, low = _parts(other)
        total = exact_sum(self.high, high)
        return _normalised(total.high, total.low + (self.low + low))

    def __sub__(self, other: "Operand") -> "DoubleDouble":
        return self + -other

    def __rsub__(self, other: "Operand") -> "DoubleDouble":
        return -self + other

    def __mul__(self, other: "Operand") -> "DoubleDouble":
        high, low = _parts(other)
        product = exact_product(self.high, high)
        return _normalised(product.high, product.low + (self.high * low + self.low * high))

    def __truediv__(self, other: "Operand") -> "DoubleDouble":
        first = self.high / _parts(other)[0]
        return _normalised(first, (self - extended(first) * other).high / _parts(other)[0])

    def __rtruediv__(self, other: Floats) -> "DoubleDouble":
        return extended(other) / self

    __radd__ = __add__
    __rmul__ = __mul__


Real = Floats | DoubleDouble
Operand = Real | float


def extended(value: Real) -> DoubleDouble:
    return value if isinstance(value, DoubleDouble) else DoubleDouble(value, np.zeros_like(value))


def rounded(value: Real) -> Floats:
    return value.high if isinstance(value, DoubleDouble) else value


def zeros(shape: tuple[int, ...], precise: bool) -> Any:
    return DoubleDouble(np.zeros(shape), np.zeros(shape)) if precise else np.zeros(shape)


def joined(*matrices: Real) -> Real:
    """Put matrices side by side."""
    highs = np.hstack([rounded(matrix) for matrix in matrices])
    if not any(isinstance(matrix, DoubleDouble) for matrix in matrices):
        return highs
    return DoubleDouble(highs, np.hstack([extended(matrix).low for matrix in matrices]))


def taken(matrix: Real, columns: Any) -> Real:
    """Gather columns, several times as quickly as indexing does if the rows are contiguous."""
    if isinstance(matrix, DoubleDouble):
        return DoubleDouble(matrix.high.take(columns, axis=1), matrix.low.take(columns, axis=1))
    return np.asarray(matrix.take(columns, axis=1))


def rescaled(value: Real, powers_of_two: Floats) -> Real:
    if isinstance(value, DoubleDouble):
        return DoubleDouble(value.high * powers_of_two, value.low * powers_of_two)
    return value * powers_of_two


def maximum(a: Real, b: Real) -> Real:
    if not isinstance(a, DoubleDouble) and not isinstance(b, DoubleDouble):
        return np.maximum(a, b)
    a, b = extended(a), extended(b)
    first = (a.high > b.high) | ((a.high == b.high) & (a.low > b.low))
    return DoubleDouble(np.where(first, a.high, b.high), np.where(first, a.low, b.low))


def power_of_two_above(magnitudes: Floats) -> Floats:
    """Scaling by these changes no digit. Zero gives 1."""
    return np.asarray(np.ldexp(1.0, np.frexp(magnitudes)[1]))


def exact_sum(a: Any, b: Any) -> DoubleDouble:
    """Knuth's sum without error."""
    total = a + b
    from_b = total - a
    error = total - from_b
    if isinstance(error, np.ndarray):  # in place, which large blocks repay
        np.subtract(a, error, error)
        error += np.subtract(b, from_b, from_b)
        return DoubleDouble(total, error)
    return DoubleDouble(total, (a - error) + (b - from_b))


def exact_product(a: Any, b: Any) -> DoubleDouble:
    """Dekker's product without error."""
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return DoubleDouble(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def square_root(positive: Floats) -> DoubleDouble:
    root = np.sqrt(positive)
    square = exact_product(root, root)
    with np.errstate(invalid="ignore"):
        return DoubleDouble(root, np.nan_to_num((positive - square.high - square.low) / (2 * root)))


def dot(a: Floats, b: Real) -> float:
    """Return the inner product of two vectors, correctly rounded."""
    high, low = _parts(b)
    product = exact_product(a, high)
    return math.fsum([*product.high.tolist(), *(product.low + a * low).tolist()])


def cut(value: Real, bits: int, axis: int, out: Floats) -> None:
    """Cut into `len(out) - 1` slices of `bits` bits, and leave what remains in `out[-1]`.

    Along `axis`, a slice holds small whole multiples of one power of two, so sums of its
    entries, and of their products, need no rounding.
    """
    high = rounded(value)
    largest = np.abs(high, out=out[-1]).max(axis=axis, keepdims=True, initial=0.0)
    # Adding and subtracting this pushes the unwanted bits off the end.
    lever = np.ldexp(1.5, np.frexp(largest)[1] + (52 - bits))
    for index, piece in enumerate(out[:-1], start=2):
        if index == len(out) and isinstance(value, DoubleDouble):
            np.add(high, value.low, out=piece)
            piece += lever
        else:
            np.add(high, lever, out=piece)
        piece -= lever
        high = np.subtract(high, piece, out=out[-1])
        lever *= 2.0**-bits
    if isinstance(value, DoubleDouble):
        out[-1] += value.low


def precise_matmul(a: Real, b: Real) -> DoubleDouble:
    """Multiply matrices by exact BLAS products of their slices (Ozaki's scheme).

    Each entry is good to about 1e-32 of the largest entries of its row of `a` and column of `b`.
    """
    (rows, inner), columns = a.shape, b.shape[1]
    if rows > 1 and rows * inner > _PRODUCT_ENTRIES:
        result = DoubleDouble(np.empty((rows, columns)), np.empty((rows, columns)))
        step = max(1, _PRODUCT_ENTRIES // inner)
        for start in range(0, rows, step):
            result[start : start + step] = precise_matmul(a[start : start + step], b)
        return result
    bits = (51 - inner.bit_length()) // 2
    left, right = np.empty((4, rows, inner)), np.empty((4, inner, columns))
    cut(a, bits, 1, left)
    cut(b, bits, 0, right)
    (a0, a1, a2, a3), (b0, b1, b2, b3) = left, right
    upper = exact_sum(a0 @ b0, a0 @ b1 + a1 @ b0)
    total = exact_sum(upper.high, a0 @ b2 + a1 @ b1 + a2 @ b0)
    tail = b2 + b3
    rest = a0 @ b3 + a1 @ tail + a2 @ (tail + b1) + a3 @ rounded(b)
    return exact_sum(total.high, (upper.low + total.low) + rest)


def matmul(a: Real, b: Real) -> Real:
    """Multiply precisely if either side is precise."""
    if isinstance(a, DoubleDouble) or isinstance(b, DoubleDouble):
        return precise_matmul(a, b)
    return a @ b


def _parts(value: Operand) -> tuple[Any, Any]:
    return (value.high, value.low) if isinstance(value, DoubleDouble) else (value, 0.0)


def _normalised(large: Floats, small: Floats) -> DoubleDouble:
    total = large + small
    return DoubleDouble(total, small - (total - large))


def _halves(a: Any) -> tuple[Any, Any]:
    scaled = _SPLITTER * a
    upper = scaled - (scaled - a)
    return upper, a - upper


def scaled_matmul(combinations: Real, matrix: Floats) -> Real:
    """Multiply where the rows differ much in size. A precise product needs them alike."""
    scaling = power_of_two_above(np.abs(rounded(combinations)).max(axis=1, initial=0.0))
    unit = rescaled(combinations, 1 / scaling[:, None])
    return rescaled(matmul(unit, matrix), scaling[:, None])
