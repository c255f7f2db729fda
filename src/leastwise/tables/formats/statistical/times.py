"""Dates and durations. Each is stored as a plain number, and its format tells what that counts."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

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
    shows: Literal["date", "clock", "length"] = "date"
    """A clock may show a time of day, a length of time, or the time of a moment."""
    leap_seconds: bool = False

    def convert(self, numbers: pl.Series) -> pl.Series:
        # The whole part goes apart: since 1582, float64 no longer holds each microsecond.
        whole = numbers.floor()
        fraction = ((numbers - whole) * self.tick).round()
        ticks = whole.cast(pl.Int64) * self.tick + fraction.cast(pl.Int64)
        if self.leap_seconds:
            leaps = np.array(_LEAPS.split(), "M8[us]") - np.datetime64(self.epoch)
            starts = pl.Series(leaps.astype(np.int64) + _SECOND * np.arange(len(leaps)))
            ticks -= starts.search_sorted(ticks, "right").cast(pl.Int64) * _SECOND
        if self.shows != "date" and ticks.is_between(0, _DAY, "left").all():
            return (ticks * 1_000).cast(pl.Time)
        near_epoch = (numbers.abs() < self.per_year).any()
        if self.shows == "length" or (self.shows == "clock" and near_epoch):
            return ticks.cast(pl.Duration("us"))
        moments = (ticks + (self.epoch - date(1970, 1, 1)).days * _DAY).cast(pl.Datetime("us"))
        return moments.cast(pl.Date) if (ticks % _DAY == 0).all() else moments

    @property
    def per_year(self) -> float:
        return 365.25 * _DAY / self.tick


# In each table, the first pattern that fits the whole format decides.
_STATA: dict[str, TimeScale] = {
    r"%-?t?d.*": TimeScale(_DAY),
    r"%-?t[cC](?:[HhMmSs:._ ]|[AaPp]\.?[Mm])+": TimeScale(_MILLISECOND, shows="clock"),
    r"%-?tc.*": TimeScale(_MILLISECOND),
    r"%-?tC.*": TimeScale(_MILLISECOND, leap_seconds=True),
}
_SPSS: dict[str, TimeScale] = {
    "[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS": TimeScale(_SECOND, _SPSS_EPOCH),
    "[DM]?TIME": TimeScale(_SECOND, shows="length"),
}
_SAS: dict[str, TimeScale] = {
    "DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|NLDATM[A-Z]*|[A-Z]{3}DFDT"
    "|(?:B|E|IS)8601(?:D[NTXZ]|LX)": TimeScale(_SECOND),
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|QTRR?|WEEKDAY|WEEK[UVW]|YEAR"
    "|(?:WEEK|WORD)DAT[EX]|(?:DDMMYY|MMDDYY|MMYY|YYMM|YYMMDD|YYQR?)[BCDNPS]?|YYMON|YYWEEK[UVW]"
    "|NENGO|MINGUO|H(?:EB)?DATE|NLDATE[A-Z]*|[A-Z]{3}DF(?:D[DEN]|DWN|M[NY]|W[DK]X)"
    "|(?:B|E|IS)8601DA": TimeScale(_DAY),
    "TIMEAMPM|TOD|NLTIM(?:E|AP)|(?:B|E|IS)8601(?:T[MXZ]|LZ)": TimeScale(_SECOND, shows="clock"),
    "TIME|HHMM|HOUR|MMSS": TimeScale(_SECOND, shows="length"),
}
_FORMATS = {"dta": _STATA, "sav": _SPSS, "por": _SPSS, "sas7bdat": _SAS, "xport": _SAS}


def scale_of(display: str | None, suffix: str) -> TimeScale | None:
    """Return what a column's numbers count, from its display format; None for plain numbers."""
    name = (display or "") if suffix == "dta" else (display or "").upper().rstrip("0123456789.")
    return next((one for fits, one in _FORMATS[suffix].items() if re.fullmatch(fits, name)), None)


def periods_per_year(display: str | None) -> int | None:
    """Tell whether a column counts Stata's weeks, months, quarters or half-years since 1960."""
    found = re.match(r"%-?t([wmqh])", display or "")
    return found and {"w": 52, "m": 12, "q": 4, "h": 2}[found[1]]
