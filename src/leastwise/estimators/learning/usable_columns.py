"""From a table and a target to the columns that can be fitted, with a reason for each that cannot.

No column is judged by the target's values, so the choice does not flatter a later validation.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from leastwise.errors import LeastwiseError, counted, listed
from leastwise.frame.names import sounds_like_identifier
from leastwise.model.options import Options
from leastwise.passes.profiles import Profile, profiles
from leastwise.passes.runner import Runner
from leastwise.passes.scan import LARGEST, SMALLEST
from leastwise.tables.cells.guessing import DigitsAsText
from leastwise.tables.source import Kind, Source, Table
from leastwise.tables.spool import spool

_FEWEST_ROWS = 5
_COUNTS_ROWS = "It only numbers the rows."
_IGNORED, _HAS_ROLE = "You asked to ignore it.", "It gives the weights or the groups."
_CONSTANT = "It is the same in every row that has a value."
_NAMED_IDENTIFIER = "Its name marks it as an identifier, whose numbers measure nothing."
# Among fewer kinds of row than this, rows may be alike by chance. They are copies only if they
# agree so many times as often as independent columns would make them.
_FEWEST_KINDS, _BEYOND_CHANCE, _HEAD_ROWS = 50, 10, 2000


@dataclass(frozen=True)
class UsableColumns:
    """The columns from which a target may be learnt."""

    target: str
    profiles: Mapping[str, Profile]
    left_out: Mapping[str, str]
    """The reason for each other column."""
    table: Table
    """Of the target, these, and any columns of weights, groups or time."""
    digits: tuple[str, ...] = ()
    """The text columns of digits, such as postcodes."""
    unreadable: Mapping[str, LeastwiseError] = field(default_factory=dict)

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(self.profiles)

    @property
    def codes(self) -> frozenset[str]:
        """The columns of numbers that are taken as levels."""
        return frozenset(
            name
            for name, profile in self.profiles.items()
            if name in self.digits
            or (self.table.kinds[name] is Kind.NUMBER and (profile.levels or profile.repeats))
        )

    @property
    def copies(self) -> tuple[str, ...]:
        """The columns in which rows agree if they are copies; none if that happens by chance."""
        names = (self.target, *self.profiles)
        head = next(self.table.batches()).frame.head(_HEAD_ROWS).to_dict()
        kinds = pl.DataFrame({str(place): head[name] for place, name in enumerate(names)})
        if kinds.n_unique() >= min(_FEWEST_KINDS, kinds.height * 0.9):
            return names
        by_chance = math.prod(_agreement(column.to_frame()) for column in kinds)
        return names if _agreement(kinds) > _BEYOND_CHANCE * by_chance else ()

    @property
    def ignored(self) -> list[str]:
        return [name for name, reason in self.left_out.items() if reason == _IGNORED]

    def notes(self) -> Iterator[str]:
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            if name in self.unreadable:
                reason = _without_cells(self.unreadable[name])
            if reason not in (_IGNORED, _HAS_ROLE):
                by_reason.setdefault(reason, []).append(repr(name))
        for reason, names in by_reason.items():
            yield f"Left out {listed(names, 12)}. {reason}"
        if self.digits:
            names = [repr(name) for name in self.digits]
            yield f"Digits stored as text are taken as levels, not amounts: {listed(names)}."


def _agreement(table: pl.DataFrame) -> float:
    """Return the share of the pairs of rows that agree in every column."""
    counts = table.group_by(table.columns).len()["len"].to_numpy().astype(float)
    return float(counts @ (counts - 1)) / max(table.height * (table.height - 1), 1)


def usable_columns(
    source: Source, target: str, ignore: Sequence[str] | str, options: Options, runner: Runner
) -> UsableColumns:
    if not isinstance(target, str):
        raise LeastwiseError(f"target takes the name of one column, not {type(target).__name__}.")
    target = source.find(target)
    names = [ignore] if isinstance(ignore, str) else ignore or ()
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise LeastwiseError('ignore takes the names of columns, as ["id", "notes"].')
    left_out = {source.find(name): _IGNORED for name in names}
    if target in left_out:
        raise LeastwiseError(f"{target!r} is the target, so it cannot be ignored.")
    roles = dict.fromkeys(options.labels(), Kind.LABEL)
    roles |= {} if options.weights is None else {options.weights: Kind.NUMBER}
    if target in map(source.find, roles):
        raise LeastwiseError(
            f"{target!r} is the target, so it cannot give weights, groups or time."
        )
    left_out |= {source.find(name): _HAS_ROLE for name in roles if name != options.time}
    _require_target(source, target, runner)
    others = [name for name in source.columns if name != target and name not in left_out]
    digits: list[str] = []
    unreadable: dict[str, LeastwiseError] = {}
    known = _readable(source, target, others, runner, unreadable, digits)
    left_out |= {name: _in_full(failure) for name, failure in unreadable.items()}
    for name, profile in known.items():
        fault = _fault(name, profile, name in source.index_columns)
        if fault and (name, fault) != (options.time, _COUNTS_ROWS):
            left_out[name] = fault
    if left_out.keys() >= known.keys():
        # With nothing else to go on, 1, 2, 3... is more likely a dose or a time than a label.
        left_out = {name: why for name, why in left_out.items() if why != _COUNTS_ROWS}
    usable = {name: profile for name, profile in known.items() if name not in left_out}
    codes = {name: Kind.LABEL for name in digits if name in usable}
    table = _read(
        source, target, list(usable), left_out, {**roles, **_wanted(target, usable), **codes}
    )
    left_out = {name: left_out[name] for name in source.columns if name in left_out}
    return UsableColumns(target, usable, left_out, table, tuple(codes), unreadable)


def _require_target(source: Source, target: str, runner: Runner) -> None:
    table = source.read({target: Kind.AMOUNT})
    if table.kinds[target] not in (Kind.NUMBER, Kind.BOOLEAN):
        what = "text" if table.kinds[target] is Kind.TEXT else "dates"
        raise LeastwiseError(f"the target {target!r} holds {what}. Name a column of numbers.")
    profile = profiles(table, [target], runner)[target]
    if profile.present < _FEWEST_ROWS:
        raise LeastwiseError(
            f"the target {target!r} has {counted(profile.present, 'value')}, and a model needs "
            f"at least {_FEWEST_ROWS}. Name another column, or get more rows."
        )
    if not profile.varies:
        raise LeastwiseError(
            f"the target {target!r} is the same in every row. Name a column that varies."
        )
    size = max(-profile.low, profile.high)
    if math.isfinite(size) and not SMALLEST <= size <= LARGEST:
        how = f"beyond {LARGEST:g}" if size > 1 else f"below {SMALLEST:g}"
        raise LeastwiseError(f"the values of {target!r} are {how} in size. Change the units.")


def _readable(
    source: Source,
    target: str,
    names: Sequence[str],
    runner: Runner,
    unreadable: dict[str, LeastwiseError],
    digits: list[str],
) -> dict[str, Profile]:
    """Profile the columns, halving any set that cannot be read until the culprits stand alone."""
    try:
        found = profiles(source.read(_wanted(target, names)), [target], runner)
    except LeastwiseError as failure:
        if len(names) == 1 and isinstance(failure, DigitsAsText):
            table = source.read({target: Kind.AMOUNT, names[0]: Kind.LABEL})
            profile = profiles(table, [target], runner)[names[0]]
            if profile.repeats >= profile.present / 2:
                digits.append(names[0])
                return {names[0]: profile}
        if len(names) == 1:
            unreadable[names[0]] = failure
            return {}
        early, late = names[: len(names) // 2], names[len(names) // 2 :]
        found = _readable(source, target, early, runner, unreadable, digits)
        return found | _readable(source, target, late, runner, unreadable, digits)
    return {name: found[name] for name in names}


def _in_full(failure: LeastwiseError) -> str:
    """Advice on what to write in the formula is no use to someone who wrote none."""
    return f"It cannot be read: {str(failure).removesuffix(failure.formula_advice)}"


def _without_cells(failure: LeastwiseError) -> str:
    """A note is saved with the model, and a cell may be private."""
    if failure.place:
        return f"It cannot be read: the cell in {failure.place} does not fit the others."
    return "It cannot be read. To be told why, name it in a formula."


def _wanted(target: str, names: Iterable[str]) -> dict[str, Kind]:
    return {target: Kind.AMOUNT} | dict.fromkeys(names, Kind.ANY)


def _fault(name: str, profile: Profile, unnamed: bool) -> str | None:
    if not profile.present:
        return "It is empty."
    if not profile.varies and min(profile.missing, profile.present) < _FEWEST_ROWS:
        return _CONSTANT
    if max(-profile.low, profile.high) > LARGEST:
        return "It holds infinite or enormous values."
    if unnamed or (profile.levels and profile.repeats <= 0.1 * profile.present):
        return "It names the rows, like an identifier."
    # An identifier that comes again and again, as of a shop, is a factor.
    if profile.whole and sounds_like_identifier(name) and profile.repeats < profile.present / 2:
        return _NAMED_IDENTIFIER
    return _COUNTS_ROWS if profile.counts else None


def _read(
    source: Source,
    target: str,
    names: list[str],
    left_out: Mapping[str, str],
    wanted: Mapping[str, Kind],
) -> Table:
    if not names:
        reasons = [f"{name!r} ({why.rstrip('.')})" for name, why in left_out.items()]
        raise LeastwiseError(
            f"no column of {source.name} can predict {target!r}. "
            f"Left out: {listed(reasons or ['none, as there is no other'], 3)}. Add or mend one."
        )
    return spool(source.read(wanted))
