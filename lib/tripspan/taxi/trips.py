"""The columns of trips/, as NumPy arrays and as an Arrow table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripspan.hashing import hash_columns
from tripspan.taxi.numbers import as_text

Trips = dict[str, np.ndarray]

SERVICES = (None, "yellow", "green", "fhv", "fhvhv")
COORDINATES = ("pickup_lon", "pickup_lat", "dropoff_lon", "dropoff_lat")
COLUMNS = {
    "trip_id": "int64",
    "pickup_time": "datetime64[us]",
    "dropoff_time": "datetime64[us]",
    "duration_s": "float64",
    "distance_km": "float64",
    **dict.fromkeys(COORDINATES, "float64"),
    "pickup_zone": "int16",
    "dropoff_zone": "int16",
    "by_zone": "bool",
    "service": "int8",
}


def trip_ids(trips: Trips) -> np.ndarray:
    """Places count in single precision and distance in metres, so that a file's format makes no difference."""
    distance = trips["distance_km"]
    return hash_columns(
        trips["pickup_time"].view(np.int64),
        trips["dropoff_time"].view(np.int64),
        *(trips[name].astype(np.float32).view(np.int32) for name in COORDINATES),
        np.rint(np.where(np.abs(distance) < 1e9, distance, -1) * 1000),
    )


def find_repeats(trips: Trips, position: np.ndarray) -> np.ndarray:
    """Mark all but one copy of each trip. Values choose the copy that stays; `position` only parts equal copies."""
    ids = trips["trip_id"]
    repeat = np.zeros(len(ids), bool)
    ordered = np.sort(ids)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(shared):
        rows = np.flatnonzero(pc.is_in(pa.array(ids), pa.array(shared)).to_numpy(zero_copy_only=False))
        values = (trips[name][rows] for name in ("distance_km", "by_zone", *COORDINATES))
        rows = rows[np.lexsort((position[rows], *values, -trips["service"][rows], ids[rows]))]
        repeat[rows[1:]] = ids[rows[1:]] == ids[rows[:-1]]
    return repeat


def time_order(trips: Trips) -> np.ndarray:
    """The rows by pickup time, then by id."""
    by_id = np.argsort(trips["trip_id"])
    return by_id[np.argsort(trips["pickup_time"].view(np.int64)[by_id], kind="stable")]


def select(trips: Trips, rows: np.ndarray) -> Trips:
    return {name: column[rows] for name, column in trips.items()}


def concat(parts: Sequence[Trips]) -> Trips:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def service_codes(names: pa.ChunkedArray) -> np.ndarray:
    """Each name's place in SERVICES; 0 for any other."""
    codes = [np.zeros(0, np.int8)]
    for coded in (names if pa.types.is_dictionary(names.type) else as_text(names).dictionary_encode()).chunks:
        found = [str(name).strip().lower() for name in coded.dictionary.to_pylist()]
        known = np.array([*(SERVICES.index(name) if name in SERVICES else 0 for name in found), 0], np.int8)
        codes.append(known[coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()])
    return np.concatenate(codes)


def to_table(trips: Trips) -> pa.Table:
    """An absent distance or duration becomes null; other columns pass through as they are."""

    def convert(name: str, column: np.ndarray) -> pa.Array:
        if name == "service":
            return pa.DictionaryArray.from_arrays(pa.array(column - 1, pa.int8(), mask=column == 0), SERVICES[1:])
        return pa.array(column, from_pandas=name in ("distance_km", "duration_s"))

    return pa.table({name: convert(name, column) for name, column in trips.items()})


def to_arrays(table: pa.Table) -> Trips:
    """The reverse of `to_table`, for any of its columns. The arrays may be read-only."""

    def convert(name: str, column: pa.ChunkedArray) -> np.ndarray:
        values = service_codes(column) if name == "service" else column.to_numpy()
        return values.astype(COLUMNS.get(name, values.dtype), copy=False)

    return {name: convert(name, column) for name, column in zip(table.column_names, table.columns, strict=True)}
