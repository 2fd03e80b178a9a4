"""How hard a row is to predict: the weighted mean error of the reference rows nearest to it."""

from collections.abc import Iterator
from dataclasses import InitVar, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tripspan.errors import InputError, StorageError
from tripspan.intervals.references import References, merge
from tripspan.intervals.search_plan import NeighbourOptions, SearchPlan, check_references, check_size, draw_sample
from tripspan.intervals.shards import Shards, check_vacant, read_cells, write_cells
from tripspan.saving import saved
from tripspan.storage import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

__all__ = ["NeighbourOptions", "Neighbours", "PartitionedNeighbours"]

DEFAULT_OPTIONS = NeighbourOptions()


@saved("neighbours")
@dataclass(frozen=True, eq=False)
class Neighbours:
    """References held in memory."""

    plan: SearchPlan
    references: References

    @classmethod
    def fit(cls, features: np.ndarray, errors: np.ndarray, options: NeighbourOptions = DEFAULT_OPTIONS) -> "Neighbours":
        features, errors = np.asarray(features), np.asarray(errors)
        if features.ndim != 2 or errors.shape != features.shape[:1]:
            raise InputError(
                f"Expected 2-D features and an error a row, not shapes {features.shape} and {errors.shape}."
            )
        check_size(*features.shape)
        table = check_references(np.column_stack([features, errors]).astype(np.float64, copy=False), options)
        plan = SearchPlan.fit(draw_sample(table, options.seed)[0], len(table), options)
        return cls(plan, References.of(plan.records(table), len(plan.cells)))

    def difficulty(self, features: np.ndarray) -> np.ndarray:
        """A number above 0 for each row, in the unit of the errors; NaN where it lacks a feature that it needs."""
        return self.plan.difficulty(features, self.references.search)


@saved("partitioned_neighbours")
@dataclass(eq=False)
class PartitionedNeighbours:
    """References held in a Parquet folder, or else in a DataFrame, which is no part of the saved object."""

    plan: SearchPlan
    shards: Shards
    address: str | None = None
    frame: InitVar["DataFrame | None"] = None

    def __post_init__(self, frame: "DataFrame | None") -> None:
        self._frame = frame

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.plan, self.shards, self.address)

    @property
    def folder(self) -> Location:
        if self.address is None:
            raise StorageError("These neighbour references are in no folder: `write` them to one, and use `at`.")
        return Location(self.address)

    def at(self, folder: Location) -> "PartitionedNeighbours":
        """The same neighbours, reading their references from `folder`."""
        return replace(self, address=Location.of(folder).address, frame=None)

    def table(self, spark: "SparkSession") -> "DataFrame":
        """The references in Spark, a cell to a row."""
        return read_cells(spark, self.folder) if self._frame is None else self._frame

    def release(self) -> None:
        """Free what Spark has cached of the references. Each later search then works them out again."""
        if self._frame is not None and self._frame.is_cached:
            self._frame.unpersist()

    def write(self, folder: Location) -> "PartitionedNeighbours":
        """Put the references in a new or empty folder, and return the neighbours that read them there."""
        folder = Location.of(folder)
        if folder.address == self.address:
            return self
        check_vacant(folder)
        if self._frame is not None:
            write_cells(self._frame, folder)
        else:
            from pyarrow.fs import copy_files

            source = self.folder
            folder.make_folder()
            copy_files(source.path, folder.path, source.filesystem, folder.filesystem)
        return self.at(folder)

    def difficulty(self, features: np.ndarray) -> np.ndarray:
        """As `Neighbours.difficulty`, without Spark: only the cells needed are read, a shard at a time."""
        return self.plan.difficulty(features, self._search)

    def _search(self, points: np.ndarray, probes: np.ndarray, k: int) -> np.ndarray:
        def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for _, rows, own in self.shards.route(probes):
                references = self.shards.read(self.folder, np.unique(own[own >= 0]), self.plan.columns)
                yield rows, references.search(points[rows], own, k)

        return merge(parts(), len(points), k)
