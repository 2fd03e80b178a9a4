"""Users' columns, whatever they are called, and the few Spark habits that differ between platforms."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tripspan.errors import InputError
from tripspan.intervals.columns import missing_column
from tripspan.intervals.groups import RESPELLINGS, Groups
from tripspan.intervals.scores import Arithmetic

_NUMBERS = (T.NumericType, T.BooleanType, T.NullType)
_NAMES = (T.StringType, T.IntegralType, T.BooleanType, T.DateType, T.NullType)
TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)
_LARGEST_WHOLE = 2.0**63
_BUCKET_ENTRIES = 4

# Unlike NumPy's, the first two skip nulls, so callers blank the unusable rows afterwards.
COLUMNS = Arithmetic(
    lambda a, b: F.least(F.lit(a), F.lit(b)),
    lambda a, b: F.greatest(F.lit(a), F.lit(b)),
    lambda condition, a, b: F.when(condition, a).otherwise(b),
)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def named(name: str) -> Column:
    """The column of exactly this name: dots and backticks are part of it."""
    return F.col(_quoted(name))


def type_of(df: DataFrame, name: str) -> T.DataType:
    fields = df.schema.fields
    found = [field for field in fields if field.name == name] or [
        field for field in fields if field.name.lower() == name.lower()
    ]
    if not found:
        raise missing_column(name, df.columns)
    if len(found) > 1:
        raise InputError(f"There are {len(found)} columns called {name!r}. Rename or drop all but one.")
    return found[0].dataType


def number(df: DataFrame, name: str) -> Column:
    kind = type_of(df, name)
    if not isinstance(kind, _NUMBERS):
        raise InputError(f"Column {name!r} holds {kind.simpleString()}, not numbers. Cast it, or name another.")
    return named(name).cast("double")


def group_name(df: DataFrame, name: str) -> Column:
    """A group column as text, spelt as `intervals.columns.group_names` spells it."""
    kind = type_of(df, name)
    if isinstance(kind, _NAMES):
        return named(name).cast("string")
    if not isinstance(kind, T.FractionalType):
        raise InputError(f"Column {name!r} holds {kind.simpleString()}; a group is text, a number or a date.")
    value = named(name).cast("double")
    whole = F.when((F.abs(value) < _LARGEST_WHOLE) & (value % 1 == 0), named(name).cast("long").cast("string"))
    return F.coalesce(whole, F.when(~F.isnan(value), value.cast("string")))


def check_groups(df: DataFrame, name: str, groups: Groups) -> None:
    if isinstance(type_of(df, name), T.NumericType | T.BooleanType):
        groups.require_numbered()


def group_number(name: Column, groups: Groups) -> Column:
    """As `Groups.number_of`, from a `group_name`."""
    respelt = F.lower(name)
    for pattern, replacement in RESPELLINGS:
        respelt = F.regexp_replace(respelt, pattern, replacement.replace("\\", "$"))
    return F.coalesce(looked_up(name, groups.numbers), looked_up(respelt, groups.respelt_numbers), F.lit(groups.other))


def by_position(columns: Iterable[Column]) -> Column:
    """One argument for a pandas UDF, with plain names: Arrow and pandas would not keep every user's name."""
    return F.struct(*(column.alias(f"_{place}") for place, column in enumerate(columns)))


def constant(value: Any, schema: str) -> Column:
    """A list or table as one literal, rather than a call to the JVM for each of its values."""
    return F.from_json(F.lit(json.dumps(value)), schema)


def looked_up(key: Column, table: Mapping[str, int]) -> Column:
    """`table[key]`, or null. One map literal would be searched entry by entry, and a join would lose row order."""
    buckets: list[dict[str, int]] = [{} for _ in range(len(table) // _BUCKET_ENTRIES + 1)]
    for text, value in table.items():
        buckets[zlib.crc32(text.encode(errors="replace")) % len(buckets)][text] = value
    bucket = (F.crc32(key.cast("binary")) % len(buckets)).cast("int")
    return F.try_element_at(constant(buckets, "array<map<string, int>>")[bucket], key)


def time_of(df: DataFrame, name: str) -> Column:
    """As `intervals.columns.times`."""
    kind = type_of(df, name)
    if isinstance(kind, _NUMBERS):
        return number(df, name)
    if not isinstance(kind, (*TIMES, T.StringType)):
        raise InputError(f"Column {name!r} holds {kind.simpleString()}, not times. Cast it, or name another.")
    if isinstance(kind, T.TimestampType):
        return named(name).cast("double")
    # A difference of wall-clock times is free of the session's time zone.
    return F.expr(
        f"CAST(TRY_CAST({_quoted(name)} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ'1970-01-01' AS DECIMAL(18, 6))"
    ).cast("double")


def spare_name(df: DataFrame, purpose: str) -> str:
    """A name for a working column with which none of the user's begins."""
    taken = {name.lower() for name in df.columns}
    name = f"_tripspan_{purpose}"
    while any(each.startswith(name) for each in taken):
        name += "_"
    return name


def require_free(df: DataFrame, names: Iterable[str]) -> None:
    taken = {name.lower() for name in df.columns}
    if clashes := [name for name in names if name.lower() in taken]:
        raise InputError(f"The data already has {', '.join(clashes)}, which would be overwritten. Rename or drop it.")


def require_batch(df: DataFrame) -> None:
    if df.isStreaming:
        raise InputError("A stream has no end to calibrate or evaluate on. Give a batch; `transform` takes streams.")


@contextmanager
def kept(df: DataFrame) -> Iterator[DataFrame]:
    """Cache for a few passes, where the platform allows it. Serverless compute does not, and computes each pass."""
    try:
        df.persist()
    except PySparkException:
        yield df
        return
    try:
        yield df
    finally:
        df.unpersist()
