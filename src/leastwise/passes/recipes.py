"""Learn a recipe from the rows: levels, centres, knots and shifts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.builder import Builder
from leastwise.design.evaluate import Evaluator
from leastwise.design.finders import Finder, LevelFinder, finders_for, is_ready
from leastwise.design.recipe import Recipe
from leastwise.design.repairs import Repairs
from leastwise.design.request import Request
from leastwise.design.spellings import with_one_spelling
from leastwise.errors import LeastwiseError, listed
from leastwise.formula.syntax import Node
from leastwise.frame.rows import RowFilter, Rows, count_gaps
from leastwise.passes.fills import learn_fills
from leastwise.passes.runner import Runner
from leastwise.passes.scan import Scan
from leastwise.passes.wide_rows import rows_up_to
from leastwise.tables.repeated import RepeatedTable
from leastwise.tables.source import Batch, Conventions, Kind, Table

States = dict[Node, Any]
_SAMPLE_ROWS = 63
_NO_REPAIRS = Repairs()


def learn_recipe(request: Request, table: Table, runner: Runner, guess: bool = True) -> Scan:
    return learn_recipes([request], table, runner, guess)[0]


def learn_recipes(
    requests: Sequence[Request], table: Table, runner: Runner, guess: bool = True
) -> list[Scan]:
    """Learn a recipe for each request, in shared passes.

    A file's first batch usually shows every level, and to `guess` so saves a pass. If another level
    does turn up, a pass raises `UnseenLevel`, and the recipe must be learnt again.
    """
    samples = sample_rows([request.row_filter for request in requests], table)
    requests = [r.with_formula(with_one_spelling(r.formula, table.kinds)) for r in requests]
    if any(request.filled for request in requests):
        return [_filling(*pair, table, runner) for pair in zip(requests, samples, strict=True)]
    if guess and table.held is None:
        pairs = zip(requests, samples, strict=True)
        guesses = [_levels_from_head(request, table, sample.batch) for request, sample in pairs]
        if all(guesses):
            scans = zip(_scans(requests, table, runner, samples, guesses), requests, strict=True)
            return [replace(scan, guessed=request) for scan, request in scans]
    return _scans(requests, table, runner, samples, _learn(requests, table, runner))


def _filling(request: Request, sample: Rows, table: Table, runner: Runner) -> Scan:
    """Learn the medians first, since all else is learnt from filled rows."""
    request, repairs = learn_fills(request, table, runner)
    states = _learn([request], table, runner, repairs)
    (scan,) = _scans([request], table, runner, [sample], states, repairs)
    # A gap where training had none gets the average of a factor's levels.
    counts = cache(partial(scan.reduce, scan.recipe.level_counts))
    averaging = scan.recipe.taking_unseen("average", counts)
    return scan.through(averaging.taking_unseen("refuse"))


def _scans(
    requests: Sequence[Request],
    table: Table,
    runner: Runner,
    samples: Sequence[Rows],
    learnt: Sequence[States],
    repairs: Repairs = _NO_REPAIRS,
) -> list[Scan]:
    columns = samples[0].batch.frame.get_columns()
    single = frozenset(column.name for column in columns if isinstance(column.dtype, pl.Float32))
    scans = []
    for request, sample, states in zip(requests, samples, learnt, strict=True):
        kinds = {name: table.kinds[name] for name in request.wanted}
        layout = request.laid_out(states)
        conventions = dict(table.conventions)
        shift = np.zeros(layout.response)
        recipe = Recipe(
            request.formula,
            kinds,
            states,
            single,
            layout,
            shift,
            conventions,
            repairs,
            request.lags,
        )
        if recipe.layout.too_wide:
            scan, width = Scan(table, recipe, request.row_filter, runner), len(recipe.names)
            if not request.wide or rows_up_to(scan, width) >= width:
                raise LeastwiseError(recipe.layout.too_wide)
        if request.formula.intercept:
            recipe = recipe.shifted_by(sample)
        scans.append(Scan(table, recipe, request.row_filter, runner))
    return scans


def _learn(
    requests: Sequence[Request], table: Table, runner: Runner, repairs: Repairs = _NO_REPAIRS
) -> list[States]:
    plans = [finders_for(one.formula, table.kinds, one.swept, one.filled) for one in requests]
    while any(finders for _, finders in plans):
        lessons = [
            (
                request.row_filter,
                dict(states),
                [v for k, v in finders.items() if is_ready(k, finders)],
            )
            for request, (states, finders) in zip(requests, plans, strict=True)
        ]
        task = partial(_summarise, table.kinds, dict(table.conventions), repairs, lessons)
        summaries = runner.total(table, task)
        for (states, finders), (*_, ready), found in zip(plans, lessons, summaries, strict=True):
            for finder, summary in zip(ready, found, strict=True):
                learnt = finders.pop(finder.node).advance(summary)
                if isinstance(learnt, Finder):
                    finders[finder.node] = learnt
                else:
                    states[finder.node] = learnt
    return [states for states, _ in plans]


def _summarise(
    kinds: Mapping[str, Kind],
    conventions: Mapping[str, Conventions],
    repairs: Repairs,
    lessons: Sequence[tuple[RowFilter, States, list[Finder]]],
    batch: Batch,
) -> tuple[Any, ...]:
    summaries = []
    for row_filter, states, finders in lessons:
        rows = row_filter(batch)
        builder = Builder(Evaluator(rows, kinds, conventions, states, False), repairs, {})
        summaries.append(tuple(one.summarise(builder) if rows else None for one in finders))
    return tuple(summaries)


def sample_rows(row_filters: Sequence[RowFilter], table: Table) -> list[Rows]:
    """For each filter, find a few usable rows, spread over the first batch that has any."""
    table = table.once if table.held is None and isinstance(table, RepeatedTable) else table
    found: dict[RowFilter, Rows] = {}
    gaps: Counter[str] = Counter()
    total = 0
    for batch in table.batches():
        for row_filter in set(row_filters) - set(found):
            if sample := _sample(row_filter, batch):
                found[row_filter] = sample
        if found.keys() == set(row_filters):
            return [found[row_filter] for row_filter in row_filters]
        total += batch.frame.height
        gaps.update(count_gaps(batch.frame.columns, Rows(batch)))
    if not total:
        raise LeastwiseError("the data have no rows.")
    causes = [f"{name!r} is missing in {count:,}" for name, count in (+gaps).most_common()]
    raise LeastwiseError(
        f"none of the {total:,} rows can be used: {listed(causes or ['every weight is 0'], 4)}."
    )


def _sample(row_filter: RowFilter, batch: Batch) -> Rows:
    rows = row_filter(
        batch, unchecked=set(row_filter.required) if batch.frame.height > 4096 else ()
    )
    if rows.unchecked:
        # Looking for NaN in the sample alone saves reading the whole batch.
        rows = rows.thinned(_SAMPLE_ROWS)
        types = batch.frame.schema
        numeric = (name for name in row_filter.required if types[name].is_float())
        if rows and all(np.isfinite(rows.numbers(name)).all() for name in numeric):
            return rows
        rows = row_filter(batch)
    return rows.thinned(_SAMPLE_ROWS)


def _levels_from_head(request: Request, table: Table, head: Batch) -> States:
    """Return every factor's levels if both halves of the first batch agree on them."""
    guess, finders = finders_for(request.formula, table.kinds, request.swept)
    # Any other state needs a pass anyway, and that pass finds the levels too.
    if not finders or not all(isinstance(one, LevelFinder) for one in finders.values()):
        return {}
    halves = [
        Builder(
            Evaluator(Rows(head, half), table.kinds, table.conventions, {}, False), _NO_REPAIRS, {}
        )
        for half in np.array_split(request.row_filter(head).positions - head.start, 2)
    ]
    for node, finder in finders.items():
        assert isinstance(finder, LevelFinder)
        early, late = map(finder.summarise, halves)
        if early.values != late.values:
            return {}
        try:
            guess[node] = finder.advance(early + late)
        except LeastwiseError:
            return {}  # a stated base, or a second level, may yet come
    return guess
