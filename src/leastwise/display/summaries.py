"""The printed form of a fit."""

import polars as pl

from leastwise.design.layout import TermLayout
from leastwise.display.number_formats import figure, p_value
from leastwise.display.panels import Panel
from leastwise.errors import counted, printable
from leastwise.inference.summary import Statistics, overall_test, shown_columns
from leastwise.model.absent import Absent, optional
from leastwise.model.estimate import Estimate
from leastwise.model.model import Model

_MOST_LISTED = 30


def fit_panel(model: Model, coefficients: pl.DataFrame, statistics: Statistics) -> Panel:
    if isinstance(model.estimate.covariance, Absent):
        coefficients = coefficients.select("term", "estimate")
    coefficients, unlisted = _brief(model.estimate, coefficients)
    parts: list[str | pl.DataFrame] = [
        _setting(model),
        *([coefficients] if len(coefficients) else []),
    ]
    if unlisted:
        parts.append("\n".join(unlisted))
    if smooths := model.description.effective_df:
        parts.append(pl.DataFrame({"term": list(smooths), "effective_df": list(smooths.values())}))
    if lines := [line for figures in _figures(model, statistics) if (line := "   ".join(figures))]:
        parts.append("\n".join(lines))
    return Panel(model.text, parts, model.notes)


def is_crowded(term: TermLayout) -> bool:
    """Whether a factor's coefficients would bury the other terms."""
    return bool(term.factors) and len(term.columns) > _MOST_LISTED


def _brief(estimate: Estimate, table: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows worth listing, and a line for each kind that is not."""
    shown, values = shown_columns(estimate), estimate.coefficients.estimates
    known, listed, lines = ~estimate.coefficients.aliased, shown.copy(), []
    for term in filter(is_crowded, estimate.recipe.layout.terms):
        listed[term.columns] = False
        own = values[term.columns][known[term.columns]]
        span = f", from {figure(own.min())} to {figure(own.max())}" if len(own) else ""
        lines.append(f"{printable(term.label)}: {len(term.columns):,} coefficients{span}")
    zeros = listed & known & (values == 0)
    if isinstance(estimate.covariance, Absent) and zeros.sum() > _MOST_LISTED:
        listed &= ~zeros
        lines.append(f"{zeros.sum():,} other coefficients are 0")
    return table.filter(listed[shown]), [f"{line} (see .coefficients or --json)" for line in lines]


def _setting(model: Model) -> str:
    parts = [f"{model.description.title} on {counted(model.n, 'row')}"]
    if model.options.weights is not None:
        parts.append(f"weighted by {model.options.weights}")
    if (covariance := optional(model.estimate.covariance)) is not None:
        parts += [covariance.description, "95% intervals"]
    return printable(", ".join(filter(None, parts)))


def _figures(model: Model, s: Statistics) -> list[list[str]]:
    """Return lines of the figures that the estimate states."""
    estimate = model.estimate

    def stated(*named: tuple[str, str, int]) -> list[str]:
        shown = (one for one in named if one[1] in estimate.description.figures)
        return [f"{title} {figure(getattr(s, name), digits)}" for title, name, digits in shown]

    centred = model.recipe.formula.has_constant
    r_squared = "R²" if centred else "Uncentred R² (no intercept)"
    r_squared += "" if "adj_r_squared" in estimate.description.figures else " on these rows"
    fit = stated(
        ("Strength", "strength", 4),
        (r_squared, "r_squared", 4),
        ("adjusted", "adj_r_squared", 4),
        ("within", "within_r_squared", 4),
    )
    if s.f is not None and (test := overall_test(estimate)) is not None:
        fit += [f"F({test.degrees}) {figure(s.f, 4)}", f"p {p_value(s.f_p_value)}"]
    on = "" if s.df_residual is None else f" on {round(s.df_residual, 1):,} degrees of freedom"
    vouched = [f"digits vouched for {s.digits}"] if s.digits is not None else []
    return [
        [f"{sigma}{on}" for sigma in stated(("Residual standard error", "sigma", 5))],
        fit,
        [*stated(("AIC", "aic", 6), ("BIC", "bic", 6)), *vouched],
        stated(
            ("Summed loss", "objective", 5), ("delta", "delta", 5), ("robust scale", "scale", 5)
        ),
    ]
