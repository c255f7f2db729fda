"""Models side by side, for a paper: `tabulate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastwise.api.fit import Fit
from leastwise.api.result import Result
from leastwise.display import markup, papers
from leastwise.display.paper_terms import PaperStyle
from leastwise.display.tabular import Tabular
from leastwise.errors import LeastwiseError


class Tabulation(Result):
    """Models side by side. It prints, shows in a notebook, and converts to three markups."""

    _table: Tabular

    def to_markdown(self) -> str:
        """Return a Markdown table, with the notes below it."""
        return markup.to_markdown(self._table)

    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """Return a LaTeX `tabular` for the package booktabs; with a caption or label, a `table`."""
        return markup.to_latex(self._table, caption, label)

    def to_html(self) -> str:
        """Return an HTML `table`, which a word processor also opens."""
        return markup.to_html(self._table)

    def _tabular(self) -> Tabular:
        return self._table

    _panel = _tabular


def tabulate(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    keep: Sequence[str] | str | None = None,
    drop: Sequence[str] | str = (),
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    intervals: bool = False,
    rows: Mapping[str, Sequence[Any]] | None = None,
) -> Tabulation:
    """Set models side by side: estimates over their errors, then rows, R² and the kind of errors.

    Args:
        fits: numbered (1), (2) and so on; or one dict of them by their titles.
        keep: the only terms or coefficients to list, in this order.
        drop: terms or coefficients to leave out. The table still says that they were fitted.
        labels: what to call coefficients, variables and responses: {"bp": "Boiling point"}.
        digits: decimal places. By default three, or as many as suit each standard error.
        stars: True marks p below 0.05, 0.01 and 0.001; or other thresholds, as (0.1, 0.05, 0.01).
        intervals: whether 95% intervals stand in place of the standard errors.
        rows: further rows by their titles, with a value for each model: {"Sample": ["All", "Men"]}.
    """
    given: Any = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    titled = given if isinstance(given, Mapping) else {f"({i})": f for i, f in enumerate(given, 1)}
    strangers = [type(one).__name__ for one in titled.values() if not isinstance(one, Fit)]
    if strangers or not titled:
        raise LeastwiseError(
            f"tabulate takes fits, as in tabulate(small, large); got {(*strangers, 'none')[0]}. "
            "For a selection, give its .best; for any frame, use to_latex or to_markdown."
        )
    listing = {"keep": keep, "drop": drop, "labels": labels, "rows": rows}
    style = PaperStyle.of(len(titled), **listing, digits=digits, stars=stars, intervals=intervals)
    models = [fit._model for fit in titled.values()]
    return Tabulation(_table=papers.side_by_side(models, list(map(str, titled)), style))
