"""What a stage works with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from tripspan.pipeline.folder import Manifest, RunFolder
from tripspan.pipeline.settings import Settings
from tripspan.storage import Location
from tripspan.taxi.slices import schema_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workspace:
    """A stage reads earlier output in `folder`, described by the manifests in `earlier`, and writes to `staged`."""

    spark: "SparkSession"
    settings: Settings
    folder: RunFolder
    earlier: dict[str, Manifest]
    staged: Location

    def output(self, name: str) -> Location:
        (self.staged / name).make_folder()
        return self.staged / name

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        from tripspan.spark.tasks import run_tasks

        return run_tasks(self.spark, work, items)

    def frame(self, folder: Location) -> "DataFrame":
        from pyspark.sql.pandas.types import from_arrow_schema

        # Spark would run a job to find the schema.
        schema = from_arrow_schema(schema_of(parquet_files(folder)[0]), prefer_timestamp_ntz=True)
        return self.spark.read.schema(schema).parquet(folder.spark_pattern)


def parquet_files(folder: Location) -> list[Location]:
    return [file for file in folder.children() if file.name.endswith(".parquet") and not file.name.startswith(".")]
