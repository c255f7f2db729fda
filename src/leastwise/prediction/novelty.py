"""How new rows differ from the training rows, where that makes their predictions less sure."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from scipy import special

from leastwise.errors import listed
from leastwise.prediction.blind_spots import Cause, Key, Marks

# A difference matters in this share more of the rows than expected, if it is also beyond chance.
MATTERS, _P_VALUE = 0.05, 0.01
_TOLD = {
    Cause.GAP: "are blank",
    Cause.LEVEL: "have new levels",
    Cause.ABSORBED_LEVEL: "have new levels",
    Cause.OUTSIDE: "lie outside the range seen",
}


@dataclass
class Novelty:
    """Counts rows as they go by."""

    rows: int = 0
    counts: Counter[Key] = field(default_factory=Counter)

    @classmethod
    def of(cls, marks: Marks, rows: int) -> "Novelty":
        return cls(rows, +Counter({key: int(marked.sum()) for key, marked in marks.items()}))

    def add(self, other: "Novelty") -> None:
        self.rows += other.rows
        self.counts += other.counts

    def differences(self, expected: Mapping[Key, float], training_rows: int) -> Iterator[str]:
        """Yield phrases such as "are blank in 'x' (100%)". `expected` are the training shares."""
        found: dict[str, list[str]] = {}
        for (name, cause), count in self.counts.most_common():
            # Even a like row is the least or the greatest so far this often.
            usual = max(expected.get((name, cause), 0.0), min(2 / (training_rows + 1), 1.0))
            share, p_value = count / self.rows, special.bdtrc(count - 1, self.rows, usual)
            if share >= usual + max(MATTERS, min(usual, 1 - usual) / 2) and p_value < _P_VALUE:
                found.setdefault(_TOLD[cause], []).append(f"{name!r} ({share:.0%})")
        return (f"{told} in {listed(names)}" for told, names in found.items())
