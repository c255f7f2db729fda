"""The printed form of a fit."""

import polars as pl

from leastwise.display.panels import Panel, figure, p_value
from leastwise.errors import counted, printable
from leastwise.estimators.model import Model
from leastwise.inference.summary import Statistics


def fit_panel(model: Model, coefficients: pl.DataFrame, statistics: Statistics) -> Panel:
    if model.spread is None:
        coefficients = coefficients.select("term", "estimate")
    parts: list[str | pl.DataFrame] = [_setting(model), coefficients]
    parts.append("\n".join(_figures(model, statistics)))
    return Panel(model.text, parts, model.notes)


def method_name(model: Model) -> str:
    options = model.options
    if options.penalty is not None:
        return {"lasso": "Lasso", "ridge": "Ridge", "elastic-net": "Elastic net"}[options.penalty]
    if options.loss == "quantile":
        return f"Quantile regression at {options.quantile:g}"
    names = {"squared": "Least squares", "huber": "Huber", "absolute": "Median regression"}
    return names[options.loss]


def _setting(model: Model) -> str:
    options, spread = model.options, model.spread
    parts = [f"{method_name(model)} on {counted(model.solution.n, 'row')}"]
    if options.weights is not None:
        parts.append(f"weighted by {options.weights}")
    if spread is not None and options.cluster is not None:
        parts.append(f"errors clustered by {options.cluster} ({counted(spread.df + 1, 'cluster')})")
    elif spread is not None and spread.name != "classical":
        parts.append(f"{spread.name} errors")
    if spread is not None:
        parts.append("95% intervals")
    return printable(", ".join(parts))


def _figures(model: Model, statistics: Statistics) -> list[str]:
    s = statistics
    r_squared = "R²" if model.recipe.formula.intercept else "Uncentred R² (no intercept)"
    if model.options.penalty is not None:
        return [
            f"Strength {figure(s.strength, 4)}   {r_squared} on these rows {figure(s.r_squared, 4)}"
        ]
    if not model.is_least_squares:
        named = {"Summed loss": s.objective, "delta": s.delta, "robust scale": s.scale}
        return ["   ".join(f"{name} {figure(v)}" for name, v in named.items() if v is not None)]
    lines = [
        f"Residual standard error {figure(s.sigma)} on {s.df_residual:,} degrees of freedom",
        f"{r_squared} {figure(s.r_squared, 4)}   adjusted {figure(s.adj_r_squared, 4)}",
        f"AIC {figure(s.aic, 6)}   BIC {figure(s.bic, 6)}   digits vouched for {s.digits}",
    ]
    if s.f is not None and model.spread is not None:
        df = model.solution.rank - model.recipe.formula.intercept
        lines[1] += f"   F({df}, {model.spread.df}) {figure(s.f, 4)}   p {p_value(s.f_p_value)}"
    return lines
