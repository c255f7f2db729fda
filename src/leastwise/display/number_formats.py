"""Numbers as they stand in a table."""

import math

MISSING = "-"
_P_FLOOR = 1e-300
_MOST_DECIMALS, _MOST_PLACES = 8, 12


class Numeral(str):
    """The text of a number, with any brackets or stars. Markup must not take it for a name."""

    __slots__ = ()


def figure(value: float | None, digits: int = 5) -> str:
    """Round to significant digits, in fixed notation where that is short."""
    if value is None or math.isnan(value):
        return MISSING
    if value == 0:
        return "0"
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return MISSING
    if value < 1e-4:
        return f"<{_P_FLOOR:g}" if value < _P_FLOOR else f"{value:.1e}"
    return f"{value:.4f}"


def fixed(value: float | None, decimals: int) -> str:
    """Round to decimal places, unless that would take a long row of digits."""
    if value is None or decimals > _MOST_DECIMALS or not abs(value) < 10**_MOST_PLACES:
        return figure(value, 4)
    return f"{value:z,.{decimals}f}"


def beside_error(value: float, error: float, decimals: int | None, keep_sign: bool = False) -> str:
    """Round at the place that an error deserves, or at a stated one unless that would leave 0."""
    keep_sign |= decimals is not None
    if decimals is None:
        power = exponent(error) if math.isfinite(error) else 0
        decimals = max(3, 1 - power) if power < 2 else max(0, 3 - power)
    vanishes = keep_sign and value and math.isfinite(value) and not round(value, decimals)
    return fixed(value, -exponent(value) if vanishes else decimals)


def exponent(value: float) -> int:
    """Return the power of ten of the leading digit."""
    return int(f"{value:.9e}".partition("e")[2])
