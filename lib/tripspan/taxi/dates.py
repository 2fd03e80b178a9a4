"""Columns of dates and times, however they are typed or spelled, as New York's wall clock."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripspan.errors import InputError
from tripspan.taxi.clock import DAY, HOUR, NO_TIME, SECOND, to_wall_clock
from tripspan.taxi.numbers import as_text, is_text, parse_numbers, tidy

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PART = r"\d{1,4}|[a-z]{3,9}"
_MOMENT = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<a>{_PART})[-/. ] ?(?P<b>{_PART})[-/., ] ?"
    r"(?P<c>\d{1,4})(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>am|pm)? ?(?P<zone>z|utc|gmt|e[sd]t)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)
_NUMBERS_FIRST = r"^(?:[a-z]+,? )?\d\d?[-/. ] ?\d\d?[-/., ]"
_SERIAL_OF_1970 = 25_569  # spreadsheets count days from 1899-12-30
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# A few odd dates among many are dirt, to be rejected row by row; more are a question about the file.
_ODD_SHARE = 0.01
PRESUMED_DAY_FIRST = "day-first, by custom"
_ASK_FOR_ORDER = "Add --set clean.date_order=month-first or --set clean.date_order=day-first."


def parse_times(column: pa.ChunkedArray, order: str | None) -> np.ndarray:
    """Microseconds since 1970 on the wall clock; NO_TIME where a cell is empty, unreadable or ambiguous."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        return _from_timestamps(column)
    if not is_text(column.type):
        return np.full(len(column), NO_TIME) if pa.types.is_date(column.type) else _from_serials(column)
    if (stamps := _as_iso(column)) is not None:
        return _from_timestamps(stamps)
    coded = tidy(column).fill_null("").dictionary_encode()
    times = _from_text(coded.dictionary, order)
    unread = np.flatnonzero(times == NO_TIME)
    times[unread] = _from_serials(pa.chunked_array([coded.dictionary.take(unread)]))
    return times[coded.indices.to_numpy()]


def as_shown_in(instants: pa.ChunkedArray, zone: str) -> pa.ChunkedArray:
    return pc.local_timestamp(instants.cast(pa.timestamp(instants.type.unit, zone)))


def _as_iso(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The quick way, if every cell is in ISO form. Arrow would take a date alone for midnight."""
    text = as_text(column)
    if (pc.min(pc.binary_length(text)).as_py() or 99) >= len("2024-01-31 08:00"):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                text[:1].cast(pa.timestamp("us", zone))  # failing on every cell is slow
                return text.cast(pa.timestamp("us", zone))
    return None


def _from_timestamps(column: pa.ChunkedArray) -> np.ndarray:
    times = column.to_numpy().view(np.int64)
    if column.type.unit != "us":
        ticks = _PER_SECOND[column.type.unit]
        scaled = times // 1000 if ticks > SECOND else times.clip(-(10**12) * ticks, 10**12 * ticks) * (SECOND // ticks)
        times = np.where(times == NO_TIME, NO_TIME, scaled)
    return to_wall_clock(times) if column.type.tz else times


def _from_serials(column: pa.ChunkedArray) -> np.ndarray:
    days = parse_numbers(column) - _SERIAL_OF_1970
    readable = (days > 10_000) & (days < 50_000)
    return np.where(readable, np.rint(np.where(readable, days, 0) * 86_400).astype(np.int64) * SECOND, NO_TIME)


class _Parts:
    """The parts of each date in a column of tidy text; empty where a cell is no date."""

    def __init__(self, text: pa.Array) -> None:
        found = pc.extract_regex(text, _MOMENT)
        self.matched = found.is_valid().to_numpy(zero_copy_only=False)
        self.text = {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}
        self.a, self.b, self.c = (self.number(name) for name in "abc")
        self.year_first = (self.length("a") == 4) & (self.month("a") == 0)
        named = (self.month("a") > 0) | (self.month("b") > 0)
        self.open_order = self.matched & ~self.year_first & ~named

    def number(self, name: str) -> np.ndarray:
        part = self.text[name]
        return pc.if_else(pc.ascii_is_decimal(part), part, "0").cast(pa.int64()).to_numpy()

    def month(self, name: str) -> np.ndarray:
        start = pc.utf8_slice_codeunits(self.text[name], 0, 3)
        return pc.index_in(start, pa.array(_MONTHS)).fill_null(-1).to_numpy() + 1

    def length(self, name: str) -> np.ndarray:
        return pc.binary_length(self.text[name]).to_numpy()

    def equals(self, name: str, value: str) -> np.ndarray:
        return pc.equal(self.text[name], value).to_numpy(zero_copy_only=False)


def _days(parts: _Parts, order: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, and whether each is a real date."""
    a, b, c = parts.a, parts.b, parts.c
    month_first = (parts.month("a") > 0) | (parts.open_order & (order == "month-first" if order else b > 12))
    year = np.where(parts.year_first, a, np.where(parts.length("c") == 2, c + 2000, c))
    month = np.where(month_first, a + parts.month("a"), b + parts.month("b"))
    day = np.where(parts.year_first, c, np.where(month_first, b, a))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (start.astype("datetime64[D]").view(np.int64) for start in (months, months + 1))
    real = parts.matched & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    if order is None:
        real &= ~parts.open_order | (a > 12) | (b > 12) | (a == b)
    return first + day - 1, real


def _from_text(text: pa.Array, order: str | None) -> np.ndarray:
    parts = _Parts(text)
    days, real = _days(parts, order)
    hour, minute, second = (parts.number(name) for name in ("hour", "minute", "second"))
    twelve_hours = parts.length("half") > 0
    real &= (hour <= np.where(twelve_hours, 12, 23)) & (minute < 60) & (second < 60)
    hour = np.where(twelve_hours, hour % 12 + 12 * parts.equals("half", "pm"), hour)
    micros = pc.utf8_slice_codeunits(pc.utf8_rpad(parts.text["fraction"], 6, "0"), 0, 6).cast(pa.int64()).to_numpy()
    times = days * DAY + hour * HOUR + (minute * 60 + second) * SECOND + micros

    offset = np.where(parts.equals("sign", "-"), -1, 1) * (parts.number("hours") * 60 + parts.number("minutes"))
    offset -= 300 * parts.equals("zone", "est") + 240 * parts.equals("zone", "edt")
    zoned = parts.length("zone") + parts.length("sign") > 0
    times[zoned] = to_wall_clock((times - offset * 60 * SECOND)[zoned])
    return np.where(real & (np.abs(offset) <= 14 * 60), times, NO_TIME)


def _proofs(ends: list[_Parts]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that can only be month first, and those that can only be day first."""
    month_first = np.any([end.open_order & (end.b > 12) & (end.b <= 31) & (end.a <= 12) for end in ends], axis=0)
    day_first = np.any([end.open_order & (end.a > 12) & (end.a <= 31) & (end.b <= 12) for end in ends], axis=0)
    if len(ends) == 2:  # on a trip through midnight, the number that goes up by one is the day
        start, end = ends
        overnight = start.open_order & end.open_order & (start.number("hour") > end.number("hour"))
        overnight |= start.open_order & start.equals("half", "pm") & end.equals("half", "am")
        month_first |= overnight & (start.a == end.a) & (start.b + 1 == end.b)
        day_first |= overnight & (start.b == end.b) & (start.a + 1 == end.a)
    return month_first, day_first


def _refuse_short_year_first(parts: _Parts, text: pa.Array, source: str) -> None:
    """In 24-05-13, 24-05-14 and so on, the last number moves as only a day does."""
    rows = parts.open_order & (parts.length("c") == 2) & (parts.a > 12)
    firsts, lasts = ((np.bincount(each[rows]) > _ODD_SHARE * len(rows)).sum() for each in (parts.a, parts.c))
    if lasts > firsts:
        raise InputError(
            f"{source} has dates such as {text[rows.argmax()].as_py()!r} that seem to begin with a two-digit year. "
            "Write years in full, such as 2024-01-31 08:00:00."
        )


def date_order(blocks: Iterable[Sequence[pa.ChunkedArray]], source: str) -> str | None:
    """Whether 01/02/2024 has the month or the day first, from as few blocks of time columns as it takes.

    None if the file has no use for an order.
    """
    ambiguous = None
    for block in blocks:
        texts = [tidy(column) for column in block if is_text(column.type) and _as_iso(column) is None]
        in_doubt = sum(pc.sum(pc.match_substring_regex(text, _NUMBERS_FIRST)).as_py() or 0 for text in texts)
        if in_doubt <= _ODD_SHARE * len(block[0]):
            if len(block[0]):
                break
            continue
        ends = [_Parts(text) for text in texts]
        _refuse_short_year_first(ends[0], texts[0], source)
        month_first, day_first = _proofs(ends)
        fewer, more = sorted([month_first.sum(), day_first.sum()])
        if fewer > _ODD_SHARE * more:
            one, other = (texts[0][rows.argmax()].as_py() for rows in (month_first, day_first))
            raise InputError(
                f"{source} mixes dates with the month first ({one!r}) and with the day first ({other!r}). "
                "Write them all one way, best as 2024-01-31 08:00:00."
            )
        if more:
            return "month-first" if month_first.sum() == more else "day-first"
        for text, end in zip(texts, ends, strict=True):
            if (rows := end.open_order & (end.a != end.b)).any():
                ambiguous = ambiguous or text[rows.argmax()].as_py()
    if ambiguous and re.match(r"\d+\.", ambiguous):  # where dates have dots, the day comes first
        return PRESUMED_DAY_FIRST
    if ambiguous:
        raise InputError(
            f"{source} has dates such as {ambiguous!r}, and none that shows whether the month or the day comes first. "
            f"{_ASK_FOR_ORDER}"
        )
    return None


def check_presumptions(orders: Mapping[str, str | None]) -> None:
    """Dots are no sign of the day coming first once another file of the input proves the opposite."""
    files = {order: source for source, order in orders.items()}
    if PRESUMED_DAY_FIRST in files and "month-first" in files:
        raise InputError(
            f"{files['month-first']} has the month first, and the dates of {files[PRESUMED_DAY_FIRST]} do not show "
            f"whether they have too. {_ASK_FOR_ORDER}"
        )
