"""Nearest-neighbour difficulty for a DataFrame, whether the references travel to the workers or stay in Spark."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType, MapType, StructType

from tripspan.errors import InputError, SettingsError
from tripspan.intervals.neighbours import DEFAULT_OPTIONS, NeighbourOptions, Neighbours, PartitionedNeighbours
from tripspan.intervals.search_plan import check_size
from tripspan.spark.blocks import gather, matrix
from tripspan.spark.cell_search import search_cells
from tripspan.spark.cell_table import fit_partitioned
from tripspan.spark.columns import number, require_free, spare_name
from tripspan.spark.tasks import task_threads
from tripspan.storage import Location

__all__ = ["Neighbours", "PartitionedNeighbours", "fit_neighbours", "with_difficulty"]

# References travel inside the query plan, which Spark Connect caps at 128 MiB.
MAX_LOCAL_BYTES = 72 * 2**20


def _collect(references: DataFrame) -> np.ndarray:
    def packed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch([[matrix(pa.Table.from_batches([batch])).tobytes()]], names=["block"])

    blocks = references.mapInArrow(packed, "block binary").collect()  # type: ignore[arg-type]
    return np.frombuffer(b"".join(row.block for row in blocks)).reshape(-1, len(references.columns))


def fit_neighbours(
    df: DataFrame,
    feature_cols: Sequence[str],
    error_col: str,
    options: NeighbourOptions = DEFAULT_OPTIONS,
    *,
    max_local_rows: int | None = None,
    folder: Location | None = None,
) -> Neighbours | PartitionedNeighbours:
    """Fit on reference rows with finite features and absolute errors.

    Above `max_local_rows` (by default, what fits in a Spark Connect message) they stay in Spark, split by cell,
    and are written to `folder` if one is given.
    """
    check_size(1, len(feature_cols))
    references = df.select(*(number(df, name).alias(f"_{at}") for at, name in enumerate([*feature_cols, error_col])))
    rows = references.count()
    check_size(rows, len(feature_cols))
    if max_local_rows is None:
        max_local_rows = MAX_LOCAL_BYTES // (4 * (len(feature_cols) + 2))
    if rows <= max_local_rows:
        table = _collect(references)
        return Neighbours.fit(table[:, :-1], table[:, -1], options)
    if options.exact:
        raise SettingsError(
            f"Exact search needs every reference in one process, and {rows:,} are more than max_local_rows "
            f"({max_local_rows:,}): raise it, use fewer references, or turn `exact` off."
        )
    return fit_partitioned(references, rows, options, max_local_rows, folder)


def _local_difficulty(neighbours: Neighbours, features: list[Column]) -> Column:
    def difficulty(batches: Iterator[pd.DataFrame]) -> Iterator[pd.Series]:
        with task_threads():
            for run in gather(batches, neighbours.plan.block_rows):
                values = neighbours.difficulty(np.concatenate([batch.to_numpy(np.float64) for batch in run]))
                yield from map(pd.Series, np.split(values, np.cumsum([len(batch) for batch in run[:-1]], dtype=int)))

    # Without the mark, the optimiser may copy the search into every filter and column that uses its result.
    udf = F.pandas_udf(difficulty, DoubleType()).asNondeterministic()  # type: ignore[call-overload]
    return udf(F.struct(*features))


def _fits_arrow(kind: DataType) -> bool:
    if isinstance(kind, StructType):
        return len(set(kind.names)) == len(kind.names) and all(_fits_arrow(field.dataType) for field in kind)
    if isinstance(kind, MapType):
        return _fits_arrow(kind.keyType) and _fits_arrow(kind.valueType)
    if isinstance(kind, ArrayType):
        return _fits_arrow(kind.elementType)
    return type(kind).__name__ not in ("YearMonthIntervalType", "CalendarIntervalType")


def _joined(df: DataFrame, features: list[Column], neighbours: PartitionedNeighbours, output_col: str) -> DataFrame:
    """The slower way, for rows that Python cannot carry: search their distinct features, and join the result back."""
    name = spare_name(df, "features")
    keyed = df.withColumn(name, F.array(*features))
    parts = [F.col(name)[place] for place in range(len(features))]
    found = search_cells(keyed.select(name).distinct(), parts, neighbours, output_col)
    return keyed.join(found, name, "left").drop(name)


def with_difficulty(
    df: DataFrame, neighbours: Neighbours | PartitionedNeighbours, feature_cols: Sequence[str], output_col: str
) -> DataFrame:
    """`df` with each row's difficulty in `output_col`, null where it lacks a feature that it needs."""
    return with_difficulty_of(df, neighbours, [number(df, name) for name in feature_cols], output_col)


def with_difficulty_of(
    df: DataFrame, neighbours: Neighbours | PartitionedNeighbours, doubles: Sequence[Column], output_col: str
) -> DataFrame:
    if len(doubles) != neighbours.plan.columns:
        raise InputError(f"The neighbours were fitted on {neighbours.plan.columns} columns, not {len(doubles)}.")
    require_free(df, [output_col])
    features = [column.alias(f"_{place}") for place, column in enumerate(doubles)]
    if isinstance(neighbours, Neighbours):
        return df.withColumn(output_col, _local_difficulty(neighbours, features))
    if df.isStreaming:
        raise SettingsError(
            "A streaming DataFrame needs references that fit on a worker: fit on fewer rows, or raise max_local_rows."
        )
    search = search_cells if all(_fits_arrow(field.dataType) for field in df.schema) else _joined
    return search(df, features, neighbours, output_col)
