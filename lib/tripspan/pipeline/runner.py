"""Run the stages in order, reusing each one whose inputs and settings are as they were."""

import errno
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import tripspan
from tripspan.errors import StorageError
from tripspan.models.catalogue import require_installed
from tripspan.pipeline.folder import STAGES, Manifest, RunFolder, fingerprint
from tripspan.pipeline.inputs import Inputs, clean_inputs
from tripspan.pipeline.methods import paper_models
from tripspan.pipeline.settings import Settings, load_settings
from tripspan.pipeline.workspace import Workspace
from tripspan.storage import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from tripspan.pipeline.trip_model import TripModel

# Each stage after `clean`: where it lives, and the settings that it adds to those of the stages before it.
_STAGES: dict[str, tuple[str, str, Any]] = {
    "features": (
        "featurizing",
        "build_features",
        {"split": True, "seed": True, "features": True, "training": {"rows", "calibration_rows"}},
    ),
    "train": ("training", "train", {"methods", "confidence", "training", "neighbours", "adaptive", "models"}),
    "score": ("scoring", "score", set()),
    "evaluate": ("evaluating", "evaluate", {"study", "data_label", "predictions_table"}),
}

# Wraps the work of a stage; the flag says that its earlier output is reused.
Progress = Callable[[str, bool], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Host:
    """Where a command runs. Spark is started only once there is work for it."""

    start_spark: Callable[[], AbstractContextManager["SparkSession"]]
    on_cluster: bool
    progress: Progress = lambda stage, reused: nullcontext()

    @classmethod
    def of(cls, spark: "SparkSession") -> "Host":
        from tripspan.spark.tasks import master_of

        return cls(lambda: nullcontext(spark), on_cluster=master_of(spark) != "local")


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Location

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / "metrics.json").read())

    @property
    def report(self) -> str:
        return (self.folder / "report.html").address

    @cached_property
    def model(self) -> "TripModel":
        return tripspan.load(self.folder.address)

    def predictions(self, spark: "SparkSession") -> Any:
        return spark.read.parquet((self.folder / "predictions").spark_pattern)


@contextmanager
def explaining_full_disk(folder: Location) -> Iterator[None]:
    """A task's error arrives as text inside Spark's own."""
    try:
        yield
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC or "No space left on device" in str(error):
            raise StorageError(
                f"The disk is full (writing {folder}, or Spark's temporary files). Free some space and run the same "
                "command again: finished stages are kept."
            ) from error
        raise


def stored_settings(folder: RunFolder, config: str | None, changes: Mapping[str, Any]) -> Settings:
    """A single stage goes on with the settings of the command before it, unless it is given a config."""
    return load_settings(config or folder.read_record("settings"), changes)


def _settings_of(stage: str) -> Any:
    return {"clean"} if stage == "clean" else _STAGES[stage][2]


def _fingerprint(stage: str, before: str, settings: Settings) -> str:
    return fingerprint(tripspan.__version__, before, settings.model_dump(mode="json", include=_settings_of(stage)))


def _format_1_fingerprint(stage: str, before: str, settings: Settings) -> str:
    """As release 0.1.0 made it, so that a single stage can go on from the stages that it finished."""
    own = settings.model_dump(
        mode="json", include=_settings_of(stage), exclude={"clean": {"timestamp_zone", "check_distance_unit"}}
    )
    return fingerprint("0.1.0", before, own)


def _required(folder: RunFolder, stage: str, before: str | None, settings: Settings) -> Manifest:
    manifest = folder.finished(stage)
    if manifest is None or manifest["fingerprint"] not in (
        each(stage, before or manifest["before"], settings) for each in (_fingerprint, _format_1_fingerprint)
    ):
        state = "has not finished" if manifest is None else "is out of date, or was run with other settings"
        command = f"tripspan clean INPUT --out {folder.root}" if stage == "clean" else f"tripspan {stage} {folder.root}"
        raise StorageError(f"In {folder.root}, the {stage} stage {state}. Run `{command}` first.")
    return manifest


def _perform(stage: str, work: Workspace, inputs: Inputs | None) -> Manifest:
    if inputs is not None and stage == "clean":
        return clean_inputs(work, inputs)
    module, function, _ = _STAGES[stage]
    return getattr(import_module(f"tripspan.pipeline.{module}"), function)(work)


def run_stages(
    host: Host, folder: RunFolder, settings: Settings, stages: Sequence[str] = STAGES, source: Any = None
) -> dict[str, Manifest]:
    """Bring `stages` up to date; those before them must be so already. `source` is the input of `clean`."""
    if "train" in stages:
        require_installed(paper_models(settings.methods))
    inputs = Inputs.find(source, settings, folder, host.on_cluster) if "clean" in stages else None
    before = fingerprint(inputs.identity) if inputs else None
    manifests: dict[str, Manifest] = {}
    if inputs is None:
        _required(folder, "clean", None, settings)  # before taking the folder, which would create it
    with explaining_full_disk(folder.root), folder.writing(), ExitStack() as stack:
        spark = None
        for stage in STAGES[: STAGES.index(stages[-1]) + 1]:
            manifest = folder.finished(stage) if stage in stages else _required(folder, stage, before, settings)
            if stage in stages:
                wanted = _fingerprint(stage, str(before), settings)
                reused = manifest is not None and manifest["fingerprint"] == wanted
                spark = spark or (None if reused else stack.enter_context(host.start_spark()))
                with host.progress(stage, reused):
                    if spark and not reused:
                        started, staged = time.perf_counter(), folder.scratch()
                        manifest = _perform(stage, Workspace(spark, settings, folder, manifests, staged), inputs)
                        seconds = round(time.perf_counter() - started, 2)
                        manifest |= {"seconds": seconds, "before": before, "fingerprint": wanted}
                        manifest = folder.commit(stage, staged, manifest)
                folder.write_record("settings", settings.model_dump(mode="json"))
            assert manifest is not None
            manifests[stage], before = manifest, manifest["fingerprint"]
    return manifests
