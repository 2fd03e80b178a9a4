"""Named columns as arrays: a dict, a pandas frame or anything else that is indexed by name."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from tripspan.errors import InputError

Columns = Any
_NAMES_SHOWN = 20


def missing_column(name: str, present: Iterable[Any]) -> InputError:
    names = [str(each) for each in present]
    shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    return InputError(f"There is no column {name!r}. The columns are: {shown}.")


def column(columns: Columns, name: str) -> Any:
    if name not in columns:
        raise missing_column(name, columns)
    return columns[name]


def row_count(values: Any) -> int:
    """A sparse matrix has no `len`."""
    return values.shape[0] if hasattr(values, "shape") else len(values)


def numbers(columns: Columns, name: str) -> np.ndarray:
    """A column as floats, with NaN for what is missing."""
    values = column(columns, name)
    try:
        if hasattr(values, "iloc"):
            values = values.to_numpy(float, na_value=np.nan)
        floats = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {name!r} must hold numbers ({error}).") from error
    if floats.ndim != 1:
        raise InputError(f"Column {name!r} must hold one number per row, but has shape {floats.shape}.")
    return floats


def times(columns: Columns, name: str) -> np.ndarray:
    """Dates and times as seconds since 1970, and numbers as they are, with NaN for what is missing."""
    import pandas as pd

    values = pd.Series(column(columns, name))
    if values.dtype.kind in "biuf":
        return numbers(columns, name)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif values.dtype.kind != "M":
        try:
            # NumPy reads ISO dates alone, so it never guesses whether the day or the month comes first.
            values = pd.Series(np.array(values.astype(object).where(values.notna(), None), "M8[us]"))
        except (TypeError, ValueError) as error:
            raise InputError(f"Column {name!r} must hold times, numbers or text like 2024-01-31 ({error}).") from error
    return (values.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _spell(group: Any) -> str:
    """As Spark casts to text. A whole float is its integer, since pandas turns integers with gaps into floats."""
    if isinstance(group, bool | np.bool_):
        return str(group).lower()
    if isinstance(group, float | np.floating | Decimal):
        return str(int(group)) if float(group).is_integer() else repr(float(group))
    if isinstance(group, date | np.datetime64):
        return str(np.datetime_as_string(np.datetime64(group), unit="auto"))
    return str(group)


def group_names(groups: Any) -> tuple[np.ndarray, list[str]]:
    """A code per row, -1 where the group is missing, and the name of each code."""
    import pandas as pd

    codes, distinct = pd.factorize(groups if hasattr(groups, "dtype") else np.array(groups, object))
    return codes, [_spell(group) for group in distinct]
