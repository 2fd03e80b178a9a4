"""The work of cleaning's tasks: sift each piece of input, write each slice of trips/, then each piece's rejects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripspan.storage import Location
from tripspan.taxi.broken_clocks import ClockCounts, is_broken
from tripspan.taxi.clock import DAY, HOUR
from tripspan.taxi.judging import Form
from tripspan.taxi.numbers import as_text, is_text
from tripspan.taxi.periods import Counts, add_up
from tripspan.taxi.pieces import Piece, read_blocks
from tripspan.taxi.reading import read_piece
from tripspan.taxi.rules import REASONS, Reason, Rules
from tripspan.taxi.slices import publishing
from tripspan.taxi.spills import Span, Spill, gather, scratch_file, spill
from tripspan.taxi.tally import Tally
from tripspan.taxi.trips import COLUMNS, COORDINATES, find_repeats, time_order, to_table

SPILL_ROWS = 250_000
ROW_GROUP_ROWS = 65_536
JSON_CELLS = 200_000  # at a time: on the way, each is a Python object
REJECTED = pa.schema({"reason": pa.string(), "source_file": pa.string(), "row": pa.int64(), "values": pa.string()})

_ROW_BITS = 40  # a position is the piece's number, then the row's number within the piece
_TRIP = np.dtype([("position", "int64"), *COLUMNS.items(), ("source", "int32")], align=True)
_DROPPED = np.dtype([("position", "int64"), ("reason", "int8")])


@dataclass
class Sifted:
    """What became of one piece's rows."""

    rejects: Location  # in scratch, with rows numbered within the piece
    tally: Tally = field(default_factory=Tally)
    spills: list[Spill] = field(default_factory=list)  # the other rows, by pickup hour
    hours: Counts = field(default_factory=lambda: add_up([]))  # with repeats, wherever they are found
    clocks: ClockCounts = field(default_factory=ClockCounts)
    block_starts: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Written:
    """What one slice holds, and the rows that it dropped, by piece."""

    rows: int
    without_distance: int
    first_pickup: np.datetime64
    last_pickup: np.datetime64
    dropped: dict[Reason, Spill]


def sift(number: int, piece: Piece, form: Form, rules: Rules, scratch: Location) -> Sifted:
    """Apply the rules that need no other piece."""
    result = Sifted(scratch_file(scratch))
    waiting: list[np.ndarray] = []

    def hand_on() -> None:
        records = np.concatenate([part.view(np.uint8) for part in waiting]).view(_TRIP)
        waiting.clear()
        result.spills.append(spill(records, records["pickup_time"].view(np.int64) // HOUR, scratch))

    with result.rejects.create() as file, pa.ipc.new_stream(file, REJECTED) as rejects:
        for batch in read_piece(piece, form, rules):
            start, fine = result.tally.rows, np.flatnonzero(batch.reason == Reason.FINE)
            trips = batch.with_sources(fine)
            hours = np.unique(trips["pickup_time"].view(np.int64) // HOUR, return_counts=True)
            result.hours = add_up([result.hours, hours])
            result.clocks = ClockCounts.total([result.clocks, ClockCounts.of(trips)])
            # Refund twins are neighbours: catching them here spares reading the block again for their values.
            repeat = find_repeats(trips, fine)
            batch.reason[fine[repeat]] = Reason.REPEAT
            result.block_starts.append(start)
            result.tally.extend(batch.tally())
            if len(rows := np.flatnonzero(batch.reason)):
                rejects.write_table(_rejects(piece, batch.raw, rows, batch.reason[rows], start))
            if len(fine):
                records = np.zeros(len(fine), _TRIP)
                for name, column in {**trips, "position": (number << _ROW_BITS) + start + fine}.items():
                    records[name] = column
                waiting.append(records.compress(~repeat) if repeat.any() else records)
            if sum(map(len, waiting)) >= SPILL_ROWS:
                hand_on()
    if waiting:
        hand_on()
    return result


def write_slice(
    places: Sequence[Span], stray_days: np.ndarray, broken_days: np.ndarray, target: Location, scratch: Location
) -> Written:
    """Copies of a trip share their pickup time, so they all meet here."""
    records = gather(places, _TRIP)
    trips = {name: records[name] for name in (*COLUMNS, "source")}
    repeat = find_repeats(trips, records["position"])
    stray = np.isin(trips["pickup_time"].view(np.int64) // DAY, stray_days) & ~repeat
    broken, dropped = is_broken(trips, broken_days) & ~(repeat | stray), {}
    for reason, rows in ((Reason.REPEAT, repeat), (Reason.STRAY_DATE, stray), (Reason.BROKEN_CLOCK, broken)):
        if rows.any():
            gone = np.empty(rows.sum(), _DROPPED)
            gone["position"], gone["reason"] = records["position"][rows], reason
            dropped[reason] = spill(gone, gone["position"] >> _ROW_BITS, scratch)
    order = time_order(trips)
    order = order[~(repeat | stray | broken)[order]]
    # A dictionary is only worth trying for columns with few distinct values.
    coded = ["service", "pickup_zone", "dropoff_zone", *(COORDINATES if trips["by_zone"].all() else ())]
    schema = to_table({name: trips[name][:0] for name in COLUMNS}).schema
    with publishing(target, schema, use_dictionary=coded, write_statistics=["pickup_time", "dropoff_time"]) as writer:
        for start in range(0, len(order), ROW_GROUP_ROWS):
            group = records.take(order[start : start + ROW_GROUP_ROWS])
            writer.write_table(to_table({name: np.ascontiguousarray(group[name]) for name in COLUMNS}))
    first, last = trips["pickup_time"][order[[0, -1]]]
    return Written(len(order), int(np.isnan(trips["distance_km"])[order].sum()), first, last, dropped)


def write_rejects(
    piece: Piece,
    rejects: Location,
    block_starts: list[int],
    dropped: Sequence[Span],
    rows_before: int,
    target: Location,
) -> None:
    """Number a piece's rejects within its file, and fetch the values of the rows that the slices dropped."""

    def tables() -> Iterator[pa.Table]:
        with rejects.open() as file:
            yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(file))
        if dropped:
            gone = gather(dropped, _DROPPED)
            gone = gone[np.argsort(gone["position"])]
            rows = gone["position"] & ((1 << _ROW_BITS) - 1)
            edges = np.append(np.searchsorted(rows, block_starts), len(rows))
            numbers = np.flatnonzero(np.diff(edges)).tolist()
            for block, (raw, _) in zip(numbers, read_blocks(piece, set(numbers)), strict=False):
                here, start = slice(edges[block], edges[block + 1]), block_starts[block]
                yield _rejects(piece, raw, rows[here] - start, gone["reason"][here], start)

    with publishing(target, REJECTED, use_dictionary=["reason", "source_file"]) as writer:
        for table in tables():
            writer.write_table(table.set_column(2, "row", pc.add(table["row"], rows_before)))


def _rejects(piece: Piece, raw: pa.Table, rows: np.ndarray, reasons: np.ndarray, start: int) -> pa.Table:
    names = [f"{name} ({at + 1})" if name in piece.names[:at] else name for at, name in enumerate(piece.names)]
    # Text is made plain first, because Arrow cannot take rows from a view column.
    columns = (as_text(column) if is_text(column.type) else column for column in raw.columns)
    values = pa.table([as_text(column.take(rows)) for column in columns], names)
    as_json = pa.chunked_array(map(_json_lines, values.to_batches(JSON_CELLS // len(names))), pa.string())
    reason = pa.array(REASONS).take(np.ascontiguousarray(reasons))
    return pa.table([reason, pa.repeat(str(piece.location), len(rows)), start + rows + 1, as_json], REJECTED.names)


def _json_lines(rows: pa.RecordBatch) -> pa.Array:
    text = rows.to_pandas().to_json(orient="records", lines=True, force_ascii=False)
    return pa.array(text.replace("\\/", "/").split("\n")[: len(rows)], pa.string())
