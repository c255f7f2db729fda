"""The printed form of a fit."""

from collections.abc import Iterator, Sequence

import polars as pl

from leastwise.design.layout import MOST_LISTED
from leastwise.display.number_formats import figure, p_value
from leastwise.display.panels import Panel
from leastwise.display.variances import smooth_df, variance_table
from leastwise.errors import counted, printable
from leastwise.inference.combinations import LinearEstimates
from leastwise.inference.summary import Statistics, overall_test, shown_columns
from leastwise.model.absent import Absent, optional
from leastwise.model.estimate import Estimate
from leastwise.model.model import Model
from leastwise.results import frame


def fit_panel(
    model: Model, coefficients: pl.DataFrame, statistics: Statistics, term_lines: Sequence[str] = ()
) -> Panel:
    """The `term_lines` of a learnt model take the place of what it has on its smooths."""
    if isinstance(model.estimate.covariance, Absent):
        coefficients = coefficients.select("term", "estimate")
    elif model.estimate.random is not None:
        own = model.estimate.fixed
        degrees = LinearEstimates.of_coefficients(own).errors()[1][shown_columns(own)]
        coefficients = coefficients.clone().insert_column(4, frame({"df": degrees}).to_series())
    coefficients, unlisted = _brief(model.estimate.fixed, coefficients)
    parts: list[str | pl.DataFrame] = [_setting(model)]
    if term_lines:
        parts.append("\n".join(term_lines))
    if not (term_lines and model.recipe.formula.smooths):
        parts += _estimates(model.estimate, coefficients, unlisted)
    if model.estimate.random is not None:
        parts.append(variance_table(model.estimate))
    if figures := list(_figures(model, statistics)):
        parts.append("\n".join(figures))
    return Panel(model.text, parts, model.notes)


def _estimates(
    estimate: Estimate, coefficients: pl.DataFrame, unlisted: list[str]
) -> Iterator[str | pl.DataFrame]:
    if len(coefficients):
        yield coefficients
    if unlisted:
        yield "\n".join(unlisted)
    if smooths := smooth_df(estimate):
        yield pl.DataFrame({"term": list(smooths), "effective_df": list(smooths.values())})


def _brief(estimate: Estimate, table: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows worth listing, and a line for each kind that is not."""
    shown, values = shown_columns(estimate), estimate.coefficients.estimates
    known, listed, lines = ~estimate.coefficients.aliased, shown.copy(), []
    for term in (term for term in estimate.recipe.layout.terms if term.is_crowded):
        listed[term.columns] = False
        own = values[term.columns][known[term.columns]]
        span = f", from {figure(own.min())} to {figure(own.max())}" if len(own) else ""
        lines.append(f"{printable(term.label)}: {len(term.columns):,} coefficients{span}")
    zeros = listed & known & (values == 0)
    if isinstance(estimate.covariance, Absent) and zeros.sum() > MOST_LISTED:
        listed &= ~zeros
        lines.append(f"{zeros.sum():,} other coefficients are 0")
    return table.filter(listed[shown]), [f"{line} (see .coefficients or --json)" for line in lines]


def _setting(model: Model) -> str:
    parts = [f"{model.description.title} on {counted(model.n, 'row')}"]
    if model.options.counts is not None:
        parts.append(f"counted by {model.options.counts}")
    if model.options.weights is not None:
        parts.append(f"weighted by {model.options.weights}")
    if (covariance := optional(model.estimate.covariance)) is not None:
        parts += [covariance.description, "95% intervals"]
    return printable(", ".join(filter(None, parts)))


def _figures(model: Model, s: Statistics) -> Iterator[str]:
    """Yield the lines of figures. One that these rows leave undefined stands as a dash."""
    if model.options.loss != "squared":
        losses = {"Summed loss": s.objective, "delta": s.delta, "robust scale": s.scale}
        yield "   ".join(f"{name} {figure(v)}" for name, v in losses.items() if v is not None)
        return
    if model.recipe.formula.random:
        if s.log_likelihood is not None:
            yield f"Restricted log likelihood {figure(s.log_likelihood, 6)}"
        return
    if s.df_residual is not None:
        degrees = f"{round(s.df_residual, 1):,} degrees of freedom"
        yield f"Residual standard error {figure(s.sigma)} on {degrees}"
    if s.autocorrelation is not None:
        restricted = f"restricted log likelihood {figure(s.log_likelihood, 6)}"
        yield f"Autocorrelation {figure(s.autocorrelation, 4)}   {restricted}"
        return
    yield "   ".join(_explained(model, s))
    for one in model.estimate.first_stages:
        test = f"F({one.df}, {round(one.df_residual, 1):.12g}) {figure(one.f, 4)}"
        share = f"partial R² {figure(one.partial_r_squared, 4)}"
        yield f"First stage of {printable(one.term)}: {test}   {share}"
    if optional(model.estimate.likelihood):
        criteria = f"AIC {figure(s.aic, 6)}   BIC {figure(s.bic, 6)}"
        yield criteria if s.digits is None else f"{criteria}   digits vouched for {s.digits}"


def _explained(model: Model, s: Statistics) -> Iterator[str]:
    if s.strength is not None:
        yield f"Strength {figure(s.strength, 4)}"
    if s.components is not None:
        yield f"Components {s.components}"
    r_squared = "R²" if model.recipe.formula.has_constant else "Uncentred R² (no intercept)"
    if s.df_residual is None:
        yield f"{r_squared} on these rows {figure(s.r_squared, 4)}"
    else:
        yield f"{r_squared} {figure(s.r_squared, 4)}   adjusted {figure(s.adj_r_squared, 4)}"
    if model.recipe.formula.absorbed:
        yield f"within {figure(s.within_r_squared, 4)}"
    if s.f is not None and (test := overall_test(model.estimate)) is not None:
        yield f"F({test.degrees}) {figure(s.f, 4)}   p {p_value(s.f_p_value)}"
