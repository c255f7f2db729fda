"""What `Fit.bootstrap` returns."""

from itertools import compress

import polars as pl

from leastwise.api.result import Result
from leastwise.bootstrap.draws import Draws
from leastwise.display.frames import readable
from leastwise.display.markup import filled_columns
from leastwise.display.panels import Panel
from leastwise.errors import counted, printable
from leastwise.results import frame


class Bootstrap(Result):
    """A fit's estimates on resampled rows. Get one from `Fit.bootstrap`."""

    _draws: Draws

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term, estimate, std_error, p_value, low, high`, with 95% percentile intervals.

        After a selection, a lasso or `learn`, `frequency` is the share of draws that kept the term.
        """
        return self.intervals()

    def intervals(self, level: float = 0.95) -> pl.DataFrame:
        """Return the table of coefficients with `low` and `high` at another level."""
        return readable(self._draws.coefficients(level))

    def estimate(self, *functions: str, level: float = 0.95) -> pl.DataFrame:
        """Return a percentile interval for each function of the coefficients, such as "a / b".

        The columns are those of `coefficients`.
        """
        return readable(self._draws.functions(functions, level))

    @property
    def draws(self) -> pl.DataFrame:
        """The estimates, with a row for each draw. One is null if that draw cannot determine it."""
        draws = self._draws
        columns = zip(draws.names, draws.values.T, strict=True)
        return readable(frame(dict(compress(columns, draws.shown))))

    @property
    def notes(self) -> tuple[str, ...]:
        """What you must know about how the rows were drawn, and about any draws that failed."""
        return tuple(self._draws.notes())

    def _panel(self) -> Panel:
        return self._panel_of(0.95, self.coefficients)

    def _panel_of(self, level: float, *tables: pl.DataFrame) -> Panel:
        draws, shown = self._draws, list(map(filled_columns, tables))
        setting = f"Bootstrap of {counted(len(draws.values), 'draw')} of {draws.scheme.description}"
        if "low" in shown[0].columns:
            setting += f", {100 * level:g}% percentile intervals"
        return Panel(draws.model.text, [printable(setting), *shown], self.notes)
