"""The parts of a date, and steps of time, from days since 1970."""

from itertools import accumulate

from leastwise.export.expressions import (
    Expression,
    Stage,
    Step,
    call,
    cases,
    chained,
    named,
    remainder,
)
from leastwise.frame.time.clock import EVERY_DAY, Clock, Unit
from leastwise.frame.time.digits import QUARTER_DIGITS

_MILLISECONDS = 86_400_000.0  # in a day
_THURSDAY = 3  # 1 January 1970, counted from Monday


def milliseconds(days: Expression) -> Expression:
    """Whole numbers, which unlike shares of a day are the same in every language."""
    return call("floor", days * _MILLISECONDS + 0.5)


def date_part(part: str, days: Step) -> Expression:
    """The days are those on the column's own clocks."""
    if part == "hour":
        return call("floor", milliseconds(days - call("floor", days)) / 3_600_000.0)
    whole = named(f"{days.title} date", call("floor", days))
    weekday = named(f"{days.title} weekday", remainder(whole + float(_THURSDAY), 7.0) + 1.0)
    month, day = call("month", whole), call("day", whole)
    match part:
        case "weekday":
            return weekday
        case "week":  # which belongs to the year of its Thursday
            return call("floor", (call("yearday", whole - weekday + 4.0) + 6.0) / 7.0)
        case "monthday":
            return 100.0 * month + day
        case "nthday":
            return 100.0 * month + 10.0 * call("floor", (day + 6.0) / 7.0) + weekday
        case "lastday":
            next_week = call("day", whole + 7.0)
            return cases((next_week < day, 100.0 * month + weekday), (next_week > day, 0.0))
    return call(part, whole)


def days_of_digits(title: str, digits: Expression, stage: Stage = Stage.WORKING) -> Expression:
    """Read 20240131, or 202401 for the first day of a month."""
    digits = Step(f"{title} digits", digits, stage)
    full = cases((digits < 1e6, 100.0 * digits + 1.0), otherwise=digits)
    text = Step(f"{title} eight digits", call("written", full), stage)
    dashed = _in_pairs(text, 1, 4, "-")
    return call(
        "days",
        Step(f"{title} in full", cases((call("==", call("length", text), 8), dashed)), stage),
    )


def written_time(days: Step) -> Expression:
    """Return a level's label: 2024-01-31, or 2024-01-31 14:30:00."""
    digits = 10_000.0 * date_part("year", days) + date_part("monthday", days)
    date = _in_pairs(Step(f"{days.title} digits", call("written", digits)), 1, 4, "-")
    seconds = Step(f"{days.title} seconds", milliseconds(remainder(days, 1.0)) / 1000.0)
    hours, minutes = call("floor", seconds / 3600.0), call("floor", seconds / 60.0)
    # The 1 in front keeps the zeros of 09:05:00.
    clock = 10_000.0 * hours + 100.0 * remainder(minutes, 60.0) + remainder(seconds, 60.0) + 1e6
    time = _in_pairs(Step(f"{days.title} clock", call("written", clock)), 2, 2, ":")
    return cases((seconds > 0.0, chained("joined", [date, " ", time])), otherwise=date)


def _in_pairs(digits: Step, start: int, count: int, mark: str) -> Expression:
    """Join so many digits from a start to the two pairs that follow them."""
    places = (start, count), (start + count, 2), (start + count + 2, 2)
    first, second, third = (call("substring", digits, *place) for place in places)
    return chained("joined", [first, mark, second, mark, third])


def days_of_period(title: str, count: Expression, per_year: int) -> Expression:
    """Stata counts periods from 1960. Its weeks start again on each 1 January."""
    count = named(f"{title} count", call("floor", count))
    year, period = call("floor", count / float(per_year)) + 1960.0, remainder(count, per_year + 0.0)
    if per_year == 52:
        return days_of_digits(title, 100.0 * year + 1.0) + 7.0 * period
    return days_of_digits(title, 100.0 * year + 12 / per_year * period + 1.0)


def ticks(clock: Clock, time: Step, local: Step) -> Expression:
    """Return a time in a clock's units. `local` is the same time on its own zone's clocks."""
    if clock.digits:
        digits: Expression = time
        if clock.digits == QUARTER_DIGITS:
            digits = 100.0 * call("floor", time / 10.0) + 3.0 * remainder(time, 10.0) - 2.0
        time = local = Step(f"{time.title} days", days_of_digits(time.title, digits))
    if clock.unit is Unit.MICROSECOND:
        return time * (1000 * _MILLISECONDS)
    if clock.unit is Unit.MONTH:
        year, month, day = (date_part(part, local) for part in ("year", "month", "day"))
        return 12.0 * year + month + (cases((day > 28.0, 28.0), otherwise=day) - 1.0) / 30.0
    if clock.unit is Unit.NUMBER or clock.workdays == EVERY_DAY:
        return local
    week = [int(day) for day in clock.workdays[_THURSDAY:] + clock.workdays[:_THURSDAY]]
    into_week = named(f"{time.title} in week", remainder(local, 7.0))
    before = list(accumulate(week, initial=0.0))
    passed = cases(*((into_week < day + 1.0, before[day]) for day in range(7)))
    return before[7] * call("floor", local / 7.0) + passed + remainder(local, 1.0)
