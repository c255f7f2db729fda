"""A fitted model: its table, and the ways to assess, draw, print and save it.

Its other methods are in `fit_predictions.py`, `fit_inference.py` and `fit_diagnostics.py`.
Validation, plots and reports are imported where they are used, so that a plain fit starts sooner.
"""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import polars as pl

from leastwise.api.fit_diagnostics import FitDiagnostics
from leastwise.api.fit_inference import FitInference
from leastwise.api.fit_predictions import FitPredictions
from leastwise.api.outputs import output_path
from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.absorbed import AbsorbedRecipe
from leastwise.display import markup
from leastwise.display.frames import readable
from leastwise.display.panels import Panel
from leastwise.display.summaries import fit_panel
from leastwise.display.tabular import Tabular
from leastwise.errors import LeastwiseError, fraction
from leastwise.estimators.estimate import require
from leastwise.habits import ATTRIBUTES, NoAttribute, our_way
from leastwise.inference import summary
from leastwise.inference.equations import coefficient_named
from leastwise.inference.summary import Coefficient, Statistics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.api.validation import Validation
    from leastwise.storage.schema import SavedModel


class Fit(FitPredictions, FitInference, FitDiagnostics):
    """A fitted model. Get one from `fit`, `select`, `learn` or `load`.

    Methods that take `data=None` read the training rows again. They refuse if those have changed,
    and a loaded model must be given them.
    """

    @property
    def formula(self) -> str:
        return self._model.text

    @property
    def notes(self) -> tuple[str, ...]:
        """What you must know about this fit: rows dropped, terms aliased, guesses made."""
        return self._model.notes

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
        return readable(summary.listed_coefficients(self._estimate, level))

    @cached_property
    def statistics(self) -> Statistics:
        return summary.statistics(self._model)

    @property
    def covariance(self) -> Floats | None:
        """The estimates' covariance under the fit's errors; NaN for those that have no error.

        None for a selected or penalised fit.
        """
        return summary.covariance(self._estimate)

    def assess(
        self,
        folds: int | str | None = None,
        repeats: int | None = None,
        seed: int | None = None,
        time: str | None = None,
        *,
        scale: str | None = None,
        data: Any = None,
    ) -> "Validation":
        """Find the error to expect, by repeating without each fold all that made this fit.

        That includes any tuning, selection or learning. The keywords are those of `cross_validate`.
        By default there are 10 folds, or as many as the rows or groups allow.
        """
        from leastwise.api.validation import Validation, assessed

        training = self._offered(data)
        found = assessed(self._model, training, folds, repeats, seed, scale, time)
        return Validation(formula=self.formula, _validation=found, _source=training.shown)

    def absorbed(self) -> pl.DataFrame:
        """Return `factor, level, estimate` for the factors after `|`.

        A prediction is the terms' part plus one estimate of each factor. The first factor holds
        the constant; each other's first level, in each connected group of levels, is 0.
        """
        recipe = self._model.recipe
        if not isinstance(recipe, AbsorbedRecipe):
            raise LeastwiseError("this fit absorbs no factor. Name some after '|': y ~ x | firm.")
        return readable(recipe.level_effects(self._estimate.coefficients.residual))

    def path(self) -> pl.DataFrame:
        """Return a penalised fit's `strength, term, estimate, standardized` along 100 strengths."""
        return readable(require(self._estimate.path, "a path").coefficients(self._estimate))

    def curve(self) -> pl.DataFrame:
        """Return a penalised fit's `strength, size, training_mse, validation_mse, std_error`.

        The last two are null unless the strength was tuned.
        """
        return readable(require(self._estimate.path, "a curve").errors(self._estimate))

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
        label: str | None = None,
        data: Any = None,
    ) -> "Figure":
        """Return a Matplotlib figure. It needs no screen, and changes no global style.

        Args:
            kind: "predicted"; "diagnostics", or one of its panels "residuals", "qq",
                "scale-location" and "leverage"; "autocorrelation"; "added-variable";
                "coefficients"; "effects"; "surface"; "correlations"; and for a penalised fit,
                "path" and "curve". By default "predicted", or with one predictor, "effects".
            ax: axes to draw on, one for each panel.
            variable: the column of "effects"; by default, the leading four.
            by: a column with a curve for each level, or False for none; by default, the leading
                one that the variable interacts with. For "surface", the second number.
            scale: that of `effects`.
            terms: the terms or coefficients of "coefficients" and "added-variable", in order.
            standardize: whether "coefficients" are for a standard deviation of each number.
            label: the column that names notable rows; by default, the table's identifier.
        """
        from leastwise.plots import sketches

        plot_data = self._plot_data(data, label)
        if data is None and self._data is not None:
            plot_data = replace(plot_data, source=self._data.shown)
        found = sketches.of_fit(
            plot_data, kind, variable, standardize, by=by, scale=scale, terms=terms
        )
        return sketches.drawn(found, ax)

    def report(
        self, path: str | PathLike[str], data: Any = None, *, command: str | None = None
    ) -> Path:
        """Write one self-contained HTML file, with the error to expect from held-out rows.

        `command` is what it shows as the way to reproduce it, in place of the Python call.
        """
        from leastwise.api import reporting

        output_path(path, self._source)
        return reporting.report_fit(self._plot_data(data), self._offered(data), path, command)

    def to_markdown(self, **options: Any) -> str:
        """Return a table for a paper, as Markdown. The options are those of `tabulate`."""
        return markup.to_markdown(self._tabular(**options))

    def to_latex(self, **options: Any) -> str:
        """Return a table for a paper, as a LaTeX `tabular` for the package booktabs."""
        return markup.to_latex(self._tabular(**options))

    def to_html(self, **options: Any) -> str:
        """Return a table for a paper, as an HTML `table`."""
        return markup.to_html(self._tabular(**options))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its rows. `load` reads it back."""
        from leastwise.storage import format

        output = output_path(path, self._source)
        format.save(self._saved, output)

    def __reduce__(self) -> tuple[Any, ...]:
        from leastwise.storage import format

        return _from_json, (format.to_json(self._saved),)

    def _tabular(self, **options: Any) -> Tabular:
        from leastwise.display.papers import in_full

        return in_full(self._model, **options)

    @property
    def _width(self) -> int:
        return len(self._model.recipe.names)

    def _panel(self) -> Panel:
        return fit_panel(self._model, self._coefficients, self.statistics)

    @cached_property
    def _coefficients(self) -> pl.DataFrame:
        return readable(summary.listed_coefficients(self._estimate, 0.95))


def load(path: str | PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. Nothing in the file is ever run."""
    from leastwise.storage import format

    return _from_saved(format.load(path))


def _from_json(text: str) -> Fit:
    from leastwise.storage import format

    return _from_saved(format.from_json(text, "the pickle"))


def _from_saved(saved: "SavedModel") -> Fit:
    return Fit(
        saved.model,
        None,
        _training_range=saved.region,
        _smearing=saved.smearing,
        _scatter=saved.scatter,
        _parts=saved.parts,
    )
