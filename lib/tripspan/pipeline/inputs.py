"""From what a user names as input to the files that the clean stage reads."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tripspan.errors import InputError
from tripspan.pipeline.folder import Manifest, RunFolder
from tripspan.pipeline.settings import DownloadSettings, Settings
from tripspan.pipeline.spark_frames import wall_clock
from tripspan.storage import Location
from tripspan.taxi.download import fetch_months, is_month_spec
from tripspan.taxi.reading import open_file, shared_date_order
from tripspan.taxi.rules import Rules
from tripspan.taxi.sources import find_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from tripspan.pipeline.workspace import Workspace

TABLE_PREFIX = "table:"


def as_list(source: Any) -> list[Any]:
    items = source if isinstance(source, list | tuple) else [source]
    return [str(item) if isinstance(item, os.PathLike | Location) else item for item in items]


def files_named(names: Sequence[str], download: DownloadSettings, cache: Location | None = None) -> list[Location]:
    """Files, folders, globs, URIs and TLC's months, which are downloaded to `cache` or else the user's own."""
    own_cache = Location.of(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tripspan"
    cache = Location.of(download.cache) if download.cache else cache or own_cache
    months = [name for name in names if is_month_spec(name)]
    others = [name for name in names if not is_month_spec(name)]
    found = find_files(others) if others else []
    return sorted({*found, *(file for spec in months for file in fetch_months(spec, cache, download.mirror, True))})


@dataclass(frozen=True)
class Inputs:
    files: list[Location]
    frames: list[Any]  # table names, and Spark or pandas frames

    @classmethod
    def find(cls, source: Any, settings: Settings, folder: RunFolder, on_cluster: bool) -> "Inputs":
        """Everything that can be checked without Spark is checked here."""
        items = as_list(source)
        if not items:
            raise InputError("No input was given. Name a file, a folder, or a month such as yellow:2024-01.")
        names = [item for item in items if isinstance(item, str) and not item.startswith(TABLE_PREFIX)]
        # Executors cannot see the driver's home folder, but they must be able to see the run folder.
        files = files_named(names, settings.download, folder.downloads if on_cluster else None)
        if any(name for name in names if not is_month_spec(name) and not folder.holds(Location.of(name))):
            files = [file for file in files if not folder.holds(file) or file.parent == folder.downloads]
        for file in files[:1]:
            open_file(file, settings.clean)
        return cls(files, [item for item in items if not (isinstance(item, str) and item in names)])

    @property
    def identity(self) -> list[Any]:
        """Changes when the data may have. A table gives no sign of that, so it is always read again."""
        files = [(file.address, (info := file.info()).size, info.mtime_ns) for file in self.files]
        return [files, uuid.uuid4().hex if self.frames else None]


def spark_frame(spark: "SparkSession", item: Any, rules: Rules) -> "DataFrame":
    from pyspark.errors import AnalysisException

    try:
        frame = spark.table(item.removeprefix(TABLE_PREFIX)) if isinstance(item, str) else item
        return frame.select(*(wall_clock(field, rules) for field in frame.schema))
    except AnalysisException as error:
        raise InputError(f"Cannot read {item}: {str(error).splitlines()[0]}") from None


def clean_inputs(work: "Workspace", inputs: Inputs) -> Manifest:
    """The clean stage. Tables pass through Parquet, so that one reader serves every kind of input."""
    from tripspan.taxi.cleaning import clean

    files, rules, orders = list(inputs.files), work.settings.clean, dict[Location, str]()
    for item in inputs.frames:
        copy = work.folder.scratch() / "table"
        if hasattr(item, "to_parquet"):
            with copy.create() as file:
                item.to_parquet(file, index=False)
        else:
            spark_frame(work.spark, item, rules).write.parquet(copy.for_spark)
        parts = find_files([copy.address])
        if order := shared_date_order(parts, rules, item if isinstance(item, str) else "The DataFrame"):
            orders |= dict.fromkeys(parts, order)
        files += parts
    folders = work.output("trips"), work.output("rejected"), work.folder.scratch()
    summary = clean(work.spark, files, rules, *folders, orders)
    folders[-1].delete()
    return summary
