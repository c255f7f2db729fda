"""Choosing a model's terms: `select`, and the honest error of doing so."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Never, cast

import polars as pl

from leastwise.api.arguments import request_for, with_values
from leastwise.api.fit import Fit
from leastwise.api.result import Result
from leastwise.api.validation import Validation, assessed
from leastwise.display import validations
from leastwise.display.frames import readable
from leastwise.display.panels import Panel
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.estimators.subsets.estimator import FixedTerms, Selected, SubsetSearch
from leastwise.model.model import Model
from leastwise.model.options import Options
from leastwise.passes.progress import watching
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.training import TrainingSet
from leastwise.tables.opening import open_source
from leastwise.training_rows import TrainingRows
from leastwise.validation.candidates import Candidates
from leastwise.validation.cross_validation import by_folds
from leastwise.validation.scores import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.sketches import Sketch


class Assessment(Validation):
    """A validation in which the whole choice of terms was repeated inside each fold."""

    optimistic: Scores
    """The winner alone on the same folds. Every row helped to choose it, so this flatters."""
    _PLOTS = ("predicted", "curve", "frequencies")

    @property
    def frequencies(self) -> pl.DataFrame:
        """`term, frequency`: the share of training sets that chose each term."""
        return readable(self._validation.frequency_table())

    def _sketch(self, kind: str, label: str | None) -> "Sketch":
        from leastwise.plots import sketches

        if kind == "frequencies":
            return sketches.frequencies(self.frequencies, self._validation.scan.recipe)
        return super()._sketch(kind, label)

    def _panel(self) -> Panel:
        others = {"winner (optimistic)": self.optimistic, "training": self.training}
        often = self.frequencies.filter(pl.col("frequency") > 0)
        often = often.sort("frequency", descending=True, maintain_order=True).head(25)
        shown: list[str | pl.DataFrame] = [
            validations.scheme(self._validation),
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
    """The formula of all the terms on offer."""
    best: Fit
    """The chosen model. It has no standard errors or p-values: those would be wrong."""
    _candidates: Candidates

    @property
    def candidates(self) -> pl.DataFrame:
        """The best model of each size: `size, terms, rss, aic, bic, r_squared, adj_r_squared`.

        Also its `formula` and, where held-out rows chose the size, `validation_mse, std_error`.
        """
        return readable(self._candidates.table())

    @property
    def ties(self) -> pl.DataFrame:
        """The winner, and the other models found that are about as good.

        They are within 2 of its criterion. If held-out rows chose the size, they are within one
        standard error of its error on those rows.
        """
        return readable(self._candidates.ties())

    @property
    def method(self) -> str:
        """The search that ran; "swap" is greedy search improved by exchanging terms."""
        return self._candidates.selected.search.method

    @property
    def proven(self) -> bool:
        """Whether each candidate is certain to be the best of its size."""
        return self._candidates.selected.search.proven

    @property
    def notes(self) -> tuple[str, ...]:
        """What you must know about the search and the data."""
        return self.best.notes

    def curve(self) -> pl.DataFrame:
        """Return `size, training_mse, validation_mse, std_error`, searching afresh in each fold."""
        return readable(self._candidates.curve())

    def assess(
        self,
        folds: int | str | None = None,
        repeats: int | None = None,
        seed: int | None = None,
        scale: str = "model",
        time: Any = None,
    ) -> Assessment:
        """Find the error to expect on new rows, by choosing the terms again without each fold.

        By default there are 10 folds, or as many as the rows or groups allow. They are shuffled 20
        times if the table has up to 1,000 rows and is not wide. The keywords are those of
        `cross_validate`.
        """
        model, (source, scan) = self.best._model, self.best._rows.checked()
        honest = assessed(self.best._rows, source, scan, folds, repeats, seed, scale, time=time)
        winner = FixedTerms(self._candidates.search, self._candidates.selected.winner.terms)
        scan = replace(honest.scan, runner=scan.runner)
        fixed = by_folds(model.text, honest.model.options, winner, scan, honest.outers, scale)
        return Assessment(
            formula=self.formula, optimistic=fixed.scores, _validation=honest, _source=source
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
        return sketches.drawn([sketches.by_size(self.curve(), self.best._model)], ax)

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
        from leastwise.api import reporting

        own = (
            isinstance(assessment, Assessment)
            and assessment._validation.model.estimator is self._candidates.search
        )
        if assessment is not None and not own:
            raise LeastwiseError("assessment must come from this selection's own assess().")
        given = None if assessment is None else assessment._validation
        return reporting.report_selection(
            self.formula, self._candidates, self.best._plot_data(), path, given, command
        )

    def _panel(self) -> Panel:
        return validations.selection_panel(self.formula, self._candidates)


def select(
    formula: str,
    data: Any,
    *,
    by: str | None = None,
    method: str = "auto",
    keep: Sequence[str] | str = (),
    weights: Any = None,
    counts: Any = None,
    validation: Any = None,
    tuning_folds: int | str | None = None,
    time_limit: float | None = None,
    max_size: int | None = None,
    groups: Any = None,
    time: str | None = None,
    series: str | Sequence[str] | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: bool | Progress | None = None,
    **unknown: Never,
) -> Selection:
    """Choose among a formula's terms.

    A term enters with all its columns. An interaction enters only with the terms that it contains.
    The other keywords are those of `fit`.

    Args:
        by: the criterion: "bic", "aic", "adj_r2", or "cv", which repeats the search in each
            training fold. The default is "bic", or "cv" if the columns outnumber half the rows.
        method: "exhaustive", "forward", "backward" or "stepwise". "auto" is exhaustive if that is
            quick.
        keep: terms that every model must have.
        validation: other rows. If they are given, their error chooses the size in place of `by`.
        tuning_folds: the folds of `by="cv"`: a number (10 by default), "loo" or a column of labels.
        time_limit: the seconds allowed for each search. After that, the best model so far is used.
        max_size: the most columns that a candidate may have. The default is half the rows.
    """
    roles = {"weights": weights, "counts": counts, "groups": groups, "time": time, "series": series}
    source, columns = with_values(data, roles)
    options = Options.of(**columns, seed=seed)
    if refused := list(Options.given(**unknown)):
        raise LeastwiseError(f"select takes no {refused[0]}: it searches by plain least squares.")
    search = SubsetSearch(
        by.lower() if isinstance(by, str) else by,
        method,
        [keep] if isinstance(keep, str) else keep or (),
        None if validation is None else options.weighing(open_source(validation)),
        tuning_folds,
        time_limit,
        max_size,
    )
    request = request_for(options, formula, source, options.labels(tuning_folds))
    request = replace(request, wide=True, standalone=True)
    if request.formula.instruments:
        raise LeastwiseError("select takes no instruments: it searches by plain least squares.")
    if request.formula.random:
        raise LeastwiseError("select takes no random terms. Fit each model, and use compare.")
    if request.formula.smooths:
        raise LeastwiseError("select chooses among ordinary terms. To choose smooths, use learn.")
    with watching(progress) as callback:
        scan = learn_recipe(request, request.read(source), Runner(executor, callback))
        selected, rows = driver.run(search, TrainingSet.of(scan, options.fold_rule))
    model = Model.of(str(selected.recipe.formula), options, search, selected, rows)
    return Selection(
        formula=formula,
        best=Fit(TrainingRows(model, source, rows.whole, progress)),
        _candidates=Candidates(model, search, cast(Selected, selected), rows),
    )
