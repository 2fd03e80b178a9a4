"""CSV files: finding the header, cutting the text into blocks of whole rows, and parsing a block."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tripspan.errors import InputError
from tripspan.taxi.layouts import MAX_COLUMNS, count_known

HEAD_BYTES = 1 << 18
BLOCK_BYTES = 1 << 23
MAX_LINE_BYTES = 100_000
MAX_TITLE_LINES = 50
MAX_LINES_IN_A_ROW = 100
MAX_MISSING_FIELDS = 8_000_000  # in a block; each takes memory though the file spends nothing on it


@dataclass(frozen=True)
class Dialect:
    """How one file is written."""

    source: str
    names: tuple[str, ...]
    delimiter: str
    newline: bytes
    start: int  # the byte after the header
    width: int  # fields in most rows: some of TLC's files have empty ones past the last name
    last_is_filled: bool
    one_line_per_row: bool


def _fields(line: bytes, delimiter: str) -> list[str]:
    text = _text(line).rstrip("\r\n")
    if '"' in text:
        with suppress(csv.Error):
            return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    return text.split(delimiter)


def _text(content: bytes) -> str:
    return content.decode("utf-8", "backslashreplace")


def _refuse_long_lines(block: bytes, newline: bytes, source: str) -> None:
    start = 0
    while len(block) - start > MAX_LINE_BYTES:
        start = block.rfind(newline, start, start + MAX_LINE_BYTES + 1) + 1
        if not start:
            raise InputError(f"{source} has a line of over {MAX_LINE_BYTES:,} bytes, which is the limit for a row.")


def sniff(head: bytes, source: str) -> Dialect:
    """The dialect of the file that starts with `head`. Its header is the line with the most known names."""
    newline = b"\n" if b"\n" in head else b"\r"
    _refuse_long_lines(head, newline, source)
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    candidates = ((row, mark) for row in range(min(len(lines), MAX_TITLE_LINES + 1)) for mark in ",;\t|")
    row, delimiter = max(candidates, key=lambda at: count_known(_fields(lines[at[0]], at[1])))
    names = _fields(lines[row], delimiter)
    if not count_known(names):
        raise InputError(
            f"{source} has no header with trip columns, such as pickup_time or tpep_pickup_datetime. "
            f"It starts with {_text(lines[0]).strip()[:120]!r}."
        )
    sample = [_fields(line, delimiter) for line in lines[row + 1 : row + 201] if line.strip()]
    usual = Counter(map(len, sample)).most_common(1)[0][0] if sample else 0
    while len(names) > usual and not names[-1].strip():
        names.pop()
    return Dialect(
        source=source,
        names=tuple(names),
        delimiter=delimiter,
        newline=newline,
        start=len(head) - sum(map(len, lines[row + 1 :])),
        width=usual if len(names) < usual <= MAX_COLUMNS else len(names),
        last_is_filled=all(fields[len(names) - 1].strip() for fields in sample if len(fields) >= len(names)),
        one_line_per_row=not any(line.count(b'"') % 2 for line in lines[:-1]),
    )


def line_start(file: pa.NativeFile, offset: int, dialect: Dialect) -> int:
    """The first start of a line at or after `offset`."""
    ahead = file.read_at(min(MAX_LINE_BYTES + 2, file.size() - offset + 1), offset - 1)
    _refuse_long_lines(ahead[: MAX_LINE_BYTES + 1], dialect.newline, dialect.source)
    return offset - 1 + (ahead.find(dialect.newline) + 1 or len(ahead))


def blocks(stream: pa.NativeFile, dialect: Dialect) -> Iterator[bytes]:
    """The rest of a stream, cut between rows."""
    rest = b""
    while fresh := stream.read(BLOCK_BYTES):
        content = rest + fresh
        _refuse_long_lines(content, dialect.newline, dialect.source)
        cut = _end_of_rows(content, dialect.newline) if len(fresh) == BLOCK_BYTES else len(content)
        if cut:
            yield content[:cut]
        rest = content[cut:]
    if rest:
        yield rest


def _end_of_rows(content: bytes, newline: bytes) -> int:
    """The last line end outside quotes; a quote that stays open for long is a stray one."""
    cut = last = content.rfind(newline) + 1
    quotes = content.count(b'"', 0, cut) if b'"' in content else 0
    for _ in range(MAX_LINES_IN_A_ROW):
        if quotes % 2 == 0:
            return cut
        earlier = content.rfind(newline, 0, cut - 1) + 1
        quotes -= content.count(b'"', earlier, cut)
        cut = earlier
    return last


def parse(block: bytes, dialect: Dialect) -> tuple[pa.Table, np.ndarray]:
    """A block's rows as text, null where a cell is empty, and which rows are malformed."""
    if not block.isascii():
        block = _text(block).encode()
    table = _parse_regular(block, dialect)
    if table is None:
        mended, malformed = _mend(block, dialect)
        table = _read(mended, dialect.delimiter, len(dialect.names))
    else:
        malformed = np.zeros(len(table), bool)
    table = table.rename_columns(dialect.names)
    empty = np.ones(len(table), bool)
    for column in table.columns:
        empty &= pc.ascii_is_space(column).fill_null(True).to_numpy()
        if not empty.any():
            return table, malformed
    return table.filter(~empty), malformed[~empty]


def _read(block: bytes, delimiter: str, width: int) -> pa.Table:
    names = [str(index) for index in range(width)]
    return arrow_csv.read_csv(
        pa.BufferReader(block or b"\n"),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
        arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )


def _parse_regular(block: bytes, dialect: Dialect) -> pa.Table | None:
    """The block, if each line is one row of the usual width with nothing past the last name."""
    try:
        table = _read(block, dialect.delimiter, dialect.width)
    except pa.ArrowInvalid:
        return None
    if b'"' in block:  # an open quote swallows the lines after it
        lines = block.count(dialect.newline) + (not block.endswith(dialect.newline))
        if lines != len(table) or block.count(b'"') % 2:
            return None
    named = len(dialect.names)
    return (
        table.select(range(named)) if all(extra.null_count == len(table) for extra in table.columns[named:]) else None
    )


def _mend(block: bytes, dialect: Dialect) -> tuple[bytes, np.ndarray]:
    """The block with one field per name in every row. Surplus fields join the last, so that nothing is lost."""
    lines, named, mark = block.splitlines(keepends=True), len(dialect.names), dialect.delimiter.encode()
    unnamed = mark * (dialect.width - named)
    rows: list[bytes] = []
    malformed = []
    padding = next_row = 0
    for index, line in enumerate(lines):
        if index < next_row or line.isspace():
            continue
        line = line.rstrip(b"\r\n")
        if line.count(mark) == dialect.width - 1 and line.endswith(unnamed) and b'"' not in line:
            rows.append(line.removesuffix(unnamed))
            continue
        fields, used = _row_at(lines, index, dialect)
        next_row = index + used
        if not (used and _fits(fields, dialect)):
            malformed.append(len(rows))
            fields[named - 1 :] = [dialect.delimiter.join(fields[named - 1 :])]
            padding += named - len(fields)
            fields += [""] * (named - len(fields))
        if padding > MAX_MISSING_FIELDS:
            raise InputError(f"{dialect.source} has very many rows with far fewer fields than its header.")
        written = io.StringIO()
        csv.writer(written, delimiter=dialect.delimiter).writerow(fields[:named])
        rows.append(written.getvalue().removesuffix("\r\n").encode())
    return b"\n".join(rows), np.isin(np.arange(len(rows)), malformed)


def _row_at(lines: list[bytes], index: int, dialect: Dialect) -> tuple[list[str], int]:
    """The fields of the row that starts on a line, and its number of lines: 0 if a quote is left open."""
    line = lines[index]
    if line.count(b'"') % 2 == 0:
        return _fields(line, dialect.delimiter), 1
    following = map(_text, lines[index : index + MAX_LINES_IN_A_ROW])
    reader = csv.reader(following, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        if _fits(fields := next(reader), dialect):
            return fields, reader.line_num
    return _text(line).rstrip("\r\n").split(dialect.delimiter), 0


def _fits(fields: list[str], dialect: Dialect) -> bool:
    """Empty fields at the end are harmless, unless a field too many or too few could have moved them."""
    named = len(dialect.names)
    if len(fields) < named or any(field.strip() for field in fields[named:]):
        return False
    return len(fields) == dialect.width or (dialect.last_is_filled and bool(fields[named - 1].strip()))
