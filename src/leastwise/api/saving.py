"""The saved form of a model: versioned JSON with no rows and no code. See docs/saved-models.md."""

import hashlib
import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from leastwise.design.layout import lay_out
from leastwise.design.levels import Levels
from leastwise.design.polynomials import Polynomials
from leastwise.design.recipe import Recipe
from leastwise.design.rows import RowFilter
from leastwise.design.splines import Spline
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Covariance, Curve, Model
from leastwise.estimators.options import Options
from leastwise.formula import functions
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Node, spelled
from leastwise.formula.terms import Formula
from leastwise.inference.training_range import Range, TrainingRange
from leastwise.moments.double_double import DoubleDouble
from leastwise.moments.sums import Moments
from leastwise.passes.scan import RowCounts
from leastwise.solvers.least_squares import Solution
from leastwise.tables.source import Conventions, Kind
from leastwise.tables.writing import atomic

FORMAT, VERSION = "leastwise-model", 1
_STATES = {"levels": Levels, "polynomials": Polynomials, "spline": Spline}


def save(model: Model, region: TrainingRange, path: Path) -> None:
    text = to_json(model, region)
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="ascii")


def load(path: str | PathLike[str]) -> tuple[Model, TrainingRange]:
    try:
        with Path(path).expanduser().open("rb") as file:
            # A large data file given by mistake is refused without being read.
            start = file.read(4096)
            content = start + file.read() if b"{" in start[:64] else b""
    except (OSError, TypeError, ValueError) as failure:
        reason = getattr(failure, "strerror", None) or failure
        raise LeastwiseError(f"cannot read the model {path}: {reason}.") from None
    return from_json(content, str(path))


def to_json(model: Model, region: TrainingRange) -> str:
    recipe, formula = model.recipe, model.recipe.formula
    body = {
        "formula": model.text,
        "response": spelled(formula.response),
        "intercept": formula.intercept,
        "terms": [[spelled(variable) for variable in term] for term in formula.terms],
        "offsets": [spelled(offset) for offset in formula.offsets],
        "kinds": dict(recipe.kinds),
        "float32": sorted(recipe.single),
        "states": {
            spelled(node): {type(state).__name__.lower(): asdict(state)}
            for node, state in recipe.states.items()
        },
        "conventions": {name: asdict(one) for name, one in recipe.conventions.items()},
        "shift": _plain(recipe.shift),
        "required": model.row_filter.required,
        "options": {
            key: value for key, value in asdict(model.options).items() if value is not None
        },
        "selected": model.selected,
        "details": dict(model.details),
        "notes": model.notes,
        "tally": {"incomplete": model.counts.incomplete, "weightless": model.counts.weightless},
        "extent": asdict(region),
        "solution": _fields(model.solution),
        "spread": model.spread and _fields(model.spread),
        "curve": model.curve and _fields(model.curve),
        "moments": _fields(model.moments),
    }
    document = {"format": FORMAT, "version": VERSION, "checksum": _checksum(body), "model": body}
    return json.dumps(document, allow_nan=False) + "\n"


def from_json(content: str | bytes, name: str) -> tuple[Model, TrainingRange]:
    foreign = LeastwiseError(
        f"{name} is not a saved Leastwise model. Make one with --save or Fit.save."
    )
    damaged = LeastwiseError(
        f"{name} is damaged, cut short or edited. Restore it, or fit and save again."
    )
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise (damaged if FORMAT in str(content[:200]) else foreign) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise LeastwiseError(
            f"{name} is in format version {version}, from a newer Leastwise; this one reads up to "
            f"version {VERSION}. Upgrade Leastwise."
        )
    try:
        if version != VERSION or document["checksum"] != _checksum(document["model"]):
            raise damaged
        return _model(document["model"])
    except (LeastwiseError, LookupError, TypeError, ValueError, AttributeError):
        raise damaged from None


def _model(body: dict[str, Any]) -> tuple[Model, TrainingRange]:
    formula = Formula(
        _expression(body["response"]),
        tuple(tuple(map(_expression, term)) for term in body["terms"]),
        body["intercept"],
        tuple(map(_expression, body["offsets"])),
    )
    states = {
        _expression(text): _STATES[kind](
            **{k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        )
        for text, state in body["states"].items()
        for kind, fields in state.items()
    }
    kinds = {name: Kind(kind) for name, kind in body["kinds"].items()}
    conventions = {
        name: Conventions(**{k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()})
        for name, fields in body.get("conventions", {}).items()
    }
    layout = lay_out(formula, states)
    recipe = Recipe(
        formula,
        kinds,
        states,
        frozenset(body["float32"]),
        layout,
        _restored(body["shift"]),
        conventions,
    )
    options = Options(**body["options"])
    solution = Solution(**_restored(body["solution"]))
    moments = Moments(**_restored(body["moments"]))
    sizes = (len(solution.residual), len(recipe.shift), len(moments.squares()))
    if sizes != (len(layout.names) + 1, layout.response, layout.coding.raw_width):
        raise ValueError("the arrays do not fit the formula")
    model = Model(
        body["formula"],
        recipe,
        RowFilter(tuple(body["required"]), options.weights),
        options,
        moments,
        RowCounts(**body["tally"]),
        solution,
        body["spread"] and Covariance(*_restored(body["spread"]).values()),
        tuple(body["notes"]),
        body["selected"],
        body["details"],
        body["curve"] and Curve(**_restored(body["curve"])),
    )
    ranges = {name: Range(**fields) for name, fields in body["extent"]["ranges"].items()}
    return model, TrainingRange(**body["extent"] | {"ranges": ranges})


def _expression(text: str) -> Node:
    node = parse_expression(text)
    functions.check(text, node, whole_term=True)
    return node


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _fields(record: Any) -> dict[str, Any]:
    return {name: _plain(getattr(record, name)) for name in record.__dataclass_fields__}


def _plain(value: Any) -> Any:
    if isinstance(value, DoubleDouble):
        return _plain(value.high) | {"low": value.low.ravel().tolist()}
    if isinstance(value, np.ndarray):
        return {
            "shape": value.shape,
            "flags" if value.dtype == bool else "values": value.ravel().tolist(),
        }
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return [_restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "shape" not in value:
        return {name: _restored(item) for name, item in value.items()}
    if "flags" in value:
        return np.array(value["flags"], np.bool_).reshape(value["shape"])
    parts = [
        np.array(value[key], np.float64).reshape(value["shape"])
        for key in ("values", "low")
        if key in value
    ]
    return DoubleDouble(*parts) if "low" in value else parts[0]
