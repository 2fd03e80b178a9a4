"""`tripspan predict`: a file of trips in, the same rows with their bounds out."""

import re
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from tripspan.errors import SettingsError, StorageError
from tripspan.pipeline.predicting import TEXT_COLUMNS, Predictor
from tripspan.storage import Location
from tripspan.taxi.reading import Batch
from tripspan.taxi.rules import Rules

# What a spreadsheet would run: text that starts like a formula and is not just a signed number.
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^\s*[+\-]?[\d.,]*\d[\d.,]*([eE][+\-]?\d+)?\s*$"
# Text becomes a number or a time only if nothing is lost by it: 007 stays text.
_WHOLE = r"-?(0|[1-9]\d{0,14})"
_TYPES = {
    pa.int64(): rf"^{_WHOLE}$",
    pa.float64(): rf"^({_WHOLE}(\.\d+)?|-?\.\d+)$",
    pa.timestamp("us"): r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?$",
}
_HEAD_BYTES = 1 << 20


def check_target(target: Location) -> None:
    """Only an earlier file of predictions may be replaced."""
    if not target.name.lower().endswith((".csv", ".parquet")):
        raise SettingsError(f"The output's name must end in .csv or .parquet, and {target.name!r} does not.")
    if target.is_folder() or (target.exists() and target.info().size and not _holds_predictions(target)):
        raise StorageError(f"{target} exists and is not a file of tripspan's predictions. Choose another name.")


def _holds_predictions(file: Location) -> bool:
    with file.open() as stream:
        try:
            header = ",".join(pq.read_schema(stream).names)
        except pa.ArrowInvalid:
            header = stream.read_at(_HEAD_BYTES, 0).partition(b"\n")[0].decode(errors="replace").replace('"', "")
    return bool(re.search(r",prediction(,lower_\w+,upper_\w+)+(,probability_within)?,reason(,known)?$", header))


@dataclass(frozen=True)
class Summary:
    """The trips without bounds by their reason, and the others by what was known about them."""

    reasons: Counter[str] = field(default_factory=Counter)
    known: Counter[str] = field(default_factory=Counter)

    def count(self, reason: pa.Array, known: pa.Array) -> None:
        for counter, texts in ((self.reasons, reason.drop_null()), (self.known, known.filter(reason.is_null()))):
            counter.update({each["values"]: each["counts"] for each in texts.value_counts().to_pylist()})


def _answered(
    predictor: Predictor, batches: Iterator[Batch], source: str, rules: Rules, summary: Summary
) -> Iterator[pa.Table]:
    for batch in batches:
        predictor.check_distance_unit(batch, source, rules)
        numbers, texts = predictor.predict(batch)
        summary.count(*texts)
        columns = [*batch.raw.columns, *(pa.array(row, from_pandas=True) for row in numbers), *texts]
        yield pa.table(columns, names=[*batch.raw.column_names, *predictor.number_columns, *TEXT_COLUMNS])


def _inert(column: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    if not (
        pa.types.is_string(column.type) or pa.types.is_large_string(column.type) or pa.types.is_dictionary(column.type)
    ):
        return column
    text = column.cast(pa.string())
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _write_csv(tables: Iterator[pa.Table], file: Location) -> None:
    with file.create() as stream:
        for number, table in enumerate(tables):
            names = _inert(pa.array(table.column_names)).to_pylist()
            safe = pa.table([_inert(column) for column in table.columns], names=names)
            # Arrow quotes all text or none, and a text file's numbers are text here: quote only if a cell needs it.
            texts = (column for column in safe.columns if pa.types.is_string(column.type))
            plain = not any(pc.any(pc.match_substring_regex(text, '[",\r\n]')).as_py() for text in texts)
            options = pacsv.WriteOptions(include_header=number == 0, quoting_style="none" if plain else "needed")
            pacsv.write_csv(safe, stream, options)


def _write_parquet(tables: Iterator[pa.Table], file: Location) -> None:
    first = next(tables)
    with file.create() as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _tables_of(file: Location) -> Iterator[pa.Table]:
    with file.open() as stream:
        parquet = pq.ParquetFile(stream)
        yield from map(parquet.read_row_group, range(parquet.num_row_groups))


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return column if column.type == kind else pc.if_else(pc.equal(column, ""), None, column).cast(kind)


def _fits(column: pa.ChunkedArray, kind: pa.DataType) -> bool:
    try:
        _cast(column, kind)
    except pa.ArrowInvalid:
        return False
    return pc.all(pc.match_substring_regex(column, f"^$|{_TYPES[kind]}"), min_count=0).as_py()


def _write_typed(tables: Iterator[pa.Table], text_columns: int, file: Location, draft: Location) -> None:
    """A text file's columns get their types only once every row has been seen."""
    kinds = [list(_TYPES) for _ in range(text_columns)]

    def noting() -> Iterator[pa.Table]:
        for table in tables:
            kinds[:] = [[kind for kind in left if _fits(table.column(at), kind)] for at, left in enumerate(kinds)]
            yield table

    def typed(table: pa.Table) -> pa.Table:
        own = [_cast(table.column(at), left[0]) if left else table.column(at) for at, left in enumerate(kinds)]
        return pa.table([*own, *table.columns[text_columns:]], names=table.column_names)

    _write_parquet(noting(), draft)
    _write_parquet(map(typed, _tables_of(draft)), file)


def predict_file(
    predictor: Predictor, batches: Iterator[Batch], source: str, rules: Rules, target: Location
) -> Summary:
    """Write `target` whole or not at all."""
    first, summary = next(batches), Summary()
    predictor.refuse_clash(first.raw.column_names, source)
    tables = _answered(predictor, chain([first], batches), source, rules, summary)
    whole, draft = (target.parent / f".{target.name}.{uuid.uuid4().hex}" for _ in range(2))
    try:
        target.parent.make_folder()
        if target.name.lower().endswith(".csv"):
            _write_csv(tables, whole)
        elif all(pa.types.is_string(kind) for kind in first.raw.schema.types):
            _write_typed(tables, first.raw.num_columns, whole, draft)
        else:
            _write_parquet(tables, whole)
        whole.move(target)
    except OSError as error:
        raise StorageError(f"Cannot write {target}: {error}") from error
    finally:
        for leftover in (whole, draft) if target.parent.is_folder() else ():
            leftover.delete()
    return summary
