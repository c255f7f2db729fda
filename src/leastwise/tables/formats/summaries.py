"""Rows that sum up other rows: totals, subtotals, means and their like.

A row is suspected for its label, for lacking one, for its place at either end, or for adding up.
It is a summary if its numbers bear that out, or if it ends the table under a label such as Total.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.errors import LeastwiseError
from leastwise.tables.cells.numerals import Notation, common_symbol, decimal_mark
from leastwise.tables.formats.header import Header
from leastwise.tables.formats.summary_labels import SUMMARY_LABEL, labels_in
from leastwise.tables.formats.summary_odds import RunningSums, Runs, chance, last_places
from leastwise.tables.options import override
from leastwise.tables.source import Lines, Place

_BLANK, _ADDS_UP, _FORMULA, _END = "blank", "adds up", "formula", "end"
_UNLABELLED = (_BLANK, _ADDS_UP, _END)
_PLAINLY_SAID = ("total", "average", "median")
_STATISTICS = dict.fromkeys([*_UNLABELLED, "total", "phrase"], ("sum", "mean")) | {
    "average": ("mean",)
}

_MOST_LABEL_COLUMNS, _MOST_NUMBER_COLUMNS, _FOOTER_ROWS, _TRIALS = 5, 8, 3, 50
_MOST_FRAME_FOOTER_ROWS = 8
# The chances below which a match is believed: with a label, with a gap for one, and with neither.
_LABELLED, _UNMARKED = 1e-3, 1e-6

T = TypeVar("T")
Cells = tuple[pl.DataFrame, Lines]


class _Suspect(NamedTuple):
    run: int
    row: int
    line: int
    word: str
    label: str


@dataclass(frozen=True)
class Summaries:
    """Finds the summary rows of one table, given as blocks of cells."""

    header: Header
    formulas: Collection[int] = ()
    """The lines on which a sheet's own formulas sum up their columns."""

    def find(self, blocks: Iterable[Cells]) -> dict[int, str]:
        """Return the lines that are not observations, each with any label that says so."""
        suspects: list[_Suspect] = []
        runs: list[Floats] = []
        units, footnotes, rows, counted = None, [], 0, 0
        adding_up = RunningSums()
        with np.errstate(all="ignore"):
            for cells, lines in blocks:
                if not cells.height:
                    continue
                footnotes = [lines[row] for row in _footnotes(cells)]
                cells = cells.head(cells.height - len(footnotes))
                numbers = self._numbers(cells)
                if units is None:
                    sample = numbers[1 : 2 + min(len(numbers) // 2, 50)]
                    units = last_places(sample).min(0, initial=1)
                words = self._suspected(cells, lines, adding_up(numbers))
                starts = sorted({0, *words, *(row + 1 for row in words)} - {cells.height})
                runs.append(Runs.of(numbers, starts).sums)
                suspects += [
                    _Suspect(counted + run, rows + row, lines[row], *words[row])
                    for run, row in enumerate(starts)
                    if row in words
                ]
                rows, counted = rows + cells.height, counted + len(starts)
            if units is None:
                return {}
            found = _SummaryEvidence(suspects, Runs(np.concatenate(runs)), units, rows).verdicts()
        labels = {one.line: one.label for one in found}
        if any(one.row == rows - 1 for one in found):
            labels |= dict.fromkeys(footnotes, "")
        return labels

    def may_hold(self, cells: pl.DataFrame, lines: Lines, *, first: bool, last: bool) -> bool:
        """Tell whether a block of a long file gives cause to look through the whole of it."""
        words = Counter(word for word, _ in self._labelled(cells).values())
        if words["subtotal"] or any(0 < words[w] <= 3 for w in (*_PLAINLY_SAID, "phrase")):
            return True
        if (first or words["total"] or words["phrase"]) and self.find([(cells[:5_000], lines)]):
            return True
        if first and self._ends_oddly(cells.head(1_000).reverse()):
            return True
        return last and self._ends_oddly(cells.tail(1_000))

    def _ends_oddly(self, cells: pl.DataFrame) -> bool:
        if cells.height <= _FOOTER_ROWS:
            return False
        footer, above = cells.tail(_FOOTER_ROWS), cells.head(-_FOOTER_ROWS)
        if any(a.has_nulls() and not b.has_nulls() for a, b in zip(footer, above, strict=True)):
            return True
        if self._labelled(footer):
            return True
        numbers = np.nan_to_num(self._numbers(cells))
        ends, others = numbers[-_FOOTER_ROWS:], numbers[:-_FOOTER_ROWS]
        towering = np.abs(ends) > 2 * np.abs(others).max(0)
        finer = last_places(ends) < last_places(others[-50:]).min(0)
        return bool((2 * (towering | finer).sum(1) >= max(numbers.shape[1], 1)).any())

    def _numbers(self, cells: pl.DataFrame) -> Floats:
        chosen = self._checked[1]
        numbers = np.empty((cells.height, len(chosen)), order="F")
        for index, position in enumerate(chosen):
            numbers[:, index] = _as_numbers(cells.to_series(position)).to_numpy()
        numbers[np.isinf(numbers)] = np.nan
        return numbers

    def _label_columns(self, cells: pl.DataFrame) -> list[pl.Series]:
        return [cells.to_series(at) for at in self._checked[0]]

    @property
    def _checked(self) -> tuple[list[int], list[int]]:
        first = min(self.header.positions.values())
        return columns_to_check(sorted({first, *self.header.texts}), self.header.numbers)

    def _labelled(self, cells: pl.DataFrame) -> dict[int, tuple[str, str]]:
        """Return the word and the label of each row that has one such as a summary has."""
        found: dict[int, tuple[str, str]] = {}
        for column in self._label_columns(cells):
            if column.dtype == pl.String:
                found = labels_in(column) | found
        start = max(cells.height - 20, 0)
        last = [column for column in cells[start:] if column.dtype == pl.String]
        if last:  # a footer's label may stand in any column
            for cell, said in labels_in(pl.concat([c.alias("") for c in last])).items():
                found.setdefault(start + cell % (cells.height - start), said)
        return found

    def _suspected(
        self, cells: pl.DataFrame, lines: Lines, adding_up: Iterable[int]
    ) -> dict[int, tuple[str, str]]:
        ends = [0, *range(max(cells.height - _FOOTER_ROWS, 0), cells.height)]
        words = dict.fromkeys(ends, (_END, "")) | dict.fromkeys(adding_up, (_ADDS_UP, ""))
        for column in self._label_columns(cells):
            if 0 < column.null_count() <= len(column) / 3 + 1:
                words |= dict.fromkeys(column.is_null().arg_true(), (_BLANK, ""))
        words |= self._labelled(cells)
        if self.formulas:
            for row in pl.Series(lines).is_in(self.formulas).arg_true():
                words[row] = (_FORMULA, words.get(row, ("", ""))[1])
        return words


class _SummaryEvidence:
    """Weighs each suspected row against the rows that it could sum up."""

    def __init__(self, suspects: list[_Suspect], runs: Runs, units: Floats, rows: int) -> None:
        self.suspects, self.runs, self.units, self.rows = suspects, runs, units, rows
        self.ordinary: Mask = np.ones(len(runs.sums), np.bool_)
        self._set_apart(one for one in suspects if one.word != _END)

    def _set_apart(self, some: Iterable[_Suspect]) -> None:
        self.ordinary[[one.run for one in some]] = False
        self.fences = np.array([-1, *np.flatnonzero(~self.ordinary), len(self.ordinary)])
        self.body = self.runs.pooled(self.ordinary)

    def verdicts(self) -> list[_Suspect]:
        by_word = defaultdict(list)
        for one in self.suspects:
            by_word[one.word].append(one)
        found = [*by_word.pop("subtotal", ()), *by_word.pop(_FORMULA, ())]
        labelled = {one.row for one in self.suspects if one.word not in _UNLABELLED}
        if len(labelled) == self.rows:  # such as cases to predict, called Min, Mean and Max
            return []
        for word, some in by_word.items():
            if word in _UNLABELLED:
                found += self._unlabelled(some)
            else:
                found += self._labelled(some, labelled)
        if not found:
            return []
        self._set_apart(found)
        # Beside a summary, "Max" and "SD" are no longer a name and a state.
        rows = {one.row for one in found}
        for one in (*self.suspects, *reversed(self.suspects)):
            beside = one.row not in rows and rows & {one.row - 1, one.row + 1}
            if beside and self._belongs(one, len(by_word[one.word]), len(found)):
                rows.add(one.row)
                found.append(one)
        return sorted(found)

    def _belongs(self, one: _Suspect, namesakes: int, summaries: int) -> bool:
        if one.word in (*_UNLABELLED, "phrase"):
            statistics = ("sum", "mean", "sd")
            return self._chance(one, statistics, marked=one.word != _END) < 0.1
        return namesakes <= summaries and one.word != "total"

    def _labelled(self, some: list[_Suspect], labelled: Collection[int]) -> list[_Suspect]:
        word = some[0].word
        statistics = _STATISTICS.get(word, (word,))
        tried = some[:_TRIALS]
        chances = [self._chance(one, statistics, marked=True) for one in tried]
        matched = [p for p in chances if p < math.inf]
        if 2 * len(matched) > len(tried) and math.prod(matched) < _LABELLED:
            if word != "phrase":
                return some
            return [one for one in some if self._chance(one, statistics, marked=True) < math.inf]
        found = []
        times = Counter(one.label for one in some)
        for one in dict.fromkeys([some[0], some[-1]]):
            below = range(one.row + 1, self.rows)
            in_footer = len(below) < 20 and all(row in labelled for row in below)
            if not (in_footer or one.row == 0):
                continue
            alone = times[one.label] == 1  # "Total" on other rows too is a level
            plain = word in _PLAINLY_SAID and (in_footer or word == "total")
            # A lone "Max" may be a name, but hardly beside a "Min".
            paired = alone and any(row in labelled for row in (one.row - 1, one.row + 1))
            odds = self._chance(one, statistics, marked=True)
            if (
                (alone and plain)
                or odds < (1.0 if paired else _LABELLED)
                or (in_footer and word == "phrase" and self._is_sum(one))
            ):
                found.append(one)
        return found

    def _is_sum(self, one: _Suspect) -> bool:
        """Tell whether a row exceeds the others, and is their sum, in every column."""
        row, (_, total, _, _, most) = self.runs.row(one.run), self.body
        return bool(len(row) and (np.isclose(row, total, 1e-11, 0) & (row > most)).all())

    def _unlabelled(self, some: list[_Suspect]) -> list[_Suspect]:
        word, chances, matched = some[0].word, {}, 0
        for index, one in enumerate(some):
            at_end = one.row == 0 or one.row >= self.rows - _FOOTER_ROWS
            if at_end or (word != _END and index < _TRIALS + 2 * matched):
                chances[one] = self._chance(one, _STATISTICS[word], marked=word == _BLANK)
                matched += chances[one] < _LABELLED
        # Where most gaps are only gaps, one more says nothing.
        limit = _LABELLED if word == _BLANK and 2 * matched > len(chances) else _UNMARKED
        return [one for one, odds in chances.items() if odds < limit]

    def _chance(self, one: _Suspect, statistics: Collection[str], *, marked: bool) -> float:
        row, usual = self.runs.row(one.run), None if self.ordinary[one.run] else self.body
        return min(
            chance(row, some, self.units, statistics, marked=marked, usual=usual)
            for some in self._scopes(one)
        )

    def _scopes(self, one: _Suspect) -> Iterable[Floats]:
        """Yield what a row may sum up: the rows above it or below it, or the whole table."""
        fences, run = self.fences, one.run
        stop, at = run, int(np.searchsorted(fences, run)) - 1
        while at > 0 and fences[at] == stop - 1 and run - stop < 20:  # past other summaries
            stop, at = stop - 1, at - 1
        yield self.runs.pooled(slice(fences[at] + 1, stop))
        yield self.runs.pooled(slice(run + 1, fences[np.searchsorted(fences, run, "right")]))
        if one.row < 20 or one.row >= self.rows - 20:
            yield self.runs.pooled(np.arange(len(self.ordinary)) != run)
            if not self.ordinary[run]:
                yield self.body
            elif one.row and len(fences) > 2:
                yield self.runs.pooled(np.flatnonzero(self.ordinary[:run]))


def columns_to_check(texts: Sequence[T], numbers: Sequence[T]) -> tuple[list[T], list[T]]:
    """Return the few columns of labels and of numbers that stand for a table of any width."""
    half = _MOST_NUMBER_COLUMNS // 2
    return [*texts[:_MOST_LABEL_COLUMNS]], [*dict.fromkeys([*numbers[:half], *numbers[-half:]])]


def refuse_summaries(found: Mapping[int, str], place: Place) -> None:
    """Refuse the first summary row, if there is one. `place` names a line."""
    if found:
        line = min(found)
        what = f"is labelled {found[line]!r}" if found[line] else "sums up other rows"
        raise LeastwiseError(
            f"{place(line)} {what}: a total or other summary is not an observation. "
            f"Delete such rows, or use {override('total', 'drop')} ('keep' if it is one)."
        )


def refuse_footer(labels: pl.Series, columns: Iterable[pl.Series], owner: str) -> None:
    """Refuse a frame's last rows, if labels and numbers both say that they sum up the others."""
    labels = labels.cast(pl.String)
    marked = labels.str.contains(SUMMARY_LABEL).fill_null(False).to_numpy()
    numeric = list(islice((c for c in columns if c.dtype.is_numeric()), _MOST_NUMBER_COLUMNS))
    if not numeric or marked.all():
        return
    numbers = np.column_stack([column.cast(pl.Float64).to_numpy() for column in numeric])
    body, start = numbers[~marked], int(np.flatnonzero(~marked)[-1]) + 1
    with np.errstate(all="ignore"):
        others, units = Runs.of(body, [0]).pooled([0]), last_places(body[:50]).min(0)
        for row in range(start, len(numbers))[:_MOST_FRAME_FOOTER_ROWS]:
            if chance(numbers[row], others, units, ("sum", "mean"), marked=True) < _LABELLED:
                raise LeastwiseError(
                    f"row {row} of {owner} is labelled {labels[row]!r}, and sums up the others: "
                    "a total or other summary is not an observation. Leave such rows out."
                )


def without_lines(cells: pl.DataFrame, lines: Lines, unwanted: Collection[int]) -> Cells:
    if not unwanted:
        return cells, lines
    numbers = pl.Series(lines, dtype=pl.Int64)
    kept = ~numbers.is_in(list(unwanted))
    return cells.filter(kept), numbers.filter(kept)


def _footnotes(cells: pl.DataFrame) -> range:
    """Return the last rows that hold a lone remark, such as the source."""
    start = cells.height
    while cells.width > 1 and start > max(cells.height - 20, 1):
        filled = [cell for cell in cells.row(start - 1) if cell is not None and str(cell).strip()]
        if len(filled) != 1 or not any(map(str.isalpha, str(filled[0]))):
            break
        start -= 1
    return range(start, cells.height)


def _as_numbers(column: pl.Series) -> pl.Series:
    numbers = column.cast(pl.Float64, strict=False)
    if column.dtype != pl.String or numbers.count() == column.count():
        return numbers
    odd = column.filter(numbers.is_null()).head(200).drop_nulls().str.strip_chars()
    if not odd.str.contains(r"\d").any():
        return numbers
    cells = column.str.strip_chars()
    sample = pl.concat([odd, cells.head(200)]).drop_nulls()
    return Notation(decimal_mark(sample), symbol=common_symbol(sample)).parse(cells)
