"""The command line's grammar. A flag is a keyword of the library, under the same name."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from types import NoneType
from typing import Any, NoReturn, get_args

from leastwise import __version__
from leastwise.errors import LeastwiseError, did_you_mean
from leastwise.model.options import Options

Flags = Mapping[str, Mapping[str, Any]]


def _number_or_word(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _cell(text: str) -> str | dict[str, str]:
    column, _, cell = text.rpartition("=")
    return {column: cell} if column and cell else text


def _setting(text: str) -> tuple[str, str]:
    column, _, value = text.partition("=")
    if not (column and value):
        raise argparse.ArgumentTypeError(f"write COLUMN=VALUE, not {text!r}")
    return column, value


def _limits(text: str) -> list[object]:
    return [_number_or_word(side) if side.strip() else None for side in text.split(",")]


def _flag(metavar: str, text: str, kind: Any = str) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, "type": kind}


def _repeated(metavar: str, text: str) -> dict[str, Any]:
    return {"metavar": metavar, "help": f"{text}; repeat for more", "action": "append"}


def _switch(text: str, action: Any = "store_true") -> dict[str, Any]:
    return {"help": text, "action": action}


def _options(topic: str) -> Flags:
    """Return the flags of some of a fit's keywords, each read as its annotation says."""
    flags = {}
    for one in (one for one in fields(Options) if one.metadata["topic"] == topic):
        placeholder, text = one.metadata["placeholder"], one.metadata["meaning"].replace('"', "")
        first, *others = [kind for kind in get_args(one.type) or [one.type] if kind is not NoneType]
        if first is bool:
            flags[one.name] = _switch(text, argparse.BooleanOptionalAction)
        elif tuple[str, ...] in others:
            flags[one.name] = _flag(placeholder, text) | {"action": "append"}
        else:
            flags[one.name] = _flag(placeholder, text, _number_or_word if others else first)
    return flags


_ROWS, _ESTIMATOR, _ERRORS = _options("rows"), _options("method"), _options("errors")
_HORIZON = _options("horizon")
_OUTPUT = _flag("FILE", "CSV, TSV, Parquet or xlsx; by default, standard output", Path)
_TARGET = _flag("COLUMN", "the column to predict") | {"required": True}
_COLUMNS: Flags = {
    "ignore": _repeated("COLUMN", "a column to leave out"),
    "factors": _repeated("COLUMN", "a column to take as levels"),
    "numbers": _repeated("COLUMN", "a column to take as a quantity"),
}
_BOUNDS = _flag("LOW,HIGH", "of the target, as 0,100 or 0, or --bounds=-5,5", _limits)
_SEARCH: Flags = {
    "by": _flag("NAME", "bic, aic, adj_r2 or cv; bic by default, or cv on wide tables"),
    "method": _flag("NAME", "auto (the default), exhaustive, forward, backward or stepwise"),
    "keep": _repeated("TERM", "a term that every model has"),
    "time_limit": _flag("SECONDS", "for each search", float),
    "max_size": _flag("N", "the most columns in a model; half the rows by default", int),
}
_SCALE: Flags = {
    "scale": _flag("NAME", "model; or original (the median) or mean, in a column's own units")
}
_COMPARISONS: Flags = {
    "effects": _repeated("COLUMN", "add its adjusted means"),
    "contrasts": _repeated("COLUMN", "add the differences of its adjusted means"),
    "slopes": _repeated("COLUMN", "add the prediction's average slope along it"),
    "within": _repeated("COLUMN", "give those for each level of this column"),
    "over": _flag("NAME", "average effects over a grid, or over the training rows"),
    "versus": _flag("LEVEL", "contrast each level with this one; all pairs by default"),
    "adjust": _flag("NAME", "of contrasts: tukey or dunnett (the defaults), holm or none"),
    **_SCALE,
}
_FOLDS: Flags = {
    "folds": _flag("N|loo|COLUMN", "held-out folds; 10 by default", _number_or_word),
    "repeats": _flag("N", "how many times to shuffle the folds", int),
    **_SCALE,
}
_READING: Flags = {
    "separator": _flag("SIGN", "the sign between cells, or 'tab'"),
    "decimal": _flag("SIGN", "the decimal mark"),
    "thousands": _flag("SIGN", "the mark between thousands"),
    "encoding": _flag("NAME", "such as cp1251"),
    "sheet": _flag("NAME|N", "a workbook's sheet, by name or by number from 1"),
    "missing": _repeated("[COLUMN=]CELL", "a cell that means a missing value") | {"type": _cell},
    "header": _flag("LINE", "where the column names are, from 1", int),
    "first_row": _flag("LINE", "where the data start", int),
    "last_row": _flag("LINE", "where they end", int),
    "names": _flag("A,B,...", "column names for a file with none", lambda text: text.split(",")),
    "dates": _flag("ORDER", "day-first or month-first"),
    "total": _flag("drop|keep", "rows that sum up others"),
    "codes": _repeated("COLUMN", "read it as it is stored, with no labels or dates"),
}
_RESULT: Flags = {
    "as_json": _switch("print JSON, at full precision"),
    "scheduler": _flag("ADDRESS", "a Dask scheduler, whose workers then read the rows"),
}
_FILES: Flags = {
    "save": _flag("MODEL", "write the model to this JSON file", Path),
    "report": _flag("FILE", "write a report to this HTML file", Path),
}

# For each command: what it does, its first argument, its own flags, and families of flags that
# it hands on as keywords.
_COMMANDS: dict[str, tuple[str, str | None, Flags, Mapping[str, Flags]]] = {
    "fit": (
        "Fit a formula and print its table.",
        "formula",
        {
            "level": _flag("X", "add the coefficients' intervals at this coverage", float),
            "anova": _switch("add the analysis of variance"),
            "anova_type": _flag("N", "1, 2 (the default) or 3", int),
            "check": _switch("check the assumptions"),
            "assumptions": _switch("add the tests that are asked for by name"),
            "lack_of_fit": _switch("test the form against the scatter among replicates"),
            "boxcox": _switch("add the likeliest power of the response"),
            "estimate": _repeated("TEXT", "add a function of the coefficients, such as 'a / b'"),
            "bootstrap": _flag("DRAWS", "add percentile intervals from so many draws", int),
            "random_effects": _switch("add each group's effects, for a mixed model"),
            "by": _repeated("COLUMN", "fit each value of this column apart, in one long table"),
            "window": _flag("N", "fit each rolling window of N steps, in one long table", int),
            "output": _flag("FILE", "write that long table as CSV, TSV, Parquet or xlsx", Path),
            **_FILES,
            **_RESULT,
        },
        {"fitting": {**_ERRORS, **_ESTIMATOR, **_ROWS, **_HORIZON}, "comparing": _COMPARISONS},
    ),
    "predict": (
        "Add a saved model's predictions to each row, or forecast.",
        "model",
        {
            "steps": _flag("N", "with no FILE: forecast the next N steps of each series", int),
            "output": _OUTPUT,
        },
        {
            "predicting": {
                "interval": _flag("NAME", "confidence or prediction"),
                "level": _flag("X", "the interval's coverage; 0.95 by default", float),
                "unseen": _flag("NAME", "for a new level: refuse (the default), null or average"),
                "explain": _switch("add the baseline and each term's part, which sum to it"),
                **_SCALE,
            }
        },
    ),
    "invert": (
        "Read a variable off a saved curve, for each measured response.",
        "model",
        {"output": _OUTPUT},
        {
            "inverting": {
                "variable": _flag("COLUMN", "the number to find, if the model has several"),
                "at": _repeated("COLUMN=VALUE", "another predictor, or the weight, for all rows")
                | {"type": _setting},
                "replicates": _flag("N", "of how many readings each response is the mean", int),
                "level": _flag("X", "the interval's coverage; 0.95 by default", float),
            }
        },
    ),
    "export": (
        "Write a saved model as Python, SQL or a workbook.",
        "model",
        {"output": _flag("FILE", "it ends in .py, .sql or .xlsx", Path) | {"required": True}},
        {
            "exporting": {
                "dialect": _flag("NAME", "of SQL: postgres (the default), duckdb or sqlite"),
                "table": _flag("NAME", "the table that the SQL reads; data by default"),
                "unseen": _flag("NAME", "for a new level: null (the default) or average"),
                **_SCALE,
            }
        },
    ),
    "cv": (
        "Score a way of fitting on held-out rows.",
        "formula",
        _RESULT,
        {"validating": _FOLDS, "fitting": {**_ESTIMATOR, **_ROWS, **_HORIZON}},
    ),
    "select": (
        "Choose among a formula's terms, and score the choice honestly.",
        "formula",
        {
            "validation": _flag("FILE", "other rows, whose error chooses the size"),
            "no_assess": _switch("do not find the error of choosing this way"),
            **_FILES,
            **_RESULT,
        },
        {"choosing": {**_SEARCH, **_ROWS}, "assessing": _FOLDS},
    ),
    "learn": (
        "Find a model of a column: its scale, its curves and its pairs.",
        None,
        {"no_assess": _switch("do not find the error to expect"), **_FILES, **_RESULT},
        {
            "learning": {
                "target": _TARGET,
                **_COLUMNS,
                "increasing": _repeated("COLUMN", "as it rises, no prediction may fall"),
                "decreasing": _repeated("COLUMN", "as it rises, no prediction may rise"),
                "bounds": _BOUNDS,
                "pairs": _switch("look for pairs; on by default", argparse.BooleanOptionalAction),
                "surface": _switch("look for one; on by default", argparse.BooleanOptionalAction),
                "time_limit": _SEARCH["time_limit"],
                **{key: flag for key, flag in _ROWS.items() if key != "tuning_folds"},
                **_HORIZON,
            },
            "assessing": {"folds": _FOLDS["folds"]},
        },
    ),
    "report": (
        "Write a report on what predicts a column. It needs no formula.",
        None,
        {},
        {
            "reporting": {
                "target": _TARGET,
                "output": _flag("FILE", "report.html by default", Path),
                **_COLUMNS,
                "bounds": _BOUNDS,
                "save": _FILES["save"],
                **{name: _ROWS[name] for name in ("groups", "time", "series", "seed")},
                **_HORIZON,
            }
        },
    ),
}
_FIRST_ARGUMENTS = {"formula": 'such as "y ~ x + x^2 + g"', "model": "a file from --save"}
FLAGS = {
    key: f"--{key.removeprefix('as_').replace('_', '-')}"
    for _, _, own, families in _COMMANDS.values()
    for flags in (own, _READING, *families.values())
    for key in flags
} | {"factors": "--factor", "numbers": "--number"}
"""The flag of each keyword."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.endswith("expected one argument"):
            message += ". Join a value that starts with a minus to its flag by ="
        raise LeastwiseError(f"{message}. See {self.prog} --help.")


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """Return the command, and the keywords for its function: only those that were given."""
    name = _command_name(arguments[:1] or ["--help"])
    summary, first, own, families = _COMMANDS[name]
    reads_files = name != "export"
    families = {**families, "reading": _READING} if reads_files else families
    usage = ["%(prog)s", first and first.upper(), "FILE..." if reads_files else "", "[options]"]
    parser = _Parser(
        f"leastwise {name}",
        " ".join(filter(None, usage)),
        summary,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    if first is not None:
        parser.add_argument(first, metavar=first.upper(), help=_FIRST_ARGUMENTS[first])
    about_files = "a table in any usual format, or a folder of them; - is standard input"
    how_many = "*" if "steps" in own else "+"
    if reads_files:
        parser.add_argument("files", metavar="FILE", nargs=how_many, help=about_files)
    spellings = []
    for title, flags in {"": own, **families}.items():
        group = parser.add_argument_group(title) if title else parser
        for key, settings in flags.items():
            spellings.append(FLAGS[key])
            group.add_argument(spellings[-1], dest=key, **settings)
    parsed, unknown = parser.parse_known_intermixed_args(arguments[1:])
    if unknown:
        hint = did_you_mean(unknown[0], spellings) or f" See {parser.prog} --help."
        raise LeastwiseError(f"{parser.prog} has no option {unknown[0]!r}.{hint}")
    given = vars(parsed)
    for title, flags in families.items():
        given[title] = {key: given.pop(key) for key in flags if key in given}
    return name, given


def _command_name(arguments: Sequence[str]) -> str:
    listing = "\n".join(f"  {name:9}{summary}" for name, (summary, *_) in _COMMANDS.items())
    parser = _Parser(
        "leastwise",
        "%(prog)s COMMAND ... [--help]",
        f"Linear regression that is right, fast and honest.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", metavar="COMMAND", choices=_COMMANDS, help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"leastwise {__version__}")
    return str(parser.parse_args(arguments).command)
