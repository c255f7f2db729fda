"""How each column is best read: as it comes, or as the numbers or dates that its text holds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.frame.names import sounds_like_code
from leastwise.frame.time.digits import digits_of
from leastwise.passes.profiles import Profile, profiles
from leastwise.passes.runner import Runner
from leastwise.tables.cells.dates import DATE_LIKE, MONTH_LIKE
from leastwise.tables.cells.guessing import DigitsAsText
from leastwise.tables.cells.units import MOST_STRAYS, common_unit, in_unit
from leastwise.tables.source import Kind, Source

# Fewer labels than the first lose nothing as levels. Up to the second, any cell that is no number
# is a level that matters, as "10+ years" is.
_FEWEST_AMOUNTS, _FEW_LABELS = 3, 12


@dataclass
class ReadableColumns:
    """It tries the columns that it is given, and keeps what it finds."""

    source: Source
    target: str
    runner: Runner
    profiles: dict[str, Profile] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    """What to ask for, to read each as it was profiled."""
    unreadable: dict[str, LeastwiseError] = field(default_factory=dict)

    def add(self, names: Sequence[str]) -> None:
        """Halve any set that cannot be read, until the culprits stand alone."""
        try:
            self.add_as(dict.fromkeys(names, Kind.ANY))
        except LeastwiseError as failure:
            if len(names) == 1:
                self._rescue(names[0], failure)
            else:
                self.add(names[: len(names) // 2])
                self.add(names[len(names) // 2 :])
            return
        for name in names:
            if kind := _held_in_text(name, self.profiles[name]):
                self._try(name, kind)

    def add_number(self, name: str) -> None:
        """Refuse if it holds none."""
        with suppress(LeastwiseError):
            self.add_as({name: Kind.AMOUNT})
        if name not in self.profiles or self.profiles[name].is_text:
            self.add_as({name: Kind.MEASURE})

    def add_as(self, kinds: Mapping[str, Kind]) -> None:
        table = self.source.read({self.target: Kind.AMOUNT, **kinds})
        found = profiles(table, [self.target], self.runner)
        self.profiles |= {name: found[name] for name in kinds}
        self.kinds |= kinds

    def try_as_dates(self, name: str) -> None:
        """Read times such as 202401 as dates."""
        ends = pl.Series([self.profiles[name].low, self.profiles[name].high])
        if self.kinds[name] is Kind.ANY and digits_of(ends):
            with suppress(LeastwiseError):
                self.add_as({name: Kind.DATE})

    def _try(self, name: str, kind: Kind) -> None:
        try:
            self.add_as({name: kind})
        except LeastwiseError as failure:
            if self.profiles[name].names_rows:  # so it is no use as levels either
                self._give_up(name, failure)

    def _rescue(self, name: str, failure: LeastwiseError) -> None:
        if isinstance(failure, DigitsAsText):
            self.add_as({name: Kind.LABEL})
            if self.profiles[name].repeats >= self.profiles[name].present / 2:
                return
        self._give_up(name, failure)
        for kind in () if sounds_like_code(name) else (Kind.DATE, Kind.MEASURE):
            with suppress(LeastwiseError):
                self.add_as({name: kind})
                del self.unreadable[name]
                return

    def _give_up(self, name: str, failure: LeastwiseError) -> None:
        self.profiles.pop(name, None)
        self.unreadable[name] = failure


def _held_in_text(name: str, profile: Profile) -> Kind | None:
    if not profile.is_text or len(profile.labels) < _FEWEST_AMOUNTS or sounds_like_code(name):
        return None
    if sum(any(map(str.isdigit, str(one))) for one in profile.labels[:_FEW_LABELS]) < 2:
        return None
    labels = pl.Series(profile.labels).str.strip_chars()
    if labels.str.contains(f"(?:{DATE_LIKE})|{MONTH_LIKE}").sum() > (1 - MOST_STRAYS) * len(labels):
        return Kind.DATE
    if labels.str.contains(r"^\d+\pL$").all() and not profile.names_rows:
        return None  # 12A and 14A are as likely flats as amperes, and do well as levels
    unit = common_unit(labels)
    strays = in_unit(labels, unit).null_count()
    allowed = len(labels) / 2 if len(labels) > _FEW_LABELS else 0
    return Kind.MEASURE if unit and strays <= allowed else None
