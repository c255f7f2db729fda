"""Time zones for moments that only state their offsets from UTC."""

import zoneinfo
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import polars as pl

Offsets = frozenset[tuple[datetime, timedelta]]
"""Some moments in UTC, each with the offset at which it was written."""

_USUAL_YEARS = (1900, 2100)


def sample_offsets(moments: pl.Series, offsets: pl.Series) -> Offsets:
    """Keep the first and last moment of each offset in each month: enough to tell zones apart."""
    moment = pl.col("moment")
    stated = pl.DataFrame({"moment": moments, "offset": offsets}).drop_nulls()
    ends = (
        stated.filter(moment.dt.year().is_between(*_USUAL_YEARS))
        .group_by("offset", month=moment.dt.truncate("1mo"))
        .agg(first=moment.min(), last=moment.max())
    )
    return frozenset((end, offset) for offset, _, *both in ends.rows() for end in both)


@lru_cache(maxsize=32)
def zone_with(offsets: Offsets) -> str:
    """Return a zone whose clocks show all these offsets, or UTC if they are from many places.

    A Polars column has one zone, and that must have a name.
    """
    hours = {offset / timedelta(hours=1) for _, offset in offsets}
    if hours <= {0}:
        return "UTC"
    fixed = [f"Etc/GMT{-int(hour):+}" for hour in hours if hour.is_integer()]
    places = sorted(name for name in zoneinfo.available_timezones() if "/" in name)
    known = [name for name in fixed if name in places] + places
    return next((name for name in known if _shows(name, offsets)), "UTC")


def in_own_zone(moments: pl.Series, clocks: pl.Series) -> pl.Series:
    """Return moments in UTC in the zone whose clocks showed these times."""
    zone = zone_with(sample_offsets(moments, clocks - moments))
    return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def _shows(name: str, offsets: Collection[tuple[datetime, timedelta]]) -> bool:
    zone = zoneinfo.ZoneInfo(name)
    return all(at.replace(tzinfo=UTC).astimezone(zone).utcoffset() == by for at, by in offsets)
