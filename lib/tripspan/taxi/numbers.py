"""Columns of numbers, however they are typed or spelled."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MISSING = pa.array(["", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", r"\n"])
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?$"
_OTHER_MARK = {".": ",", ",": "."}


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return str(kind) in ("string", "large_string", "string_view", "binary", "large_binary")


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, structs and bytes that are no text
        cells = (
            cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in column.to_pylist()
        )
        return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())


def tidy(column: pa.ChunkedArray) -> pa.Array:
    """Text in lower case, without padding, and with plain forms of wide digits, fixed spaces and the minus sign."""
    text = as_text(column).combine_chunks()
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.ascii_lower(pc.ascii_trim(text, " \t\r\n\"'"))


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def _could_be_thousands(text: pa.Array, mark: str) -> pa.Array:
    return _matches(text, rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{_OTHER_MARK[mark]}]\d*)?$")


def decimal_mark(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """The mark that most numbers use, judged from those that can be read only one way. None if nothing tells."""
    votes = dict.fromkeys(_OTHER_MARK, 0)
    for text in (tidy(column[:1000]) for column in columns if is_text(column.type)):
        for mark in votes:
            proof = pc.and_not(_matches(text, rf"^[+-]?\d*[{mark}]\d+$"), _could_be_thousands(text, mark))
            votes[mark] += pc.sum(proof).as_py() or 0
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def parse_numbers(column: pa.ChunkedArray, mark: str | None = ".", thousands: bool = False) -> np.ndarray:
    """Floats: NaN where a cell is empty, infinity where it is unreadable.

    Only a column that may reach the `thousands` needs the file's decimal `mark`, to tell what 1,234 means.
    """
    if not is_text(column.type):
        if pa.types.is_decimal(column.type):  # Arrow's direct cast is not correctly rounded
            column = column.cast(pa.string())
        with suppress(pa.ArrowNotImplementedError):
            return column.cast(pa.float64(), safe=False).to_numpy()
        return np.full(len(column), np.inf)
    if not (thousands and mark == ","):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.float64()).to_numpy()
    text = tidy(column)
    missing = pc.is_in(text, _MISSING)
    if thousands:
        text = _without_thousands(text, mark)
    text = pc.replace_substring(text, ",", ".")
    text = pc.if_else(missing, "nan", pc.if_else(_matches(text, _NUMBER), text, "inf"))
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _without_thousands(text: pa.Array, mark: str | None) -> pa.Array:
    if mark is None:
        return pc.if_else(_could_be_thousands(text, ","), "unreadable", text)
    for separator in (_OTHER_MARK[mark], " ", "'"):
        grouped = _matches(text, rf"^[+-]?[1-9]\d{{0,2}}([{separator}]\d{{3}})+([{mark}]\d*)?$")
        text = pc.if_else(grouped, pc.replace_substring(text, separator, ""), text)
    return text
