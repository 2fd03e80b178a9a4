"""Difficulty columns of any type as the numbers among which neighbours are sought. NaN is a missing value."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tripspan.errors import InputError
from tripspan.hashing import uniform
from tripspan.intervals.columns import Columns, column, group_names, numbers, times

NUMBER, TEXT, TIME = "number", "text", "time"
# One of those three, or the length of a vector.
Kind = str | int

MAX_VECTOR_LENGTH, HASHED_VECTOR_LENGTH = 128, 32
_NUMBER_TYPES = ("empty", "boolean", "integer", "floating", "mixed-integer-float", "decimal")


def text_coordinates(checksum: Any) -> list[Any]:
    """From a text's CRC-32, as an array or a Spark column: equal texts meet, and others fall apart at random."""
    return [checksum % 2 ** (bits + 10) / 2**bits for bits in (0, 11, 22)]


def vector_width(length: int) -> int:
    return length if length <= MAX_VECTOR_LENGTH else HASHED_VECTOR_LENGTH


def vector_coordinates(matrix: Any, length: int, name: str) -> np.ndarray:
    """A dense or sparse matrix. A long vector is shortened by feature hashing, which roughly keeps distances."""
    from scipy import sparse

    if matrix.shape[1] != length:
        raise InputError(f"Column {name!r} held vectors of {length:,} values at fitting, not {matrix.shape[1]:,}.")
    if length <= MAX_VECTOR_LENGTH:
        return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, float)
    cells = sparse.coo_matrix(matrix, dtype=float)
    bucket, sign = np.divmod((uniform(cells.col, "bucket") * 2 * HASHED_VECTOR_LENGTH).astype(int), 2)
    signed = np.where(np.isfinite(cells.data), cells.data, 0) * (2 * sign - 1)
    return sparse.coo_matrix((signed, (cells.row, bucket)), (matrix.shape[0], HASHED_VECTOR_LENGTH)).toarray()


def stacked_coordinates(vectors: Sequence[tuple[int, Any, Any] | None], length: int, name: str) -> np.ndarray:
    """Each row is None, or a vector's length, indices (None if it is dense) and values."""
    from scipy import sparse

    present = [vector for vector in vectors if vector is not None]
    found = np.full((len(vectors), vector_width(length)), np.nan)
    if odd := {size for size, _, _ in present} - {length}:
        raise InputError(
            f"Column {name!r} holds vectors of {length:,} and of {min(odd):,} values. Give them one length."
        )
    if present:
        every = np.arange(length)
        indices = np.concatenate([every if own is None else np.asarray(own, int) for _, own, _ in present])
        values = [np.asarray(own, float) for _, _, own in present]
        starts = np.cumsum([0, *map(len, values)])
        matrix = sparse.csr_matrix((np.concatenate(values), indices, starts), (len(present), length))
        found[[vector is not None for vector in vectors]] = vector_coordinates(matrix, length, name)
    return found


def _as_vector(cell: Any) -> tuple[int, Any, Any] | None:
    """A list, an array or one of Spark's vectors."""
    if hasattr(cell, "toArray"):
        return cell.size, getattr(cell, "indices", None), cell.values
    return (len(cell), None, cell) if isinstance(cell, list | tuple | np.ndarray) else None


def _is_matrix(values: Any) -> bool:
    return len(getattr(values, "shape", ())) == 2


def _kind_of(values: Any) -> Kind:
    import pandas as pd

    if _is_matrix(values):
        return int(values.shape[1])
    series = pd.Series(values)
    inferred = pd.api.types.infer_dtype(series, skipna=True)
    if inferred in _NUMBER_TYPES:
        return NUMBER
    if inferred.startswith(("date", "period")):
        return TIME
    present = series.dropna()
    vector = _as_vector(present.iloc[0]) if len(present) else None
    return TEXT if vector is None else vector[0]


def kinds_of(columns: Columns, names: Sequence[str]) -> tuple[Kind, ...]:
    return tuple(_kind_of(column(columns, name)) for name in names)


def _coordinates(columns: Columns, name: str, kind: Kind) -> np.ndarray:
    values = column(columns, name)
    if isinstance(kind, int):
        if _is_matrix(values):
            return vector_coordinates(values, kind, name)
        return stacked_coordinates(list(map(_as_vector, values)), kind, name)
    if kind == TEXT:
        codes, texts = group_names(values)
        checksums = np.array([*(zlib.crc32(text.encode(errors="replace")) for text in texts), np.nan])
        return np.column_stack(text_coordinates(checksums))[codes]
    return times(columns, name) if kind == TIME else numbers(columns, name)


def coordinates(columns: Columns, names: Sequence[str], kinds: Sequence[Kind]) -> np.ndarray:
    found = np.column_stack([_coordinates(columns, name, kind) for name, kind in zip(names, kinds, strict=True)])
    return np.where(np.isfinite(found), found, np.nan)
