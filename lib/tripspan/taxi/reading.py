"""The one reader of trip records, for files and in-memory tables. It needs no Spark."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from tripspan.errors import InputError
from tripspan.storage import Location
from tripspan.taxi import broken_clocks, distances
from tripspan.taxi.dates import check_presumptions, date_order
from tripspan.taxi.judging import Form, judge
from tripspan.taxi.layouts import Layout, layout_of
from tripspan.taxi.numbers import decimal_mark, is_text
from tripspan.taxi.pieces import Piece, read_blocks, split
from tripspan.taxi.rules import Reason, Rules
from tripspan.taxi.tally import FEW_ROWS, Tally
from tripspan.taxi.trips import COLUMNS, COORDINATES, Trips, find_repeats, select, time_order


@dataclass(frozen=True)
class Batch:
    """Consecutive input rows. Where `reason` is not 0, the row's values in `trips` may be NaN, NaT or zone 0."""

    raw: pa.Table  # the user's columns as read
    trips: Trips
    reason: np.ndarray  # Reason codes; REASONS has their text
    layout: Layout

    def tally(self) -> Tally:
        return Tally.of(self.raw, self.reason, self.layout)

    def with_sources(self, rows: np.ndarray) -> Trips:
        """Some of the trips, with the `source` whose clock timed each."""
        vendor = self.raw.column(self.layout.columns["vendor"]) if "vendor" in self.layout.columns else None
        return select(self.trips | {"source": broken_clocks.sources(vendor, self.trips)}, rows)

    def check_distance_unit(self, source: str, rules: Rules, usual_detour: np.ndarray | None = None) -> None:
        if rules.check_distance_unit and "distance_km" in self.layout.columns:
            placed = np.flatnonzero((self.reason == Reason.FINE) | (self.reason >= Reason.DISTANCE_TOO_LONG))
            distances.check_unit(self.trips, placed, self.layout.km_per_unit, source, usual_detour)


def mark_of(table: pa.Table, layout: Layout) -> str | None:
    return decimal_mark(
        table.column(layout.columns[name]) for name in ("distance_km", *COORDINATES) if name in layout.columns
    )


def _form(layout: Layout, text: Container[int], tables: Iterator[pa.Table], rules: Rules, source: str) -> Form:
    """Settle how a file spells dates and numbers in its `text` columns, reading no more than that takes."""

    def in_text(*fields: str) -> list[int]:
        return [layout.columns[field] for field in fields if layout.columns.get(field, -1) in text]

    order: str | None = None if rules.date_order == "auto" else rules.date_order
    mark = None
    if in_text("distance_km"):
        first = next(tables)
        tables, mark = chain([first], tables), mark_of(first, layout)
    if order is None and (times := in_text("pickup_time", "dropoff_time")):
        order = date_order((table.select(times).columns for table in tables), source)
    return Form(layout, order, mark)


def _blocks_of(pieces: Iterable[Piece]) -> Iterator[pa.Table]:
    return (table for piece in pieces for table, _ in read_blocks(piece))


def _shown_in(piece: Piece, layout: Layout, rules: Rules) -> tuple[tuple[int, str], ...]:
    """Spark's file keeps an instant, and not the session's zone, without which the time that it showed is unknown."""
    stamps = sorted(piece.spark_timestamps & {layout.columns.get(name) for name in ("pickup_time", "dropoff_time")})
    if stamps and rules.timestamp_zone is None:
        raise InputError(
            f"Spark wrote {piece.names[stamps[0]]!r} in {piece.location} as TIMESTAMP, and the file does not say in "
            "which time zone that shows New York's clock. Add --set clean.timestamp_zone=ZONE: the zone of the session "
            "that wrote it (often UTC) if the times looked right there, or America/New_York if they are true instants."
        )
    return tuple((index, str(rules.timestamp_zone)) for index in stamps)


def open_file(location: Location, rules: Rules, finished: bool = True) -> tuple[list[Piece], Form]:
    pieces = split(location)
    layout = layout_of(pieces[0].names, finished, str(location))
    form = _form(layout, pieces[0].text, _blocks_of(pieces), rules, str(location))
    return pieces, replace(form, shown_in=_shown_in(pieces[0], layout, rules))


def shared_date_order(files: Sequence[Location], rules: Rules, source: str) -> str | None:
    """Of the files that hold one table."""
    pieces = [piece for file in files for piece in split(file)]
    return _form(layout_of(pieces[0].names, True, source), pieces[0].text, _blocks_of(pieces), rules, source).date_order


def read_piece(piece: Piece, form: Form, rules: Rules) -> Iterator[Batch]:
    for number, (table, malformed) in enumerate(read_blocks(piece)):
        batch = Batch(table, *judge(table, malformed, form, rules), form.layout)
        # Trips to predict are checked by their model, which knows the usual detours.
        if number == 0 and "dropoff_time" in form.layout.columns:
            batch.check_distance_unit(str(piece.location), rules)
        yield batch


def _batches(pieces: Iterable[Piece], form: Form, rules: Rules) -> Iterator[Batch]:
    return (batch for piece in pieces for batch in read_piece(piece, form, rules))


def read_file(location: Location, rules: Rules, finished: bool = True) -> Iterator[Batch]:
    """A file's rows in order, in one batch or more. Unless trips are `finished`, drop-off times are not looked at."""
    yield from _batches(*open_file(location, rules, finished), rules)


def _form_of(table: pa.Table, rules: Rules, name: str, finished: bool) -> Form:
    layout = layout_of(tuple(table.schema.names), finished, name)
    text = {index for index in layout.columns.values() if is_text(table.schema.field(index).type)}
    return _form(layout, text, iter([table]), rules, name)


def read_table(
    table: pa.Table, rules: Rules, name: str = "the table", finished: bool = True, form: Form | None = None
) -> Batch:
    """Every row of an in-memory table, empty ones too. Messages call it `name`. A part of a table takes its `form`."""
    form = form or _form_of(table, rules, name, finished)
    batch = Batch(table, *judge(table, np.zeros(len(table), bool), form, rules), form.layout)
    if finished:
        batch.check_distance_unit(name, rules)
    return batch


def read_history(source: Sequence[Location] | pa.Table, rules: Rules) -> Trips:
    """The finished trips that cleaning would keep, stray dates apart, by pickup time and id."""
    inputs: dict[str, Iterable[Batch]]
    if isinstance(source, pa.Table):
        inputs = {"the history": [read_table(source, rules, "the history")] if len(source) else []}
    else:
        opened = {str(location): open_file(location, rules) for location in source}
        check_presumptions({name: form.date_order for name, (_, form) in opened.items()})
        inputs = {name: _batches(pieces, form, rules) for name, (pieces, form) in opened.items()}
    columns = COLUMNS | {"source": "int32"}
    kept = [{name: np.zeros(0, dtype) for name, dtype in columns.items()}]
    for name, batches in inputs.items():
        tally = Tally()
        for batch in batches:
            tally.extend(batch.tally())
            kept.append(batch.with_sources(batch.reason == Reason.FINE))
        if tally.rows >= FEW_ROWS:
            tally.refuse_if_mostly_faulty(name, rules)
    trips = {name: np.concatenate([part.pop(name) for part in kept]) for name in columns}
    broken, order = broken_clocks.is_broken(trips, broken_clocks.ClockCounts.of(trips).broken_days()), time_order(trips)
    del trips["source"]
    return select(trips, order[~(find_repeats(trips, np.arange(len(order))) | broken)[order]])
