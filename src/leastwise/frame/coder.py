"""The one way from labels to integers: of levels, clusters, groups and folds alike."""

from collections.abc import Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Indices, scrambled
from leastwise.caching import cached_property
from leastwise.frame.labels import FEW_LABELS, Level, comparable, is_short_text

_TOO_LONG = (pl.Int128, pl.UInt128)  # for NumPy, so they are found as text


class Coder:
    """Gives each value the place of its label among some known ones; -1 if it is new or a gap."""

    def __init__(self, known: Sequence[Level] | pl.Series) -> None:
        """The labels must be distinct. Float64 ones are not rounded again."""
        self.known = known

    def __reduce__(self) -> tuple[Any, ...]:
        return Coder, (self.known,)

    def __call__(self, column: pl.Series) -> Indices:
        if is_short_text(column) and self._few_texts is not None:
            places = map(self._few_texts.get, column.to_list(), repeat(-1))
            return np.fromiter(places, np.intp, len(column))
        if not len(self.known) or column.null_count() == len(column):
            return np.full(len(column), -1)
        if column.has_nulls():
            codes = np.full(len(column), -1)
            codes[column.is_not_null().to_numpy()] = self(column.drop_nulls())
            return codes
        if column.dtype.is_integer() or isinstance(column.dtype, pl.String):
            return self._found(column)
        if isinstance(column.dtype, pl.Float64):
            codes = self._found(column)
            if (missed := codes < 0).any():  # rounding is slow, and seldom needed
                codes[missed] = self._found(comparable(column.filter(missed)))
            return codes
        return self._by_stored_number(column)

    def _by_stored_number(self, column: pl.Series) -> Indices:
        """Dates, categories and the like are slow to label, so label each distinct one once."""
        stored = _numbers(column.to_physical())
        if isinstance(column.dtype, pl.Enum) and len(column.dtype.categories) <= len(column):
            return np.asarray(self(column.dtype.categories).take(stored))
        if stored.dtype.kind != "i" or not fits_table(stored.min(), stored.max(), len(stored)):
            return self._found(comparable(column))
        places = stored - stored.min()
        table = np.full(places.max() + 1, -1)
        table[places] = np.arange(len(stored))  # a row that has each number
        present = np.flatnonzero(table >= 0)
        table[present] = self._found(comparable(column.gather(table[present])))
        return np.asarray(table.take(places))

    def _found(self, labels: pl.Series) -> Indices:
        seed, lookup = self._lookup
        keys = _numbers(labels) if seed is None else labels.cast(pl.String).hash(seed).to_numpy()
        return lookup(keys)

    @cached_property
    def _few_texts(self) -> dict[Level, int] | None:
        if isinstance(self.known, pl.Series) or not 0 < len(self.known) <= FEW_LABELS:
            return None
        places = {known: place for place, known in enumerate(self.known)}
        return places if isinstance(self.known[0], str) else None

    @cached_property
    def _lookup(self) -> tuple[int | None, "NumberLookup"]:
        """Text is found by its 64-bit hash, under a seed that tells all the known labels apart."""
        known = (
            self.known if isinstance(self.known, pl.Series) else pl.Series(self.known, strict=False)
        )
        known = known if known.dtype == pl.Float64 else comparable(known)
        if known.dtype not in _TOO_LONG and (known.dtype.is_numeric() or known.dtype == pl.Boolean):
            return None, NumberLookup(_numbers(known))
        hashed = ((seed, known.cast(pl.String).hash(seed)) for seed in count())
        seed, hashes = next(one for one in hashed if one[1].n_unique() == known.n_unique())
        return seed, NumberLookup(hashes.to_numpy(), hashed=True)


class NumberLookup:
    """Finds numbers by position if they are whole and close together, and else in a hash table."""

    def __init__(self, distinct: Any, hashed: bool = False) -> None:
        self.distinct, self.hashed, self.origin = distinct, hashed, None
        low, high = distinct.min().item(), distinct.max().item()
        if fits_table(low, high, len(distinct)) and (distinct == np.rint(distinct)).all():
            # Each end holds -1, for whatever lies beyond it.
            self.origin = int(low) - 1
            self.table = np.full(int(high) - self.origin + 2, -1, np.intp)
            self.table[distinct.astype(np.intp) - self.origin] = np.arange(len(distinct))
            return
        self.table = np.full(4 << len(distinct).bit_length(), -1, np.int32)
        waiting, slots = np.arange(len(distinct)), self._slots(distinct)
        while len(waiting):
            free = self.table[slots] < 0
            self.table[slots[free]] = waiting[free]
            left = self.table[slots] != waiting
            waiting, slots = waiting[left], (slots[left] + 1) % len(self.table)

    def __call__(self, values: Any) -> Indices:
        dtype = self.distinct.dtype if self.origin is None else np.dtype(np.intp)
        if values.dtype != dtype:  # one file may store as floats what another has as integers
            with np.errstate(invalid="ignore"):
                converted = values.astype(dtype)
            return np.where(converted == values, self(converted), -1)
        if self.origin is not None:
            return np.asarray(self.table.take(values - self.origin, mode="clip"))
        slots = self._slots(values)
        codes = self.table.take(slots).astype(np.intp)
        others = np.flatnonzero((self.distinct.take(codes) != values) & (codes >= 0))
        while len(others):
            slots[others] += 1
            found = codes[others] = self.table.take(slots[others], mode="wrap")
            others = others[(self.distinct.take(found) != values[others]) & (found >= 0)]
        return codes

    def _slots(self, values: Any) -> Indices:
        # Hashes are random already. Adding 0 makes -0.0 into 0.0.
        bits = values if self.hashed else scrambled((values + 0).view(np.intp))
        return (bits & np.uint64(len(self.table) - 1)).astype(np.intp)


def fits_table(low: float, high: float, values: int) -> bool:
    return max(-float(low), high) < 2**52 and high - low <= 8 * values + 2**16


def _numbers(column: pl.Series) -> Any:
    if isinstance(column.dtype, pl.Int64 | pl.UInt64 | pl.Float64):
        return column.to_numpy()
    whole = column.dtype.is_integer() or isinstance(column.dtype, pl.Boolean)
    return column.cast(pl.Int64 if whole else pl.Float64, strict=False).to_numpy()
