"""A model's whole prediction for one row, as named steps."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.caching import cached_property
from leastwise.design.lags import lags_in
from leastwise.design.response import Transform, way_back
from leastwise.errors import LeastwiseError
from leastwise.export.checks import checks
from leastwise.export.expressions import (
    LARGEST,
    Bumps,
    Cell,
    Literal,
    Stage,
    Step,
    Sum,
    Table,
    call,
    cases,
    steps_of,
    subexpressions,
)
from leastwise.export.groups import unknown_variance
from leastwise.export.inputs import Inputs
from leastwise.export.rescaling import WayBack
from leastwise.export.series import carried
from leastwise.export.terms import TermWriter
from leastwise.export.variables import Variables
from leastwise.formula.functions import INTERACTION
from leastwise.formula.syntax import Call, Constant, names_in, spelled, walk
from leastwise.inference.terms.additive import AdditiveForm, LevelSide, Side
from leastwise.model.estimate import Estimate, LearnSmearing
from leastwise.model.outlook import LastResiduals
from leastwise.model.predictor import Predictor
from leastwise.tables.source import Kind

_LONGEST_NAME = 28  # with a number after it, it still fits a sheet's name


@dataclass(frozen=True)
class Program:
    result: Step
    unchecked: Step
    """The result for a row that passes the checks."""
    total: Step
    """The sum of the terms, on the model's scale."""
    writer: TermWriter

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        predictor: Predictor,
        form: AdditiveForm,
        scale: str,
        learn_smearing: LearnSmearing,
    ) -> "Program":
        formula, outlook = predictor.recipe.formula, estimate.outlook
        if lags := lags_in([*formula.variables, *formula.offsets]):
            raise LeastwiseError(
                f"{lags[-1].name} needs earlier rows, and an exported model sees one at a time. "
                "Add the lag to the data as a column, and fit again."
            )
        way_back(formula.response, scale)  # which refuses a scale that has no way back
        estimate.description.refuse_other_estimand(scale)
        smearing = estimate.smearing_on(scale, learn_smearing)
        writer = TermWriter(Variables(predictor.recipe, _inputs(estimate, form)))
        baseline = Step("baseline", Literal(form.baseline), Stage.TERM)
        terms, variance_factor = [baseline, *map(writer.step, form.terms)], None
        if isinstance(outlook, LastResiduals):
            last_residual, variance_factor = carried(outlook, writer)
            terms.append(last_residual)
        comment = f"The sum of the terms predicts {spelled(formula.response)}."
        result = total = Step("total", Sum(terms), Stage.RESULT, comment)
        if scale != "model" and (transform := Transform.of(formula.response)) is not None:
            bounds = estimate.description.bounds
            back = WayBack(transform, smearing, bounds.predictions if bounds else None)
            if (random := estimate.effects_to_average(scale)) is not None:
                result = back.over_groups(total, unknown_variance(random, writer))
            elif variance_factor is not None and smearing is not None and not transform.is_linear:
                result = back.with_variance_factor(total, variance_factor)
            else:
                result = back(total)
        usable = call("abs", result) < LARGEST
        if faults := list(checks(predictor, writer)):
            comment = "A row that fails any check gets no prediction."
            failed = Step("checks failed", Sum(faults), Stage.RESULT, comment)
            usable = call("and", call("==", failed, 0.0), usable)
        return cls(Step("prediction", cases((usable, result)), Stage.RESULT), result, total, writer)

    @cached_property
    def steps(self) -> list[Step]:
        """The result comes last."""
        return steps_of(self.result)

    @cached_property
    def names(self) -> dict[Step, str]:
        """A name for each step, which any language takes."""
        order = [self.result, *self.steps[:-1]]
        return dict(zip(order, identifiers(list(map(self.title, order))), strict=True))

    def title(self, step: Step) -> str:
        """A term that is named after a column is told from that column."""
        clashes = step.stage is Stage.TERM and step.title in self.inputs.kinds
        return f"{step.title} term" if clashes else step.title

    @cached_property
    def cells(self) -> list[Cell]:
        """In the order of the model's columns."""
        used = {
            one
            for step in self.steps
            for one in subexpressions(step.value)
            if isinstance(one, Cell)
        }
        places = {name: place for place, name in enumerate(self.inputs.kinds)}
        return sorted(used, key=lambda cell: places[cell.column])

    @cached_property
    def tables(self) -> list[Table | Bumps]:
        parts = (one for step in self.steps for one in subexpressions(step.value))
        return list(dict.fromkeys(one for one in parts if isinstance(one, Table | Bumps)))

    @property
    def inputs(self) -> Inputs:
        return self.writer.variables.inputs


def digits_kept(estimate: Estimate) -> float:
    """Terms that cancel lose digits in a program's float64, if `predict` has twice as many."""
    coefficients = estimate.coefficients
    if not coefficients.precise:
        return math.inf
    terms = float(np.abs(coefficients.estimates) @ coefficients.sizes[:-1])
    return -math.log10(math.ulp(1.0) * max(terms / float(coefficients.sizes[-1] or 1.0), 1.0))


def refusal_of_zones(program: Program, language: str) -> LeastwiseError:
    """Return the failure for a language that lacks an operation. Only those on zones can be."""
    zones = {one.column: program.inputs.conventions(one.column).local_zone for one in program.cells}
    name, zone = next((name, zone) for name, zone in zones.items() if zone)
    return LeastwiseError(
        f"{name!r} is in the time zone {zone}, and {language} knows no zones. Export to Python, "
        "PostgreSQL or DuckDB, or fit again on times without a zone."
    )


def identifiers(titles: Sequence[str]) -> list[str]:
    """Return distinct names of small letters, digits and single underscores within them."""
    names, taken, uses = [], set[str](), Counter[str]()
    for title in titles:
        letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
        stem = "_".join(re.findall(r"[a-z0-9]+", letters))
        name = stem = (stem if stem[:1].isalpha() else f"x{stem}")[:_LONGEST_NAME].rstrip("_")
        while name in taken:
            uses[stem] += 1
            name = f"{stem}_{uses[stem] + 1}"
        names.append(name)
        taken.add(name)
    return names


def _inputs(estimate: Estimate, form: AdditiveForm) -> Inputs:
    recipe, outlook = form.recipe, estimate.outlook
    kinds, needed = dict(recipe.kinds), set(recipe.formula.predictors)
    if isinstance(outlook, LastResiduals):
        kinds = (
            outlook.timeline.kinds
            | dict.fromkeys(filter(None, [outlook.weights]), Kind.NUMBER)
            | kinds
        )
    sides: dict[str, list[Side]] = {}
    for term in form.terms:
        for product in term.surface.coordinates if term.surface else term.products:
            for side in product.sides:
                for name in names_in(side.node):
                    sides.setdefault(name, []).append(side)
    return Inputs(kinds, recipe.conventions, lambda name: _texts(sides.get(name, ())), needed)


def _texts(sides: Sequence[Side]) -> set[str]:
    """Return the labels of some sides, and the texts that their expressions compare with."""
    texts = {str(n.value) for side in sides for n in walk(side.node) if isinstance(n, Constant)}
    for side in (one for one in sides if isinstance(one, LevelSide)):
        joined = isinstance(side.node, Call) and side.node.function == INTERACTION
        texts.update(":".join(side.labels).split(":") if joined else side.labels)
    return texts
