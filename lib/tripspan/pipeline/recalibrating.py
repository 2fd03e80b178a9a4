"""Renew a saved model's calibration from newer finished trips, without retraining, and say whether it had drifted."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pyarrow.fs import copy_files

from tripspan.errors import InputError
from tripspan.intervals.drift import TOLERANCE, coverage_drifted
from tripspan.intervals.levels import bound_names, level_name
from tripspan.pipeline import domain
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
from tripspan.taxi.trips import SERVICES, Trips, select

_END_OF_TIME = np.datetime64("9999", "us")
_DAY_ERRORS = 4  # three standard errors, and room for the calibration days' own luck
_FEW_NEW_TRIPS = 50


@dataclass(frozen=True)
class Recalibration:
    """How each method's old, frozen bounds did on `judged` trips: those after the old calibration, if it has enough.

    `coverage` is at the model's first `level`, and `levels` has every level by its name, such as "90".
    """

    trips: int
    level: float
    coverage: dict[str, float]
    drifted: tuple[str, ...]
    judged: int
    levels: dict[str, dict[str, float]]
    left_out: dict[str, int]  # by reason; estimated from a sample where the input is large

    def _found(self, method: str) -> str:
        return ", ".join(f"{share:.1%} at {name.replace('_', '.')}%" for name, share in self.levels[method].items())

    @property
    def warnings(self) -> list[str]:
        return [f"Coverage had drifted: {method} covered {self._found(method)}." for method in self.drifted]

    def __str__(self) -> str:
        lines = [f"The old calibration covered, of {self.judged:,} trips:"]
        lines += [f"  {method}: {self._found(method)}" for method in self.levels]
        lines += [*self.warnings, f"Recalibrated on {self.trips:,} trips."]
        return "\n".join([*lines, *(f"{count:>12,}  left out: {reason}" for reason, count in self.left_out.items())])


def _covered(scorers: dict[str, Scorer], file: Location) -> pd.DataFrame:
    """For each whole trip, indexed by its pickup, whether each method's bounds hold it at each level."""
    context = next(iter(scorers.values())).context
    trips = context.featurizer.usable(read_trips(file))
    trips, hits = select(trips, ~trips["copy"]), {}
    for method, scorer in scorers.items():
        answer = scorer.rule.answer(scorer.model, trips, Question(context.levels))
        for level in context.levels:
            lower, upper = (answer[name] for name in bound_names(level))
            hits[method, level] = (lower <= trips["duration_s"]) & (trips["duration_s"] <= upper)
    return pd.DataFrame(hits, week.seconds(trips["pickup_time"]))


def _has_drifted(covered: pd.Series, level: float, calibration_rows: int) -> bool:
    """A day's trips share its weather and its jams, so the gap must also stand out from how days differ."""
    by_day = (covered - covered.mean()).groupby(covered.index // week.DAY_S).sum()
    # A day or two cannot show how days differ.
    error = max(np.sqrt((by_day**2).sum()) / len(covered), TOLERANCE * (1 - level) / np.sqrt(len(by_day)))
    beyond_days = abs(covered.mean() - level) > _DAY_ERRORS * error
    return beyond_days and coverage_drifted(int(covered.sum()), len(covered), level, calibration_rows)


def _shown(time_s: int) -> str:
    return str(np.datetime64(int(time_s), "s")).replace("T", " ")


def _usable(sample: Trips, share: float, context: Context, since: int) -> tuple[Trips, dict[str, int]]:
    """The trips of a sample that may be ranked, and the number of others in the whole input by reason."""
    outside, picked_up = context.domain.reasons(sample), week.seconds(sample["pickup_time"])
    counts = {str(domain.REASONS[code]): count for code, count in Counter(outside[outside > 0]).most_common()}
    if outside.all():
        raise InputError(f"The model cannot answer for any of these trips: {next(iter(counts))}.")
    last = picked_up[outside == 0].max()
    if last <= context.seen_until:
        raise InputError(
            f"None of these trips is later than {_shown(context.seen_until)}, the last that the model learnt from."
        )
    if last < max(since, context.calibrated_until - week.DAY_S):
        raise InputError(
            f"These trips end at {_shown(last)}, and the model is calibrated on newer ones, up to "
            f"{_shown(context.calibrated_until)}. Give it trips that reach at least as far."
        )
    early = (outside == 0) & (picked_up < since)
    usable = select(sample, (outside == 0) & ~early)
    hours, needed = domain.hours_of(usable), len(context.hours or ()) / 2
    if len(hours) < needed:
        raise InputError(
            f"The {len(usable['trip_id']):,} usable trips fall in only {len(hours)} hours of the day, and would set "
            "the bounds for all the others. Give a whole day or more."
        )
    counts |= {f"before {_shown(since)}, so used as history only": int(early.sum())} if early.any() else {}
    return usable, {reason: round(count / share) for reason, count in counts.items()}


def _sample_new_trips(
    work: Workspace, inputs: Inputs, context: Context, featurizer: Part
) -> tuple[list[Location], dict[str, int]]:
    """Files of calibration trips, and the trips left out. No trip is older than those that they replace."""
    from pyspark.sql import functions as F

    reading = replace(work, staged=work.folder.scratch())
    cleaned, trips, samples = clean_inputs(reading, inputs), reading.staged / "trips", reading.output("samples")
    slices, since = slices_of(cleaned), max(context.seen_until + 1, context.calibrated_from)
    splitter = Splitter(work.settings.seed, np.array([np.datetime64(since, "s"), _END_OF_TIME]))
    sample, share = draw_sample(work, trips, slices, splitter)
    sample, left_out = _usable(sample, share, context, since)
    served = F.col("service").isNull() | F.col("service").isin([SERVICES[code] or "" for code in context.domain.served])
    job = SliceJob(
        trips=trips,
        slices=slices,
        longest_s=context.rules.max_duration_s,
        featurizer=featurizer,
        common_gaps=Practice.common_gaps_of(context.featurizer, sample),
        hourly=hourly_sums(work.frame(trips).where(served), context.featurizer.delay_buckets, context.same_hour),
        splitter=splitter,
        shares=sample_shares(work.settings.training, math.inf, len(sample["trip_id"]) / share),
        features=None,
        samples=samples,
        domain=context.domain,
    )
    work.each(job, [part for part in slices if part.end > since])
    return parquet_files(samples / "calibration"), left_out


def _settings(context: Context, changes: Mapping[str, Any]) -> Settings:
    own = {"clean": context.cleaning, "confidence": context.levels, "training.noise_groups": context.noise_groups}
    return load_settings(own, changes)


def _verdict(covered: pd.DataFrame, context: Context, left_out: dict[str, int]) -> Recalibration:
    # A trailing window mostly holds the trips behind the old bounds, which would hide what the newest ones show.
    new = covered[covered.index > context.calibrated_until]
    judged, first = new if len(new) >= _FEW_NEW_TRIPS else covered, context.levels[0]
    shares = {
        method: {level_name(level): float(judged[method, level].mean()) for level in context.levels}
        for method in context.methods
    }
    # Only conformal methods ever held their level, so only they can have drifted from it.
    drifted = tuple(
        method
        for method in context.methods
        if METHODS[method].rule in ("quantiles", "knn")
        and _has_drifted(judged[method, first], first, context.calibration_rows[method])
    )
    at_first = {method: found[level_name(first)] for method, found in shares.items()}
    return Recalibration(len(covered), first, at_first, drifted, len(judged), shares, left_out)


def recalibrate(host: Host, folder: RunFolder, source: Any, changes: Mapping[str, Any] | None = None) -> Recalibration:
    settings = _settings(Scorer.context_of(open_parts(folder.model)), changes or {})
    inputs = Inputs.find(source, settings, folder, host.on_cluster)
    with explaining_full_disk(folder.root), folder.writing(), host.start_spark() as spark:
        parts = open_parts(folder.model)
        context, work = Scorer.context_of(parts), Workspace(spark, settings, folder, {}, folder.scratch())
        scorers = {method: Scorer.of(parts, method) for method in context.methods}
        featurizer = Part.save(context.featurizer, folder.scratch() / "featurizer.zip")
        with host.progress("features", False):
            files, left_out = _sample_new_trips(work, inputs, context, featurizer)
        with host.progress("calibrate", False):
            renewed, old = work.output("model"), folder.model
            copy_files(old.path, renewed.path, old.filesystem, renewed.filesystem)
            (renewed / MANIFEST).delete()
            calibrating = Calibrating(work, featurizer, files, renewed)
            ranked = {method: calibrating.fit(method, each.parts[1], each.rule) for method, each in scorers.items()}
            covered = pd.concat(work.each(partial(_covered, scorers), files))
            recalibrated = replace(
                context,
                calibrated_from=int(covered.index.min()),
                calibrated_until=max(int(covered.index.max()), context.calibrated_until),
                calibration_rows=ranked,
                allows_for_drift=True,
            )
            Part.save(recalibrated, renewed / "context.zip")
            seal(renewed)
            # The run's predictions and report still describe the model as it was trained, so they stay.
            folder.commit("train", work.staged, {"fingerprint": "recalibrated", "before": ""}, keep_later=True)
    return _verdict(covered, context, left_out)
