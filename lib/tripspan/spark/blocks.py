"""Spark's small Arrow batches as large NumPy blocks."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

Batch = TypeVar("Batch", bound=Sized)


def gather(batches: Iterable[Batch], rows: int, size: int = 2**26) -> Iterator[list[Batch]]:
    """Spark's small batches in runs of about `rows` rows, or fewer where Arrow batches reach `size` bytes."""
    run: list[Batch] = []
    held_rows = held_bytes = 0
    for batch in filter(len, batches):
        if run and (held_rows + len(batch) > rows or held_bytes > size):
            yield run
            run, held_rows, held_bytes = [], 0, 0
        run.append(batch)
        held_rows += len(batch)
        held_bytes += getattr(batch, "nbytes", 0)
    if run:
        yield run


def matrix(table: pa.Table) -> np.ndarray:
    """Double columns side by side, with NaN for null."""
    return np.column_stack([column.to_numpy() for column in table.columns])


def each_row(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        for row in range(len(batch)):
            yield tuple(column[row].as_py() for column in batch.columns)
