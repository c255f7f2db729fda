"""The mean of each term's part over the training rows, and how much each column's part varies."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from leastwise.arrays import Floats
from leastwise.frame.ranges import Range
from leastwise.frame.rows import Rows
from leastwise.inference.terms.permutation_importance import permutation_importances
from leastwise.model.parts import term_parts, terms_of
from leastwise.model.predictor import Predictor
from leastwise.passes.scan import Scan


@dataclass(frozen=True)
class PartSummaries:
    """What the training rows say of the parts of a prediction."""

    means: Mapping[str, float]
    """Of each term's part."""
    deviations: Mapping[str, float]
    """Each column's importance."""

    def importance(self) -> pl.DataFrame:
        ranked = sorted(self.deviations.items(), key=lambda pair: -pair[1])
        return pl.DataFrame(ranked, {"variable": pl.String, "importance": pl.Float64}, orient="row")


def learn_parts(predictor: Predictor, scan: Scan) -> PartSummaries:
    """A column of the scan's recipe that the predictor does without has no importance."""
    families = _families(predictor)
    means, spreads, weight, rows = scan.total(partial(_summed, predictor, families))
    deviations = dict.fromkeys(scan.recipe.formula.predictors, 0.0)
    for name, family in families.items():
        deviations[name] = spreads[family].deviation * (rows / max(rows - 1, 1)) ** 0.5
    members = Counter(families.values())
    if rows > 1 and (joined := [name for name, one in families.items() if members[one] > 1]):
        deviations |= permutation_importances(predictor, scan, joined, rows)
    return PartSummaries(
        {label: float(total / weight) for label, total in means.items()}, deviations
    )


def _families(predictor: Predictor) -> dict[str, str]:
    """Name each column after one of those that shared terms join it to."""
    parents: dict[str, str] = {}

    def head(name: str) -> str:
        while parents.setdefault(name, name) != name:
            name = parents[name]
        return name

    for _, names, _ in terms_of(predictor):
        for name in names:
            parents[head(name)] = head(names[0])
    return {name: head(name) for name in list(parents)}


def _summed(
    predictor: Predictor, families: Mapping[str, str], rows: Rows
) -> tuple[dict[str, float], dict[str, Range], float, int]:
    """Total each term's part, and find the spread of the sum of each family's terms."""
    weights = rows.weights_or_ones
    waiting = Counter(families[names[0]] for _, names, _ in terms_of(predictor) if names)
    totals, spreads, sums = {}, {}, dict[str, Floats]()
    for label, names, part in term_parts(predictor, predictor.columns(rows, response=False)):
        totals[label] = float(weights @ part)
        if names:
            family = families[names[0]]
            sums[family] = sums[family] + part if family in sums else part
            waiting[family] -= 1
            if not waiting[family]:
                spreads[family] = Range.of(sums.pop(family), weights)
    return totals, spreads, float(weights.sum()), len(rows)
