"""A data file as pieces that tasks can read apart, each a series of blocks of rows."""

import codecs
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tripspan.errors import InputError
from tripspan.storage import Location
from tripspan.taxi import delimited
from tripspan.taxi.numbers import is_text

PIECE_BYTES = 1 << 27
ROW_BYTES = 128  # about one row of CSV, to weigh rows of Parquet against bytes of text
GZIP_RATIO = 4
BLOCK_CELLS = 2_000_000

_NOT_DATA = {
    (b"<",): "is a web page, probably an error page that was saved under the data's name. Download it again",
    (b"version https://git-lfs",): "is a Git LFS pointer, not the data. Fetch it with `git lfs pull`",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a zip archive or a workbook. Unpack it, or save it as CSV",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text. Save it as CSV in UTF-8",
}


@dataclass(frozen=True)
class Piece:
    """Row groups of a Parquet file, or bytes of a CSV file: [start, stop)."""

    location: Location
    names: tuple[str, ...]
    text: frozenset[int]  # the columns that hold text
    start: int
    stop: int
    weight: int  # about the bytes that it would take as text
    dialect: delimited.Dialect | None = None  # None for Parquet
    gzipped: bool = False  # such a file is one piece, read to its end
    spark_timestamps: frozenset[int] = frozenset()  # the columns that Spark wrote as TIMESTAMP


@contextmanager
def _reading(location: Location) -> Iterator[pa.NativeFile]:
    try:
        with location.open() as file:
            yield file
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot open {location}: {error}") from error
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(f"{location} is cut off or damaged. Copy or download it again. ({error})") from error


def split(location: Location) -> list[Piece]:
    """A file's pieces, in order. Its content tells its format, whatever its name."""
    with _reading(location) as file:
        magic = file.read_at(min(4, file.size()), 0)
        if magic == b"PAR1":
            return _split_parquet(location, pq.ParquetFile(file))
        size, gzipped = file.size(), magic.startswith(b"\x1f\x8b")
        file.seek(0)
        head = (pa.CompressedInputStream(file, "gzip") if gzipped else file).read(delimited.HEAD_BYTES)
        _refuse_other_formats(head, location)
        dialect = delimited.sniff(head, str(location))
        piece = partial(Piece, location, dialect.names, frozenset(range(len(dialect.names))))
        if gzipped:
            return [piece(dialect.start, size, size * GZIP_RATIO, dialect, gzipped)]
        count = -(-size // PIECE_BYTES) if dialect.one_line_per_row else 1
        cuts = {delimited.line_start(file, size * index // count, dialect) for index in range(1, count)}
        bounds = [dialect.start, *sorted(cut for cut in cuts if dialect.start < cut < size), size]
        return [piece(start, stop, stop - start, dialect) for start, stop in pairwise(bounds)]


def _refuse_other_formats(head: bytes, location: Location) -> None:
    content = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if not content:
        raise InputError(f"{location} is empty.")
    for starts, complaint in _NOT_DATA.items():
        if content.startswith(starts):
            raise InputError(f"{location} {complaint}.")
    if b"\0" in content[:200].partition(b"\n")[0]:
        raise InputError(f"{location} is neither Parquet nor CSV in UTF-8, plain or gzipped.")


def _split_parquet(location: Location, parquet: pq.ParquetFile) -> list[Piece]:
    columns, groups = parquet.schema_arrow, parquet.num_row_groups
    text = frozenset(index for index, kind in enumerate(columns.types) if is_text(kind))
    zoned = (index for index, kind in enumerate(_with_instants(parquet).types) if getattr(kind, "tz", None))
    stamps = frozenset(zoned if _written_by_spark(parquet) else ())
    piece = partial(Piece, location, tuple(columns.names), text, spark_timestamps=stamps)
    pieces, start, weight = [], 0, 0
    for group in range(groups):
        weight += parquet.metadata.row_group(group).num_rows * ROW_BYTES
        if weight >= PIECE_BYTES or group == groups - 1:
            pieces.append(piece(start, group + 1, weight))
            start, weight = group + 1, 0
    return pieces or [piece(0, 0, 0)]


def read_blocks(piece: Piece, only: Container[int] | None = None) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Rows as read, and which are malformed: at least one block, the same each time; or `only` those numbered."""
    with _reading(piece.location) as file:
        blocks = _csv_blocks(file, piece, piece.dialect) if piece.dialect else _parquet_blocks(file, piece)
        for number, block in enumerate(blocks):
            if only is None or number in only:
                yield delimited.parse(block, piece.dialect) if piece.dialect else (block, np.zeros(len(block), bool))


def _csv_blocks(file: pa.NativeFile, piece: Piece, dialect: delimited.Dialect) -> Iterator[bytes]:
    if piece.gzipped:
        stream = pa.CompressedInputStream(file, "gzip")
        stream.read(piece.start)
    else:
        stream = file.get_stream(piece.start, piece.stop - piece.start)
    blocks = delimited.blocks(stream, dialect)
    return chain([next(blocks, b"")], blocks)


def _parquet_blocks(file: pa.NativeFile, piece: Piece) -> Iterator[pa.Table]:
    parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")
    schema = _with_instants(parquet)
    if not piece.weight:
        return iter([schema.empty_table()])
    batches = parquet.iter_batches(BLOCK_CELLS // len(piece.names), range(piece.start, piece.stop), use_threads=False)
    return (pa.Table.from_batches([batch]).cast(schema) for batch in batches)


def _written_by_spark(parquet: pq.ParquetFile) -> bool:
    return b"org.apache.spark.version" in (parquet.metadata.metadata or {})


def _with_instants(parquet: pq.ParquetFile) -> pa.Schema:
    """Spark stores its TIMESTAMP, an instant, as INT96, which has no place to say so."""
    schema = parquet.schema_arrow
    if not _written_by_spark(parquet):
        return schema
    legacy = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    return pa.schema(field.with_type(pa.timestamp("us", "UTC")) if field.name in legacy else field for field in schema)
