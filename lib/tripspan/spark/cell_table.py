"""Fitting on references that stay in Spark: no process sees more than a sample, or one range of cells."""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.references import collapse, record_type
from tripspan.intervals.search_plan import (
    NeighbourOptions,
    SearchPlan,
    check_references,
    draw_sample,
    incomplete,
    sample_size,
)
from tripspan.intervals.shards import CELL_DDL, Shards, check_vacant, read_cells, split_cells, write_cells
from tripspan.spark.blocks import each_row, gather, matrix
from tripspan.spark.tasks import task_threads
from tripspan.storage import Location

BLOCK_ROWS = 2**18
# Below this, a shard is not worth a task of its own.
MIN_SHARD_POINTS = 5_000
CELL = pa.schema([("cell", pa.int32()), ("records", pa.binary())])


def _tables(batches: Iterator[pa.RecordBatch]) -> Iterator[np.ndarray]:
    return (matrix(pa.Table.from_batches(run)) for run in gather(batches, BLOCK_ROWS))


def _sample(references: DataFrame, options: NeighbourOptions) -> np.ndarray:
    width = len(references.columns)
    size = sample_size(width - 1)

    def draw(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        sample, keys = np.empty((0, width)), np.empty(0, np.int64)
        for table in _tables(batches):
            sample, keys = draw_sample(np.concatenate([sample, table]), options.seed)
            # A bad row takes the lowest key, so that it reaches the driver and is refused there.
            bad = incomplete(table, options) | (table[:, -1] < 0)
            if bad.any():
                sample, keys = table[bad][:1], np.array([np.iinfo(np.int64).min])
                break
        yield pa.record_batch([keys, pa.array(map(bytes, sample), pa.binary())], names=["key", "row"])

    drawn = references.mapInArrow(draw, "key long, row binary")  # type: ignore[arg-type]
    lowest = drawn.distinct().orderBy("key").limit(size).collect()
    return check_references(np.frombuffer(b"".join(row.row for row in lowest)).reshape(-1, width), options)


def _cells(references: DataFrame, plan: SearchPlan, tasks: int) -> DataFrame:
    """A row for each cell. Identical references collapse before the shuffle too, so none can crowd a task."""

    def scatter(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with task_threads():
            for records in map(plan.records, _tables(batches)):
                cells, firsts = np.unique(records["cell"], return_index=True)
                yield pa.record_batch([cells, [part.tobytes() for part in np.split(records, firsts[1:])]], schema=CELL)

    def combine(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for cell, parts in groupby(each_row(batches), itemgetter(0)):
            records = collapse(np.frombuffer(b"".join(part for _, part in parts), record_type(plan.columns)))
            yield pa.record_batch([[cell], [records.tobytes()]], schema=CELL)

    scattered = references.mapInArrow(scatter, CELL_DDL).repartition(tasks, "cell").sortWithinPartitions("cell")  # type: ignore[arg-type]
    return scattered.mapInArrow(combine, CELL_DDL)  # type: ignore[arg-type]


def _shards(cells: DataFrame, plan: SearchPlan, shard_points: int) -> Shards:
    def measure(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for cell, content in each_row(batches):
            counts = np.frombuffer(content, record_type(plan.columns))["count"]
            yield pa.record_batch([[cell], [len(counts)], [int(counts.sum())]], names=["cell", "points", "rows"])

    cell, points, rows = np.array(cells.mapInArrow(measure, "cell long, points long, rows long").collect()).T  # type: ignore[arg-type]
    sizes = np.zeros((2, len(plan.cells)), np.int64)
    sizes[:, cell] = points, rows
    return Shards(split_cells(sizes[0], shard_points), *sizes)


def _release(cells: DataFrame) -> None:
    with suppress(Exception):  # the session may have ended first
        cells.unpersist()


def fit_partitioned(
    references: DataFrame, rows: int, options: NeighbourOptions, max_local_rows: int, folder: Location | None
) -> PartitionedNeighbours:
    """`references` has a double column for each feature, and then one of errors."""
    if folder is not None:
        folder = Location.of(folder)
        check_vacant(folder)
    plan = SearchPlan.fit(_sample(references, options), rows, options)
    cells = _cells(references, plan, max(2, rows // BLOCK_ROWS))
    shard_points = max(max_local_rows // 2, MIN_SHARD_POINTS)
    if folder is None:
        # Serverless compute refuses to cache: there the cells are computed anew for each use.
        with suppress(PySparkException):
            cells = cells.cache()
        neighbours = PartitionedNeighbours(plan, _shards(cells, plan, shard_points), frame=cells)
        weakref.finalize(neighbours, _release, cells).atexit = False
        return neighbours
    write_cells(cells, folder)
    written = read_cells(references.sparkSession, folder)
    return PartitionedNeighbours(plan, _shards(written, plan, shard_points), folder.address)
