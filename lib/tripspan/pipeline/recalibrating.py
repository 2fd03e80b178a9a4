"""Renew a saved model's calibration from newer finished trips, without retraining, and say whether it had drifted."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pyarrow.fs import copy_files

from tripspan.errors import InputError
from tripspan.intervals.drift import coverage_drifted
from tripspan.intervals.levels import bound_names, level_percent
from tripspan.pipeline.calibrating import Calibrating
from tripspan.pipeline.featurizing import draw_sample, slices_of
from tripspan.pipeline.folder import RunFolder
from tripspan.pipeline.inputs import Inputs, clean_inputs
from tripspan.pipeline.interval_rules import Question
from tripspan.pipeline.methods import METHODS
from tripspan.pipeline.model_store import MANIFEST, Part, open_parts, seal
from tripspan.pipeline.runner import Host, explaining_full_disk
from tripspan.pipeline.sampling import SliceJob, sample_shares
from tripspan.pipeline.scorer import Context, Scorer
from tripspan.pipeline.settings import Settings, load_settings
from tripspan.pipeline.workspace import Workspace, parquet_files
from tripspan.storage import Location
from tripspan.taxi import week
from tripspan.taxi.hourly import hourly_sums
from tripspan.taxi.practice import Practice
from tripspan.taxi.slices import read_trips
from tripspan.taxi.splits import Splitter
from tripspan.taxi.trips import select

_END_OF_TIME = np.datetime64("9999", "us")
_DAY_ERRORS = 4  # three standard errors, and room for the calibration days' own luck


@dataclass(frozen=True)
class Recalibration:
    """`coverage` is that of each method's old, frozen bounds on the new trips, at the model's first `level`."""

    trips: int
    level: float
    coverage: dict[str, float]
    drifted: tuple[str, ...]

    @property
    def warnings(self) -> list[str]:
        promised = level_percent(self.level)
        return [
            f"Coverage had drifted: {method} covered {self.coverage[method]:.1%} of the new trips, not {promised}."
            for method in self.drifted
        ]


def _covered(scorers: dict[str, Scorer], level: float, file: Location) -> pd.DataFrame:
    """For each whole trip, indexed by its day, whether each method's bounds hold it."""
    trips = next(iter(scorers.values())).context.featurizer.usable(read_trips(file))
    trips, (lower, upper) = select(trips, ~trips["copy"]), bound_names(level)
    answers = {method: scorer.answer(trips, Question([level])) for method, scorer in scorers.items()}
    hits = {
        name: (each[lower] <= trips["duration_s"]) & (trips["duration_s"] <= each[upper])
        for name, each in answers.items()
    }
    return pd.DataFrame(hits, week.seconds(trips["pickup_time"]) // week.DAY_S)


def _has_drifted(covered: pd.Series, level: float, calibration_rows: int) -> bool:
    """A day's trips share its weather and its jams, so the gap must also stand out from how days differ."""
    by_day = (covered - covered.mean()).groupby(level=0).sum()
    error = np.sqrt((by_day**2).sum()) / len(covered)
    beyond_days = abs(covered.mean() - level) > _DAY_ERRORS * error
    return beyond_days and coverage_drifted(int(covered.sum()), len(covered), level, calibration_rows)


def _sample_new_trips(
    work: Workspace, inputs: Inputs, context: Context, featurizer: Part
) -> tuple[list[Location], int]:
    """Files of calibration trips, and the last pickup. Earlier trips than the model's last serve only as history."""
    reading = replace(work, staged=work.folder.scratch())
    cleaned, trips, samples = clean_inputs(reading, inputs), reading.staged / "trips", reading.output("samples")
    slices = slices_of(cleaned)
    splitter = Splitter(work.settings.seed, np.array([np.datetime64(context.seen_until + 1, "s"), _END_OF_TIME]))
    sample, share = draw_sample(work, trips, slices, splitter)
    sample = select(sample, week.seconds(sample["pickup_time"]) > context.seen_until)
    if not len(sample["trip_id"]):
        last = np.datetime64(context.seen_until, "s")
        raise InputError(f"None of these trips is later than {last}, the last that the model learnt from.")
    job = SliceJob(
        trips=trips,
        slices=slices,
        longest_s=context.rules.max_duration_s,
        featurizer=featurizer,
        common_gaps=Practice.common_gaps_of(context.featurizer, sample),
        hourly=hourly_sums(work.frame(trips), context.featurizer.delay_buckets, context.same_hour),
        splitter=splitter,
        shares=sample_shares(work.settings.training, math.inf, len(sample["trip_id"]) / share),
        features=None,
        samples=samples,
    )
    work.each(job, [part for part in slices if part.end > context.seen_until])
    return parquet_files(samples / "calibration"), int(week.seconds(np.array([cleaned["last_pickup"]], "M8[s]"))[0])


def _settings(context: Context, changes: dict[str, Any]) -> Settings:
    own = {"clean": context.cleaning, "confidence": context.levels, "training.noise_groups": context.noise_groups}
    return load_settings(None, own | changes)


def recalibrate(host: Host, folder: RunFolder, source: Any, changes: dict[str, Any] | None = None) -> Recalibration:
    settings = _settings(Scorer.context_of(open_parts(folder.model)), changes or {})
    inputs = Inputs.find(source, settings, folder, host.on_cluster)
    with explaining_full_disk(folder.root), folder.writing(), host.start_spark() as spark:
        parts = open_parts(folder.model)
        context, work = Scorer.context_of(parts), Workspace(spark, settings, folder, {}, folder.scratch())
        scorers = {method: Scorer.of(parts, method) for method in context.methods}
        featurizer = Part.save(context.featurizer, folder.scratch() / "featurizer.zip")
        with host.progress("features", False):
            files, last_pickup = _sample_new_trips(work, inputs, context, featurizer)
        with host.progress("calibrate", False):
            level = context.levels[0]
            covered = pd.concat(work.each(partial(_covered, scorers, level), files))
            renewed, old = work.output("model"), folder.model
            copy_files(old.path, renewed.path, old.filesystem, renewed.filesystem)
            (renewed / MANIFEST).delete()
            calibrating = Calibrating(work, featurizer, files, renewed)
            ranked = {method: calibrating.fit(method, each.parts[1], each.rule) for method, each in scorers.items()}
            Part.save(replace(context, calibrated_until=last_pickup, calibration_rows=ranked), renewed / "context.zip")
            seal(renewed)
            # The run's predictions and report still describe the model as it was trained, so they stay.
            folder.commit("train", work.staged, {"fingerprint": "recalibrated", "before": ""}, keep_later=True)
    # Only conformal methods ever held their level, so only they can have drifted from it.
    conformal = [name for name in scorers if METHODS[name].rule in ("quantiles", "knn")]
    drifted = tuple(name for name in conformal if _has_drifted(covered[name], level, context.calibration_rows[name]))
    return Recalibration(len(covered), level, {name: float(covered[name].mean()) for name in scorers}, drifted)
