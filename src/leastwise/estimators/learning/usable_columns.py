"""From a table and a target to the columns that can be fitted, with a reason for each that cannot.

No column is judged by how well it predicts, so the choice does not flatter a later validation.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.learning.readable_columns import ReadableColumns
from leastwise.formula.functions import DATE, NUMBER, SHAPES
from leastwise.formula.syntax import Call, Name, Node
from leastwise.frame.labels import first_words
from leastwise.frame.names import sounds_like_code, sounds_like_identifier, sounds_like_row_number
from leastwise.model.options import Options
from leastwise.passes.profiles import Profile, profiles
from leastwise.passes.runner import Runner
from leastwise.passes.scan import LARGEST, SMALLEST
from leastwise.tables.source import Kind, Source, Table
from leastwise.tables.spool import spool

_FEWEST_ROWS = 5
_COUNTS_ROWS = "It only numbers the rows."
_RANKS_ROWS = "It numbers the rows, which are sorted by the target."
_IGNORED, _HAS_ROLE = "You asked to ignore it.", "It gives the weights or the groups."
_NAMES_ROWS = "It names the rows, like an identifier."
_ENORMOUS = "It holds infinite or enormous values."
_CONSTANT = "It is the same in every row that has a value."
_NAMED_IDENTIFIER = "Its name marks it as an identifier, whose numbers measure nothing."
# Among fewer kinds of row than this, rows may be alike by chance. They are copies only if they
# agree so many times as often as independent columns would make them.
_FEWEST_KINDS, _BEYOND_CHANCE, _HEAD_ROWS = 50, 10, 2000


class NothingToLearn(LeastwiseError):
    """The table is readable, but has too few rows, no usable column, or a constant target."""


@dataclass(frozen=True)
class UsableColumns:
    """The columns from which a target may be learnt."""

    target: str
    profiles: Mapping[str, Profile]
    left_out: Mapping[str, str]
    """The reason for each other column."""
    table: Table
    """Of the target, these, and any columns of weights, groups or time."""
    terms: Mapping[str, Node]
    """How a formula would name each: x, C(x), number(x) or date(x)."""
    stated: frozenset[str]
    """Those that the user called factors or numbers, or gave as the time."""
    unreadable: Mapping[str, LeastwiseError]

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(self.profiles)

    @property
    def codes(self) -> list[str]:
        """The columns of numbers or digits that are taken as levels, though nobody said so."""
        terms = self.terms.items()
        return [n for n, term in terms if term == _as_factor(n) and n not in self.stated]

    @property
    def lost(self) -> dict[str, str]:
        """The columns that may hold a predictor, but could not be used, with the reasons."""
        return {
            n: why for n, why in self.left_out.items() if n in self.unreadable or why == _ENORMOUS
        }

    @property
    def identifiers(self) -> list[str]:
        reasons = (_NAMES_ROWS, _NAMED_IDENTIFIER, _COUNTS_ROWS, _RANKS_ROWS)
        return [name for name, why in self.left_out.items() if why in reasons]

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

    def notes(self, used: Collection[str]) -> Iterator[str]:
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            if name in self.unreadable:
                reason = _without_cells(self.unreadable[name])
            if reason not in (_IGNORED, _HAS_ROLE):
                by_reason.setdefault(reason, []).append(repr(name))
        for reason, names in by_reason.items():
            yield f"Left out {listed(names, 12)}. {reason}"
        if digits := [repr(name) for name in self.codes if self.profiles[name].is_text]:
            yield f"Digits stored as text are taken as levels, not amounts: {listed(digits)}."
        for name in used:
            if self.profiles[name].counts and name not in self.stated:
                yield f"{name!r} runs 1, 2, 3. If it only numbers the rows, ignore it."


def _agreement(table: pl.DataFrame) -> float:
    """Return the share of the pairs of rows that agree in every column."""
    counts = table.group_by(table.columns).len()["len"].to_numpy().astype(float)
    return float(counts @ (counts - 1)) / max(table.height * (table.height - 1), 1)


@dataclass(frozen=True)
class Stated:
    """What the user says of some columns."""

    ignore: Sequence[str] | str = ()
    factors: Sequence[str] | str = ()
    numbers: Sequence[str] | str = ()
    series: Sequence[str] = ()
    increasing: Sequence[str] | str = ()
    decreasing: Sequence[str] | str = ()

    def as_keywords(self) -> dict[str, list[str]]:
        """Return the names under each keyword. Ask once `found_in` has checked them."""
        given = vars(self).items()
        return {
            key: [names] if isinstance(names, str) else [*(names or ())] for key, names in given
        }

    def signs(self, source: Source) -> dict[str, int]:
        given = self.as_keywords()
        return {source.find(name): way for key, way in SHAPES.items() for name in given[key]}

    def found_in(self, source: Source, target: str) -> dict[str, str]:
        """Return the keyword that names each column."""
        found: dict[str, str] = {}
        for keyword, given in vars(self).items():
            names = [given] if isinstance(given, str) else given or ()
            if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
                raise LeastwiseError(f'{keyword} takes the names of columns, as ["id", "notes"].')
            for name in map(source.find, names):
                if name == target:
                    what = "ignored" if keyword == "ignore" else f"among the {keyword}"
                    raise LeastwiseError(f"{target!r} is the target, so it cannot be {what}.")
                if (found.setdefault(name, keyword), keyword) == ("factors", "series"):
                    continue
                if found[name] == "numbers" and keyword in SHAPES:
                    found[name] = keyword
                if found[name] != keyword:
                    raise LeastwiseError(
                        f"{name!r} is in both {found[name]} and {keyword}. Take it out of one."
                    )
        return found


def usable_columns(
    source: Source, target: str, stated: Stated, options: Options, runner: Runner
) -> UsableColumns:
    if not isinstance(target, str):
        raise LeastwiseError(f"target takes the name of one column, not {type(target).__name__}.")
    target = source.find(target)
    said, roles = stated.found_in(source, target), _roles(source, target, options)
    left_out = {name: _IGNORED for name, keyword in said.items() if keyword == "ignore"}
    left_out |= {source.find(name): _HAS_ROLE for name in roles if name != options.time}
    is_sorted = _require_target(source, target, runner).is_sorted

    said = {name: keyword for name, keyword in said.items() if name not in left_out}
    read = ReadableColumns(source, target, runner)
    read.add(source.columns_besides([target, *left_out, *said]))
    for name, keyword in said.items():
        if keyword in ("factors", "series"):
            read.add_as({name: Kind.LABEL})
        else:
            read.add_number(name)
    time = options.time and source.find(options.time)
    if time in read.profiles and time not in said:
        read.try_as_dates(time)
    left_out |= {name: _in_full(failure) for name, failure in read.unreadable.items()}
    for name, profile in read.profiles.items():
        fault = _fault(profile)
        if not fault and name not in said and (name != time or profile.is_text):
            fault = (
                _NAMES_ROWS
                if name in source.index_columns
                else _why_no_measure(name, profile, is_sorted)
            )
        if fault:
            left_out[name] = fault
    if left_out.keys() >= read.profiles.keys():
        # With nothing else to go on, 1, 2, 3... is more likely a dose or a time than a label.
        left_out = {n: why for n, why in left_out.items() if why not in (_COUNTS_ROWS, _RANKS_ROWS)}

    usable = {
        n: read.profiles[n] for n in source.columns if n in read.profiles and n not in left_out
    }
    wanted = {**roles, target: Kind.AMOUNT} | {name: read.kinds[name] for name in usable}
    table = _read(source, target, list(usable), left_out, wanted)
    terms = {name: _term(name, read.kinds[name], usable[name], name in said) for name in usable}
    left_out = {name: left_out[name] for name in source.columns if name in left_out}
    decided = frozenset([*said, *([time] if time else [])])
    return UsableColumns(target, usable, left_out, table, terms, decided, read.unreadable)


def _roles(source: Source, target: str, options: Options) -> dict[str, Kind]:
    roles = dict.fromkeys(options.labels(), Kind.LABEL)
    roles |= {} if options.weights is None else {options.weights: Kind.NUMBER}
    if target in map(source.find, roles):
        raise LeastwiseError(
            f"{target!r} is the target, so it cannot give weights, groups or time."
        )
    return roles


def _term(name: str, asked: Kind, profile: Profile, is_stated: bool) -> Node:
    if asked in (Kind.MEASURE, Kind.DATE):
        return Call(NUMBER if asked is Kind.MEASURE else DATE, (Name(name),))
    # An identifier that comes again and again, as of a shop, is a factor.
    named_code = profile.repeats and not profile.is_text and not is_stated
    return _as_factor(name) if asked is Kind.LABEL or named_code else Name(name)


def _as_factor(name: str) -> Node:
    return Call("C", (Name(name),))


def _require_target(source: Source, target: str, runner: Runner) -> Profile:
    table = source.read({target: Kind.AMOUNT})
    if table.kinds[target] not in (Kind.NUMBER, Kind.BOOLEAN):
        what = "text" if table.kinds[target] is Kind.TEXT else "dates"
        raise LeastwiseError(f"the target {target!r} holds {what}. Name a column of numbers.")
    profile = profiles(table, [target], runner)[target]
    if profile.present < _FEWEST_ROWS:
        raise NothingToLearn(
            f"the target {target!r} has {counted(profile.present, 'value')}, and a model needs "
            f"at least {_FEWEST_ROWS}. Name another column, or get more rows."
        )
    if not profile.varies:
        raise NothingToLearn(
            f"the target {target!r} is the same in every row. Name a column that varies."
        )
    size = max(-profile.low, profile.high)
    if math.isfinite(size) and not SMALLEST <= size <= LARGEST:
        how = f"beyond {LARGEST:g}" if size > 1 else f"below {SMALLEST:g}"
        raise LeastwiseError(f"the values of {target!r} are {how} in size. Change the units.")
    return profile


def _in_full(failure: LeastwiseError) -> str:
    """Advice on what to write in the formula is no use to someone who wrote none."""
    return f"It cannot be read: {str(failure).removesuffix(failure.formula_advice)}"


def _without_cells(failure: LeastwiseError) -> str:
    """A note is saved with the model, and a cell may be private."""
    if failure.place:
        return f"It cannot be read: the cell in {failure.place} does not fit the others."
    return "It cannot be read. To be told why, name it in a formula."


def _fault(profile: Profile) -> str | None:
    if not profile.present:
        return "It is empty."
    if not profile.varies and min(profile.missing, profile.present) < _FEWEST_ROWS:
        return _CONSTANT
    if max(-profile.low, profile.high) > LARGEST:
        return _ENORMOUS
    return None


def _why_no_measure(name: str, profile: Profile, is_sorted: bool) -> str | None:
    """Return a guess at why it measures nothing, which the user may overrule."""
    if profile.names_rows and not _share_first_words(profile.labels):
        return _NAMES_ROWS
    if profile.whole and sounds_like_identifier(name) and profile.repeats < profile.present / 2:
        return _NAMED_IDENTIFIER
    if profile.whole and sounds_like_code(name) and profile.repeats <= 0.1 * profile.present:
        return _NAMED_IDENTIFIER
    if profile.counts and sounds_like_row_number(name):
        return _COUNTS_ROWS
    return _RANKS_ROWS if profile.counts and is_sorted else None


def _share_first_words(labels: Sequence[str]) -> bool:
    """As cars' names do, which start with their makes."""
    return 1 < first_words(pl.Series(labels), 1).n_unique() <= len(labels) / 2


def _read(
    source: Source,
    target: str,
    names: list[str],
    left_out: Mapping[str, str],
    wanted: Mapping[str, Kind],
) -> Table:
    if not names:
        reasons = [f"{name!r} ({why.rstrip('.')})" for name, why in left_out.items()]
        raise NothingToLearn(
            f"no column of {source.name} can predict {target!r}. "
            f"Left out: {listed(reasons or ['none, as there is no other'], 3)}. Add or mend one."
        )
    return spool(source.read(wanted))
