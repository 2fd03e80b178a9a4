"""One table of column names, from which every layout of trip records is recognised."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from tripspan.errors import InputError
from tripspan.taxi.trips import SERVICES

MAX_COLUMNS = 1_000
KM_PER_MILE = 1.609344
ENDS = ("pickup", "dropoff")

# A field's name in trips/, and its names elsewhere. Only letters and digits are compared, in any case.
NAMES = {
    "pickup_time": ("tpep_pickup_datetime", "lpep_pickup_datetime", "trip_pickup_datetime", "pickup_datetime"),
    "dropoff_time": ("tpep_dropoff_datetime", "lpep_dropoff_datetime", "trip_dropoff_datetime", "dropoff_datetime"),
    "distance_km": ("trip_distance", "trip_miles", "distance_miles"),
    "pickup_lon": ("pickup_longitude", "start_lon"),
    "pickup_lat": ("pickup_latitude", "start_lat"),
    "dropoff_lon": ("dropoff_longitude", "end_lon"),
    "dropoff_lat": ("dropoff_latitude", "end_lat"),
    "pickup_zone": ("PULocationID", "pickup_location_id"),
    "dropoff_zone": ("DOLocationID", "dropoff_location_id"),
    "by_zone": (),
    "service": (),
}
# Who recorded a trip. The first match counts.
VENDOR_NAMES = ("VendorID", "vendor_name", "vendor", "hvfhs_license_num", "dispatching_base_num")
# Columns that only one service's files have. The first match counts.
SERVICE_MARKS = {
    "fhvhv": ("hvfhs_license_num",),
    "fhv": ("dispatching_base_num",),
    "green": ("lpep_pickup_datetime", "ehail_fee"),
    "yellow": ("tpep_pickup_datetime", "trip_pickup_datetime", "surcharge"),
}


@dataclass(frozen=True)
class Layout:
    """Where a table holds each field of a trip."""

    columns: dict[str, int]
    km_per_unit: float
    service: int
    plain: bool  # its coordinates have the names of trips/, so they may be centroids


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


_KNOWN = {_key(name) for field, names in NAMES.items() for name in (field, *names)}


def count_known(names: Iterable[str]) -> int:
    return sum(_key(name) in _KNOWN for name in names)


def _find(field: str, names: tuple[str, ...], source: str) -> int | None:
    for spellings in (NAMES[field], (field,)):
        keys = {_key(spelling) for spelling in spellings}
        found = [index for index, name in enumerate(names) if _key(name) in keys]
        if len(found) > 1:
            first, second = (names[index] for index in found[:2])
            raise InputError(f"{source} has two columns for {field}: {first!r} and {second!r}. Remove or rename one.")
        if found:
            return found[0]
    return None


def _lacking(columns: dict[str, int], finished: bool) -> list[str]:
    needed = ["pickup_time", "dropoff_time"] if finished else ["pickup_time"]
    for end in ENDS:
        point = [f"{end}_lon", f"{end}_lat"]
        if f"{end}_zone" not in columns:
            needed += point if any(field.endswith(("_lon", "_lat")) for field in columns) else [f"{end}_zone"]
    return [field for field in needed if field not in columns]


@lru_cache(maxsize=256)
def layout_of(names: tuple[str, ...], finished: bool, source: str) -> Layout:
    """The layout of a table with these column names. Unless trips are `finished`, it has no drop-off time."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}. Remove the unused ones.")
    fields = (field for field in NAMES if finished or field != "dropoff_time")
    columns = {field: index for field in fields if (index := _find(field, names, source)) is not None}
    if lacking := _lacking(columns, finished):
        wanted = "; ".join(f"{field} (or {', '.join(NAMES[field])})" for field in lacking)
        raise InputError(f"{source} has no column for {wanted}. Its columns are: {repr(list(names))[1:-1][:600]}.")
    keys = [_key(name) for name in names]
    if "distance_km" not in columns:
        _refuse_unknown_unit(names, source)
    if finished and (vendors := [keys.index(key) for key in map(_key, VENDOR_NAMES) if key in keys]):
        columns["vendor"] = vendors[0]
    marked = (service for service, marks in SERVICE_MARKS.items() if any(_key(mark) in keys for mark in marks))
    own_names = {field for field, index in columns.items() if keys[index] == _key(field)}
    return Layout(
        columns=columns,
        km_per_unit=1.0 if "distance_km" in own_names else KM_PER_MILE,
        service=SERVICES.index(next(marked, None)),
        plain=bool(own_names & {"pickup_lon", "dropoff_lon"}),
    )


def _refuse_unknown_unit(names: tuple[str, ...], source: str) -> None:
    """Passing over such a column would quietly treat every trip as having no distance."""
    for name in names:
        if re.fullmatch(r"(trip|route)?(dist(ance)?(in)?(m|mi|miles|km|met(er|re)s)?|miles|km)", _key(name)):
            raise InputError(
                f"{source} has a column {name!r}. If that is the trip's distance, name it distance_km or "
                "distance_miles, after its unit; if not, give it another name."
            )
