"""TLC's months by name, such as yellow:2016-08 or green:2024-01..2024-06, downloaded into a cache."""

import re
import time
import uuid
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from tripspan.errors import InputError, SettingsError, StorageError
from tripspan.storage import Location
from tripspan.taxi.trips import SERVICES

if TYPE_CHECKING:
    from rich.progress import Progress

TLC_URL = "https://d37ci6vzurychx.cloudfront.net/trip-data"
FIRST_MONTH = "2009-01"
RETRY_WAITS_S = (1, 3, 9)
TIMEOUT_S = 30
MAX_BYTES = 4 << 30  # TLC's largest months are about half a gigabyte

_MONTH = r"20\d\d-(?:0[1-9]|1[0-2])"


class _TransferError(Exception):
    """A failure that another attempt may not meet."""


def is_month_spec(text: str) -> bool:
    """Whether an input is meant as TLC months, well formed or not."""
    service, colon, _ = text.partition(":")
    return bool(colon) and service.lower() in SERVICES


def _months(spec: str) -> tuple[str, list[str]]:
    match = re.fullmatch(rf"([a-z]+):({_MONTH})(?:\.\.({_MONTH}))?", spec.lower())
    if not match or not is_month_spec(spec):
        raise InputError(f"{spec} names no months. Write them as yellow:2016-08 or green:2024-01..2024-06.")
    first, last = match[2], match[3] or match[2]
    if first > last:
        raise InputError(f"{spec} runs backwards. Put the earlier month first.")
    if first < FIRST_MONTH or last > time.strftime("%Y-%m"):
        raise InputError(f"{spec} is not published: TLC's records run from {FIRST_MONTH} to about two months ago.")
    every = (f"{year}-{month:02}" for year in range(int(first[:4]), int(last[:4]) + 1) for month in range(1, 13))
    return match[1], [month for month in every if first <= month <= last]


def fetch_months(spec: str, cache: Location, mirror: str = TLC_URL, progress: bool = False) -> list[Location]:
    """The months' files in `cache`, after downloading those that are not there whole."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    service, months = _months(spec)
    if not re.match(r"https?://[^/]", mirror):
        raise SettingsError(f"download.mirror must be an http:// or https:// address, not {mirror!r}.")
    files = [cache / f"{service}_tripdata_{month}.parquet" for month in months]
    if missing := [(month, file) for month, file in zip(months, files, strict=True) if not _is_whole(file)]:
        columns = ("{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn())
        bars = Progress(*columns, console=Console(stderr=True, quiet=not progress), transient=True)
        with bars:
            for month, file in missing:
                _fetch(f"{service}:{month}", f"{mirror.rstrip('/')}/{file.name}", file, bars)
    return files


def _is_whole(file: Location) -> bool:
    """Parquet ends with its table of contents, so a file that was cut off does not open."""
    try:
        with file.open() as stream:
            pq.read_metadata(stream)
    except (OSError, pa.ArrowInvalid):
        return False
    return True


def _fetch(label: str, url: str, target: Location, bars: "Progress") -> None:
    import requests

    # Hidden, and a name of its own, so that no reader and no other download ever meets it.
    partial = target.parent / f".{target.name}.{uuid.uuid4().hex}"
    for wait in (*RETRY_WAITS_S, None):
        try:
            target.parent.make_folder()
            try:
                _transfer(label, url, partial, bars)
                partial.move(target)
                return
            finally:
                partial.delete()
        except (requests.RequestException, _TransferError) as error:
            if wait is None:
                cause = "no connection" if isinstance(error, requests.ConnectionError) else error
                raise InputError(
                    f"Could not download {label} from {url} in {len(RETRY_WAITS_S) + 1} attempts: {cause}. "
                    f"Check the network, add --set download.mirror=URL, or put the file at {target} yourself."
                ) from error
            time.sleep(wait)
        except OSError as error:
            raise StorageError(f"Cannot write to the download cache {target.parent}: {error}") from error


def _transfer(label: str, url: str, partial: Location, bars: "Progress") -> None:
    import requests

    with requests.get(url, stream=True, timeout=TIMEOUT_S, headers={"Accept-Encoding": "identity"}) as response:
        if response.status_code in (403, 404):  # TLC answers 403 for a file that it does not have
            raise InputError(
                f"{label} is not published at {url} (HTTP {response.status_code}). "
                "TLC publishes a month about two months after its end."
            )
        if response.status_code != 200:
            raise _TransferError(f"the server answered HTTP {response.status_code}")
        announced = response.headers.get("Content-Length", "")
        size = int(announced) if announced.isdecimal() else None
        bar, received = bars.add_task(label, total=size), 0
        with partial.create() as file:
            for chunk in response.iter_content(1 << 18):
                received += len(chunk)
                if max(received, size or 0) > MAX_BYTES:
                    raise InputError(f"{url} is over {MAX_BYTES:,} bytes, far more than any month of trips.")
                file.write(chunk)
                bars.update(bar, completed=received)
        bars.remove_task(bar)
        if size is not None and response.raw.tell() != size:
            raise _TransferError(f"{received:,} of {size:,} bytes arrived")
    if not _is_whole(partial):
        raise _TransferError("what arrived is not a whole Parquet file")
