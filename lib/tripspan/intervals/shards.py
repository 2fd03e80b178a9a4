"""References too many for one process: ranges of cells, each small enough to load, stored a cell to a row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tripspan.errors import StorageError
from tripspan.intervals.references import References, record_type
from tripspan.saving import saved
from tripspan.storage import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

CELL_DDL = "cell int, records binary"


def check_vacant(folder: Location) -> None:
    if folder.exists() and (not folder.is_folder() or folder.children()):
        raise StorageError(f"{folder} is in use: neighbour references need a new or empty folder.")


def write_cells(cells: "DataFrame", folder: Location) -> None:
    # Small row groups let a reader fetch a few cells without the rest.
    small_groups = {"parquet.block.size": str(2**20), "parquet.page.size.row.check.min": "4"}
    cells.write.options(**small_groups).mode("append").parquet(folder.for_spark)


def read_cells(spark: "SparkSession", folder: Location) -> "DataFrame":
    if not folder.is_folder():
        raise StorageError(f"The neighbour references are no longer in {folder}.")
    return spark.read.schema(CELL_DDL).parquet(folder.spark_pattern)


def split_cells(sizes: np.ndarray, limit: int) -> np.ndarray:
    """Edges of consecutive ranges of cells that each hold about the same, and about `limit` at most."""
    totals = sizes.cumsum()
    marks = np.linspace(0, totals[-1], -(-totals[-1] // limit) + 1)[1:-1]
    return np.unique([0, *totals.searchsorted(marks, side="right"), len(sizes)])


@saved("shards")
@dataclass(frozen=True, eq=False)
class Shards:
    """Shard `s` is the cells from `edges[s]` up to `edges[s + 1]`. Each cell has its points and rows counted."""

    edges: np.ndarray
    cell_points: np.ndarray
    cell_rows: np.ndarray

    def route(self, probes: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each probed shard, the queries that probe it, and their probes within it, closest first and then -1."""
        for shard, (low, high) in enumerate(pairwise(self.edges)):
            inside = (probes >= low) & (probes < high)
            rows = np.flatnonzero(inside.any(axis=1))
            if len(rows):
                order = (~inside[rows]).argsort(axis=1, kind="stable")
                yield shard, rows, np.take_along_axis(np.where(inside[rows], probes[rows], -1), order, axis=1)

    def assemble(self, stored: Iterable[bytes], cells: np.ndarray, columns: int) -> References:
        """The stored records of exactly these cells. A lost file must not pass for a sparser neighbourhood."""
        content, record = b"".join(stored), record_type(columns)
        records = np.frombuffer(content, record, len(content) // record.itemsize)
        found = np.bincount(records["cell"].clip(0, len(self.cell_rows)), records["count"], len(self.cell_rows))
        if len(records) != self.cell_points[cells].sum() or (found[cells] != self.cell_rows[cells]).any():
            raise StorageError("The neighbour references are incomplete or have changed since fitting: fit again.")
        return References.of(records.take(records["cell"].argsort(kind="stable")), len(self.cell_rows))

    def read(self, folder: Location, cells: np.ndarray, columns: int) -> References:
        from pyarrow import dataset

        try:
            files = dataset.dataset(folder.path, filesystem=folder.filesystem, format="parquet")
            cell = dataset.field("cell")
            # The range lets Parquet's statistics skip row groups.
            wanted = (cell >= int(cells.min())) & (cell <= int(cells.max())) & cell.isin(cells)
            stored = files.to_table(["records"], filter=wanted, batch_readahead=1, fragment_readahead=1)
        except (pa.ArrowException, OSError) as error:
            raise StorageError(f"Cannot read the neighbour references in {folder}: {error}") from error
        return self.assemble(stored["records"].to_pylist(), cells, columns)
