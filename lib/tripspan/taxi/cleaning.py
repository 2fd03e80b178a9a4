"""Raw files to trips/ and rejected/. Tasks read and write the files; the driver sees only counts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tripspan.errors import InputError
from tripspan.storage import Location
from tripspan.taxi import passes, periods, pieces
from tripspan.taxi.broken_clocks import ClockCounts
from tripspan.taxi.dates import check_presumptions
from tripspan.taxi.reading import open_file
from tripspan.taxi.rules import REASONS, Reason, Rules
from tripspan.taxi.spills import spans
from tripspan.taxi.tally import FEW_ROWS, Tally

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Result = TypeVar("Result")

# Work of up to this many bytes of text is done on the driver, sooner than Spark could start a job for it.
DRIVER_BYTES = 1 << 24


def clean(
    spark: "SparkSession",
    files: Sequence[Location],
    rules: Rules,
    trips: Location,
    rejected: Location,
    scratch: Location,
    date_orders: Mapping[Location, str] | None = None,
) -> dict[str, Any]:
    """Fill the empty folders `trips` and `rejected`, and return a summary. The caller deletes `scratch`.

    `date_orders` are those of the files for which it is settled already.
    """
    files = sorted(set(files))
    own_rules = (
        rules.model_copy(update={"date_order": (date_orders or {}).get(file, rules.date_order)}) for file in files
    )
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(open_file, files, own_rules))
    check_presumptions({str(file): form.date_order for file, (_, form) in zip(files, opened, strict=True)})
    work = [(piece, form) for parts, form in opened for piece in parts]
    for folder in (trips, rejected, scratch):
        folder.make_folder()

    sifting = [
        (piece.weight, partial(passes.sift, at, piece, form, rules, scratch)) for at, (piece, form) in enumerate(work)
    ]
    sifted = _run(spark, sifting)
    tallies = {file: Tally() for file in files}
    hours: dict[Location, list[periods.Counts]] = {file: [] for file in files}
    rows_before, broken = [], ClockCounts.total([result.clocks for result in sifted]).broken_days()
    for (piece, _), result in zip(work, sifted, strict=True):
        rows_before.append(tallies[piece.location].rows)
        tallies[piece.location].extend(result.tally)
        hours[piece.location].append(periods.less(result.hours, result.clocks.by_hour(broken)))
    _refuse_unusable(tallies, rules)

    parts, written = _write_trips(
        spark, sifted, [periods.add_up(counts) for counts in hours.values()], broken, rules, trips, scratch
    )
    for reason, dropped in (entry for result in written for entry in result.dropped.items()):
        for at, count in zip(*dropped.counts, strict=True):
            tallies[work[at][0].location].counts.update({Reason.FINE: -int(count), reason: int(count)})
    _write_rejected(spark, [piece for piece, _ in work], sifted, rows_before, written, rejected)
    for leftover in (*trips.children(), *rejected.children()):
        if leftover.name.startswith("."):  # of an attempt that died
            leftover.delete()
    return _summary(tallies, parts, written)


def _run(spark: "SparkSession", jobs: Sequence[tuple[int, Callable[[], Result]]]) -> list[Result]:
    """Do each job, given with its weight. Light ones share a task."""
    if sum(weight for weight, _ in jobs) <= DRIVER_BYTES:
        return [job() for _, job in jobs]
    from tripspan.spark.tasks import run_tasks

    capacity = min(pieces.PIECE_BYTES, sum(weight for weight, _ in jobs) // 2)
    tasks: list[list[Callable[[], Result]]] = []
    load = capacity
    for weight, job in jobs:
        if load + weight // 2 >= capacity:
            tasks.append([])
            load = 0
        tasks[-1].append(job)
        load += weight
    return [result for task in run_tasks(spark, lambda task: [job() for job in task], tasks) for result in task]


def _refuse_unusable(tallies: dict[Location, Tally], rules: Rules) -> None:
    rows, faulty = sum(tally.rows for tally in tallies.values()), sum(tally.faulty for tally in tallies.values())
    for file, tally in tallies.items():
        if tally.rows >= FEW_ROWS or faulty > rules.max_rejected_share * rows:
            tally.refuse_if_mostly_faulty(str(file), rules)
    if not tallies:
        raise InputError("There are no files to clean.")
    if not any(tally.counts[Reason.FINE] for tally in tallies.values()):
        file, tally = max(tallies.items(), key=lambda entry: entry[1].rows)
        cause = tally.explain(tally.counts.most_common(1)[0][0]) if rows else "It has column names and no rows."
        raise InputError(f"{file} holds no trips{', nor does any other input' * (len(tallies) > 1)}. {cause}")


def _write_trips(
    spark: "SparkSession",
    sifted: Sequence[passes.Sifted],
    hours_by_file: Sequence[periods.Counts],
    broken_days: np.ndarray,
    rules: Rules,
    trips: Location,
    scratch: Location,
) -> tuple[list[dict[str, Any]], list[passes.Written]]:
    hours, counts = periods.add_up(hours_by_file)
    if not len(hours):
        raise InputError("Every trip lasts a whole number of hours, give or take a minute: the clock is broken.")
    stray = periods.stray_days([each for each in hours_by_file if len(each[0])], rules.stray_share)
    usual = ~np.isin(hours // 24, stray)
    slices = periods.cut_slices(hours[usual], counts[usual])
    # Stray rows go along with the slice before them, or the first, which drops them.
    places = spans([spill for result in sifted for spill in result.spills], [start for start, _ in slices[1:]])
    names = [f"part-{at:05}.parquet" for at in range(len(slices))]
    jobs = [
        (
            sum(count for *_, count in found) * pieces.ROW_BYTES,
            partial(passes.write_slice, found, stray, broken_days, trips / name, scratch),
        )
        for name, found in zip(names, places, strict=True)
    ]
    written = _run(spark, jobs)
    parts = [
        {"name": name, "start": start * 3600, "end": end * 3600, "rows": result.rows}
        for name, (start, end), result in zip(names, slices, written, strict=True)
    ]
    return parts, written


def _write_rejected(
    spark: "SparkSession",
    inputs: Sequence[pieces.Piece],
    sifted: Sequence[passes.Sifted],
    rows_before: Sequence[int],
    written: Sequence[passes.Written],
    rejected: Location,
) -> None:
    late = spans([spill for result in written for spill in result.dropped.values()], range(1, len(inputs)))
    jobs = []
    for at, (piece, result, dropped, before) in enumerate(zip(inputs, sifted, late, rows_before, strict=True)):
        early = result.tally.rows - result.tally.counts[Reason.FINE]
        if early or dropped or at == 0:  # a folder without files would have no columns
            target = rejected / f"part-{at:05}.parquet"
            job = partial(passes.write_rejects, piece, result.rejects, result.block_starts, dropped, before, target)
            jobs.append((early * pieces.ROW_BYTES // 2 + (piece.weight if dropped else 0), job))
    _run(spark, jobs)


def _summary(
    tallies: dict[Location, Tally], parts: list[dict[str, Any]], written: Sequence[passes.Written]
) -> dict[str, Any]:
    counts: Counter[int] = sum((tally.counts for tally in tallies.values()), Counter())
    return {
        "rows_read": counts.total(),
        "rows_kept": counts[Reason.FINE],
        "rejected": {REASONS[code]: counts[code] for code in sorted(counts, key=lambda c: (-counts[c], c)) if code},
        "files": [
            {"name": str(file), "rows_read": tally.rows, "rows_kept": tally.counts[Reason.FINE]}
            for file, tally in tallies.items()
        ],
        "rows_without_distance": sum(result.without_distance for result in written),
        "first_pickup": str(written[0].first_pickup.astype("datetime64[s]")),
        "last_pickup": str(written[-1].last_pickup.astype("datetime64[s]")),
        "parts": parts,
    }
