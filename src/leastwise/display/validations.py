"""The printed forms of scores, validations and selections."""

from collections.abc import Mapping, Sequence

import polars as pl

from leastwise.display.number_formats import figure
from leastwise.display.panels import Panel
from leastwise.display.wording import percent
from leastwise.errors import counted, printable
from leastwise.validation.candidates import Candidates
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.horizons import TIE, Horizons
from leastwise.validation.scores import Scores

_SHOWN_SIZES, _SHOWN_TIES, _SHOWN_ROWS = 25, 6, 5
_MEASURES = ("rmse", "mse", "mae", "r_squared")


def score_table(held_out: Scores, others: Mapping[str, Scores]) -> pl.DataFrame:
    columns = {
        "held_out": [getattr(held_out, name) for name in _MEASURES],
        "std_error": [getattr(held_out, f"{name}_std_error") for name in _MEASURES],
        **{title: [getattr(s, name) for name in _MEASURES] for title, s in others.items()},
    }
    numbers = (pl.Series(title, values, pl.Float64) for title, values in columns.items())
    return pl.DataFrame([pl.Series("score", _MEASURES), *numbers])


def scheme(validation: CrossValidation) -> str:
    outers, rule = validation.outers, validation.rule
    folds = f"{len(outers[0].held_out):,}-fold" if outers else "Leave-one-out"
    parts = [f"{folds} validation on {counted(validation.scores.n, 'row')}"]
    if rule.groups is not None:
        parts.append(f"keeping each {printable(rule.groups)} together")
    if rule.time is not None:
        parts.append(f"each predicted from an earlier {printable(rule.time)}")
    if rule.horizon is not None:
        parts.append(f"up to {counted(rule.horizon, 'step')} ahead")
    if len(outers) > 1:
        parts.append(f"repeated {len(outers)} times")
    if choice := validation.model.description.choice:
        parts.append(f"{choice} again inside each fold")
    return ", ".join(parts)


def against_naive(horizons: Horizons) -> str:
    clock, ratio = horizons.clock, horizons.ratio
    last = "value" if clock.season == 1 else clock.spelled(clock.season)
    rule = f"the naive rule, which repeats the last {last}"
    if ratio is None:
        return f"It cannot be compared with {rule}."
    if abs(ratio - 1) < TIE:
        return f"It does about as well as {rule}."
    if ratio < 1:
        return f"It beats {rule}: its misses are {percent(1 - ratio)} smaller."
    return f"It does not beat {rule}: its misses are {percent(ratio - 1)} larger."


def spread_over(repeats: Sequence[Scores]) -> list[str]:
    errors = sorted(scores.rmse for scores in repeats if scores.rmse is not None)
    if len(errors) < 2:
        return []
    least, most = figure(errors[0], 4), figure(errors[-1], 4)
    return [f"Over the repeats, the held-out RMSE runs from {least} to {most}."]


def worst_rows(worst: pl.DataFrame) -> list[str | pl.DataFrame]:
    return ["Worst held-out rows (counted from 0):", worst.drop("fold").head(_SHOWN_ROWS)]


def selection_panel(formula: str, found: Candidates) -> Panel:
    selected, candidates = found.selected, found.table()
    search = selected.search
    proof = "proven the best of each size" if search.proven else "not proven to be the best"
    method = "greedy search with swaps" if search.method == "swap" else f"{search.method} search"
    judge = {"adj_r2": "adj_r_squared"}.get(selected.by, selected.by)
    judge = judge if selected.curve is None else "validation_mse"
    best = search.best.index(selected.winner)
    marks = pl.Series(" ", ["*" if index == best else "" for index in range(len(candidates))])
    start = max(0, min(best - _SHOWN_SIZES // 2, len(candidates) - _SHOWN_SIZES))
    shown = candidates.select(marks, "size", "rss", judge, "terms").slice(start, _SHOWN_SIZES)
    parts: list[str | pl.DataFrame] = [
        f"Chosen by {selected.judge} on {counted(found.model.n, 'row')}; {method}, {proof}",
        shown,
        f"Best: {printable(found.model.text)}",
    ]
    if len(ties := found.ties()) > 1:
        parts += [
            "Near-ties, which the data hardly tell apart:",
            ties.select("size", judge, "terms").head(_SHOWN_TIES),
        ]
    return Panel(formula, parts, found.model.notes)
