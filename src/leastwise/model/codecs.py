"""The pieces from which the schema is declared. Reading raises ValueError for what does not fit."""

import base64
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.model.absent import Absent
from leastwise.moments.double_double import DoubleDouble

_REQUIRED: Any = object()


@dataclass(frozen=True)
class Codec:
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]
    attribute: str | None = None
    """In a record: where the value is kept, if not under the name of its key."""
    default: Any = _REQUIRED
    """In a record: the value if the key is left out."""

    def named(self, attribute: str) -> "Codec":
        return replace(self, attribute=attribute)

    def otherwise(self, default: Any) -> "Codec":
        return replace(self, default=default)


def demand(holds: object) -> None:
    if not holds:
        raise ValueError("the saved model does not fit its schema")


def scalar(*types: type, holds: Callable[[Any], bool] = lambda _: True) -> Codec:
    def read(value: Any) -> Any:
        demand(type(value) in types and holds(value))
        return value

    return Codec(lambda value: value.item() if isinstance(value, np.generic) else value, read)


TEXT, FLAG = scalar(str), scalar(bool)
COUNT = scalar(int, holds=lambda value: 0 <= value < 2**63)
NUMBER = scalar(float, int, holds=math.isfinite)
SIZE = scalar(float, int, holds=lambda value: 0 <= value < math.inf)


def word(*choices: str) -> Codec:
    return scalar(str, holds=choices.__contains__)


def converted(codec: Codec, write: Callable[[Any], Any], read: Callable[[Any], Any]) -> Codec:
    return Codec(lambda value: codec.write(write(value)), lambda saved: read(codec.read(saved)))


def nullable(codec: Codec) -> Codec:
    """The key of a null may also be left out."""
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda saved: None if saved is None else codec.read(saved),
        default=None,
    )


def sequence(codec: Codec) -> Codec:
    def read(saved: Any) -> tuple[Any, ...]:
        demand(isinstance(saved, list))
        return tuple(map(codec.read, saved))

    return Codec(lambda values: [codec.write(value) for value in values], read)


def mapping(values: Codec, keys: Codec = TEXT) -> Codec:
    def read(saved: Any) -> dict[Any, Any]:
        demand(isinstance(saved, dict))
        return {keys.read(key): values.read(value) for key, value in saved.items()}

    return Codec(lambda given: {keys.write(k): values.write(v) for k, v in given.items()}, read)


def record(make: Callable[..., Any], /, **fields: Codec) -> Codec:
    """An object with just these keys, which are the format's own, whatever the code calls them."""

    def write(value: Any) -> dict[str, Any]:
        return {key: one.write(getattr(value, one.attribute or key)) for key, one in fields.items()}

    def read(saved: Any) -> Any:
        demand(isinstance(saved, dict) and saved.keys() <= fields.keys())
        demand(all(key in saved or one.default is not _REQUIRED for key, one in fields.items()))
        return make(
            **{
                one.attribute or key: one.read(saved[key]) if key in saved else one.default
                for key, one in fields.items()
            }
        )

    return Codec(write, read)


def tagged(kinds: Mapping[str, tuple[type, Codec]]) -> Codec:
    """An object whose only key tells the kind of its value. A subclass comes before its base."""

    def write(value: Any) -> dict[str, Any]:
        tag = next(tag for tag, (kind, _) in kinds.items() if isinstance(value, kind))
        return {tag: kinds[tag][1].write(value)}

    def read(saved: Any) -> Any:
        demand(isinstance(saved, dict) and len(saved) == 1 and saved.keys() <= kinds.keys())
        ((tag, value),) = saved.items()
        return kinds[tag][1].read(value)

    return Codec(write, read)


def or_absent(codec: Codec) -> Codec:
    reason = converted(TEXT, lambda absent: absent.reason, Absent)
    return tagged({"absent": (Absent, reason), "present": (object, codec)})


def array(dtype: str, dimensions: int | None = None, gaps: bool = False) -> Codec:
    """Its `shape`, and its `values` by rows: little-endian bytes in Base64, or a list."""

    def write(values: Any) -> dict[str, Any]:
        data = np.ascontiguousarray(values, dtype).tobytes()
        return {"shape": list(values.shape), "values": base64.b64encode(data).decode()}

    def make(shape: tuple[int, ...], values: str | list[Any]) -> Any:
        if isinstance(values, str):
            flat = np.frombuffer(base64.b64decode(values, validate=True), dtype)
        else:
            demand({type(value) for value in values} <= {bool, int, float})
            flat = np.array(values, dtype)
        demand(dimensions in (None, len(shape)) and (gaps or np.isfinite(flat).all()))
        return flat.astype(dtype.lstrip("<")).reshape(shape)

    return Codec(write, record(make, shape=sequence(COUNT), values=scalar(str, list)).read)


VECTOR, MATRIX = array("<f8", 1), array("<f8", 2)
MASK, INDICES = array("?", 1), array("<i8", 1)


def real(dimensions: int | None) -> Codec:
    """An array that may have `low` halves, which make it a double-double."""
    plain = array("<f8", dimensions)

    def write(values: Any) -> Any:
        if not isinstance(values, DoubleDouble):
            return plain.write(values)
        return plain.write(values.high) | {"low": plain.write(values.low)["values"]}

    def read(saved: Any) -> Any:
        demand(isinstance(saved, dict))
        high = plain.read({key: value for key, value in saved.items() if key != "low"})
        if "low" not in saved:
            return high
        return DoubleDouble(high, plain.read({"shape": saved["shape"], "values": saved["low"]}))

    return Codec(write, read)


def equally_long(make: Any) -> Any:
    def made(**arrays: Any) -> Any:
        demand(len({len(one) for one in arrays.values()}) == 1 and len(next(iter(arrays.values()))))
        return make(**arrays)

    return made
