"""All that a report is about, each part computed when first needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar, cast

import numpy as np

from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.estimators.learning.usable_columns import UsableColumns
from leastwise.formula.functions import is_surface
from leastwise.formula.syntax import names_in
from leastwise.inference.diagnostics.checks import Finding, check
from leastwise.inference.effects.background import Background
from leastwise.inference.plot_sample import PlotSample
from leastwise.inference.terms.summaries import learn_parts
from leastwise.model.absent import Absent
from leastwise.model.model import Model
from leastwise.model.notes import as_share
from leastwise.passes.profiles import gap_counts
from leastwise.plots.plot_data import PlotData
from leastwise.prediction.coverage import Coverage, coverage
from leastwise.reports.associations import LEADING, Association, associations, clear_together
from leastwise.reports.comparison import Contender
from leastwise.reports.effect_sentences import EffectDescription, descriptions_of, target_name
from leastwise.reports.row_sample import RowSample
from leastwise.tables.source import Source
from leastwise.validation.candidates import Candidates
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import held_out_sample
from leastwise.validation.horizons import Horizons
from leastwise.validation.scores import Scores

T = TypeVar("T")

_MOST_EFFECTS = 5
# Beside the largest, a smaller association is not worth a sentence.
_SLIGHT = 0.03
# The most of the variance that a poor model explains.
POOR = 0.1


@dataclass(frozen=True)
class ReportData:
    """A failure in place of a part is the reason that the report gives for leaving it out."""

    plot_data: PlotData
    validation: CrossValidation | LeastwiseError
    command: str
    columns: UsableColumns | None = None
    contenders: Sequence[Contender] = ()
    selected: Candidates | None = None
    saved: str | None = None
    """Where the model is."""

    @property
    def model(self) -> Model:
        return self.plot_data.model

    @property
    def target(self) -> str:
        return target_name(self.model)

    @property
    def source(self) -> Source:
        """With the ignored columns too."""
        given = self.plot_data.given
        return cast(Source, self.plot_data.rows.source if given is None else given)

    @cached_property
    def sample(self) -> RowSample:
        return RowSample(
            self.model, Background.of(self.model.estimate.predictor, self.plot_data.scan)
        )

    @cached_property
    def associations(self) -> list[Association]:
        return associations(self.sample, self._importances)

    @cached_property
    def _importances(self) -> Mapping[str, float]:
        parts = self.plot_data.rows.parts
        if isinstance(parts, Absent):
            parts = learn_parts(self.model.estimate.predictor, self.plot_data.scan)
        return parts.deviations

    @cached_property
    def effects(self) -> list[EffectDescription]:
        """Of the leading associations, the clear ones first."""
        least = _SLIGHT * max((one.importance for one in self.associations[:1]), default=0.0)
        leading = [one for one in self.associations[:LEADING] if one.importance > least]
        leading = sorted(leading, key=lambda one: one.clear is False)[:_MOST_EFFECTS]
        names = [one.name for one in leading]
        coefficients = self.plot_data.coefficients
        found = (
            e for one in leading for e in descriptions_of(self.sample, one, coefficients, names)
        )
        return list(islice(found, _MOST_EFFECTS))

    @cached_property
    def surface(self) -> tuple[list[str], str] | None:
        """Any surface's columns, the most important first, and its share of the variance."""
        if (share := self.model.description.surface_share) is None:
            return None
        names = names_in(*filter(is_surface, self.model.recipe.formula.smooths))
        return sorted(names, key=lambda name: -self._importances[name]), as_share(share)

    @cached_property
    def blurred(self) -> bool:
        """Whether the columns that are not clear one by one are clear together."""
        return clear_together(self.model, [one for one in self.associations if one.clear is False])

    @cached_property
    def scores(self) -> Scores | None:
        """Of the held-out rows."""
        return None if isinstance(self.validation, LeastwiseError) else self.validation.scores

    @cached_property
    def held_out(self) -> PlotSample:
        assert isinstance(self.validation, CrossValidation)
        return held_out_sample(self.validation)

    @cached_property
    def median_miss(self) -> float:
        return float(np.median(np.abs(self.held_out["residual"][self.held_out.random])))

    @property
    def explained(self) -> float | None:
        """The share of the held-out rows' variance."""
        return None if self.scores is None else self.scores.r_squared

    @cached_property
    def horizons(self) -> Horizons | None:
        """If it was validated in time. The held-out rows' own average is then no fair rival."""
        validation = self.validation
        in_time = isinstance(validation, CrossValidation) and validation.rule.time is not None
        return Horizons.of(cast(CrossValidation, validation)) if in_time else None

    @cached_property
    def has_failed(self) -> bool:
        """Whether its predictions are so bad that its estimates describe nothing."""
        if self.explained is None or (self.horizons and self.horizons.holds_its_own):
            return False
        tested = any(one.clear is not None for one in self.associations)
        return self.explained < (-POOR if tested else 0.005)

    @cached_property
    def coverage(self) -> Coverage | LeastwiseError:
        """The model's own errors decide how its intervals are made, and folds do not keep those."""
        if isinstance(self.validation, LeastwiseError):
            return self.validation
        rows, validation = self.plot_data.rows, replace(self.validation, model=self.model)
        return attempt(lambda: coverage(validation, rows.is_classical, rows.known_blind_spots))

    @cached_property
    def findings(self) -> Sequence[Finding] | LeastwiseError | None:
        """None where the way of fitting makes none of the assumptions."""
        if isinstance(self.model.estimate.likelihood, Absent):
            return None
        return attempt(partial(check, self.model, self.plot_data.scan))

    @cached_property
    def gaps(self) -> list[tuple[str, int]]:
        return gap_counts(self.plot_data.scan) if self.model.counts.incomplete else []


def attempt(work: Callable[[], T]) -> T | LeastwiseError:
    """Return a refusal in place of raising it, for the report to give as a reason."""
    try:
        return work()
    except LeastwiseError as failure:
        return failure
