"""Searching references that stay in Spark.

1. Scatter: each block of rows is packed whole, and its queries go to the shards that they probe.
2. Search: a task loads one shard and answers its queries. A crowded shard is served by several tasks, its lanes.
3. Finish: the answers meet their block again, and are merged into a difficulty for each row.

Between the steps everything is a parcel of bytes, so Spark shuffles a few large values and no rows.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType

from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.references import merge
from tripspan.intervals.search_plan import SearchPlan
from tripspan.intervals.shards import Shards
from tripspan.spark.blocks import each_row, gather, matrix, one_row, pack, unpack
from tripspan.spark.tasks import task_threads

LANES_PER_SHARD = 4

# `kind` is a shard's number for its queries and their answers. The other kinds sort ahead of those.
CELL, ROWS = -2, -1
PARCEL = pa.schema([("task", pa.int32()), ("block", pa.string()), ("kind", pa.int32()), ("content", pa.binary())])
PARCEL_DDL = "task int, block string, kind int, content binary"


@dataclass(frozen=True)
class _Layout:
    """`tasks[lanes[s]:lanes[s + 1]]` are the keys of the tasks that serve shard `s`."""

    plan: SearchPlan
    shards: Shards
    lanes: np.ndarray
    tasks: list[int]

    def tasks_of(self, shard: int) -> list[int]:
        return self.tasks[self.lanes[shard] : self.lanes[shard + 1]]


def _task_keys(count: int) -> list[int]:
    """Keys that Spark's hash puts in a partition each. Consecutive numbers would pile up in some and miss others."""
    from sklearn.utils import murmurhash3_32

    partitions = murmurhash3_32(np.arange(64 * count, dtype=np.int32), seed=42) % count
    return np.unique(partitions, return_index=True)[1].tolist()


def _layout(neighbours: PartitionedNeighbours) -> _Layout:
    # Queries fall where the references fell, so a shard's rows foretell its work better than its distinct points.
    rows = np.add.reduceat(neighbours.shards.cell_rows, neighbours.shards.edges[:-1])
    lanes = np.r_[0, np.rint(LANES_PER_SHARD * rows / rows.mean()).clip(1).astype(int).cumsum()]
    return _Layout(neighbours.plan, neighbours.shards, lanes, _task_keys(int(lanes[-1])))


def _scatter(layout: _Layout, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    context = TaskContext.get()
    assert context is not None
    with task_threads():
        for number, run in enumerate(gather(batches, layout.plan.block_rows), context.partitionId()):
            table = pa.Table.from_batches(run)
            kept = range(table.num_columns - layout.plan.columns)
            points, probes, point_of_row = layout.plan.locate(
                matrix(table.drop_columns(table.column_names[: len(kept)]))
            )
            rows = pa.BufferOutputStream()
            with pa.ipc.new_stream(rows, table.select(kept).schema) as writer:
                writer.write_table(table.select(kept))
            # The checksum keeps a retried task's answers from meeting rows that came in another order.
            block = f"{context.partitionId()}:{number}:{zlib.crc32(points):x}"
            parts = 0
            for shard, queries, own in layout.shards.route(probes):
                # Every lane gets an equal share, however crowded a cell is.
                by_cell, tasks = own[:, 0].argsort(kind="stable"), layout.tasks_of(shard)
                for task, share in zip(np.roll(tasks, number), np.array_split(by_cell, len(tasks)), strict=True):
                    if len(share):
                        parts += 1
                        content = pack(queries[share], points[queries[share]], own[share].astype(np.int16))
                        yield one_row(PARCEL, task, block, shard, content)
            content = pack(np.array([len(points), parts]), point_of_row, np.frombuffer(rows.getvalue(), np.uint8))
            yield one_row(PARCEL, layout.tasks[number % len(layout.tasks)], block, ROWS, content)


class _Queries:
    """A parcel of queries, whose length is their number."""

    def __init__(self, block: str, content: bytes) -> None:
        self.block = block
        self.positions, self.points, self.probes = unpack(content)

    def __len__(self) -> int:
        return len(self.positions)


def _search(layout: _Layout, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    plan, stored = layout.plan, []
    with task_threads():
        for (task, kind), parcels in groupby(each_row(batches), itemgetter(0, 2)):
            if kind == CELL:
                stored = [content for *_, content in parcels]
            elif kind == ROWS:
                yield from (one_row(PARCEL, *parcel) for parcel in parcels)
            else:
                references = layout.shards.assemble(
                    stored, np.arange(*layout.shards.edges[kind : kind + 2]), plan.columns
                )
                stored = []
                for run in gather((_Queries(block, content) for _, block, _, content in parcels), plan.block_rows):
                    points = np.concatenate([queries.points for queries in run])
                    matches = references.search(points, np.concatenate([q.probes for q in run]), plan.options.k)
                    for queries in run:
                        answers, matches = np.split(matches, [len(queries)])
                        yield one_row(PARCEL, task, queries.block, kind, pack(queries.positions, answers))


def _finish(plan: SearchPlan, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _, parcels in groupby(each_row(batches), itemgetter(1)):
        kinds, contents = zip(*(parcel[2:] for parcel in parcels), strict=True)
        if kinds.count(ROWS) != 1 or unpack(contents[0])[0][1] != len(kinds) - 1:
            raise RuntimeError("A retried task read other rows than at first. Save or checkpoint the input, and rerun.")
        (points, _), point_of_row, rows = unpack(contents[0])
        answers = (tuple(unpack(content)) for content in contents[1:])
        difficulty = plan.from_matches(merge(answers, points, plan.options.k), point_of_row)  # type: ignore[arg-type]
        table = pa.ipc.open_stream(pa.py_buffer(rows)).read_all()
        yield from table.append_column("difficulty", pa.array(difficulty, from_pandas=True)).to_batches()


def _cell_parcels(cells: DataFrame, layout: _Layout) -> DataFrame:
    """A copy of each cell for every lane of its shard."""
    shard = F.size(F.filter(F.lit(layout.shards.edges[1:].tolist()), lambda edge: edge <= F.col("cell")))
    lanes = F.array(*(F.lit(layout.tasks_of(shard)) for shard in range(len(layout.lanes) - 1)))
    return cells.select(F.explode(lanes[shard]), F.lit(""), F.lit(CELL), "records")


def search_cells(
    df: DataFrame, features: list[Column], neighbours: PartitionedNeighbours, output_col: str
) -> DataFrame:
    layout = _layout(neighbours)
    tasks = len(layout.tasks)
    # Plain names while in Arrow: the user's may repeat, or hold dots and backticks.
    names = [f"c{place}" for place in range(len(df.columns) + len(features))]
    kept = [StructField(name, f.dataType, f.nullable, f.metadata) for name, f in zip(names, df.schema, strict=False)]
    result = StructType([*kept, StructField("difficulty", DoubleType())])

    rows = df.select("*", *features).toDF(*names)
    parcels = rows.mapInArrow(partial(_scatter, layout), PARCEL_DDL)  # type: ignore[arg-type]
    parcels = parcels.union(_cell_parcels(neighbours.table(df.sparkSession), layout))
    parcels = parcels.repartition(tasks, "task").sortWithinPartitions("task", "kind")
    parcels = parcels.mapInArrow(partial(_search, layout), PARCEL_DDL)  # type: ignore[arg-type]
    parcels = parcels.repartition(tasks, "block").sortWithinPartitions("block", "kind")
    return parcels.mapInArrow(partial(_finish, layout.plan), result).toDF(*df.columns, output_col)  # type: ignore[arg-type]
