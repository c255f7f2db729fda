"""Dates and durations. Each is stored as a plain number, and its format tells what that counts."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

_DAY = 86_400_000_000  # in microseconds, as all ticks here are
_SECOND, _MILLISECOND = 1_000_000, 1_000
_SAS_EPOCH, _SPSS_EPOCH = date(1960, 1, 1), date(1582, 10, 14)  # Stata counts as SAS does
# The months that began after a leap second.
_LEAPS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 "
    "1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)


@dataclass(frozen=True)
class TimeScale:
    """A number of ticks since an epoch."""

    tick: int
    epoch: date = _SAS_EPOCH
    clock_only: bool = False
    """Whether the format shows no date, so that the number may be a length of time."""
    leap_seconds: bool = False

    def convert(self, numbers: pl.Series) -> pl.Series:
        # The whole part goes apart: since 1582, float64 no longer holds each microsecond.
        whole = numbers.floor()
        ticks = whole.cast(pl.Int64) * self.tick + ((numbers - whole) * self.tick).round().cast(
            pl.Int64
        )
        if self.leap_seconds:
            leaps = np.array(_LEAPS.split(), "M8[us]") - np.datetime64(self.epoch)
            starts = pl.Series(leaps.astype(np.int64) + _SECOND * np.arange(len(leaps)))
            ticks -= starts.search_sorted(ticks, "right").cast(pl.Int64) * _SECOND
        if self.clock_only and ticks.is_between(0, _DAY, "left").all():
            return (ticks * 1_000).cast(pl.Time)
        # A moment may also be shown by its clock alone. Then none lies in the epoch's first year.
        if self.clock_only and (numbers.abs() < self.per_year).any():
            return ticks.cast(pl.Duration("us"))
        moments = (ticks + (self.epoch - date(1970, 1, 1)).days * _DAY).cast(pl.Datetime("us"))
        return moments.cast(pl.Date) if (ticks % _DAY == 0).all() else moments

    @property
    def per_year(self) -> float:
        return 365.25 * _DAY / self.tick


@dataclass(frozen=True)
class PeriodScale:
    """Stata's count of weeks, months, quarters or half-years since 1960. Each is its first day."""

    per_year: int

    def convert(self, numbers: pl.Series) -> pl.Series:
        count = pl.lit(numbers.floor().cast(pl.Int64))
        year, period = 1960 + count // self.per_year, count % self.per_year
        if self.per_year == 52:  # the weeks start again on each 1 January
            return pl.select(pl.date(year, 1, 1) + pl.duration(days=7 * period)).to_series()
        return pl.select(pl.date(year, 1 + period * (12 // self.per_year), 1)).to_series()


Scale = TimeScale | PeriodScale

# In each table, the first pattern that fits the whole format decides.
_STATA: dict[str, Scale] = {
    r"%-?t?d.*": TimeScale(_DAY),
    r"%-?t[cC](?:[HhMmSs:._ ]|[AaPp]\.?[Mm])+": TimeScale(_MILLISECOND, clock_only=True),
    r"%-?tc.*": TimeScale(_MILLISECOND),
    r"%-?tC.*": TimeScale(_MILLISECOND, leap_seconds=True),
    r"%-?tw.*": PeriodScale(52),
    r"%-?tm.*": PeriodScale(12),
    r"%-?tq.*": PeriodScale(4),
    r"%-?th.*": PeriodScale(2),
}
_SPSS: dict[str, Scale] = {
    "[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS": TimeScale(_SECOND, _SPSS_EPOCH),
    "[DM]?TIME": TimeScale(_SECOND, _SPSS_EPOCH, clock_only=True),
}
_SAS: dict[str, Scale] = {
    "DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|NLDATM[A-Z]*|[A-Z]{3}DFDT"
    "|(?:B|E|IS)8601(?:D[NTXZ]|LX)": TimeScale(_SECOND),
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|QTRR?|WEEKDAY|WEEK[UVW]|YEAR"
    "|(?:WEEK|WORD)DAT[EX]|(?:DDMMYY|MMDDYY|MMYY|YYMM|YYMMDD|YYQR?)[BCDNPS]?|YYMON|YYWEEK[UVW]"
    "|NENGO|MINGUO|H(?:EB)?DATE|NLDATE[A-Z]*|[A-Z]{3}DF(?:D[DEN]|DWN|M[NY]|W[DK]X)"
    "|(?:B|E|IS)8601DA": TimeScale(_DAY),
    "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM(?:E|AP)|(?:B|E|IS)8601(?:T[MXZ]|LZ)": TimeScale(
        _SECOND, clock_only=True
    ),
}
_FORMATS = {"dta": _STATA, "sav": _SPSS, "por": _SPSS, "sas7bdat": _SAS, "xport": _SAS}


def scale_of(display: str | None, suffix: str) -> Scale | None:
    """Return what a column's numbers count, from its display format; None for plain numbers."""
    name = (display or "") if suffix == "dta" else (display or "").upper().rstrip("0123456789.")
    return next((one for fits, one in _FORMATS[suffix].items() if re.fullmatch(fits, name)), None)
