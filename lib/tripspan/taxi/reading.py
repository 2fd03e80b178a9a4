"""The one reader of trip records, for files and in-memory tables. It needs no Spark."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from tripspan.storage import Location
from tripspan.taxi.dates import date_order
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


def _form(layout: Layout, text: Container[int], tables: Iterator[pa.Table], rules: Rules, source: str) -> Form:
    """Settle how a file spells dates and numbers in its `text` columns, reading no more than that takes."""

    def in_text(*fields: str) -> list[int]:
        return [layout.columns[field] for field in fields if layout.columns.get(field, -1) in text]

    order: str | None = None if rules.date_order == "auto" else rules.date_order
    mark = None
    if in_text("distance_km"):
        first = next(tables)
        tables = chain([first], tables)
        mark = decimal_mark(first.select(in_text("distance_km", *COORDINATES)).columns)
    if order is None and (times := in_text("pickup_time", "dropoff_time")):
        order = date_order((table.select(times).columns for table in tables), source)
    return Form(layout, order, mark)


def open_file(location: Location, rules: Rules, finished: bool = True) -> tuple[list[Piece], Form]:
    pieces = split(location)
    layout = layout_of(pieces[0].names, finished, str(location))
    tables = (table for piece in pieces for table, _ in read_blocks(piece))
    return pieces, _form(layout, pieces[0].text, tables, rules, str(location))


def read_piece(piece: Piece, form: Form, rules: Rules) -> Iterator[Batch]:
    for table, malformed in read_blocks(piece):
        yield Batch(table, *judge(table, malformed, form, rules), form.layout)


def read_file(location: Location, rules: Rules, finished: bool = True) -> Iterator[Batch]:
    """A file's rows in order, in one batch or more. Unless trips are `finished`, drop-off times are not looked at."""
    pieces, form = open_file(location, rules, finished)
    for piece in pieces:
        yield from read_piece(piece, form, rules)


def read_table(table: pa.Table, rules: Rules, name: str = "the table", finished: bool = True) -> Batch:
    """Every row of an in-memory table, empty ones too. Messages call it `name`."""
    schema = table.schema
    layout = layout_of(tuple(schema.names), finished, name)
    text = {index for index in layout.columns.values() if is_text(schema.field(index).type)}
    form = _form(layout, text, iter([table]), rules, name)
    return Batch(table, *judge(table, np.zeros(len(table), bool), form, rules), form.layout)


def read_history(source: Sequence[Location] | pa.Table, rules: Rules) -> Trips:
    """The finished trips that cleaning would keep, stray dates apart, by pickup time and id."""
    inputs: dict[str, Iterable[Batch]]
    if isinstance(source, pa.Table):
        inputs = {"the history": [read_table(source, rules, "the history")] if len(source) else []}
    else:
        inputs = {str(location): read_file(location, rules) for location in source}
    kept = [{name: np.zeros(0, dtype) for name, dtype in COLUMNS.items()}]
    for name, batches in inputs.items():
        tally = Tally()
        for batch in batches:
            tally.extend(batch.tally())
            kept.append(select(batch.trips, batch.reason == Reason.FINE))
        if tally.rows >= FEW_ROWS:
            tally.refuse_if_mostly_faulty(name, rules)
    trips = {name: np.concatenate([part.pop(name) for part in kept]) for name in COLUMNS}
    order = time_order(trips)
    return select(trips, order[~find_repeats(trips, np.arange(len(order)))[order]])
