"""From what a search has learnt to an estimate, with its bounds, its level and its notes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.response import Bounds, Smearing
from leastwise.errors import counted, listed
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.bounds import Limits, bounds_for, natural_limits, within_limits
from leastwise.estimators.learning.calibration import Calibration, calibrated
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.form import Form, coefficients_of
from leastwise.estimators.learning.table_order import in_table_order
from leastwise.estimators.smooth.share import with_surface_share
from leastwise.formula.syntax import names_in, spelled
from leastwise.frame.sample import by_chance
from leastwise.model import notes
from leastwise.model.absent import Absent
from leastwise.model.estimate import Choice, Description, Estimate
from leastwise.passes.scan import LARGEST
from leastwise.results import number, ratio

_ROWS_FOR_SHARE = 2000
_NO_LIKELIHOOD = Absent(
    "belongs to least squares, and has no meaning for a learnt model. See its parts by effects() "
    "and importance(), and compare fits by assess()."
)


def finished(
    form: Form,
    drawn: DrawnRows,
    stated: Limits | None,
    of_all_rows: bool,
    reach: Limits = (0.0, 0.0),
    smearing: Smearing | None = None,
) -> Estimate:
    """`stated` are the user's bounds.

    A forecaster tells how far down and up its trend reaches, and may know its own way to the mean.
    """
    extrapolates = form.straight or drawn.training.rule.time is not None
    form = _without_empty_terms(form)
    if drawn.training.rule.time is None:  # a forecaster has its own way with a new series
        form = _with_centred_factors(form, drawn.rows.weights_or_ones)
    form = in_table_order(form)
    transform, within = form.scale.transform, stated or natural_limits(*drawn.seen)
    reached = transform.undo(transform.apply(np.array(drawn.seen)) + reach).clip(-LARGEST, LARGEST)
    seen = (float(reached[0]), float(reached[1])) if any(reach) else drawn.seen
    bounds = bounds_for(seen, within, drawn.total, extrapolates)
    if form.surface is not None:
        bounds = within_limits(bounds, form.surface.limits)
    estimate = _estimate_of(form, bounds, drawn, of_all_rows, reach[1], smearing)
    if form.surface is not None:
        some = by_chance(drawn.rows, _ROWS_FOR_SHARE / len(drawn.rows))
        estimate = with_surface_share(estimate, drawn.rows.take(some))
    return estimate.with_notes(*_on_form(form), *_on_sample(drawn, of_all_rows))


def _without_empty_terms(form: Form) -> Form:
    """Drop the terms that were shrunk to nothing, unless a pair or the surface builds on them."""
    joint = [term.node for term in form.terms if len(term.variables) > 1 and term.values.any()]
    joint += [] if form.surface is None else [form.surface.node]
    needed = {(side,) for node in joint for side in node.arguments}
    terms = [term for term in form.terms if term.values.any() or term.node.arguments in needed]
    return replace(form, terms=terms)


def _with_centred_factors(form: Form, weights: Floats) -> Form:
    """Make a factor's 0, which a gap gets, the average of the rows and not that of the levels.

    If a fifth of the rows smoke, a row that does not say must not count as half a smoker. Where
    rare labels fill as many rows as a level does, 0 was fitted to those, and so stays.
    """
    terms, constant = [], form.constant
    for term in form.terms:
        if term.smooth.is_factor:
            codes = term.variables[0].codes
            placed = codes >= 0
            if np.count_nonzero(~placed) * len(term.values) < np.count_nonzero(placed):
                mean = float(np.average(term.values[codes[placed]], weights=weights[placed]))
                term, constant = replace(term, values=term.values - mean), constant + mean
        terms.append(term)
    return replace(form, terms=terms, constant=constant)


def _estimate_of(
    form: Form,
    bounds: Bounds,
    drawn_rows: DrawnRows,
    of_all_rows: bool,
    rise: float,
    smearing: Smearing | None,
) -> Estimate:
    rows, drawn = drawn_rows.training, drawn_rows.rows
    scale, constant, shift = form.scale, form.constant + form.scale.centre, 0.0
    coefficients = coefficients_of(
        form, constant, rows.whole.recipe, rows.whole.row_filter.required
    )
    fitted = coefficients.predictor.predictions(drawn)
    if smearing is None:
        ceiling = None if scale.transform.is_linear else scale.ceiling(fitted[form.usual]) + rise
        calibration = Calibration(scale.transform, bounds.predictions, ceiling)
        over_all_rows = rows.scan.reduce if of_all_rows else None
        shift, smearing = calibrated(
            calibration, scale, coefficients.predictor, drawn, fitted, over_all_rows
        )
    means = smearing.mean(scale.transform, fitted + shift).clip(*bounds.predictions)
    description = Description(
        "Learnt",
        {"r_squared": _r_squared(scale.original, means, drawn.weights_or_ones * ~form.wild)},
        effective_df={
            spelled(node): df
            for node, df in form.effective_df.items()
            if node in coefficients.recipe.states
        },
        choice=Choice.FORMULA,
        scale="mean",
        smearing=smearing,
        bounds=bounds,
    )
    coefficients = coefficients.moved_by(shift)
    return Estimate(coefficients, description, notes.spoilt_by("learnt"), _NO_LIKELIHOOD)


def _r_squared(target: Floats, means: Floats, weights: Floats) -> float | None:
    """Wild rows have no weight here, so neither has what they add to the level."""
    residuals, spread = (one - np.average(one, weights=weights) for one in (target - means, target))
    return number(1 - ratio(weights @ residuals**2, weights @ spread**2))


def _on_form(form: Form) -> Iterator[str]:
    if not form.terms and not form.surface:
        yield "No column predicts the target, so the model is its mean."
    elif form.wide:
        yield "There are too many columns for curves, so the model is straight lines, shrunk."
    elif form.straight:
        yield "Straight lines predict as well as curves do, so the model is those, shrunk."
    if form.shape_cost:
        yield notes.on_shapes(form.shape_cost)
    if not form.scale.transform.is_linear:
        target = form.scale.transform.column
        yield f"It models {spelled(form.scale.node)}, and predicts the mean of {target} itself."
    used = dict.fromkeys(variable for term in form.terms for variable in term.variables)
    if rare := list({repr(names_in(one.node)[0]): 0 for one in used if one.has_rare_levels}):
        yield (
            f"Rare levels of {listed(rare)}, such as those with under "
            f"{constants.FEWEST_IN_LEVEL} rows, count as the average level."
        )
    if form.wild.any():
        yield (
            f"{counted(int(form.wild.sum()), 'wild row')} had little or no say in the terms, but "
            'the mean includes them. For a typical row, predict with scale="original".'
        )


def _on_sample(drawn: DrawnRows, of_all_rows: bool) -> Iterator[str]:
    sample = f"a random {len(drawn.rows):,} of the {drawn.total:,} rows"
    if of_all_rows:
        yield f"Its R², and any count of wild rows, are those of {sample}."
    elif drawn.is_sample:
        yield f"It was fitted to {sample}."
