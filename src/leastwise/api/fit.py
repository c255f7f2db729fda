"""A fitted model. Each method hands its model and its training rows to the module that answers.

Validation, plots and reports are imported where they are used, so that a plain fit starts sooner.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import polars as pl

from leastwise.api.arguments import output_path
from leastwise.api.one_row import OneRowPredictions
from leastwise.api.result import Result, with_row_labels
from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.display import markup
from leastwise.display.frames import NamedFrames, readable
from leastwise.display.panels import Panel
from leastwise.display.summaries import fit_panel
from leastwise.display.tabular import Tabular
from leastwise.errors import LeastwiseError, fraction, one_of
from leastwise.habits import ATTRIBUTES, NoAttribute, our_way
from leastwise.inference import anova, hypotheses, summary
from leastwise.inference.diagnostics import checks, collinearity, influence
from leastwise.inference.diagnostics.checks import Finding
from leastwise.inference.new_rows import beside, with_inputs
from leastwise.inference.summary import Coefficient, Statistics
from leastwise.model.absent import require
from leastwise.model.covariance import FTest
from leastwise.model.equations import coefficient_named
from leastwise.model.model import Model
from leastwise.passes.progress import watching
from leastwise.passes.runner import Runner
from leastwise.prediction.task import Tally
from leastwise.results import frame
from leastwise.tables.opening import open_source
from leastwise.tables.writing import write_table
from leastwise.training_rows import TrainingRows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.api.bootstrap import Bootstrap
    from leastwise.api.validation import Validation
    from leastwise.inference.effects.adjusted_means import By
    from leastwise.inference.effects.reference_grid import OverRows, ReferenceGrid
    from leastwise.plots.plot_data import PlotData
    from leastwise.storage.schema import SavedModel
    from leastwise.validation.scores import Scores


class Fit(Result):
    """A fitted model. Get one from `fit`, `select`, `learn` or `load`.

    Methods that take `data=None` read the training rows again. They refuse if those have changed,
    and a loaded model must be given them.
    """

    _model: Model
    _rows: TrainingRows

    def __init__(self, rows: TrainingRows) -> None:
        super().__init__(_model=rows.model, _rows=rows)

    @property
    def formula(self) -> str:
        """The formula. For a learnt or selected model, it is the one that was chosen."""
        return self._model.text

    @property
    def notes(self) -> tuple[str, ...]:
        """What you must know about this fit: rows dropped, terms aliased, guesses made."""
        return (*self._model.notes, *self._rows.interval_notes)

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term, estimate, std_error, statistic, p_value, low, high`, with 95% intervals."""
        return self._coefficients.clone()

    def __getitem__(self, name: str) -> Coefficient:
        """Return one coefficient's `estimate, std_error, statistic, p_value, low, high`."""
        if not isinstance(name, str):
            raise LeastwiseError(f'a coefficient is asked for by name, as fit["x"], not {name!r}.')
        rows = self._coefficients.filter(term=coefficient_named(self._model.recipe, name))
        if rows.is_empty():
            raise LeastwiseError(f"{name!r} is part of a smooth. See the whole of it by effects().")
        return Coefficient(**rows.row(0, named=True))

    __iter__ = None  # or Python would try fit[0], fit[1]...

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            public = [one for one in dir(type(self)) if not one.startswith("_")]
            raise NoAttribute(f"a Fit has no {name!r}.{our_way(name, ATTRIBUTES, public)}")

    def intervals(self, level: float = 0.95) -> pl.DataFrame:
        """Return the table of coefficients with `low` and `high` at another level."""
        fraction("level", level)
        return readable(summary.listed_coefficients(self._model.estimate, level))

    def standardized(self, level: float = 0.95, data: Any = None) -> pl.DataFrame:
        """Return the table of coefficients, measured in standard deviations.

        A number's coefficient says by how many standard deviations the response moves when the
        number rises by one of its own. A level's coefficient is its difference from the base level,
        in standard deviations of the response.
        """
        from leastwise.inference.standardized import standardized

        fraction("level", level)
        return readable(standardized(self._model, partial(self._rows.used, data), level))

    @cached_property
    def statistics(self) -> Statistics:
        """Figures for the whole fit. One that has no meaning for this kind of fit is None.

        They are `n, n_dropped, df_residual, rss, sigma, r_squared, adj_r_squared, f, f_p_value,
        log_likelihood, aic, bic`. `digits` is the number of correct digits that the estimates are
        sure to have. Some kinds of fit add `within_r_squared`, `autocorrelation`, `strength`,
        `components`, `objective`, `delta` or `scale`.
        """
        return summary.statistics(self._model)

    @property
    def covariance(self) -> Floats | None:
        """The estimates' covariance under the fit's errors; NaN for those that have no error.

        None for a selected or penalised fit.
        """
        return summary.covariance(self._model.estimate)

    def fitted(self, data: Any = None, scale: str | None = None) -> pl.Series:
        """Return a fitted value for each row of the data, in order; null where it was dropped."""
        return self._fitted_and_residuals(data, scale)["fitted"]

    def residuals(self, data: Any = None, scale: str | None = None) -> pl.Series:
        """Return the response less `fitted`, unweighted, for each row of the data."""
        return self._fitted_and_residuals(data, scale)["residual"]

    def predict(
        self,
        data: Any,
        interval: str | None = None,
        level: float = 0.95,
        scale: str | None = None,
        *,
        unseen: str = "refuse",
    ) -> pl.DataFrame:
        """Predict each row of `data`. Return the columns `prediction` and `extrapolated`.

        The prediction is null for a row with a gap that the model does not fill, and for a row that
        the training data cannot determine. `extrapolated` is true where a value is outside the
        training range, or where the row's leverage is above any in training.

        Args:
            data: a file, a frame, or one row as a mapping.
            interval: adds `low` and `high`. "prediction" gives the interval for a new row; a
                weighted fit then needs the weights column. "confidence" gives the interval for the
                mean, and adds its `std_error`.
            level: the share of cases that the interval should cover.
            scale: matters when the response is a logarithm, a root or a power. "model" stays on
                that scale. "original" gives the median in the column's own units, and "mean" gives
                the mean. The default is "mean" for a learnt model, and otherwise "model".
            unseen: what to do with a level that training never saw: "refuse", give "null", or
                "average" over the training rows. Random terms and learnt models always take it.
        """
        if interval is None and level == 0.95 and (found := self._one_row(data, scale, unseen)):
            return readable(found)
        job = self._rows.prediction_task(interval, level, scale, unseen)
        table = job.read(open_source(data))
        for note in table.notes:
            if note not in self._model.notes:
                warnings.warn(note, stacklevel=3)
        return readable(pl.concat(job.stream(table, Runner(), Tally())))

    def forecast(
        self, steps: int, level: float | None = 0.95, scale: str | None = None
    ) -> pl.DataFrame:
        """Return the next steps of each series: its labels, the time, `prediction, low, high`.

        The model must have been given `time`, and need no other column. Otherwise give `predict`
        the future rows. `scale` is that of `predict`, and with no `level` there is no interval.
        """
        from leastwise.prediction.forecasts import forecast, future_rows

        timeline = require(self._rows.timeline, "a forecast")
        if level is None:
            future = future_rows(self._model, timeline, steps, [self._model.options.weights])
            task = self._rows.prediction_task(None, 0.95, scale)
        else:
            future = future_rows(self._model, timeline, steps)
            task = self._rows.prediction_task("prediction", level, scale)
        return readable(forecast(task, future, timeline))

    def write_predictions(
        self,
        data: Any,
        path: str | PathLike[str] | None,
        interval: str | None = None,
        level: float = 0.95,
        scale: str | None = None,
        progress: Any = None,
        *,
        unseen: str = "refuse",
        explain: bool = False,
        refuse_empty: bool = False,
    ) -> tuple[str, ...]:
        """Write the columns of `data`, and their predictions, to a CSV, TSV, Parquet or xlsx file.

        Memory does not grow with the rows, and the file appears whole or not at all. The result is
        a tuple of notes. They say how the data were read, how they differ from the training rows,
        and which rows got no prediction. The other arguments are those of `predict`.

        Args:
            path: where to write. None stands for standard output.
            explain: whether to add each term's part, as `contributions` gives it.
            refuse_empty: whether it is an error if no row gets a prediction.
        """
        job = self._rows.prediction_task(interval, level, scale, unseen)
        job, source = replace(job, counts_novelty=True), open_source(data)
        with watching(progress) as callback:
            table, tally = job.read(source), Tally(refuse_all=refuse_empty)
            frames = job.stream(table, Runner(progress=callback), tally)
            if explain:
                frames = beside(
                    frames, self._rows.contributions(scale, unseen).frames(table, Runner())
                )
            frames = with_inputs(source, frames)
            write_table(
                frames, None if path is None else output_path(path, source, self._rows.source)
            )
        return (
            *(note for note in table.notes if note not in self._model.notes),
            *(self._rows.interval_notes if interval == "prediction" else ()),
            *self._rows.notes_on(tally.novelty),
            *tally.notes(),
        )

    def invert(
        self,
        y: Any,
        variable: str | None = None,
        at: Mapping[str, Any] | None = None,
        replicates: int = 1,
        level: float = 0.95,
    ) -> pl.DataFrame:
        """Find the value of a variable that gives each measured response.

        The columns are `estimate, low, high, note`. The interval ends where the prediction band
        crosses the measurement. `note` warns if no value gives the measurement, if several do, or
        if the value is outside the training range.

        Args:
            y: one measured response, a list of them, or a table that has the response's column.
                They are in that column's own units.
            variable: the numeric column to find, if the model has several.
            at: the values of the other predictors, and any weight, unless the table has them.
            replicates: the number of readings that were averaged to give each `y`.
        """
        from leastwise.api.inverting import invert

        return readable(invert(self._rows, y, variable, at, replicates, level))

    def importance(self) -> pl.DataFrame:
        """Rank the columns by how far they move the prediction. Return `variable, importance`.

        The importance of a column measures how far a row's prediction moves when the row is given
        another row's value in that column. It is on the model's scale. For a column in no
        interaction, it is the standard deviation of its terms over the training rows. An
        interaction counts for both of its columns.
        """
        return readable(require(self._rows.parts, "importance").importance())

    def contributions(
        self, data: Any, scale: str | None = "model", *, unseen: str = "refuse"
    ) -> pl.DataFrame:
        """Split each row's prediction into a `baseline` and a part for each term.

        By default the parts are on the model's scale, also for a learnt model, and the baseline is
        the mean prediction of the training rows. With `scale="mean"` or `"original"`, they are in
        the response's own units. The terms then share the change from the baseline in proportion to
        their parts on the model's scale.
        """
        parts = self._rows.contributions(scale, unseen)
        return readable(pl.concat(parts.frames(parts.task.read(open_source(data)), Runner())))

    def equation(self, format: str = "text") -> str:
        """Return an ordinary fit written out in full precision, as "text" or "latex"."""
        from leastwise.display.equation import equation

        return equation(self._model.estimate, format)

    def tables(self) -> dict[str, pl.DataFrame]:
        """Write the model down as a `baseline`, and a small table of values for each term.

        A prediction on the model's scale is the baseline plus one `value` from each table. Between
        the entries for a number, interpolation is exact for a straight line or an `s()` term, and
        approximate for other curves. `rows` counts the training rows that are nearest to each
        entry. If the response is a logarithm, there is also a `multiplier`.
        """
        from leastwise.inference.terms.tables import as_frames

        frames = as_frames(*self._rows.term_tables)
        return NamedFrames({label: readable(one) for label, one in frames.items()})

    def export(
        self,
        path: str | PathLike[str],
        scale: str | None = None,
        dialect: str = "postgres",
        table: str = "data",
        *,
        unseen: str = "refuse",
    ) -> Path:
        """Write the model so that it predicts without Leastwise. The suffix chooses how.

        `.py` is a module whose `predict(row)` takes a mapping. `.sql` is one SELECT that adds a
        `prediction` to each row. `.xlsx` has the tables, and live formulas for rows that you paste.

        Args:
            scale: that of `predict`.
            dialect: of SQL: "postgres", "duckdb" or "sqlite".
            table: the table that the SQL reads, with any schema before a dot.
            unseen: that of `predict`. Where that would refuse, the export gives null.
        """
        from leastwise.api import exporting

        output = output_path(path, self._rows.source)
        exporting.export(self._rows, output, scale, dialect, table, unseen)
        return output

    def score(self, data: Any, scale: str | None = None) -> "Scores":
        """Return `mse, rmse, mae, r_squared` on other rows, each with a `_std_error`."""
        from leastwise.validation import scoring

        scale = self._model.description.scale_for(scale)
        return scoring.score(self._model, open_source(data), scale, self._rows.way_back(scale))

    def estimate(self, *combinations: str, level: float = 0.95) -> pl.DataFrame:
        """Return a row for each function of the coefficients, such as "2*a - g[oak]" or "a / b".

        It has `term, estimate, std_error, statistic, df, p_value, low, high`. A base level is 0.
        Errors are by the delta method. A ratio's interval is Fieller's, and may be unbounded.
        """
        from leastwise.inference.functions import functions_of

        return readable(functions_of(self._model.estimate, combinations, level))

    def bootstrap(self, draws: int = 2000, seed: int = 0, data: Any = None) -> "Bootstrap":
        """Fit again on many resamples of the rows, to get percentile intervals.

        Any tuning or selection is repeated in each draw. Clusters, groups and the levels of random
        terms are resampled whole. Rows in time are resampled in blocks. Two fits that resample the
        same table in the same way get the same rows from the same seed.
        """
        from leastwise.api.bootstrap import Bootstrap
        from leastwise.bootstrap.draws import Draws

        scan = self._rows.on_offer(data)[1]
        with watching(self._rows.progress) as callback:
            return Bootstrap(_draws=Draws.of(self._model, scan, draws, seed, callback))

    def first_stage(self) -> pl.DataFrame:
        """Return `term, f, df, p_value, partial_r_squared`: how strong the instruments are.

        Each instrumented column is regressed on them, under the fit's own kind of errors.
        """
        from leastwise.inference.instruments import first_stage_table

        return readable(first_stage_table(self._model.estimate))

    def test(self, *equations: str, terms: Sequence[str] | str = ()) -> FTest:
        """Test jointly that equations such as "2*X + r = 1" hold, and that `terms` are all zero."""
        several = isinstance(terms, Iterable) and not isinstance(terms, str)
        named: list[Any] = list(terms) if several else [terms]
        return hypotheses.joint_test(self._model.estimate, equations, named)

    def anova(self, type: int | str = 2) -> pl.DataFrame:
        """Return `term, df, sum_sq, f, p_value, partial_eta_squared`, and the residuals' row.

        Type 1 adds terms in order, type 2 adds each to all that do not contain it, and type 3 adds
        each to all others under sum coding. With robust errors, `f` is Wald's and `sum_sq` null.
        A mixed model gives `term, df, df_residual, f, p_value`, as each term has its own error.
        """
        if isinstance(type, Fit):
            raise LeastwiseError("to test one fit against another, use lw.compare(small, large).")
        return readable(anova.anova(self._model.estimate, type))

    def effects(
        self,
        variable: str,
        at: Any = None,
        level: float = 0.95,
        scale: str | None = None,
        *,
        by: "By" = None,
        over: str | None = None,
        data: Any = None,
    ) -> pl.DataFrame:
        """Return the mean prediction at each value of a column, with its interval.

        The result has the column's values, and then `estimate, std_error, low, high`.

        Args:
            variable: the column.
            at: its values. By default they are a factor's levels, or a number's values if those are
                few, or else 50 values across its range.
            scale: as for `predict`.
            by: other columns. The means are repeated for each of their levels, or typical values.
            over: what to do with the remaining columns. "grid" gives adjusted means: numbers stand
                at their means, and the levels of a factor count equally. "rows" averages over the
                training rows, and is the default for a learnt model.
            data: the training rows, which a loaded model may need for `over="rows"`.
        """
        from leastwise.inference.effects.adjusted_means import adjusted_means

        one_of("over", over, (None, "grid", "rows"))
        scale = self._model.description.scale_for(scale)
        return readable(
            adjusted_means(
                self._model,
                self._rows.training_range,
                variable,
                at,
                level,
                scale,
                by,
                lambda: self._rows.smearing,
                partial(self._over_rows, over, scale, data),
            )
        )

    def contrasts(
        self,
        variable: str,
        by: "By" = None,
        versus: Any = None,
        adjust: str | None = None,
        *,
        at: Any = None,
        level: float = 0.95,
        scale: str = "model",
        data: Any = None,
    ) -> pl.DataFrame:
        """Compare the levels of a column: return the differences between their `effects`.

        The result has `contrast`, such as "b - a", and then the columns that `estimate` gives.

        Args:
            variable: the column.
            by: other columns. The comparisons are made, and adjusted, within each of their levels.
            versus: one level, with which every other is compared. By default, all pairs are
                compared.
            adjust: how p-values and intervals allow for the number of comparisons. The default is
                "tukey" for all pairs, and "dunnett" with `versus`. The others are "holm",
                "bonferroni" and "none".
            at: the values to compare, for a number that has many.
            scale: "model", also for a learnt model. If the response is a logarithm, "original"
                gives ratios.
            data: the training rows, which a loaded learnt model needs for `by`.
        """
        from leastwise.inference.effects.adjusted_means import contrasts

        return readable(
            contrasts(
                self._model,
                self._rows.training_range,
                variable,
                by,
                versus,
                adjust,
                at,
                level,
                scale,
                partial(self._over_rows, None, scale, data),
            )
        )

    def slopes(
        self, variable: str, by: "By" = None, *, level: float = 0.95, data: Any = None
    ) -> pl.DataFrame:
        """Return how fast the prediction changes with a column, averaged over the training rows.

        The slope is for one unit of the column itself, whatever transforms and interactions it
        enters. The result has the columns that `estimate` gives. If `by` is a factor, there is a
        slope for each of its levels. If it is a number, there is one at each of a few typical
        values.
        """
        from leastwise.inference.effects.slopes import slopes

        return readable(
            slopes(
                self._model, self._rows.training_range, self._rows.used(data), variable, by, level
            )
        )

    def influence(self, data: Any = None) -> pl.DataFrame:
        """Return `row, fitted, residual, leverage, standardized, studentized, cooks_distance`.

        `row` is the position in the data, from 0; a pandas `index` stands beside it. The last four
        belong to least squares, and are otherwise null. A Huber or MM fit adds each row's `weight`.
        """
        source, offered = self._rows.checked(data)
        table = influence.influence(self._model.estimate, self._model.own_rows(offered))
        return readable(with_row_labels(table, source))

    def vif(self) -> pl.DataFrame:
        """Return each term's variance inflation factor: `term, vif, df`.

        A term of several columns has the generalised factor. An aliased term's is null.
        """
        return readable(collinearity.variance_inflation(self._model.estimate))

    def correlations(self) -> pl.DataFrame:
        """Return the correlation matrix of the model's columns."""
        return readable(collinearity.correlations(self._model.estimate))

    def check(self, data: Any = None) -> tuple[Finding, ...]:
        """Return the assumptions that the data contradict by enough to matter; none if all is well.

        Each finding has a `kind`, a `sentence` that describes it, and a `remedy`. Its `size` is the
        figure that the sentence gives, such as a correlation or a variance inflation factor.
        """
        return checks.check(self._model, self._rows.used(data))

    def assumptions(self, data: Any = None) -> pl.DataFrame:
        """Return `test, statistic, p_value` for the tests that referees ask for by name.

        They are Breusch-Pagan (studentised), Durbin-Watson, RESET, Jarque-Bera and Outlier
        (Bonferroni). On many rows they reject for faults too small to matter; `check` does not.
        A fit with instruments has the tests of Wu and Hausman, and of over-identification.
        """
        from leastwise.inference.diagnostics.assumptions import assumptions

        if self._model.estimate.instruments is not None:
            return readable(self._rows.instrument_tests(data))
        return readable(assumptions(self._model, self._rows.used(data)))

    def lack_of_fit(self, data: Any = None) -> FTest:
        """Test the model's form against the scatter among rows that have the same predictors."""
        from leastwise.inference.diagnostics.lack_of_fit import WHAT, lack_of_fit

        return require(lack_of_fit(self._model, self._rows.used(data)), WHAT)

    def boxcox(self, level: float = 0.95, data: Any = None) -> pl.DataFrame:
        """Return `power, low, high`: the likeliest power of the response, where 0 is its logarithm.

        `plot("boxcox")` shows the likelihood of each power.
        """
        from leastwise.inference.diagnostics.boxcox import profile

        found = profile(self._model, self._rows.used(data), level)
        return readable(frame({"power": [found.power], "low": [found.low], "high": [found.high]}))

    def assess(
        self,
        folds: int | str | None = None,
        repeats: int | None = None,
        seed: int | None = None,
        time: str | None = None,
        *,
        series: str | Sequence[str] | None = None,
        horizon: int | None = None,
        groups: str | None = None,
        scale: str | None = None,
        data: Any = None,
    ) -> "Validation":
        """Find the error to expect on new rows, by cross-validation.

        All that made this fit is done again without each fold, including any tuning, selection or
        learning. By default there are 10 folds, or as many as the rows or groups allow. The
        keywords are those of `cross_validate`.
        """
        from leastwise.api.validation import Validation, assessed

        source, scan = self._rows.on_offer(data)
        rule = {"time": time, "series": series, "horizon": horizon, "groups": groups}
        found = assessed(self._rows, source, scan, folds, repeats, seed, scale, **rule)
        return Validation(formula=self.formula, _validation=found, _source=self._rows.shown(source))

    def absorbed(self) -> pl.DataFrame:
        """Return the effect of each level of the factors after `|`: `factor, level, estimate`.

        A prediction is the part from the terms, plus one estimate from each factor. The first
        factor includes the constant. In every other factor, the first level is 0. If the levels
        fall into sets that share no row, that holds within each set.
        """
        return readable(
            self._model.recipe.level_effects(self._model.estimate.coefficients.residual_weights)
        )

    def variances(self) -> pl.DataFrame:
        """Return a mixed model's `group, term, other, estimate`. The last group is `Residual`.

        An estimate is a standard deviation, or where there is an `other`, the correlation with it.
        """
        random = self._model.estimate.require_random("a table of variances")
        return readable(random.variances(self._model.recipe))

    def random_effects(self) -> pl.DataFrame:
        """Return `group, level, term, estimate, std_error`: how each group differs from the mean.

        As in lme4, the errors take the coefficients and the variances as known.
        """
        random = self._model.estimate.require_random("a table of random effects")
        return readable(random.effects(self._model.estimate.coefficients))

    def path(self) -> pl.DataFrame:
        """Return a penalised fit's `strength, term, estimate, standardized` along 100 strengths.

        For partial least squares, the first column is `components`.
        """
        return readable(
            require(self._model.estimate.path, "a path").coefficients(self._model.estimate)
        )

    def curve(self) -> pl.DataFrame:
        """Return a penalised fit's `strength, size, training_mse, validation_mse, std_error`.

        The last two are null unless it was tuned. For partial least squares, the first is
        `components`.
        """
        return readable(require(self._model.estimate.path, "a curve").errors(self._model.estimate))

    def plot(
        self,
        kind: str | None = None,
        ax: Any = None,
        *,
        variable: str | None = None,
        by: str | bool | None = None,
        scale: str | None = None,
        terms: Sequence[str] | str | None = None,
        standardize: bool = False,
        steps: int | None = None,
        series: Any = None,
        label: str | None = None,
        row: Any = None,
        data: Any = None,
    ) -> "Figure":
        """Return a Matplotlib figure. It needs no screen, and changes no global style.

        Args:
            kind: "predicted"; "diagnostics", or one of its panels "residuals", "qq",
                "scale-location" and "leverage"; "autocorrelation"; "added-variable";
                "coefficients"; "effects"; "surface"; "correlations"; "forecast"; "event";
                "random-effects"; "contributions"; "boxcox"; and for a penalty or components, "path"
                and "curve". By default "predicted", or with one predictor, "effects".
            ax: axes to draw on, one for each panel.
            variable: the column of "effects"; by default, the leading four. For "event", the
                treatment or the period; for "random-effects", one grouping; for "residuals", any
                column of the data, or "time".
            by: a column with a curve for each level, or False for none; by default, the leading
                one that the variable interacts with. For "surface", the second number.
            scale: that of `effects`.
            terms: the terms or coefficients of "coefficients" and "added-variable", in order.
            standardize: whether "coefficients" are for a standard deviation of each number.
            steps: how far "forecast" goes; by default, the model's horizon.
            series: the label of the series that "forecast" shows, or a list; by default, the
                largest four.
            label: the column that names notable rows; by default, the table's identifier.
            row: the row of "contributions": a mapping of its values, or its position in the
                training rows, or in any other `data`.
        """
        from leastwise.plots import sketches

        plot_data = self._plot_data(data, label)
        found = sketches.of_fit(
            plot_data,
            kind,
            variable,
            standardize,
            by=by,
            scale=scale,
            terms=terms,
            steps=steps,
            series=series,
            row=row,
        )
        return sketches.drawn(found, ax)

    def report(
        self, path: str | PathLike[str], data: Any = None, *, command: str | None = None
    ) -> Path:
        """Write one self-contained HTML file, with the error to expect from held-out rows.

        `command` is what it shows as the way to reproduce it, in place of the Python call.
        """
        from leastwise.api import reporting

        output_path(path, self._rows.source)
        return reporting.report_fit(self._plot_data(data), path, command)

    def to_markdown(self, **options: Any) -> str:
        """Return a table for a paper, as Markdown. The options are those of `tabulate`."""
        return markup.to_markdown(self._tabular(**options))

    def to_latex(self, caption: str | None = None, label: str | None = None, **options: Any) -> str:
        """Return a table for a paper, as a LaTeX `tabular` for the package booktabs."""
        return markup.to_latex(self._tabular(**options), caption, label)

    def to_html(self, **options: Any) -> str:
        """Return a table for a paper, as an HTML `table`."""
        return markup.to_html(self._tabular(**options))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its rows. `load` reads it back."""
        from leastwise.storage import format

        output = output_path(path, self._rows.source)
        format.save(self._saved(), output)

    def __reduce__(self) -> tuple[Any, ...]:
        from leastwise.storage import format

        return _from_json, (format.to_json(self._saved()),)

    def _fitted_and_residuals(self, data: Any, scale: str | None) -> pl.DataFrame:
        from leastwise.validation.scoring import fitted_and_residuals

        scale = self._model.description.scale_for(scale)
        return fitted_and_residuals(
            self._model, self._rows.used(data), scale, self._rows.way_back(scale)
        )

    @cached_property
    def _one_row(self) -> OneRowPredictions:
        return OneRowPredictions(self._rows)

    def _over_rows(
        self, over: str | None, scale: str, data: Any, grid: "ReferenceGrid", focus: pl.DataFrame
    ) -> "OverRows | None":
        if over == "grid" or (over is None and not self._model.description.is_learnt):
            return None
        averages = self._rows.over_rows(grid, scale, data)
        if not averages.covers(focus):
            lack = "loaded model holds no rows to average over. Pass its training data as data="
            if over == "rows":
                raise LeastwiseError(f"a {lack}.")
            warnings.warn(f'A {lack}. These are the means of over="grid".', stacklevel=5)
        return averages

    def _plot_data(self, data: Any = None, label: str | None = None) -> "PlotData":
        from leastwise.plots.plot_data import PlotData

        return PlotData(self._rows, None if data is None else open_source(data), label)

    def _saved(self) -> "SavedModel":
        from leastwise.storage.schema import SavedModel

        rows = self._rows
        learnt = {one.name: getattr(rows, one.name) for one in fields(SavedModel)}
        return SavedModel(**learnt)

    def _tabular(self, **options: Any) -> Tabular:
        from leastwise.display.papers import in_full

        return in_full(self._model, **options)

    @property
    def _width(self) -> int:
        return len(self._model.estimate.fixed.recipe.names)

    def _leading_terms(self) -> list[str]:
        if self._model.description.is_learnt:
            from leastwise.display.term_lines import leading_terms

            with suppress(LeastwiseError):  # the training rows may have gone
                if self._rows.term_counts or self._model.recipe.formula.smooths:
                    form, tables = self._rows.term_tables
                    return leading_terms(self._model.estimate, form.baseline, tables)
        return []

    def _panel(self) -> Panel:
        panel = fit_panel(self._model, self._coefficients, self.statistics, self._leading_terms())
        return replace(panel, notes=(*self.notes, *self._rows.error_notes))

    @cached_property
    def _coefficients(self) -> pl.DataFrame:
        return readable(summary.listed_coefficients(self._model.estimate, 0.95))


def load(path: str | PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. Nothing in the file is ever run."""
    from leastwise.storage import format

    return _from_saved(format.load(path))


def _from_json(text: str) -> Fit:
    from leastwise.storage import format

    return _from_saved(format.from_json(text, "the pickle"))


def _from_saved(saved: "SavedModel") -> Fit:
    return Fit(TrainingRows(saved.model).knowing(**vars(saved)))
