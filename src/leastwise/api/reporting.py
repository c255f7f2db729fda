"""Gathering what the report on a fit or a selection needs."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from leastwise.api.outputs import output_path
from leastwise.display.evidence import Evidence
from leastwise.display.study import Study, python_call, stated_options
from leastwise.errors import LeastwiseError
from leastwise.inference.checks import check
from leastwise.tables.source import Source
from leastwise.validation.outlook import Outlook, folds_for, outlook_of, own_scale

if TYPE_CHECKING:
    from leastwise.api.selection import Assessment, Selection

T = TypeVar("T")


def attempt(work: Callable[[], T]) -> T | LeastwiseError:
    """Return a refusal in place of raising it, for the report to give as a reason."""
    try:
        return work()
    except LeastwiseError as failure:
        return failure


def report_fit(evidence: Evidence, path: str | PathLike[str], command: str | None) -> Path:
    model, scan, output = evidence.model, evidence.scan, output_path(path, evidence.source)
    call = python_call("fit", [repr(model.text), "data"], stated_options(model.options))
    outlook: Outlook | LeastwiseError
    if model.selected:
        call = "selection.best"
        outlook = LeastwiseError(
            "these rows chose the terms, so only repeating the choice can tell it. "
            "Use the selection's own report."
        )
    else:
        outlook = attempt(lambda: outlook_of(model, scan))
    shrunk = None if model.options.penalty is None else model
    command = command or _script(call, evidence.source, path)
    findings = attempt(lambda: check(model, scan))
    return written(Study(evidence, outlook, findings, command, shrunk=shrunk), output)


def report_selection(
    choice: "Selection", path: str | PathLike[str], given: "Assessment | None", command: str | None
) -> Path:
    selected, evidence = choice._selected, choice.best._evidence()
    model, scan, brief = selected.model, evidence.scan, selected.brief
    output = output_path(path, choice._source, brief.validation)
    honest = given or attempt(lambda: choice.assess(folds_for(model, scan), scale=own_scale(model)))
    keywords = vars(brief) | {"keep": list(brief.keep), "validation": None}
    call = python_call(
        "select",
        [repr(choice.formula), "data", *["validation=validation"] * (brief.validation is not None)],
        keywords | stated_options(model.options),
    )
    study = Study(
        evidence,
        honest if isinstance(honest, LeastwiseError) else honest._outlook,
        attempt(lambda: check(model, scan)),
        command or _script(call, choice._source, path),
        selected,
        None if isinstance(honest, LeastwiseError) else honest.frequencies,
    )
    return written(study, output)


def written(study: Study, output: Path) -> Path:
    from leastwise.display import report

    report.write(study, output)
    return output


def _script(call: str, source: Source | None, path: str | PathLike[str]) -> str:
    origin = f"  # data: {source.name!r}" if source is not None and source.paths else ""
    return f"{call}.report({Path(path).name!r}){origin}"
