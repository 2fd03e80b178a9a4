"""Difficulty columns of any type as columns of doubles, with the values that `intervals.coordinates` gives arrays."""

from collections.abc import Sequence

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tripspan.errors import InputError
from tripspan.intervals.coordinates import NUMBER, TEXT, TIME, Kind, stacked_coordinates, text_coordinates, vector_width
from tripspan.intervals.scores import finite
from tripspan.spark.columns import TIMES, group_name, named, number, time_of, type_of


def _vector(df: DataFrame, name: str) -> Column | None:
    """A Spark ML vector or an array of numbers, as its length, indices and values."""
    kind = type_of(df, name)
    if type(kind).__name__ == "VectorUDT":
        parts = F.unwrap_udt(named(name))
        size, indices, values = parts["size"], parts["indices"], parts["values"]
    elif isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType):
        size, indices, values = F.lit(None), F.lit(None).cast("array<int>"), named(name).cast("array<double>")
    else:
        return None
    length = F.when(values.isNotNull(), F.coalesce(size, F.size(values)))
    return F.struct(length.alias("length"), indices.alias("indices"), values.alias("values"))


def _kind_of(df: DataFrame, name: str) -> Kind:
    if (vector := _vector(df, name)) is not None:
        first = df.select(vector["length"].alias("length")).dropna().head()
        if first is None:
            raise InputError(f"Column {name!r} holds no vector in any row. Leave it out of difficulty_cols.")
        return first.length
    kind = type_of(df, name)
    return TEXT if isinstance(kind, T.StringType) else TIME if isinstance(kind, TIMES) else NUMBER


def kinds_of(df: DataFrame, names: Sequence[str]) -> tuple[Kind, ...]:
    return tuple(_kind_of(df, name) for name in names)


def _vector_coordinates(df: DataFrame, name: str, length: int) -> list[Column]:
    if (vector := _vector(df, name)) is None:
        raise InputError(f"Column {name!r} held vectors at fitting, and now holds {type_of(df, name).simpleString()}.")

    def flatten(vectors: pd.DataFrame) -> pd.Series:
        parts = [
            None if pd.isna(size) else (int(size), at, values) for size, at, values in vectors.itertuples(index=False)
        ]
        return pd.Series(list(stacked_coordinates(parts, length, name)), dtype=object)

    flat = F.pandas_udf(flatten, "array<double>")(vector)  # type: ignore[call-overload]
    return [flat[place] for place in range(vector_width(length))]


def _coordinates(df: DataFrame, name: str, kind: Kind) -> list[Column]:
    if isinstance(kind, int):
        return _vector_coordinates(df, name, kind)
    if kind == TEXT:
        return text_coordinates(F.crc32(group_name(df, name).cast("binary")))
    return [time_of(df, name) if kind == TIME else number(df, name)]


def coordinates(df: DataFrame, names: Sequence[str], kinds: Sequence[Kind]) -> list[Column]:
    """Null where a value is missing or not finite."""
    found = (each for name, kind in zip(names, kinds, strict=True) for each in _coordinates(df, name, kind))
    return [F.when(finite(each), each) for each in found]
