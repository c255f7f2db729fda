"""Which coefficients a table for a paper lists, and what it calls them."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from leastwise.design.layout import INTERCEPT, subject, variable_labels
from leastwise.display.wording import Ingredient, ingredients
from leastwise.errors import (
    LeastwiseError,
    counted,
    did_you_mean,
    is_number,
    listed,
    one_of,
    whole_number,
)
from leastwise.model.estimate import Estimate

_MOST_DIGITS = 8
_USUAL_STARS = (0.05, 0.01, 0.001)


@dataclass(frozen=True)
class PaperStyle:
    """The keywords of `tabulate`, checked once."""

    keep: Sequence[str] | None
    drop: Sequence[str]
    labels: Mapping[str, str]
    digits: int | None
    stars: Mapping[float, str]
    """The mark for a p-value below each threshold."""
    intervals: bool
    rows: Mapping[str, Sequence[Any]]

    @classmethod
    def of(cls, models: int, /, **given: Any) -> "PaperStyle":
        for name in given:
            one_of("a table's option", name, [field.name for field in fields(cls)])
        keep, labels, digits = given.get("keep"), given.get("labels") or {}, given.get("digits")
        if not isinstance(labels, Mapping) or not all(
            isinstance(text, str) for pair in labels.items() for text in pair
        ):
            raise LeastwiseError(
                'labels maps names to words, as in {"bp": "Boiling point"}. To title the models, '
                'give them as a dict: tabulate({"Small": small, "Large": large}).'
            )
        if digits is not None:
            whole_number("digits", digits, 0)
            if digits > _MOST_DIGITS:
                raise LeastwiseError(f"digits must be at most {_MOST_DIGITS}, not {digits}.")
        one_of("intervals", intervals := given.get("intervals", False), (False, True))
        keep = None if keep is None else names_given("keep", keep)
        drop, stars = (
            names_given("drop", given.get("drop") or ()),
            _stars(given.get("stars", False)),
        )
        return cls(keep, drop, labels, digits, stars, intervals, _rows(given.get("rows"), models))

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


def _stars(given: Any) -> dict[float, str]:
    if isinstance(given, bool):
        given = _USUAL_STARS if given else ()
    if not isinstance(given, list | tuple) or not all(is_number(p) and 0 < p < 1 for p in given):
        raise LeastwiseError(
            f"stars must be True, or thresholds such as (0.1, 0.05, 0.01); not {given!r}."
        )
    return {bar: "*" * count for count, bar in enumerate(sorted(set(given), reverse=True), 1)}


def _rows(given: Any, models: int) -> dict[str, list[Any]]:
    if given is not None and not isinstance(given, Mapping):
        raise LeastwiseError('rows maps titles to values, as in {"Sample": ["All", "Men"]}.')
    rows = {}
    for title, values in (given or {}).items():
        several = isinstance(values, Iterable) and not isinstance(values, str)
        rows[str(title)] = own = list(values) if several else [values]
        if len(own) != models:
            raise LeastwiseError(
                f"the row {title!r} has {counted(len(own), 'value')}, for "
                f"{counted(models, 'model')}. Give one for each, with None for a blank."
            )
    return rows


@dataclass(frozen=True)
class Entry:
    """A coefficient, or a smooth as a whole."""

    name: str
    term: str
    column: int | None
    """None for a smooth."""
    parts: tuple[Ingredient, ...] = ()
    crowded: bool = False

    @property
    def key(self) -> Hashable:
        """One quantity in any model: `a:b` is `b:a`, but a level's meaning moves with its base."""
        return frozenset(
            (subject(p.variable) if p.level else p.variable, *p[2:]) for p in self.parts
        )

    @property
    def names(self) -> set[str]:
        """What a user may call it, or something that holds it."""
        return {self.name, self.term}

    def title(self, labels: Mapping[str, str]) -> str:
        if self.name in labels:
            return labels[self.name]
        if not any(part.label in labels for part in self.parts):
            return self.name
        return " × ".join(part.words(labels.get(part.label)) for part in self.parts)


def entries(estimate: Estimate) -> Iterator[Entry]:
    recipe = estimate.recipe
    labels = variable_labels(recipe.formula.variables)
    if recipe.formula.intercept:
        yield Entry(INTERCEPT, INTERCEPT, 0)
    for term in recipe.layout.terms:
        if term.label in estimate.description.effective_df:
            yield Entry(term.label, term.label, None, (Ingredient(term.variables[0], term.label),))
            continue
        for column, parts in zip(term.columns, ingredients(recipe, term, labels), strict=True):
            yield Entry(recipe.names[column], term.label, column, parts, term.is_crowded)


def chosen(
    offered: Sequence[Entry], keep: Sequence[str] | None, drop: Sequence[str]
) -> list[Entry]:
    """Return the first entry for each quantity that is listed, in the order of `keep` if given."""
    known = {name for entry in offered for name in entry.names}
    refuse_unknown("keep", keep or (), known)
    refuse_unknown("drop", drop, known)
    dropped = {entry.key for entry in offered if not entry.names.isdisjoint(drop)}
    if keep is None:
        # A term's coefficients stay together, whichever model brings them.
        order = {term: place for place, term in enumerate(dict.fromkeys(e.term for e in offered))}
        wanted = sorted((e for e in offered if not e.crowded), key=lambda e: order[e.term])
    else:
        wanted = [entry for name in keep for entry in offered if name in entry.names]
    first: dict[Hashable, Entry] = {}
    for entry in wanted:
        first.setdefault(entry.key, entry)
    return [entry for key, entry in first.items() if key not in dropped]


def names_given(option: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise LeastwiseError(f"{option} takes names of terms or coefficients, not {given!r}.")
    return names


def nameable(offered: Sequence[Entry]) -> set[str]:
    """Return the names that a label can stand for."""
    return {name for e in offered for name in (e.name, *(part.label for part in e.parts))}


def refuse_unknown(option: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" They have {listed(sorted(known), 12)}."
            raise LeastwiseError(f"{option} names {name!r}, which is in none of the models.{hint}")
