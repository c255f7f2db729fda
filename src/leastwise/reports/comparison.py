"""Straight lines, curves, pairs and a surface, scored on the same held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

from leastwise.model.estimate import Estimate, Estimator
from leastwise.model.options import Options
from leastwise.passes.folds import FoldMaker
from leastwise.passes.scan import Scan
from leastwise.passes.training import TrainingSet
from leastwise.validation.cross_validation import CrossValidation, by_folds, outer_folds

_NAMES = ("Straight lines", "Curves", "Curves and pairs", "Curves, pairs and a surface")
# Errors within this share of the least are a tie.
TIE = 0.01


@runtime_checkable
class Staged(Protocol):
    def stages(self, rows: TrainingSet) -> Mapping[Any, Estimate]:
        """Return what simpler estimators would fit, and lastly itself, from one search."""
        ...


@dataclass(frozen=True)
class Contender:
    name: str
    validation: CrossValidation

    @property
    def error(self) -> float:
        return self.validation.scores.rmse or 0.0


def compare(staged: Staged, options: Options, scan: Scan) -> list[Contender]:
    """Return the simplest first, without any that only repeats the one before."""
    maker = FoldMaker(scan.table, scan.runner, options.fold_rule)
    count = min(maker.economical_count(maker.rows), maker.rows)
    outers = outer_folds(scan, maker.rule, None if options.horizon else count, 1)
    found: list[Contender] = []
    stage = _Stage(staged, 0)
    for place, name in enumerate(_NAMES):
        if place and place == len(stage.searches[None]):
            break
        validation = by_folds("", options, replace(stage, place=place), scan, outers, None)
        model = replace(validation.model, estimator=list(stage.searches[None])[place])
        contender = Contender(name, replace(validation, model=model))
        if not found or contender.error != found[-1].error:
            found.append(contender)
    return found


def winner(contenders: Sequence[Contender]) -> Contender:
    least = min(one.error for one in contenders)
    return next(one for one in contenders if one.error <= (1 + TIE) * least)


@dataclass(frozen=True)
class _Stage:
    """One of the stages as an estimator. They share the search of each training set."""

    staged: Staged
    place: int
    searches: dict[object, Mapping[Estimator, Estimate]] = field(default_factory=dict)

    def fit(self, rows: TrainingSet) -> Estimate:
        if rows.without not in self.searches:
            self.searches[rows.without] = self.staged.stages(rows)
        return list(self.searches[rows.without].values())[self.place]
