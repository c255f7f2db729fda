"""All that a report is about, each part computed when first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar, cast

from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.estimators.learning.usable_columns import UsableColumns
from leastwise.inference.diagnostics.checks import Finding, check
from leastwise.model.absent import Absent
from leastwise.model.model import Model
from leastwise.passes.profiles import gap_counts
from leastwise.plots.plot_data import PlotData
from leastwise.prediction.coverage import Coverage, coverage
from leastwise.reports.associations import MEASURED, Association, associations, clear_together
from leastwise.reports.comparison import Contender
from leastwise.reports.effect_sentences import EffectDescription, descriptions_of, target_name
from leastwise.reports.row_sample import RowSample
from leastwise.tables.source import Source
from leastwise.validation.candidates import Candidates
from leastwise.validation.cross_validation import CrossValidation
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
        return RowSample.of(self.model, self.plot_data.scan)

    @cached_property
    def associations(self) -> list[Association]:
        return associations(self.sample)

    @cached_property
    def effects(self) -> list[EffectDescription]:
        """Of the leading associations, the clear ones first."""
        least = _SLIGHT * max((one.size for one in self.associations[:1]), default=0.0)
        leading = [one for one in self.associations[:MEASURED] if one.size > least]
        leading = sorted(leading, key=lambda one: one.clear is False)[:_MOST_EFFECTS]
        names = [one.name for one in leading]
        coefficients = self.plot_data.coefficients
        found = (
            e for one in leading for e in descriptions_of(self.sample, one, coefficients, names)
        )
        return list(islice(found, _MOST_EFFECTS))

    @cached_property
    def blurred(self) -> bool:
        """Whether the columns that are not clear one by one are clear together."""
        return clear_together(self.model, [one for one in self.associations if one.clear is False])

    @cached_property
    def scores(self) -> Scores | None:
        """Of the held-out rows."""
        return None if isinstance(self.validation, LeastwiseError) else self.validation.scores

    @property
    def explained(self) -> float | None:
        """The share of the held-out rows' variance."""
        return None if self.scores is None else self.scores.r_squared

    @cached_property
    def has_failed(self) -> bool:
        """Whether its predictions are so bad that its estimates describe nothing."""
        if self.explained is None:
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
