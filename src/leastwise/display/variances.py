"""A mixed model's variances and numbers of groups, for the screen and for a paper."""

from collections.abc import Callable

import polars as pl

from leastwise.display.number_formats import Numeral, figure, fixed
from leastwise.model.estimate import Estimate


def group_counts(estimate: Estimate) -> dict[str, int]:
    terms = estimate.recipe.shrunk_factors if estimate.random else ()
    return {term.group_label: term.group_count for term in terms}


def smooth_df(estimate: Estimate) -> dict[str, float]:
    """Return the effective degrees of freedom of each term that is written as `s()`."""
    random = {term.label for term in estimate.recipe.layout.terms if term.is_random}
    return {
        label: df for label, df in estimate.description.effective_df.items() if label not in random
    }


def variance_table(estimate: Estimate) -> pl.DataFrame:
    """Return a row for each standard deviation, with its correlations with those above it."""
    assert estimate.random is not None
    table, counts = estimate.random.variances(estimate.recipe), group_counts(estimate)
    correlations: dict[tuple[str, str], list[str]] = {}
    for group, term, other, value in table.drop_nulls().rows():
        correlations.setdefault((group, other), []).append(f"{fixed(value, 2)} with {term}")
    rows = [
        (
            group,
            f"{counts[group]:,}" if term else "",
            term or "",
            value,
            ", ".join(correlations.get((group, term), ())),
        )
        for group, term, other, value in table.rows()
        if other is None
    ]
    shown = pl.DataFrame(rows, ["group", "levels", "term", "std_dev", "correlation"], orient="row")
    return shown if correlations else shown.drop("correlation")


def paper_rows(estimate: Estimate, label: Callable[[str], str], digits: int) -> dict[str, str]:
    """Return the cell for each row's title. `label` gives the user's word for a name."""
    if estimate.random is None:
        return {}
    rows: dict[str, str] = {}
    for group, term, other, value in estimate.random.variances(estimate.recipe).rows():
        if term is None:
            rows["SD of residuals"] = Numeral(figure(value, digits))
        elif other is None:
            rows[f"SD of {label(term)} ({label(group)})"] = Numeral(figure(value, digits))
        elif value is not None:
            title = f"Correlation of {label(term)} and {label(other)} ({label(group)})"
            rows[title] = Numeral(fixed(value, digits - 1))
    return rows
