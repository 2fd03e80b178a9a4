"""Made-up trip records for the tests of the reader."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from tripspan.storage import Location
from tripspan.taxi.reading import read_file
from tripspan.taxi.rules import REASONS, Rules
from tripspan.taxi.trips import to_table

ZONE_HEADER = "tpep_pickup_datetime,tpep_dropoff_datetime,trip_distance,PULocationID,DOLocationID,note"


def zone_rows(count, start=datetime(2024, 5, 13), step_s=600):
    """Distinct, valid rows under ZONE_HEADER; a row's note is its number."""
    pickups = (start + timedelta(seconds=step_s * row) for row in range(count))
    return [
        f"{pickup},{pickup + timedelta(seconds=600 + row % 300)},{1 + row % 7}.25,{1 + row % 200},{2 + row % 99},n{row}"
        for row, pickup in enumerate(pickups)
    ]


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return Location.of(path)


def read(location, finished=True, **rules):
    """A whole file: its raw table, its trips as a table, and each row's reason."""
    batches = list(read_file(Location.of(location), Rules(**rules), finished))
    return (
        pa.concat_tables(batch.raw for batch in batches),
        pa.concat_tables(to_table(batch.trips) for batch in batches),
        [REASONS[code] for code in np.concatenate([batch.reason for batch in batches])],
    )
