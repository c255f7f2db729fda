"""What only a whole column can settle, gathered from its blocks and files."""

from dataclasses import dataclass

from leastwise.tables.cells.zones import Offsets, zone_with

# Of equally close dates, those nearest this year are taken. Today's would change old answers.
_USUAL_YEAR = 1995


@dataclass(frozen=True)
class Clues:
    years: frozenset[int] = frozenset()
    """As they were written, so those under 100 lack their century."""
    offsets: Offsets = frozenset()
    zones: frozenset[str] = frozenset()
    places: frozenset[int] = frozenset()
    """The numbers of decimals that labels have."""
    padded: bool = False
    """Whether a label ends in a zero that a number would lose, as 3.10 does."""
    serial: bool = False
    """Whether such a label is followed by the next in its last place, as 3.10 is by 3.11."""
    long: bool = False
    """Whether a label is an integer with more digits than float64."""
    strays: bool = False
    """Whether a cell lacks the unit that the column's numbers have."""
    adorned: bool = False
    """Whether a number has more than its digits and its point."""
    layouts: frozenset[str] = frozenset()
    """Of dates that are not written as ISO's are."""

    def __or__(self, other: "Clues") -> "Clues":
        return Clues(
            *(a | b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def spelt(self) -> bool:
        """Whether labels are codes such as 3.9 and 3.10, not numbers in one format."""
        return self.padded and len(self.places) > 1

    @property
    def lacks_century(self) -> bool:
        return any(year < 100 for year in self.years)

    def zone(self) -> str | None:
        if not self.zones:
            return zone_with(self.offsets) if self.offsets else None
        return min(self.zones) if len(self.zones) == 1 else "UTC"

    def century(self) -> int | None:
        """Return the first of the hundred years in which the dates lie closest together."""
        short = [year for year in self.years if year < 100]
        full = [year for year in self.years if 1800 <= year < 2200]  # 9999 is only a sentinel
        if not short:
            return (min(full) + max(full) + 1) // 2 - 50 if full else None
        spans = []
        for start in range(1750, 2150):
            years = full + [start + (year - start) % 100 for year in short]
            spans.append((min(years), max(years)))
        first, last = min(spans, key=lambda s: (s[1] - s[0], abs(sum(s) - 2 * _USUAL_YEAR), s))
        if last - first < 100:
            return (first + last + 1) // 2 - 50
        return 1750 + spans.index((first, last))
