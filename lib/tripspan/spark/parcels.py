"""Arrays sent through a Spark shuffle as plain bytes, which cost a small fraction of the same data as rows."""

import io
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

# Spark 3.5 bounds an Arrow batch by its rows and not by its bytes, so a parcel travels in small pieces.
PIECE_BYTES = 2**13
PARCEL_DDL = "task int, block string, kind int, piece int, content binary"


class Parcel(NamedTuple):
    """`task` is where it goes. No two parcels share their task, block and kind."""

    task: int
    block: str
    kind: int
    content: bytes


def pack(*arrays: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    for array in arrays:
        np.save(buffer, array)
    return buffer.getvalue()


def unpack(content: bytes) -> list[np.ndarray]:
    buffer, arrays = io.BytesIO(content), []
    while buffer.tell() < len(content):
        arrays.append(np.load(buffer))
    return arrays


def send(task: int, block: str, kind: int, content: bytes) -> pa.RecordBatch:
    edges = np.r_[0 : len(content) : PIECE_BYTES, len(content)].astype(np.int32)
    count = len(edges) - 1
    pieces = pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(edges), pa.py_buffer(content)])
    columns = [np.full(count, task, np.int32), pa.repeat(block, count), np.full(count, kind, np.int32)]
    names = ["task", "block", "kind", "piece", "content"]
    return pa.record_batch([*columns, np.arange(count, dtype=np.int32), pieces], names=names)


def deliver(parcels: DataFrame, tasks: int, *order: str) -> DataFrame:
    """Each task's parcels in one partition, in `order` of "block" and "kind"."""
    return parcels.repartition(tasks, "task").sortWithinPartitions("task", *order, "piece")


def receive(batches: Iterable[pa.RecordBatch]) -> Iterator[Parcel]:
    def runs() -> Iterator[tuple[tuple[int, str, int], bytes]]:
        for batch in filter(len, batches):
            firsts = np.union1d([0, len(batch)], np.flatnonzero(batch["piece"].to_numpy() == 0))
            for first, end in pairwise(firsts.tolist()):
                task, block, kind = (column[first].as_py() for column in batch.columns[:3])
                yield (task, block, kind), b"".join(batch["content"][first:end].to_pylist())

    for (task, block, kind), parts in groupby(runs(), itemgetter(0)):
        yield Parcel(task, block, kind, b"".join(part for _, part in parts))


def task_keys(count: int) -> np.ndarray:
    """Keys that Spark's hash puts in a partition each. Consecutive numbers would pile up in some and miss others."""
    from sklearn.utils import murmurhash3_32

    partitions = murmurhash3_32(np.arange(64 * count, dtype=np.int32), seed=42) % count
    return np.unique(partitions, return_index=True)[1]
