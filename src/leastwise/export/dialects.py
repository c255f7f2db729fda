"""How each database spells the operations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from leastwise.tables.cells.dates import ISO_MOMENT

_NUMERAL = r"'^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$'"
_ANY_MOMENT = rf"'^\s*{ISO_MOMENT}\s*$'".replace("{4}", "{{4}}")
_ZONED, _SHIFTED = r"':\d\d(\.\d+)?[Z+-]'", r"':\d\d(\.\d+)?[+-][0:]*[1-9]'"

# Outside a function's domain, a database may stop the whole query.
_COMMON = {
    **{name: name + "({0})" for name in ("abs", "sin", "cos", "tanh", "floor", "lower", "length")},
    "not": "(NOT {a})",
    "is_null": "({a} IS NULL)",
    "coalesce": "coalesce({all})",
    "among": "({a} IN ({rest}))",
    "at_least": "CASE WHEN {a} < {b} THEN {1} ELSE {0} END",
    "at_most": "CASE WHEN {a} > {b} THEN {1} ELSE {0} END",
    "clipped": "CASE WHEN {a} < {b} THEN {1} WHEN {a} > {c} THEN {2} ELSE {0} END",
    "plainly": "coalesce(lower(trim(CAST({0} AS text))), '')",
    "divide": "({a} / nullif({1}, 0))",
    "exp": "CASE WHEN {a} < -700 THEN 0 WHEN {a} < 709 THEN exp({0}) END",
    "log": "CASE WHEN {a} > 0 THEN ln({0}) END",
    "sqrt": "CASE WHEN {a} >= 0 THEN sqrt({0}) END",
    "whole_power": "power({all})",
    "power": "CASE WHEN {a} > 0 OR ({a} = 0 AND {b} >= 0) "
    "OR ({a} < 0 AND {b} = floor({1})) THEN power({all}) END",
    "joined": "({a} || {b})",
    "replaced": "replace({all})",
    "substring": "substr({all})",
}


def _with_calendar(double: str, matches: str, cast: str) -> dict[str, str]:
    """PostgreSQL and DuckDB differ in little but these words."""
    text, date = "CAST({0} AS text)", "DATE '1970-01-01' + CAST({0} AS integer)"

    def in_days(time: str) -> str:
        return f"(CAST(extract(epoch FROM {time}) AS {double}) / 86400)"

    def moment(zone: str, with_offset: str) -> str:
        return in_days(
            f"CASE WHEN NOT {matches.format(text, _ANY_MOMENT)} THEN NULL {with_offset} "
            f"ELSE {cast}({text} AS timestamp) AT TIME ZONE {zone} END"
        )

    zoned = f"WHEN {matches.format(text, _ZONED)} THEN {cast}({text} AS timestamptz)"
    span = matches.format(text, r"'^\s*-?\d+(:\d\d| day)'")
    parts = {"year": "year", "month": "month", "day": "day", "yearday": "doy"}
    return {
        **{name: f"CAST(extract({part} FROM {date}) AS {double})" for name, part in parts.items()},
        "days": moment("'UTC'", f"WHEN {matches.format(text, _SHIFTED)} THEN NULL"),
        "days_in_utc": moment("'UTC'", zoned),
        "days_in_zone": moment("{1}", zoned),
        "on_clocks": in_days("to_timestamp({a} * 86400) AT TIME ZONE {1}"),
        "duration": in_days(f"CASE WHEN {span} THEN {cast}({text} AS interval) END"),
        "squeezed": r"trim(regexp_replace({0}, '\s+', ' ', 'g'))",
        "trimmed": r"regexp_replace({0}, '^\s+|\s+$', '', 'g')",
        "find": "strpos({all})",
    }


def _sqlite_days(further_condition: str) -> str:
    """SQLite would take 30 February for 2 March, which then does not read the same."""
    return (
        f"CASE WHEN date(substr({{0}}, 1, 10), '+0 days') = substr({{0}}, 1, 10)"
        f"{further_condition} "
        "THEN (strftime('%s', {0}) + (strftime('%f', {0}) - strftime('%S', {0}))) / 86400.0 END"
    )


def _sqlite_calendar(part: str) -> str:
    return f"CAST(strftime('%{part}', {{a}} * 86400, 'unixepoch') AS real)"


@dataclass(frozen=True)
class Dialect:
    title: str
    templates: Mapping[str, str]
    character: str = "chr"
    """The function that gives a character by its number."""
    double: Callable[[str], str] = str
    """How a number without an exponent must be written, to be taken as a float."""
    most_columns: int = 10**9
    fence: str = ""
    """What keeps the planner from copying a step's expression into each of its uses."""
    correlated: bool = True
    """Whether a subquery for each row is cheap, and leaves the rows in their order."""
    folds_case: bool = True


DIALECTS = {
    "postgres": Dialect(
        "PostgreSQL",
        _COMMON
        | _with_calendar("float8", "{} ~ {}", "CAST")
        | {
            "number": f"CASE WHEN CAST({{0}} AS text) ~ {_NUMERAL} "
            "THEN CAST(CAST({0} AS text) AS float8) END",
            "text": "CAST({0} AS text)",
            "is_text": "(CAST(pg_typeof({0}) AS text) ~ 'text|char')",
            "significant": "CAST(CAST({0} AS numeric) AS float8)",
            "written": "CAST(CAST(CAST({0} AS numeric) AS float8) AS text)",
        },
        most_columns=1664,
        fence=" OFFSET 0",
        folds_case=False,
    ),
    "duckdb": Dialect(
        "DuckDB",
        _COMMON
        | _with_calendar("double", "regexp_matches({}, {})", "TRY_CAST")
        | {
            "number": "CASE WHEN isfinite(TRY_CAST({0} AS double)) "
            "THEN TRY_CAST({0} AS double) END",
            "text": "CASE WHEN typeof({0}) IN ('DOUBLE', 'FLOAT') "
            r"THEN nullif(regexp_replace(CAST({0} AS text), '\.0$', ''), 'nan') "
            "ELSE CAST({0} AS text) END",
            "is_text": "(typeof({0}) = 'VARCHAR')",
            "significant": "CAST(printf('%.15g', {0}) AS double)",
            "written": "printf('%.15g', {a} + 0)",
        },
        double=lambda digits: digits.removesuffix(".0") + "e0",
        correlated=False,
    ),
    "sqlite": Dialect(
        "SQLite",
        _COMMON
        | {
            "number": "CASE WHEN CAST({0} AS numeric) = {a} AND abs({a} + 0.0) < 1e308 "
            "THEN CAST({0} AS real) END",
            "text": "CAST(CASE WHEN typeof({0}) = 'real' AND {a} = CAST({0} AS integer) "
            "THEN CAST({0} AS integer) ELSE {0} END AS text)",
            "is_text": "(typeof({0}) = 'text')",
            "days": _sqlite_days(" AND substr({0}, 17) NOT GLOB '*[+-]*[1-9]*'"),
            "days_in_utc": _sqlite_days(""),
            "trimmed": "trim({0}, char(9, 10, 13, 32))",
            "duration": "CASE WHEN {a} GLOB '[0-9]*:[0-9][0-9]*' THEN (3600 * CAST({0} AS integer) "
            "+ 60 * substr({0}, instr({0}, ':') + 1, 2) + substr({0}, instr({0}, ':') + 4)) "
            "/ 86400.0 END",
            "year": _sqlite_calendar("Y"),
            "month": _sqlite_calendar("m"),
            "day": _sqlite_calendar("d"),
            "yearday": _sqlite_calendar("j"),
            "significant": "CASE WHEN {a} NOTNULL THEN CAST(printf('%.15g', {0}) AS real) END",
            "written": "CASE WHEN {a} NOTNULL THEN printf('%.15g', {0}) END",
            # With no regular expressions, each space is marked, and marks that meet are removed.
            "squeezed": "trim(replace(replace(replace(replace(replace(replace({0}, char(9), ' '), "
            "char(10), ' '), char(13), ' '), ' ', ' ' || char(1)), char(1) || ' ', ''), "
            "char(1), ''))",
            "find": "instr({all})",
        },
        character="char",
        most_columns=2000,
        fence=" LIMIT -1 OFFSET 0",
    ),
}
