"""What each command does and prints. Results go to stdout, progress to stderr."""

import json
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from tripspan.errors import InputError
from tripspan.pipeline.folder import RunFolder
from tripspan.pipeline.settings import load_settings, parse_assignments
from tripspan.storage import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from tripspan.pipeline.runner import Host

REAL_MONTH = "tripspan run green:2024-05 --out runs/green"


def changes(assignments: list[str] | None, **options: Any) -> dict[str, Any]:
    return parse_assignments(assignments or ()) | {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True)
class Output:
    as_json: bool
    verbose: bool

    @contextmanager
    def progress(self, stage: str, reused: bool) -> Iterator[None]:
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

        console, started = Console(stderr=True), time.perf_counter()
        with ExitStack() as stack:
            if sys.stderr.isatty() and not self.verbose:
                spinner = Progress(SpinnerColumn(), stage, TimeElapsedColumn(), console=console, transient=True)
                stack.enter_context(spinner).add_task(stage, total=None)
            yield
        print(f"{stage:<10}{'reused' if reused else f'{time.perf_counter() - started:.1f} s':>9}", file=sys.stderr)

    @contextmanager
    def _spark(self) -> Iterator["SparkSession"]:
        from tripspan.spark.session import command_session

        with ExitStack() as stack:
            with self.progress("spark", False):
                spark = stack.enter_context(command_session(self.verbose))
            yield spark

    def host(self) -> "Host":
        from tripspan.pipeline.runner import Host

        if self.verbose:
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "0")
        provided = {"PYSPARK_GATEWAY_PORT", "DATABRICKS_RUNTIME_VERSION", "SPARK_REMOTE"} & os.environ.keys()
        return Host(self._spark, on_cluster=bool(provided), progress=self.progress)

    def show(self, result: Any, lines: list[str]) -> None:
        print(json.dumps(result, indent=1) if self.as_json else "\n".join(lines))


def stages(
    names: tuple[str, ...], out: str, inputs: Any, config: str | None, changed: dict[str, Any], output: Output
) -> None:
    from tripspan.pipeline.runner import Run, run_stages, stored_settings

    folder = RunFolder(Location.of(out))
    manifests = run_stages(output.host(), folder, stored_settings(folder, config, changed), names, inputs)
    if "evaluate" in names:
        from tripspan.report.terminal import summary

        run = Run(folder.root)
        output.show(run.metrics, ["", summary(run.metrics), "", f"Report: {run.report}"])
        return
    manifest = {name: value for name, value in manifests[names[0]].items() if name not in ("outputs", "parts")}
    lines = list(manifest.get("notes", ()))
    if "clean" in names:
        lines.append(f"{manifest['rows_read']:,} rows read, {manifest['rows_kept']:,} kept.")
        lines += [f"{count:>12,}  {reason}" for reason, count in manifest["rejected"].items()]
        if manifest["rows_without_distance"]:
            lines.append(f"{manifest['rows_without_distance']:,} kept trips have no distance.")
    output.show(manifest, [*lines, f"Finished {names[0]} in {folder.root}"])


def demo(out: str, config: str | None, changed: dict[str, Any], output: Output) -> None:
    from tripspan.pipeline.folder import STAGES
    from tripspan.taxi.simulator import simulate

    changed = changed | {"data_label": "simulated"}
    folder, settings = RunFolder(Location.of(out)), load_settings(config, changed)
    with folder.writing(), output.progress("simulate", False):
        file = folder.downloads / "simulated.parquet"
        folder.downloads.make_folder()
        file.write(simulate(seed=settings.seed).records.to_parquet(index=False))
    stages(STAGES, out, file.address, config or "default", changed, output)
    if not output.as_json:
        print(f"\nThese trips were simulated. For a real month:\n  {REAL_MONTH}")


def predict(
    folder: str,
    trips: str,
    out: str,
    history: list[str] | None,
    method: str | None,
    confidence: str | None,
    within: float | None,
    changed: dict[str, Any],
    output: Output,
) -> None:
    from tripspan.pipeline.inputs import files_named
    from tripspan.pipeline.prediction_files import check_target, predict_file
    from tripspan.pipeline.trip_model import TripModel
    from tripspan.taxi.reading import read_file

    target, model = Location.of(out), TripModel(Location.of(folder), changed)
    download = load_settings(None, changed).download
    files = files_named([trips], download)
    if len(files) > 1:
        raise InputError(f"{trips} stands for {len(files)} files, and predict takes one, to return its rows in order.")
    check_target(target)
    predictor = model.predictor(files_named(history, download) if history else None, method, confidence, within)
    found = predict_file(predictor, read_file(files[0], model.rules, finished=False), trips, model.rules, target)
    scored, rows = found.known.total(), found.known.total() + found.reasons.total()
    lines = [f"{scored:,} of {rows:,} trips have bounds, in seconds: {shlex.quote(target.address)}"]
    lines += [f"{count:>12,}  with {known}" for known, count in found.known.most_common()]
    lines += [f"{count:>12,}  without bounds: {reason}" for reason, count in found.reasons.most_common()]
    if history and scored and all(known.startswith("no history") for known in found.known):
        lines.append("The history was of no use: it has no trips of the model's service in the hours before these.")
    result = {"rows": rows, "scored": scored, "reasons": found.reasons, "known": found.known, "out": target.address}
    output.show(result, lines)


def recalibrate(folder: str, inputs: list[str], changed: dict[str, Any], output: Output) -> None:
    from tripspan.pipeline import recalibrating

    result = recalibrating.recalibrate(output.host(), RunFolder(Location.of(folder)), inputs, changed)
    output.show(asdict(result), [str(result)])
