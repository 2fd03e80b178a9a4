"""From a table's columns to trips, and for each row the first rule that it breaks."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripspan.taxi import clock, geometry, zones
from tripspan.taxi.dates import as_shown_in, parse_times
from tripspan.taxi.layouts import ENDS, Layout
from tripspan.taxi.numbers import parse_numbers, tidy
from tripspan.taxi.rules import Reason, Rules
from tripspan.taxi.trips import COLUMNS, Trips, service_codes, trip_ids

Faults = list[tuple[Reason, np.ndarray]]

_CENTROID_DEGREES = 1e-7  # a centimetre: room for printing, and too little for a real point to hit
_FAR_KM = 10  # from the centroid of the nearest zone


@dataclass(frozen=True)
class Form:
    """All that has to be known about a whole file to read any part of it."""

    layout: Layout
    date_order: str | None
    decimal_mark: str | None
    # The columns of instants that stand for wall-clock times, and the zone in which they show them.
    shown_in: tuple[tuple[int, str], ...] = ()


def judge(table: pa.Table, malformed: np.ndarray, form: Form, rules: Rules) -> tuple[Trips, np.ndarray]:
    """The columns of trips/ and a Reason code, for every row."""
    shown = {index: as_shown_in(table.column(index), zone) for index, zone in form.shown_in}
    columns = {field: shown.get(index, table.column(index)) for field, index in form.layout.columns.items()}
    rows = len(table)
    faults: Faults = [(Reason.MALFORMED_ROW, malformed)]
    with np.errstate(invalid="ignore", over="ignore"):  # unreadable and absurd values go through the sums too
        trips = _times(columns, form, rules, faults)
        trips["distance_km"] = _distance(columns, trips["duration_s"], form, rules, faults)
        trips["by_zone"] = _flags(columns["by_zone"]) if "by_zone" in columns else np.zeros(rows, bool)
        for end in ENDS:
            _place(end, columns, trips, form.layout, rules, faults)
        trips["trip_id"] = trip_ids(trips)
    trips["service"] = np.full(rows, form.layout.service, np.int8)
    if "service" in columns:
        named = service_codes(columns["service"])
        trips["service"] = np.where(named > 0, named, trips["service"])
    reason = np.zeros(rows, np.int8)
    for code, broken in sorted(faults, key=lambda fault: -fault[0]):
        reason[broken] = code.value
    return {name: trips[name] for name in COLUMNS}, reason


def _times(columns: dict[str, pa.ChunkedArray], form: Form, rules: Rules, faults: Faults) -> Trips:
    pickup = parse_times(columns["pickup_time"], form.date_order)
    finished = "dropoff_time" in columns
    dropoff = parse_times(columns["dropoff_time"], form.date_order) if finished else np.full_like(pickup, clock.NO_TIME)
    for times in (pickup, dropoff) if finished else (pickup,):
        faults += [
            (Reason.UNREADABLE_TIME, times == clock.NO_TIME),
            (Reason.IMPOSSIBLE_DATE, ~clock.is_possible(times)),
        ]
    duration = np.full(len(pickup), np.nan)
    if finished:
        (start, unclear_start), (end, unclear_end) = clock.to_instants(pickup), clock.to_instants(dropoff)
        duration = np.where(
            (pickup == clock.NO_TIME) | (dropoff == clock.NO_TIME), np.nan, (end - start) / clock.SECOND
        )
        faults += [
            (Reason.CLOCK_CHANGE, unclear_start | unclear_end),
            (Reason.DURATION_TOO_SHORT, duration < rules.min_duration_s),
            (Reason.DURATION_TOO_LONG, duration > rules.max_duration_s),
        ]
    return {"pickup_time": pickup.view("M8[us]"), "dropoff_time": dropoff.view("M8[us]"), "duration_s": duration}


def _distance(
    columns: dict[str, pa.ChunkedArray], duration: np.ndarray, form: Form, rules: Rules, faults: Faults
) -> np.ndarray:
    if "distance_km" not in columns:
        return np.full(len(duration), np.nan)
    km = parse_numbers(columns["distance_km"], form.decimal_mark, thousands=True) * form.layout.km_per_unit
    unreadable = np.isinf(km)
    faults += [
        (Reason.UNREADABLE_DISTANCE, unreadable),
        (Reason.DISTANCE_TOO_SHORT, km <= rules.min_distance_km),
        (Reason.DISTANCE_TOO_LONG, km >= rules.max_speed_kmh * rules.max_duration_s / 3600),
        (Reason.TOO_FAST, km * 3600 >= rules.max_speed_kmh * duration),
    ]
    km[unreadable] = np.nan
    return km


def _flags(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_boolean(column.type):
        return column.fill_null(False).to_numpy()
    return pc.is_in(tidy(column), pa.array(["true", "1"])).to_numpy(zero_copy_only=False)


def _place(
    end: str, columns: dict[str, pa.ChunkedArray], trips: Trips, layout: Layout, rules: Rules, faults: Faults
) -> None:
    """Add one end's point and zone to `trips`: from its coordinates where it has them, else from its zone."""
    rows = len(trips["by_zone"])
    zone, lon, lat = np.zeros(rows, np.int16), np.full(rows, np.nan), np.full(rows, np.nan)
    located, at_zero = np.zeros(rows, bool), np.zeros(rows, bool)
    if f"{end}_lon" in columns and f"{end}_lat" in columns:
        lon, lat = parse_numbers(columns[f"{end}_lon"]), parse_numbers(columns[f"{end}_lat"])
        at_zero = (lon == 0) | (lat == 0)  # what a meter records without a fix
        located = np.isfinite(lon) & np.isfinite(lat) & ~at_zero
        zone = zones.zone_at(np.where(located, lon, 0), np.where(located, lat, 0)) * located
        faults += [
            (Reason.UNREADABLE_PLACE, np.isinf(lon) | np.isinf(lat)),
            (Reason.LATITUDE_AND_LONGITUDE_SWAPPED, _inside(lat, lon, rules)),
            (Reason.FAR_FROM_EVERY_ZONE, _far_from(zone, lon, lat)),
        ]
        if layout.plain:
            centred = _zone_centred_at(lon, lat)
            zone = np.where(centred > 0, centred, zone)
            trips["by_zone"] = trips["by_zone"] | (centred > 0)
    if not located.all():
        lost = ~located
        if f"{end}_zone" in columns:
            given = parse_numbers(columns[f"{end}_zone"])
            usable = lost & zones.is_known(given) & (given == np.rint(given))
            zone = np.where(usable, given, zone).astype(np.int16)
            trips["by_zone"] = trips["by_zone"] | usable
            lost &= ~usable
            faults += [(Reason.UNREADABLE_PLACE, lost & np.isinf(given)), (Reason.UNKNOWN_ZONE, lost & ~at_zero)]
        faults.append((Reason.MISSING_COORDINATES, lost))
        centre_lon, centre_lat = zones.centroids(zone)
        lon, lat = np.where(located, lon, centre_lon), np.where(located, lat, centre_lat)
    faults.append((Reason.OUTSIDE_THE_CITY, ~_inside(lon, lat, rules)))
    trips.update({f"{end}_lon": lon, f"{end}_lat": lat, f"{end}_zone": zone})


def _far_from(zone: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    centre_lon, centre_lat = zones.centroids(zone)
    east, north = (lon - centre_lon) * geometry.KM_PER_DEGREE_LON, (lat - centre_lat) * geometry.KM_PER_DEGREE_LAT
    return east * east + north * north > _FAR_KM**2


def _inside(lon: np.ndarray, lat: np.ndarray, rules: Rules) -> np.ndarray:
    west, south, east, north = rules.city_box
    return (lon >= west) & (lon <= east) & (lat >= south) & (lat <= north)


@cache
def _centroids_by_sum() -> tuple[np.ndarray, np.ndarray]:
    """The zones in order of longitude plus latitude, which tells them all apart, and the midpoints of those sums."""
    ids = np.arange(1, zones.ZONE_COUNT + 1, dtype=np.int16)
    sums = np.add(*zones.centroids(ids))
    order = np.argsort(sums)
    return ids[order], (sums[order][1:] + sums[order][:-1]) / 2


def _zone_centred_at(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The zone whose centroid each point is, or 0. A bent zone's centroid can lie in another zone."""
    ids, midpoints = _centroids_by_sum()
    nearest = ids[np.searchsorted(midpoints, lon + lat)]
    centre_lon, centre_lat = zones.centroids(nearest)
    return nearest * (np.abs(lon - centre_lon) + np.abs(lat - centre_lat) < _CENTROID_DEGREES)
