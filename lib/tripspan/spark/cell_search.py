"""Searching references that stay in Spark.

1. Scatter: each block of rows is packed whole, and its queries go to the shards that they probe.
2. Search: a task, called a lane, loads one shard and answers queries. The more crowded a shard, the more lanes it has.
3. Finish: the answers meet their block again, and are merged into a difficulty for each row.
"""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType

from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.references import merge, weighted_error
from tripspan.intervals.search_plan import SearchPlan
from tripspan.intervals.shards import Shards
from tripspan.spark.blocks import gather, matrix
from tripspan.spark.columns import constant
from tripspan.spark.parcels import PARCEL_DDL, Parcel, deliver, pack, receive, send, task_keys, unpack
from tripspan.spark.tasks import task_threads

LANES_PER_SHARD = 4

# The kind of a parcel of queries or answers is the number of its lane. The other two kinds sort ahead of those.
ROWS, CELL = -2, -1


@dataclass(frozen=True)
class _Layout:
    """Each lane's shard, and the key of its task."""

    plan: SearchPlan
    shards: Shards
    shard_of_lane: np.ndarray
    tasks: np.ndarray

    @classmethod
    def of(cls, neighbours: PartitionedNeighbours) -> "_Layout":
        # Queries fall where the references fell, so a shard's rows foretell its work better than its distinct points.
        rows = np.add.reduceat(neighbours.shards.cell_rows, neighbours.shards.edges[:-1])
        lanes = np.rint(LANES_PER_SHARD * rows / rows.mean()).clip(1).astype(int)
        return cls(neighbours.plan, neighbours.shards, np.arange(len(rows)).repeat(lanes), task_keys(lanes.sum()))


def _serialised(table: pa.Table) -> np.ndarray:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(stream.getvalue(), np.uint8)


def _scatter(layout: _Layout, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The last columns of the batches are the features."""
    context, plan = TaskContext.get(), layout.plan
    assert context is not None
    with task_threads():
        for number, run in enumerate(gather(batches, plan.block_rows), context.partitionId()):
            table = pa.Table.from_batches(run)
            points, probes, point_of_row = plan.locate(matrix(table.select(table.column_names[-plan.columns :])))
            # A block's name starts with the task that finishes it. The checksum keeps a retried task's
            # answers from meeting rows that came in another order.
            finisher = int(layout.tasks[number % len(layout.tasks)])
            block = json.dumps([finisher, context.partitionId(), number, zlib.crc32(points.tobytes())])
            parcels = 0
            for shard, queries, own in layout.shards.route(probes):
                # Every lane gets an equal share, however crowded a cell is.
                lanes = np.roll(np.flatnonzero(layout.shard_of_lane == shard), number)[: len(queries)]
                parcels += len(lanes)
                for lane, share in zip(lanes, np.array_split(np.arange(len(queries)), len(lanes)), strict=True):
                    content = pack(queries[share], points[queries[share]], own[share])
                    yield send(layout.tasks[lane], block, lane, content)
            rows = _serialised(table.select(table.column_names[: -plan.columns]))
            yield send(finisher, block, ROWS, pack(np.array([len(points), parcels]), point_of_row, rows))


class _Queries:
    def __init__(self, parcel: Parcel) -> None:
        self.block = parcel.block
        self.positions, self.points, self.probes = unpack(parcel.content)

    def __len__(self) -> int:
        return len(self.positions)


def _answer(layout: _Layout, lane: int, cells: list[bytes], parcels: Iterator[Parcel]) -> Iterator[pa.RecordBatch]:
    plan, shard = layout.plan, layout.shard_of_lane[lane]
    references = layout.shards.assemble(cells, np.arange(*layout.shards.edges[shard : shard + 2]), plan.columns)
    for run in gather(map(_Queries, parcels), plan.block_rows):
        points = np.concatenate([queries.points for queries in run])
        matches = references.search(points, np.concatenate([queries.probes for queries in run]), plan.options.k)
        for queries in run:
            answers, matches = np.split(matches, [len(queries)])
            # Most queries probe this shard alone, and one number answers them. The others send their matches on.
            whole = (queries.probes >= 0).all(axis=1)
            settled = queries.positions[whole], weighted_error(answers.compress(whole, axis=0))
            content = pack(*settled, queries.positions[~whole], answers.compress(~whole, axis=0))
            yield send(json.loads(queries.block)[0], queries.block, lane, content)


def _search(layout: _Layout, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    cells: list[bytes] = []
    with task_threads():
        for (_, kind), parcels in groupby(receive(batches), attrgetter("task", "kind")):
            if kind == ROWS:
                yield from (send(*parcel) for parcel in parcels)
            elif kind == CELL:
                cells = [parcel.content for parcel in parcels]
            else:
                yield from _answer(layout, kind, cells, parcels)


def _errors(answers: list[list[np.ndarray]], points: int, k: int) -> np.ndarray:
    errors = np.full(points, np.nan)
    for positions, settled, _, _ in answers:
        errors[positions] = settled
    shared = np.flatnonzero(np.isnan(errors))
    parts = ((shared.searchsorted(positions), matches) for _, _, positions, matches in answers)
    errors[shared] = weighted_error(merge(parts, len(shared), k))
    return errors


def _finish(plan: SearchPlan, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _, parcels in groupby(receive(batches), attrgetter("block")):
        first, *answers = parcels
        header = unpack(first.content)
        if first.kind != ROWS or header[0][1] != len(answers):
            raise RuntimeError("A retried task read other rows than at first. Save or checkpoint the input, and rerun.")
        (points, _), point_of_row, rows = header
        errors = _errors([unpack(parcel.content) for parcel in answers], points, plan.options.k)
        difficulty = pa.array(plan.from_errors(errors, point_of_row), from_pandas=True)
        yield from (
            pa.ipc.open_stream(pa.py_buffer(rows)).read_all().append_column("difficulty", difficulty).to_batches()
        )


def _cell_parcels(cells: DataFrame, layout: _Layout) -> DataFrame:
    """A copy of each cell for every lane of its shard."""
    edges = layout.shards.edges[1:].tolist()
    tasks = [layout.tasks[layout.shard_of_lane == shard].tolist() for shard in range(len(edges))]
    shard = F.size(F.filter(constant(edges, "array<int>"), lambda edge: edge <= F.col("cell")))
    task = F.explode(constant(tasks, "array<array<int>>")[shard])
    return cells.select(task, F.col("cell").cast("string"), F.lit(CELL), F.lit(0), "records")


def search_cells(
    df: DataFrame, features: list[Column], neighbours: PartitionedNeighbours, output_col: str
) -> DataFrame:
    layout = _Layout.of(neighbours)
    # Plain names while in Arrow: the user's may repeat, or hold dots and backticks.
    names = [f"c{place}" for place in range(len(df.columns) + len(features))]
    kept = [StructField(name, f.dataType, f.nullable, f.metadata) for name, f in zip(names, df.schema, strict=False)]
    result = StructType([*kept, StructField("difficulty", DoubleType())])

    parcels = df.select("*", *features).toDF(*names).mapInArrow(partial(_scatter, layout), PARCEL_DDL)  # type: ignore[arg-type]
    parcels = parcels.union(_cell_parcels(neighbours.table(df.sparkSession), layout))
    parcels = deliver(parcels, len(layout.tasks), "kind", "block").mapInArrow(partial(_search, layout), PARCEL_DDL)  # type: ignore[arg-type]
    parcels = deliver(parcels, len(layout.tasks), "block", "kind")
    return parcels.mapInArrow(partial(_finish, layout.plan), result).toDF(*df.columns, output_col)  # type: ignore[arg-type]
