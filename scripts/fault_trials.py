"""Break runs on purpose, on simulated trips, and check what is left. Takes about ten minutes.

python scripts/fault_trials.py        the full-disk and read-only trials need root on Linux, to mount a small disk
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import tripspan
from tripspan.pipeline.folder import STAGES
from tripspan.taxi.simulator import simulate

QUICK = ("--set", "adaptive.max_steps=500", "--set", "models.boosting.trees=30")
Outcome = tuple[str, bool]


def start(trips: Path, out: Path, *options: str) -> psutil.Popen:
    command = [sys.executable, "-m", "tripspan", "run", trips, "--out", out, *QUICK, *options]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_for(run: psutil.Popen, step: str) -> list[str]:
    """Read the run's progress until it has finished `step`, and return the stages that it reused."""
    reused = []
    for line in run.stderr:
        reused += [line.split()[0]] if "reused" in line else []
        if line.startswith(step):
            return reused
    raise SystemExit(f"The run ended before {step}.")


def kill_family(run: psutil.Popen) -> None:
    for process in (run, *run.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    run.wait()


def predictions(out: Path) -> pd.DataFrame:
    return pd.read_parquet(out / "predictions").sort_values(["method", "trip_id"], ignore_index=True)


def same(out: Path, expected: Path) -> bool:
    return predictions(out).equals(predictions(expected))


def killed_drivers(trips: Path, whole: Path, out: Path) -> Iterator[Outcome]:
    """Each attempt gets one stage further before it is killed."""
    for done, stage in enumerate(STAGES):
        run = start(trips, out)
        reused = wait_for(run, "spark")
        if done:
            reused += wait_for(run, STAGES[done - 1])
        time.sleep(0.5)
        kill_family(run)
        half_written = not (out / ".tripspan" / f"{stage}.json").exists()
        yield (
            f"driver killed in {stage}: unfinished, earlier stages reused",
            half_written and reused == list(STAGES[: max(done - 1, 0)]),
        )
    run = start(trips, out)
    reused = wait_for(run, "evaluate")
    yield "the same command then gives the same predictions", run.wait() == 0 and len(reused) == 4 and same(out, whole)


def busy(processes: list[psutil.Process]) -> psutil.Process:
    while True:
        for process in processes:
            if process.cpu_percent(0.05) > 30:
                return process


def killed_worker(trips: Path, whole: Path, out: Path) -> Iterator[Outcome]:
    run = start(trips, out)
    wait_for(run, "features")
    busy([each for each in run.children(recursive=True) if "pyspark.daemon" in each.parent().cmdline()]).kill()
    wait_for(run, "evaluate")
    yield "Python worker killed mid-task: the run goes on to the same predictions", run.wait() == 0 and same(out, whole)


def killed_executor(trips: Path, whole: Path, out: Path) -> Iterator[Outcome]:
    submit, job = Path(sys.executable).parent / "spark-submit", Path(__file__).parents[1] / "jobs" / "run.py"
    command = [submit, "--master", "local-cluster[2,1,1024]", job, trips, "--out", out, *QUICK]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    environment["PATH"] = f"{submit.parent}{os.pathsep}{os.environ['PATH']}"
    run = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)
    run.stderr = run.stdout  # spark-submit sends a Python driver's stderr to its own stdout
    wait_for(run, "features")
    worker = busy([each for each in run.children(recursive=True) if "pyspark.daemon" in each.parent().cmdline()])
    worker.parent().parent().kill()
    lost = "Lost executor" in run.stdout.read()
    yield (
        "executor JVM killed mid-task: the run goes on to the same predictions",
        lost and run.wait() == 0 and same(out, whole),
    )


def rival_runs(trips: Path, whole: Path, out: Path) -> Iterator[Outcome]:
    first = start(trips, whole, "--seed", "1")
    wait_for(first, "features")
    yield "second run on one folder: refused", "Another tripspan command" in start(trips, whole).communicate()[1]
    kill_family(first)
    trip = pd.read_parquet(trips).head(1)
    yield (
        "rerun killed while training: the earlier model still answers",
        tripspan.load(whole).predict(trip).reason.isna().all(),
    )


def bad_disks(trips: Path, whole: Path, out: Path) -> Iterator[Outcome]:
    out.mkdir()
    for options, message in (("size=40m", "The disk is full"), ("ro", "Cannot write to")):
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", out], capture_output=True).returncode:
            print(f"skipped, as no disk can be mounted: {message}")
            continue
        try:
            last_line = start(trips, out / "run").communicate()[1].splitlines()[-1]
        finally:
            subprocess.run(["umount", "--lazy", out], check=True)
        yield f"disk mounted with {options}: {message!r}", last_line.startswith(f"error: {message}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        trips, whole = Path(scratch) / "trips.parquet", Path(scratch) / "whole"
        simulate(200_000).records.to_parquet(trips)
        start(trips, whole).communicate()
        failed = False
        for trial in (killed_drivers, killed_worker, killed_executor, bad_disks, rival_runs):
            for claim, holds in trial(trips, whole, Path(scratch) / trial.__name__):
                print("ok    " if holds else "FAILED", claim, flush=True)
                failed |= not holds
    sys.exit(failed)


if __name__ == "__main__":
    main()
