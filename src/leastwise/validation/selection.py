"""Choosing a model's terms, and finding the error of choosing that way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.design.layout import lay_out
from leastwise.errors import LeastwiseError, counted, is_number, one_of
from leastwise.estimators.least_squares import first_precision, refuse_underflow, solved
from leastwise.estimators.model import Curve, Model
from leastwise.estimators.options import Options
from leastwise.estimators.training_rows import unchanged
from leastwise.formula.terms import margins
from leastwise.inference.hypotheses import find_term
from leastwise.inference.results import frame, ratio
from leastwise.inference.summary import aic, bic, log_likelihood
from leastwise.moments.sums import at_needed_precision
from leastwise.passes.folds import FoldMaker
from leastwise.passes.scan import Scan
from leastwise.passes.training import Sample, whole_sample
from leastwise.solvers.least_squares import Solution, least_squares
from leastwise.solvers.subsets import METHODS, Subset
from leastwise.tables.source import Source
from leastwise.validation.choosing import CRITERIA, Choice, Rule
from leastwise.validation.cross_validation import Plan
from leastwise.validation.scoring import scan_of

# Models this near the winner, in units of AIC, are not told apart by the data.
_NEAR_TIE = 2.0
_SMALL_TABLE, _SMALL_TABLE_REPEATS = 1000, 20


@dataclass(frozen=True)
class Brief:
    """The keywords of a selection, checked once."""

    by: str
    method: str
    keep: Sequence[str]
    validation: Source | None
    tuning_folds: int | str | None
    time_limit: float | None

    def __post_init__(self) -> None:
        one_of("by", self.by, CRITERIA)
        one_of("method", self.method, METHODS)
        if not isinstance(self.keep, list | tuple | set) or not all(
            isinstance(k, str) for k in self.keep
        ):
            raise LeastwiseError(f'keep must list terms, as keep=["x"], not {self.keep!r}.')
        if self.time_limit is not None and not (is_number(self.time_limit) and self.time_limit > 0):
            raise LeastwiseError(
                f"time_limit must be a positive number of seconds, not {self.time_limit!r}."
            )
        if self.validation is not None and self.by in ("aic", "adj_r2"):
            raise LeastwiseError(
                f"validation chooses the size in place of by={self.by!r}; drop one."
            )
        if self.tuning_folds is not None and (self.by != "cv" or self.validation is not None):
            raise LeastwiseError("tuning_folds only applies with by='cv' and no validation part.")

    @property
    def judge(self) -> str:
        names = {"aic": "AIC", "bic": "BIC", "adj_r2": "adjusted R²", "cv": "cross-validation"}
        return names[self.by] if self.validation is None else "the validation part"


@dataclass(frozen=True)
class Selected:
    brief: Brief
    rule: Rule
    sample: Sample
    choice: Choice
    model: Model

    @property
    def labels(self) -> list[str]:
        return [term.label for term in self.rule.recipe.layout.terms]

    def revisited(self) -> "Selected":
        scan = unchanged(self.sample.total, self.sample.scan)
        return replace(self, sample=replace(self.sample, scan=scan))

    def candidates(self) -> pl.DataFrame:
        table = self._table(self.choice.search.best)
        if (curve := self.choice.curve) is None:
            return table
        return table.hstack(frame({"validation_mse": curve.mse, "std_error": curve.std_error}))

    def ties(self) -> pl.DataFrame:
        search, curve, winner = self.choice.search, self.choice.curve, self.choice.winner
        if curve is not None:
            best = search.best.index(winner)
            margin = np.nan_to_num(curve.std_error[best], nan=0.02 * curve.mse[best])
            return (
                self.candidates()
                .filter(curve.mse <= curve.mse[best] + margin)
                .sort("validation_mse")
            )
        criterion = self.rule.criterion(self.sample.scan.gram(self.sample.total))
        scores = {one: criterion(one.rss, one.size) for one in (*search.best, *search.others)}
        near = [one for one in scores if scores[one] <= scores[winner] + _NEAR_TIE]
        return self._table(sorted(near, key=lambda one: (one != winner, scores[one])))

    def curve(self) -> pl.DataFrame:
        curve: Curve | None = self.choice.curve
        if curve is None:
            scan, options = self.sample.scan, self.model.options
            inner = FoldMaker(scan.table, scan.runner, options.grouping).tuning(None, options.seed)

            def attempt(precision: int) -> Curve:
                sample = whole_sample(scan, precision, inner)[0]
                return self.rule.curve(sample, self.choice.search)

            curve = at_needed_precision(attempt, self.sample.precision)
        best = self.choice.search.best
        return frame(
            {
                "size": [subset.size for subset in best],
                "training_mse": np.array([subset.rss for subset in best])
                / self.sample.total.weight,
                "validation_mse": curve.mse,
                "std_error": curve.std_error,
            }
        )

    def plans(
        self, scan: Scan, folds: int | str | None, repeats: int | None, seed: int | None, scale: str
    ) -> tuple[Plan, Plan]:
        """Plan to validate the whole choice, and the winner alone, on the same folds."""
        if repeats is None:
            small = self.sample.total.n <= _SMALL_TABLE and not isinstance(folds, str)
            repeats = _SMALL_TABLE_REPEATS if small else 1
        options = self.model.options
        fold_maker = FoldMaker(scan.table, scan.runner, options.grouping)
        if folds is None:
            folds = max(2, min(fold_maker.usual_count(), self.sample.total.n))
        outers = fold_maker.repeated(folds, repeats, options.seed if seed is None else seed)
        procedure = partial(_choose_and_fit, self.rule)
        honest = Plan(scan, procedure, outers, self.sample.inner, options, scale)
        fixed = partial(_fit_terms, self.rule, self.choice.winner.terms)
        return honest, replace(honest, procedure=fixed, inner=None)

    def _table(self, subsets: Sequence[Subset]) -> pl.DataFrame:
        gram, labels = self.sample.scan.gram(self.sample.total), self.labels
        n, total = gram.n, gram.centred()[-1, -1]
        rss = np.array([subset.rss if subset.rss > 1e-25 * total else 0.0 for subset in subsets])
        ranks = np.array([subset.size for subset in subsets]) + gram.intercept
        likelihoods = [
            log_likelihood(value, n, gram.log_weights) if value else np.nan for value in rss
        ]
        terms = [[labels[term] for term in subset.terms] for subset in subsets]
        return frame(
            {
                "size": ranks - gram.intercept,
                "terms": pl.Series(terms, dtype=pl.List(pl.String)),
                "rss": rss,
                "aic": np.array(list(map(aic, likelihoods, ranks))),
                "bic": np.array(
                    [bic(v, rank, n) for v, rank in zip(likelihoods, ranks, strict=True)]
                ),
                "r_squared": 1 - ratio(rss, total),
                "adj_r_squared": 1 - ratio(rss * (n - gram.intercept), total * (n - ranks)),
                "formula": [str(self.rule.recipe.formula.only(one.terms)) for one in subsets],
            }
        )


def select(scan: Scan, options: Options, brief: Brief) -> Selected:
    """Every candidate uses the rows that are complete in all the terms."""
    recipe = scan.recipe
    recipe = replace(recipe, layout=lay_out(recipe.formula, recipe.states, standalone=True))
    scan = replace(scan, recipe=recipe)
    needs = tuple(margins(recipe.formula.terms))
    kept = {index for name in brief.keep if (index := find_term(recipe, name)) is not None}
    keep = frozenset(kept.union(*(needs[index] for index in kept)))
    by = brief.by if brief.validation is None else "cv"
    rule = Rule(recipe, needs, keep, by, brief.method, brief.time_limit)
    fold_maker = FoldMaker(scan.table, scan.runner, options.grouping)
    folded = by == "cv" and brief.validation is None
    inner = fold_maker.tuning(brief.tuning_folds, options.seed) if folded else None
    watch = scan.runner.progress
    progress = None if watch is None else lambda done: watch("Searching", done, 1.0)

    def attempt(precision: int) -> Selected:
        sample, counts = whole_sample(scan, precision, inner)
        refuse_underflow(scan, sample.total)
        if len(recipe.names) < sample.total.n:
            least_squares(scan.gram(sample.total))  # settles the precision for all its subsets
        judged = _with_validation(rule, brief.validation, options, precision)
        choice = judged.choose(sample, progress, rivals=True)
        chosen, moments = recipe.restricted(choice.winner.terms, sample.total)
        model = solved(str(chosen.formula), replace(scan, recipe=chosen), options, moments, counts)
        caveat = (
            f"These terms were chosen by {brief.judge} from {counted(len(needs), 'term')}, "
            "so ordinary errors and p-values would be wrong, and the fit to these rows flatters "
            "the model."
        )
        model = replace(model, spread=None, selected=True, notes=(*model.notes, caveat))
        return Selected(brief, judged, sample, choice, model)

    return at_needed_precision(attempt, first_precision(scan))


def _with_validation(rule: Rule, source: Source | None, options: Options, precision: int) -> Rule:
    if source is None:
        return rule
    summed = scan_of(source, rule.recipe, options.weights).moments(precision)
    if summed is None or not summed[0].n:
        raise LeastwiseError("the validation part has no row with a value for every term.")
    return replace(rule, validation=summed[0])


def _choose_and_fit(rule: Rule, sample: Sample) -> tuple[Solution, Sequence[int]]:
    return _fit_terms(rule, rule.choose(sample).winner.terms, sample)


def _fit_terms(rule: Rule, terms: Sequence[int], sample: Sample) -> tuple[Solution, Sequence[int]]:
    return rule.solution(sample.scan.gram(sample.total), terms), terms
