"""Wall time and memory of whole processes and of calls."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import median
from typing import Any, NamedTuple

import psutil

TRIPSPAN = (sys.executable, "-m", "tripspan")


class Cost(NamedTuple):
    seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gb:.1f} GB"


def process_cost(*command: Any, cores: Sequence[int] | None = None) -> Cost:
    """Memory is the peak of the resident sizes of the process and all its children, added up."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    if cores:
        process.cpu_affinity(list(cores))
    while process.poll() is None:
        with suppress(psutil.Error):
            # Hadoop starts `chmod` for each file, and for a moment that child shares the JVM's memory: count it once.
            sizes = {each.memory_info().rss for each in (process, *process.children(recursive=True))}
            peak = max(peak, sum(sizes))
        time.sleep(0.05 if time.perf_counter() - started < 5 else 0.25)
    if process.returncode:
        raise SystemExit(f"{command} failed.")
    return Cost(time.perf_counter() - started, peak / 1e9)


def call_seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The median of several calls."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)
