"""Choosing a model's terms: `select`, and the honest error of doing so."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.api import reporting
from leastwise.api.fit import Fit
from leastwise.api.result import Result
from leastwise.api.validation import Validation
from leastwise.design.request import bind
from leastwise.display import validations
from leastwise.display.panels import Panel
from leastwise.display.progress import watching
from leastwise.errors import LeastwiseError
from leastwise.estimators.options import Options
from leastwise.passes.folds import LEAVE_ONE_OUT
from leastwise.passes.recipes import with_scan
from leastwise.passes.runner import Progress, Runner
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind, Source
from leastwise.validation import cross_validation, selection
from leastwise.validation.scores import Scores
from leastwise.validation.selection import Brief, Selected

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.sketches import Sketch


class Assessment(Validation):
    """A validation in which the whole choice of terms was repeated inside each fold."""

    optimistic: Scores
    """The winner alone on the same folds. Every row helped to choose it, so this flatters."""
    _labels: Sequence[str]
    _PLOTS = ("predicted", "curve", "frequencies")

    @property
    def frequencies(self) -> pl.DataFrame:
        """`term, frequency`: the share of training sets that chose each term."""
        shares = [
            self._outcome.chosen[i] / len(self._outcome.fitted) for i in range(len(self._labels))
        ]
        return pl.DataFrame(
            [self._labels, shares], {"term": pl.String, "frequency": pl.Float64}, orient="col"
        )

    def _sketch(self, kind: str, label: str | None) -> "Sketch":
        from leastwise.plots import sketches

        if kind == "frequencies":
            return sketches.frequencies(self.frequencies, self._plan.scan.recipe)
        return super()._sketch(kind, label)

    def _panel(self) -> Panel:
        others = {"winner (optimistic)": self.optimistic, "training": self.training}
        often = self.frequencies.filter(pl.col("frequency") > 0)
        often = often.sort("frequency", descending=True, maintain_order=True).head(25)
        shown: list[str | pl.DataFrame] = [
            f"{validations.scheme(self._plan, self.scores)}, choosing again inside each fold",
            validations.score_table(self.scores, others),
            *validations.spread_over(self._repeats),
            often.select(
                "term",
                chosen=pl.Series(
                    [f"{v:.0%}".rjust(4) for v in often["frequency"]], dtype=pl.String
                ),
            ),
        ]
        return Panel("The error to expect on new rows", shown, self.notes)


class Selection(Result):
    """The outcome of a search among a formula's terms."""

    formula: str
    _selected: Selected
    _source: Source
    _progress: bool | Progress | None

    @cached_property
    def best(self) -> Fit:
        """The chosen model. It has no standard errors or p-values: those would be wrong."""
        model = self._selected.model
        return Fit(model, replace(self._selected.sample.scan, recipe=model.recipe), self._source)

    @property
    def candidates(self) -> pl.DataFrame:
        """The best model of each size: `size, terms, rss, aic, bic, r_squared, adj_r_squared`.

        Also its `formula` and, where held-out rows chose the size, `validation_mse, std_error`.
        """
        return self._selected.candidates()

    @property
    def ties(self) -> pl.DataFrame:
        """The winner, and the models found within 2 of its criterion or one standard error."""
        return self._selected.ties()

    @property
    def method(self) -> str:
        """The search that ran; "swap" is greedy search improved by exchanging terms."""
        return self._selected.choice.search.method

    @property
    def proven(self) -> bool:
        """Whether each candidate is certain to be the best of its size."""
        return self._selected.choice.search.proven

    @property
    def notes(self) -> tuple[str, ...]:
        return self._selected.model.notes

    def curve(self) -> pl.DataFrame:
        """Return `size, training_mse, validation_mse, std_error`, searching afresh in each fold."""
        return self._selected.revisited().curve()

    def assess(
        self,
        folds: int | str | None = None,
        repeats: int | None = None,
        seed: int | None = None,
        scale: str = "model",
    ) -> Assessment:
        """Repeat the whole choice without each fold, to find the error to expect from it.

        The keywords are those of `cross_validate`. By default there are 10 folds, or as many as
        the rows or groups allow, and up to 1,000 rows there are 20 repeats.
        """
        selected = self._selected.revisited()
        scan = selected.sample.scan
        if isinstance(folds, str) and folds != LEAVE_ONE_OUT and folds not in scan.table.kinds:
            table = self._source.read({**scan.recipe.kinds, folds: Kind.LABEL})
            scan = replace(
                scan,
                table=table,
                row_filter=replace(scan.row_filter, required=(*scan.row_filter.required, folds)),
            )
        if isinstance(folds, str) and folds in scan.recipe.formula.predictors:
            raise LeastwiseError(
                f"the folds column {folds!r} is among the terms. Select with . - {folds}"
            )
        with watching(self._progress) as callback:
            scan = replace(scan, runner=replace(scan.runner, progress=callback))
            honest, fixed = selected.plans(scan, folds, repeats, seed, scale)
            return Assessment(
                formula=self.formula,
                optimistic=cross_validation.pooled(fixed, cross_validation.cross(fixed)),
                _plan=honest,
                _outcome=cross_validation.cross(honest),
                _labels=selected.labels,
                _source=self._source,
            )

    def plot(self, kind: str = "curve", ax: Any = None, **options: Any) -> "Figure":
        """Return a Matplotlib figure of the "curve": training and held-out error against size.

        Other kinds and options are those of `Fit.plot`, for the chosen model.
        """
        from leastwise.plots import sketches

        if kind != "curve":
            return self.best.plot(kind, ax, **options)
        if options:
            raise LeastwiseError(f"the plot 'curve' takes no {next(iter(options))}; leave it out.")
        return sketches.drawn([sketches.by_size(self.curve(), self._selected.model)], ax)

    def report(
        self,
        path: str | PathLike[str],
        *,
        assessment: Assessment | None = None,
        command: str | None = None,
    ) -> Path:
        """Write one HTML file, as `Fit.report` does. Its error repeats the choice in each fold.

        Give the result of `assess` to report that, in place of one with the usual folds.
        """
        own = (
            isinstance(assessment, Assessment)
            and assessment._source is self._source
            and assessment.formula == self.formula
        )
        if assessment is not None and not own:
            raise LeastwiseError("assessment must come from this selection's own assess().")
        return reporting.report_selection(self, path, assessment, command)

    def _panel(self) -> Panel:
        return validations.selection_panel(self.formula, self._selected)


def select(
    formula: str,
    data: Any,
    *,
    by: str = "bic",
    method: str = "auto",
    keep: Sequence[str] | str = (),
    weights: str | None = None,
    validation: Any = None,
    tuning_folds: int | str | None = None,
    time_limit: float | None = None,
    groups: str | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: bool | Progress | None = None,
) -> Selection:
    """Choose among a formula's terms. A term enters whole, and only with its margins.

    Args:
        by: "bic", "aic", "adj_r2", or "cv", which repeats the search in each training fold.
        method: "exhaustive", "forward", "backward", "stepwise", or "auto": exhaustive if quick.
        keep: terms that every model has.
        validation: other rows, whose error chooses the size in place of `by`.
        tuning_folds: the folds of `by="cv"`: a number (10), "loo" or a column of labels.
        time_limit: seconds for each search, after which the best found so far stands.

    The other keywords are those of `fit`.
    """
    options, source = Options.of(weights=weights, groups=groups, seed=seed), open_source(data)
    held_out = None if validation is None else open_source(validation)
    kept = [keep] if isinstance(keep, str) else keep or ()
    brief = Brief(by, method, kept, held_out, tuning_folds, time_limit)
    request = bind(formula, source, weights, options.labels(tuning_folds))
    with watching(progress) as callback:
        table, runner = source.read(request.wanted), Runner(executor, callback)
        selected = with_scan(
            request, table, runner, lambda scan: selection.select(scan, options, brief)
        )
    return Selection(formula=formula, _selected=selected, _source=source, _progress=progress)
