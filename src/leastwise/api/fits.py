"""Many fits of one model: as two long tables, and one by one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from numbers import Integral
from typing import Any, get_args, get_type_hints

import numpy as np
import polars as pl

from leastwise.api.fit import Fit
from leastwise.api.result import Result
from leastwise.caching import cached_property
from leastwise.display.frames import readable
from leastwise.display.markup import filled_columns
from leastwise.display.panels import Panel
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.many.shared_meaning import unlike_the_others
from leastwise.estimators.many.stacked import Stack
from leastwise.inference.summary import Statistics
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.threads import map_in_order

_SHOWN_ROWS, _SHOWN_NOTES = 30, 5
_STATISTICS = {
    name: pl.Int64 if int in (hint, *get_args(hint)) else pl.Float64
    for name, hint in get_type_hints(Statistics).items()
}


class Fits(Result, Sequence[Fit]):
    """A fit for each group, window or response: from `fit_by`, `fit_rolling` or `fit_each`.

    Index it by a key, or by position unless the keys are numbers. A `Fit` is built only then. A
    group that could not be fitted raises its reason, and is None in a loop.
    """

    _formula: str
    _keys: pl.DataFrame
    _stacks: Sequence[Stack]
    _fits: dict[int, Fit]
    _failures: Mapping[int, str]
    _build: Callable[[Sequence[int]], Iterable[Fit]]
    _data_notes: Sequence[str]

    def keys(self) -> Sequence[Any]:
        """Return the responses, or each group's value: a tuple, if several columns make it."""
        return tuple(
            self._keys.rows() if self._keys.width > 1 else self._keys.to_series().to_list()
        )

    @property
    def coefficients(self) -> pl.DataFrame:
        """The `by` columns or `response`, and then each fit's coefficients.

        A term has one meaning throughout, so it is null for a fit that measures from another base.
        """
        return readable(self._coefficients)

    @property
    def statistics(self) -> pl.DataFrame:
        """The `by` columns or `response`, each fit's statistics, and any `note` on it."""
        return readable(self._statistics)

    @property
    def notes(self) -> tuple[str, ...]:
        """What you must know about the data, and about each fit that has a `note`."""
        own = (f"{self._name(place)}: {note}" for place, note in sorted(self._notes.items()))
        return (*self._data_notes, *own)

    def __len__(self) -> int:
        return self._keys.height

    def __iter__(self) -> Iterator[Any]:
        self._ready(range(len(self)))
        return map(self._fits.get, range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return reversed(tuple(self))

    def __contains__(self, item: object) -> bool:
        return item in self._fits.values() if isinstance(item, Fit) else item in self._places

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            self._ready(places := range(len(self))[index])
            return tuple(map(self._fits.get, places))
        place = self._place_of(index)
        if place in self._failures:
            raise LeastwiseError(f"{self._name(place)}: {self._failures[place]}")
        self._ready([place])
        return self._fits[place]

    def __getstate__(self) -> dict[str, Any]:
        self._ready(range(len(self)))
        return vars(self) | {"_build": None}

    def _place_of(self, index: Any) -> int:
        numbered = self._keys.width == 1 and self._keys.dtypes[0].is_numeric()
        if isinstance(index, Integral) and not isinstance(index, bool) and not numbered:
            return range(len(self))[int(index)]
        try:
            return self._places[index]
        except (KeyError, TypeError):
            kind, known = ", ".join(self._keys.columns), listed([repr(key) for key in self.keys()])
            raise LeastwiseError(f"no {kind} {index!r}; there are {known}.") from None

    def _ready(self, places: Iterable[int]) -> None:
        wanted = [
            place for place in places if place not in self._fits and place not in self._failures
        ]
        for place, fit in zip(wanted, self._build(wanted) if wanted else (), strict=True):
            found, (n, rss) = fit.statistics, self._statistics["n", "rss"].row(place)
            refitted = Fingerprint.of_residuals(found.n, found.rss or 0.0)
            if not Fingerprint.of_residuals(n, rss).agrees_with(refitted, 5e-9):
                raise LeastwiseError(
                    "the data have changed since they were fitted. Fit them again."
                )
            self._fits[place] = fit

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key: place for place, key in reversed(list(enumerate(self.keys())))}

    @cached_property
    def _singles(self) -> dict[int, Fit]:
        """The fits that are in no stack."""
        stacked = np.zeros(len(self), np.bool_)
        for stack in self._stacks:
            stacked[stack.places] = True
        return {place: fit for place, fit in self._fits.items() if not stacked[place]}

    @cached_property
    def _unlike(self) -> dict[int, list[str]]:
        """For some fits, the coefficients that do not mean what their names mean in the others."""
        singles = [fit._model.estimate.coefficients for fit in self._singles.values()]
        found = unlike_the_others(singles, [stack.recipe for stack in self._stacks])
        return {place: names for place, names in zip(self._singles, found, strict=True) if names}

    @cached_property
    def _notes(self) -> dict[int, str]:
        told = {
            place: " ".join(fit._model.description.notes) for place, fit in self._singles.items()
        }
        for place, names in self._unlike.items():
            told[place] = (
                f"{told[place]} It lacks a level that other fits have, so these are measured from "
                f"another base, and are null in the long table: {listed(names, 30)}."
            ).strip()
        failed = {place: f"Not fitted: {cause}" for place, cause in self._failures.items()}
        return {place: note for place, note in told.items() if note} | failed

    @cached_property
    def _coefficients(self) -> pl.DataFrame:
        tables = list(map_in_order(Stack.coefficients, self._stacks))
        terms = list(self._stacks[0].recipe.names) if self._stacks else []
        if self._singles:
            singles = [self._comparable(place) for place in self._singles]
            places = np.repeat(list(self._singles), [table.height for table in singles])
            tables.append(pl.concat(singles).with_columns(place=places))
            terms = terms or max(singles, key=len)["term"].to_list()
        if self._failures:
            places = np.repeat(list(self._failures), len(terms))
            tables.append(pl.DataFrame({"place": places, "term": terms * len(self._failures)}))
        return self._led_by_keys(pl.concat(tables, how="diagonal_relaxed"))

    @cached_property
    def _statistics(self) -> pl.DataFrame:
        rows = [asdict(fit.statistics) | {"place": place} for place, fit in self._singles.items()]
        rows += [{"place": place} for place in self._failures]
        schema = {"place": pl.Int64, **_STATISTICS}
        tables = [pl.DataFrame(rows, schema), *(stack.statistics() for stack in self._stacks)]
        table = pl.concat(tables, how="diagonal_relaxed").cast(pl.Schema(schema))
        notes = pl.col("place").replace_strict(self._notes, default=None, return_dtype=pl.String)
        return self._led_by_keys(table.with_columns(note=notes))

    def _comparable(self, place: int) -> pl.DataFrame:
        table = self._singles[place].coefficients
        if place not in self._unlike:
            return table
        return table.with_columns(
            pl.when(~pl.col("term").is_in(self._unlike[place])).then(pl.exclude("term"))
        )

    def _led_by_keys(self, table: pl.DataFrame) -> pl.DataFrame:
        if not table["place"].is_sorted():
            table = table.sort("place", maintain_order=True)
        keys, rest = self._keys[table["place"]].get_columns(), table.drop("place")
        clear = [key.alias(f"by_{key.name}") if key.name in rest.columns else key for key in keys]
        return pl.DataFrame([*clear, *rest.get_columns()])

    def _name(self, place: int) -> str:
        return ", ".join(
            f"{name} = {key}" for name, key in self._keys.row(place, named=True).items()
        )

    def _panel(self) -> Panel:
        table, notes = self._coefficients, list(self.notes)
        parts: list[str | pl.DataFrame] = [filled_columns(table.head(_SHOWN_ROWS))]
        if table.height > _SHOWN_ROWS:
            parts.append(f"... and {table.height - _SHOWN_ROWS:,} more rows, in coefficients.")
        if len(notes) > _SHOWN_NOTES:
            notes[_SHOWN_NOTES:] = [f"{len(notes) - _SHOWN_NOTES:,} more are in notes."]
        title = f"{counted(len(self), 'fit')} by {', '.join(self._keys.columns)}: {self._formula}"
        return Panel(title, parts, notes)
