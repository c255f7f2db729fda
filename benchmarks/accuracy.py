"""Digits on NIST's regressions: uv run --group benchmarks benchmarks/accuracy.py FOLDER

FOLDER holds each set as NAME.csv, and `certified.json`. Under each NAME, that has "kind":
"regression", the "formula", the certified "estimates", and "ceiling_exact_powers": the digits that
an exact solver reaches from float64 data. Every contender has its default settings.
"""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import leastwise as lw

_R = 'cat(sprintf("%.17g", coef(lm({formula}, read.csv("{path}", colClasses = "numeric")))))'


def digits(estimates, certified):
    """Return the correct digits of the worst estimate, from 0 to 15."""
    errors = [abs(a / float(b) - 1) for a, b in zip(estimates, certified, strict=True)]
    worst = 1.0 if any(map(math.isnan, errors)) else max(errors)
    return max(0.0, -math.log10(max(worst, 1e-15)))


def contenders(formula, path):
    yield "Leastwise", lw.fit(formula, path).coefficients["estimate"]
    if shutil.which("Rscript"):
        script = _R.format(formula=formula, path=path.as_posix())
        printed = subprocess.check_output(["Rscript", "-"], input=script, text=True)
        yield "R", [float(word) for word in printed.replace("NA", "nan").split()]
    frame = pd.read_csv(path, dtype=float)
    model = smf.ols(formula.replace("^", "**"), frame)
    yield "statsmodels", model.fit().params
    constant = model.exog_names[0] == "Intercept"
    learnt = LinearRegression(fit_intercept=constant).fit(model.exog[:, constant:], model.endog)
    yield "scikit-learn", [*[learnt.intercept_] * constant, *learnt.coef_]


def main(folder):
    rows = []
    for name, answer in json.loads((folder / "certified.json").read_text()).items():
        if answer["kind"] == "regression":
            found = contenders(answer["formula"], folder / f"{name}.csv")
            row = {"Exact solver": answer["ceiling_exact_powers"]}
            row |= {who: digits(estimates, answer["estimates"]) for who, estimates in found}
            rows.append(f"| {name} | {' | '.join(f'{value:.1f}' for value in row.values())} |")
    print(f"| Set | {' | '.join(row)} |\n|---|{'--:|' * len(row)}", *rows, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
