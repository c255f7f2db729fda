"""The value labels of Stata and SPSS: whether a column's codes are levels, or quantities."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.stored_values import as_factor
from leastwise.tables.options import override

Labels = Mapping[str, str]
"""The label of each code, in the codes' order."""

_NO_ANSWER = re.compile(
    r"(?i)\b(refus(ed|al)|declined|do(n.?t| not) know|dk|no (answer|response)|missing|unknown"
    r"|n/a|iap|inapplicable|not (applicable|answered|asked|ascertained|stated|known))\b"
)
_OR_BEYOND = r"( ?\w+)? ?(\+|(or|and) (more|less|fewer|older|younger|over|under|above|below)\b)"


def code_text(code: object) -> str:
    return str(code).removesuffix(".0") if isinstance(code, float) else str(code)


def as_levels(labels: Labels, unlabelled: Collection[str] = ()) -> dict[str, str]:
    """Return a different level for each code. One with no label is called by its number."""
    if unlabelled:
        labels = {
            code: labels.get(code, code) for code in sorted([*labels, *unlabelled], key=float)
        }
    times = Counter(labels.values())
    return {
        code: label if label and times[label] == 1 else f"{label} ({code})".strip()
        for code, label in labels.items()
    }


def odd_codes(labels: Labels, present: Collection[str]) -> list[str]:
    """Return the labelled codes, of those present, that cannot be taken as quantities.

    Among unlabelled numbers, a label must show that its code is one of them: by stating the number,
    as "99 or more" does, or by marking an end of a rating scale.
    """
    labelled, unanswered = [code for code in labels if code in present], no_answers(labels, present)
    if unanswered or len(labelled) == len(present) or _mark_scale(labels, present):
        return unanswered
    return [code for code in labelled if not _states_number(code, labels[code])]


def no_answers(labels: Labels, present: Collection[str]) -> list[str]:
    return [code for code in labels if code in present and _NO_ANSWER.search(labels[code])]


def not_a_quantity(column: str, place: str, code: str, label: str) -> LeastwiseError:
    advice = f" For levels, write {as_factor(column)}, and use no code as a number."
    as_gap, as_numbers = override("missing", {column: code}), override("codes", column)
    failure = LeastwiseError(
        f"column {column!r}, {place}: {code} is labelled {label!r}, so it may be no quantity. If "
        f"it means missing, use {as_gap}. If the codes are all quantities, use {as_numbers}."
        f"{advice}"
    )
    failure.formula_advice = advice
    return failure


def for_model(column: str, known: Labels, present: Collection[str], textual: bool) -> Labels:
    """Return the labels to give new data, which may hold a model's codes or its levels.

    Where a value is both, the others decide. A program's text, unlike a file's, speaks for levels.
    """
    levels = set(known.values())
    only_codes = any(value in known and value not in levels for value in present)
    only_levels = textual or any(value in levels and value not in known for value in present)
    both = [value for value in present if value in levels and known.get(value, value) != value]
    if both and only_codes == only_levels:
        raise LeastwiseError(
            f"in column {column!r}, {both[0]} may be the level {both[0]!r}, or the code of the "
            f"level {known[both[0]]!r}. Give a file with its value labels, or the levels as text."
        )
    return {} if only_levels and not only_codes else known


def _states_number(code: str, label: str) -> bool:
    return label == code or bool(re.match(rf"(?i){re.escape(code)}{_OR_BEYOND}", label))


def _mark_scale(labels: Labels, present: Collection[str]) -> bool:
    """Tell whether only the ends of a rating scale are labelled, and perhaps its middle."""
    marks = [float(code) for code, label in labels.items() if not _NO_ANSWER.search(label)]
    if len(marks) < 2:
        return False
    low, *between, high = marks
    steps = high - low
    return (
        low in (0, 1, -high)
        and (len(marks) < steps <= 10 or steps == 100)
        and between in ([], [low + steps / 2])
        and all(low <= float(code) <= high for code in present)
    )
