"""All that a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import polars as pl

from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Model
from leastwise.estimators.options import Options
from leastwise.inference import audit
from leastwise.inference.checks import Finding
from leastwise.inference.preparation import Preparation
from leastwise.plots.plot_data import PlotData
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.scores import Scores
from leastwise.validation.selection import Candidates


@dataclass(frozen=True)
class Contender:
    name: str
    method: str
    scores: Scores | LeastwiseError


@dataclass(frozen=True)
class ReportData:
    """A failure in place of a part is the reason that the report gives for leaving it out."""

    plot_data: PlotData
    validation: CrossValidation | LeastwiseError
    findings: Sequence[Finding] | LeastwiseError
    command: str
    selected: Candidates | None = None
    frequencies: pl.DataFrame | None = None
    shrunk: Model | None = None
    preparation: Preparation | None = None
    contenders: Sequence[Contender] = ()

    @property
    def model(self) -> Model:
        return self.plot_data.model

    @cached_property
    def gaps(self) -> list[tuple[str, int]]:
        return audit.gaps(self.plot_data.scan) if self.model.counts.incomplete else []

    @property
    def rows_read(self) -> int:
        return self.model.rows_read


def python_call(name: str, arguments: Sequence[str], keywords: Mapping[str, object]) -> str:
    stated = [f"{key}={value!r}" for key, value in keywords.items() if value not in (None, [])]
    return f"lw.{name}({', '.join([*arguments, *stated])})"


def stated_options(options: Options) -> dict[str, object]:
    values = ((field, getattr(options, field.name)) for field in fields(options))
    return {field.name: value for field, value in values if value != field.default}
