"""Read and write trips in Parquet files that each hold one stretch of pickup time."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tripspan.storage import Location
from tripspan.taxi import week
from tripspan.taxi.trips import Trips, select, to_arrays


@dataclass(frozen=True)
class Slice:
    """A file of the trips picked up from `start` until `end`, in seconds on the wall clock, in order of pickup."""

    name: str
    start: int
    end: int
    rows: int


@contextmanager
def publishing(target: Location, schema: pa.Schema, **options: Any) -> Iterator[pq.ParquetWriter]:
    """Write under a hidden name, then rename: attempts of one task write the same rows, and any of them may win."""
    hidden = target.parent / f".{target.name}.{uuid.uuid4().hex}"
    with hidden.create() as file, pq.ParquetWriter(file, schema, **options) as writer:
        yield writer
    hidden.move(target)


def write_table(table: pa.Table, target: Location) -> None:
    # Only small integers and names gain from a dictionary or from compression.
    few = [field.name for field in table.schema if pa.types.is_dictionary(field.type) or field.type.bit_width <= 16]
    options = {"use_dictionary": few, "write_statistics": few, "compression": "none", "store_schema": False}
    with publishing(target, table.schema, **options) as writer:
        writer.write_table(table)


def named(codes: np.ndarray, names: Sequence[str]) -> pa.Array:
    """A text column from each row's place in `names`."""
    distinct, code_of = np.unique(names, return_inverse=True)
    return pa.DictionaryArray.from_arrays(code_of.astype(np.int8)[codes], distinct.tolist())


def read_trips(file: Location, columns: Sequence[str] | None = None, role: str | None = None) -> Trips:
    with file.open() as stream:
        text = [name for name in ("service", "split", "role") if name in pq.read_schema(stream).names]
        parquet = pq.ParquetFile(stream, read_dictionary=text)
        wanted = columns or [name for name in parquet.schema_arrow.names if name not in ("split", "role")]
        if role is None:
            return to_arrays(parquet.read(wanted, use_threads=False))
        chosen = pc.equal(parquet.read(["role"])["role"], role)
        if not pc.any(chosen).as_py():
            return to_arrays(parquet.schema_arrow.empty_table().select(wanted))
        return to_arrays(parquet.read(wanted, use_threads=False).filter(chosen))


def ended_since(folder: Location, earlier: Sequence[Slice], since_s: int, longest_s: float) -> list[Trips]:
    """The trips of these slices that ended at `since_s` or later."""
    found = []
    # The hour allows for a trip across the change to summer time.
    for part in (part for part in earlier if part.end + longest_s + week.HOUR_S > since_s):
        with (folder / part.name).open() as stream:
            parquet = pq.ParquetFile(stream)
            column, since = parquet.schema_arrow.names.index("dropoff_time"), np.datetime64(since_s, "s").item()
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            late = [number for number, group in enumerate(groups) if group.column(column).statistics.max >= since]
            trips = to_arrays(parquet.read_row_groups(late, use_threads=False))
        found.append(select(trips, week.seconds(trips["dropoff_time"]) >= since_s))
    return found


def schema_of(file: Location) -> pa.Schema:
    with file.open() as stream:
        return pq.read_schema(stream)
