"""What a result keeps of the data that it was made from."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Model
from leastwise.estimators.options import Options
from leastwise.inference.naming import WithoutColumns
from leastwise.passes.runner import Progress
from leastwise.passes.scan import Scan
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind, Source

if TYPE_CHECKING:
    from leastwise.inference.preparation import UsableColumns


@dataclass(frozen=True)
class TrainingData:
    source: Source
    scan: Scan
    """Through the recipe that the estimator was offered."""
    progress: bool | Progress | None = None
    columns: "UsableColumns | None" = None
    """If no formula said which to use."""

    @classmethod
    def of(cls, model: Model, own: "TrainingData | None", given: Any) -> "TrainingData":
        """Return a model's own rows or those that the user gives, once they prove unchanged."""
        if given is not None:
            source = open_source(given)
            scan = model.training_rows(source)
            return cls(source, scan)
        if own is None:
            raise LeastwiseError(
                "a loaded model holds no rows. Pass the data that it was fitted on, as data=."
            )
        scan = model.unchanged(own.scan)
        return replace(own, scan=scan.watched_by(None))

    @property
    def shown(self) -> Source:
        """The source for plots, which name no point by a column that the user said to ignore."""
        return WithoutColumns(self.source, self.columns.ignored) if self.columns else self.source

    def with_labels(self, options: Options, folds: object) -> Scan:
        """Return the scan with any further columns that some folds need."""
        scan, names = self.scan, options.labels(folds)
        if isinstance(folds, str) and folds in names and folds in scan.recipe.formula.predictors:
            raise LeastwiseError(
                f"the folds column {folds!r} is among the terms. Leave it out: . - {folds}"
            )
        if not (new := [name for name in names if name not in scan.table.kinds]):
            return scan
        kinds = {**scan.table.kinds, **dict.fromkeys(new, Kind.LABEL)}
        row_filter = replace(scan.row_filter, required=(*scan.row_filter.required, *new))
        table = self.source.read_like(kinds, scan.recipe.conventions)
        return replace(scan, table=table, row_filter=row_filter)
