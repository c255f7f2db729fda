"""What a column's name suggests that it holds."""

import re

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z]I[dD]$")
_POSTCODE = re.compile(r"(?i)(^|[\W_])(zip|(zip|post|postal)[\W_]?code)$")
_ROW_NUMBER = re.compile(
    r"(?i)^(row|index|idx|obs|observation|case|record|entry|line|serial|seq|sr|sl|s(?=.*no)|#|level_0|"
    r"(?=n[oru]))[\W_]*(no|nr|num|number|names?|index)?\.?$"
)
_MONTH = re.compile(r"(?i)(^|[\W_])(month|mnth|mo)($|[\W_])")
_TIME = re.compile(r"(?i)^(year|date|day|week|time|timestamp|period)$")
_UNIT = re.compile(
    r"(?i)^(patient|subject|participant|person|customer|user|household|firm|company|school|site|"
    r"store|batch)s?([\W_]?(no|nr|number|name|code))?$"
)


def sounds_like_identifier(name: str) -> bool:
    return _IDENTIFIER.search(name) is not None


def sounds_like_code(name: str) -> bool:
    return sounds_like_identifier(name) or _POSTCODE.search(name) is not None


def sounds_like_row_number(name: str) -> bool:
    """R reads a column of row names that has no heading as X."""
    return name == "X" or _ROW_NUMBER.search(name) is not None


def sounds_like_month(name: str) -> bool:
    return _MONTH.search(name) is not None


def sounds_like_time(name: str) -> bool:
    return _TIME.search(name) is not None


def sounds_like_unit(name: str) -> bool:
    """Tell whether a column may name people or things that are measured more than once."""
    return sounds_like_identifier(name) or _UNIT.search(name) is not None
