"""What people write from habit of R, statsmodels and Stata, and how it is said here."""

from leastwise.errors import LeastwiseError, did_you_mean

_COEFFICIENTS = 'coefficients["{}"], or for one term fit["x"].{}'.format
ATTRIBUTES = {
    **dict.fromkeys(
        ("params", "coef", "coef_", "coefs", "intercept_"), _COEFFICIENTS("estimate", "estimate")
    ),
    **dict.fromkeys(("bse", "se"), _COEFFICIENTS("std_error", "std_error")),
    "pvalues": _COEFFICIENTS("p_value", "p_value"),
    "tvalues": _COEFFICIENTS("statistic", "statistic"),
    **dict.fromkeys(("conf_int", "confint"), "intervals(level)"),
    **dict.fromkeys(("resid", "residual"), "residuals()"),
    **dict.fromkeys(("fittedvalues", "fitted_values"), "fitted()"),
    "summary": "print(fit)",
    "tidy": "coefficients",
    "glance": "statistics",
    **dict.fromkeys(("rsquared", "r2", "r_squared"), "statistics.r_squared"),
    "rsquared_adj": "statistics.adj_r_squared",
    **{name: f"statistics.{name}" for name in ("aic", "bic", "sigma", "rss", "n")},
    "nobs": "statistics.n",
    "llf": "statistics.log_likelihood",
    "df_resid": "statistics.df_residual",
    **dict.fromkeys(("cov_params", "vcov"), "covariance"),
    **dict.fromkeys(("f_test", "wald_test"), 'test("a = b")'),
    **dict.fromkeys(("t_test", "lincom"), 'estimate("a - b")'),
    "get_prediction": 'predict(data, "confidence")',
    "get_influence": "influence()",
    "get_robustcov_results": 'lw.fit(..., errors="HC3")',
    "ranef": "random_effects()",
    "fixef": "coefficients",
    **dict.fromkeys(("VarCorr", "cov_re"), "variances()"),
    "emmeans": 'effects("g") and contrasts("g")',
    "margins": 'slopes("x") and effects("g")',
    "fit": "what lw.fit returns, which is already fitted",
}
KEYWORDS = {
    **dict.fromkeys(
        ("cov_type", "vcov", "vce", "robust"), 'errors="HC3", errors="HAC" or cluster="firm"'
    ),
    "cov_kwds": 'cluster="firm" or lags=4',
    "maxlags": "lags=4",
    "subset": 'a filtered table: data[data["x"] > 0] in pandas, or data.filter(...) in Polars',
    **dict.fromkeys(
        ("alpha", "lambda_", "lam"), 'penalty="lasso" with strength=; or level= for an interval'
    ),
    **dict.fromkeys(("ncomp", "n_components"), "components="),
    "positive": 'constraints="positive"',
    "l1_ratio": "mix=",
    **dict.fromkeys(("tau", "q"), 'loss="quantile" with quantile='),
    **dict.fromkeys(("absorb", "fe", "fixef"), "the formula y ~ x | firm"),
    **dict.fromkeys(("random", "re_formula"), "the formula y ~ x + (x | g)"),
    **dict.fromkeys(("REML", "reml"), "lw.compare, which refits by maximum likelihood"),
    "offset": "the formula y ~ x + offset(z)",
    **dict.fromkeys(("intercept", "fit_intercept"), "the formula y ~ 0 + x"),
    "contrasts": 'C(g, coding="sum") in the formula',
    "sample_weight": "weights=",
    "random_state": "seed=",
    "cv": "folds= or tuning_folds=",
    "by": "lw.fit_by",
    **dict.fromkeys(("na_action", "missing"), 'gaps="drop" or gaps="fill"'),
}
_LEAD = 'a column made beforehand: data["x"].shift(-1) in pandas or Polars, within any groups'
FUNCTIONS = {
    **dict.fromkeys(("relevel", "Treatment"), 'C(g, base="oak")'),
    **dict.fromkeys(("Sum", "contr.sum"), 'C(g, coding="sum")'),
    **dict.fromkeys(("as.factor", "i"), "C(g)"),
    "ordered": 'ordinal(g, "low", "high")',
    **dict.fromkeys(("L", "shift"), "lag(x), with time="),
    "lead": _LEAD,
    "Q": "backticks, as `unit price`",
    "ln": "log(x)",
    "logit": "log(p/(1 - p))",
    "tan": "I(sin(x)/cos(x))",
    "standardize": "scale(x)",
    "cr": "ns(x, df=4)",
    **dict.fromkeys(("te", "ti"), "s(a) + s(b) + s(a, b)"),
    "cbind": "lw.fit_each",
    "cut": "comparisons, as I(x > 3); or s(x) for a curve",
    "ifelse": "a comparison, as I(a*(x > 3))",
}
_STATA = {
    "i": "C({})",
    "c": "{}",
    "ib": 'C({}, base="oak")',
    "L": "lag({}), with time=",
    "D": "diff({}), with time=",
    "F": _LEAD,
}


class NoAttribute(LeastwiseError, AttributeError):
    """Python expects an AttributeError."""


def our_way(word: str, habits: dict[str, str], ours: list[str] | tuple[str, ...]) -> str:
    """Return a sentence, with a leading space, that leads from a habit or a slip; or nothing."""
    return f" Use {habits[word]}." if word in habits else did_you_mean(word, ours)


def stata_term(name: str) -> str:
    """Return how a term such as `i.g` is written here, as a sentence; or nothing."""
    prefix, _, column = name.partition(".")
    way = _STATA.get(prefix.rstrip("0123456789")) if column else None
    return "" if way is None else f" Use {way.replace('{}', column)}."
