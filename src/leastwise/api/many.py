"""One model, fitted to many groups of rows, to rolling windows or to many responses."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.api.arguments import request_for, with_values
from leastwise.api.fit import Fit
from leastwise.api.fits import Fits
from leastwise.api.fitting import fitted
from leastwise.caching import cached_property
from leastwise.design.lags import inputs_of
from leastwise.design.request import Request
from leastwise.errors import LeastwiseError, counted, listed, whole_number
from leastwise.estimators.choice import estimator_for
from leastwise.estimators.many.responses import in_runs, training_sets
from leastwise.estimators.many.rolling import stack_windows
from leastwise.estimators.many.stacked import FEWEST_FITS, Stack, stack_groups, stack_responses
from leastwise.formula.parser import parse_expression, parse_formula
from leastwise.formula.syntax import quoted
from leastwise.model.options import Options
from leastwise.model.random_effects import NoVariances
from leastwise.passes.groups import Groups
from leastwise.passes.progress import watching
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.training import TrainingSet
from leastwise.passes.windows import Windows
from leastwise.tables.source import Kind, Source, Table
from leastwise.training_rows import TrainingRows


def fit_by(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    executor: Any = None,
    progress: bool | Progress | None = None,
    **options: Any,
) -> Fits:
    """Fit a formula to the rows of each value of the column or columns `by`.

    Each fit equals its own separate `fit`, and takes the same options. `.` leaves out `by`. A group
    that cannot be fitted gets nulls and a note; if none can, the first one's reason is raised.
    """
    names = [by] if isinstance(by, str) else by
    if not _are_names(names) or len(set(names)) < len(names):
        raise LeastwiseError('by takes a column, or a list of different ones, as ["site", "year"].')
    source, options = with_values(data, options)
    settled = Options.of(**options)
    labels, series = [*settled.labels(), *names], (*names, *settled.series_columns)
    # A lag stays within its group, as it would in a separate fit.
    within = replace(settled, series=tuple(dict.fromkeys(series))) if settled.time else settled
    request = request_for(within, formula, source, labels)
    estimator_for(settled, request.formula)  # refuses what no group could be fitted with
    table, fits, failures = request.read(source), {}, {}
    with watching(progress) as callback:
        runner = Runner(executor, callback)
        groups = Groups.of(source, table, list(names), runner)
        stacks = stack_groups(request, settled, groups, runner)
        left = _unstacked(len(groups), (stack.places for stack in stacks))
        fit_group = partial(_fit_group, formula, request, settled, groups, executor)
        for done, (group, rows) in enumerate(groups.gathered(np.array(left, np.intp))):
            if callback is not None:
                callback("Fitting groups", done, len(left))
            try:
                fits[group] = fit_group(group, rows)
            except LeastwiseError as failure:
                failures[group] = str(failure)
    if len(failures) == len(groups):
        raise LeastwiseError(f"no group can be fitted. In the first, {failures[0]}")
    gaps = f"{counted(groups.unplaced, 'row')} dropped for having no {listed(list(names))}."
    return Fits(
        _formula=formula,
        _keys=pl.DataFrame(dict(zip(names, groups.index.columns, strict=True))),
        _stacks=stacks,
        _fits=fits,
        _failures=failures,
        _build=lambda places: _in_order(places, groups, fit_group),
        _data_notes=(*table.notes, *([gaps] if groups.unplaced else [])),
    )


def _fit_group(
    formula: str,
    request: Request,
    options: Options,
    groups: Groups,
    executor: Any,
    group: int,
    table: Table,
) -> Fit:
    # A cluster repays its cost only on a group too large to have been gathered.
    runner = Runner(executor if table.held is None else None).still_open()
    if request.lags is not None:
        request = request.ending_with(groups.positions_of(group), options.series_columns)
    scan = replace(learn_recipe(request, table, runner), outlined=groups.table.held is None)
    source = groups.part(group)
    estimator = estimator_for(options, request.formula)
    rows = TrainingSet.of(scan, options.fold_rule)
    fit = fitted(estimator, formula, rows, source, options, None)
    if groups.table.held is not None:
        return fit
    # To keep every group's rows would be to hold the file.
    return Fit(TrainingRows(fit._model, source, replace(scan, table=groups.rows_of(group))))


def _in_order(places: Sequence[int], groups: Groups, fit_group: Any) -> list[Fit]:
    fits = {group: fit_group(group, rows) for group, rows in groups.gathered(np.array(places))}
    return [fits[place] for place in places]


def fit_rolling(
    formula: str,
    data: Any,
    window: int,
    *,
    progress: bool | Progress | None = None,
    **options: Any,
) -> Fits:
    """Fit a formula to each window of `window` steps of `time`, within each `series`.

    Only full windows are fitted, and each is labelled by its last time. Each fit equals a separate
    call of `fit` on the window's rows, and takes the same options. If a step is missing from the
    data, the window has one row fewer. A lag may look back before the window. With no `time`, each
    row is a step.
    """
    whole_number("window", window, 1)
    source, options = with_values(data, options)
    settled = Options.of(**options)
    request = request_for(settled, formula, source, settled.labels())
    estimator_for(settled, request.formula)
    table = request.read(source)
    windows = Windows.of(source, table, int(window), settled.time, settled.series_columns)
    stacks, fits, failures = stack_windows(request, settled, windows), {}, {}
    left = _unstacked(len(windows), (stack.places for stack in stacks))
    fit_window = partial(_fit_window, formula, request, settled, windows)
    with watching(progress) as callback:
        for done, place in enumerate(left):
            if callback is not None:
                callback("Fitting windows", done, len(left))
            try:
                fits[place] = fit_window(place)
            except LeastwiseError as failure:
                failures[place] = str(failure)
    if len(failures) == len(windows):
        raise LeastwiseError(f"no window can be fitted. In the first, {failures[0]}")
    return Fits(
        _formula=formula,
        _keys=windows.keys,
        _stacks=stacks,
        _fits=fits,
        _failures=failures,
        _build=partial(map, fit_window),
        _data_notes=(*table.notes, *windows.notes),
    )


def _fit_window(
    formula: str, request: Request, options: Options, windows: Windows, window: int
) -> Fit:
    request = request.ending_with(windows.positions_of(window), options.series_columns)
    scan = learn_recipe(request, windows.rows_of(window), Runner())
    estimator, rows = (
        estimator_for(options, request.formula),
        TrainingSet.of(scan, options.fold_rule),
    )
    return fitted(estimator, formula, rows, windows.part(window), options, None)


def fit_each(
    responses: Sequence[str],
    formula: str,
    data: Any,
    *,
    executor: Any = None,
    progress: bool | Progress | None = None,
    **options: Any,
) -> Fits:
    """Fit several responses to one right-hand side, such as "~ a + b", in one pass.

    Each fit equals its own separate `fit`, and takes the same options. `.` leaves out all the
    responses. Robust errors, other losses and penalties take their own passes for each response.
    A response whose random terms have no estimable variances gets nulls and a note.
    """
    if not _are_names(responses):
        raise LeastwiseError('responses must be a list of columns or expressions, as ["y1", "y2"].')
    if parse_formula(formula)[0] is not None:
        raise LeastwiseError('give fit_each only the right-hand side, as "~ a + b".')
    source, options = with_values(data, options)
    job = _Responses(list(responses), formula.strip(), source, Options.of(**options))
    with watching(progress) as callback:
        runner, stacks = Runner(executor, callback), list[Stack]()
        alike = [place for place in job.alike if job.table.kinds[job.names[place]] is Kind.NUMBER]
        if len(alike) >= FEWEST_FITS:
            names = [job.names[place] for place in alike]
            stacks = stack_responses(job.request(alike[0]), job.options, job.table, runner, names)
            stacks = [replace(stack, places=np.array(alike)[stack.solved]) for stack in stacks]
        left = _unstacked(len(job.names), (stack.places for stack in stacks))
        found = dict(zip(left, job.outcomes(left, runner, progress), strict=True))
    failures = {place: one for place, one in found.items() if isinstance(one, LeastwiseError)}
    if len(failures) == len(job.names):
        raise failures[0]
    return Fits(
        _formula=job.right,
        _keys=pl.DataFrame({"response": job.names}),
        _stacks=stacks,
        _fits={place: one for place, one in found.items() if place not in failures},
        _failures={place: str(failure) for place, failure in failures.items()},
        _build=lambda places: job.fits(places, Runner(runner.still_open().executor), progress),
        _data_notes=tuple(job.table.notes),
    )


@dataclass(frozen=True)
class _Responses:
    names: Sequence[str]
    right: str
    source: Source
    options: Options

    @cached_property
    def alike(self) -> list[int]:
        """The responses that are columns with no other role, whose requests differ only in name."""
        taken = {
            *inputs_of(parse_formula(self.right)[1]),
            self.options.weights,
            *self.options.labels(),
        }
        free = set(self.source.columns) - {self.source.match(name) for name in taken if name}
        return [place for place, name in enumerate(self.names) if name in free]

    @cached_property
    def table(self) -> Table:
        places = [*self.alike[:1], *_unstacked(len(self.names), [self.alike])]
        requests = [self.request(place) for place in places]
        wanted = {name: kind for one in requests for name, kind in one.wanted.items()}
        wanted |= {self.names[place]: wanted[self.names[self.alike[0]]] for place in self.alike}
        lagged = {name: values for one in requests for name, values in one.lagged.items()}
        return replace(requests[0], wanted=wanted, lagged=lagged).read(self.source)

    def request(self, place: int) -> Request:
        options = self.options
        return request_for(options, self._text(place), self.source, options.labels(), self._unswept)

    def fits(self, places: Sequence[int], runner: Runner, progress: Any) -> Iterator[Fit]:
        for outcome in self.outcomes(places, runner, progress):
            if isinstance(outcome, LeastwiseError):
                raise outcome
            yield outcome

    def outcomes(
        self, places: Sequence[int], runner: Runner, progress: Any
    ) -> Iterator[Fit | LeastwiseError]:
        """Among thousands of responses, a few will have variances that cannot be estimated."""
        options, requests = self.options, {place: self.request(place) for place in places}
        for some, table in in_runs(requests, self.table, runner):
            sets = training_sets(
                [requests[place] for place in some], table, runner, options.fold_rule
            )
            for place, rows in zip(some, sets, strict=True):
                estimator = estimator_for(options, requests[place].formula)
                try:
                    fit = fitted(estimator, self._text(place), rows, self.source, options, progress)
                except NoVariances as failure:
                    yield failure
                    continue
                if table is not self.table:  # to keep every run's rows would be to hold the file
                    offered = replace(rows.whole, table=self.table)
                    fit = Fit(TrainingRows(fit._model, self.source, offered, progress))
                yield fit

    def _text(self, place: int) -> str:
        name = self.names[place]
        return f"{quoted(name) if self.source.match(name) else name} {self.right}"

    @cached_property
    def _unswept(self) -> list[str]:
        columns = [name for name in self.names if self.source.match(name)]
        expressions = (parse_expression(name) for name in self.names if not self.source.match(name))
        return [*columns, *inputs_of(*expressions)]


def _are_names(given: Any) -> bool:
    sized = isinstance(given, Sized) and isinstance(given, Iterable) and not isinstance(given, str)
    return sized and len(given) > 0 and all(isinstance(name, str) for name in given)


def _unstacked(count: int, stacked: Iterable[Any]) -> list[int]:
    left = np.full(count, True)
    for places in stacked:
        left[places] = False
    return list(np.flatnonzero(left).tolist())
