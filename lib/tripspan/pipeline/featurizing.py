"""The features stage: split the trips, fit the feature state on training trips, and add features slice by slice."""

import math
from collections import Counter
from functools import partial

import numpy as np

from tripspan.errors import TooFewRowsError
from tripspan.hashing import uniform
from tripspan.pipeline import domain
from tripspan.pipeline.folder import Manifest
from tripspan.pipeline.model_store import Part
from tripspan.pipeline.sampling import SliceJob, sample_shares
from tripspan.pipeline.workspace import Workspace
from tripspan.storage import Location
from tripspan.taxi import situations, splits, week
from tripspan.taxi.features import Featurizer
from tripspan.taxi.hourly import hourly_sums
from tripspan.taxi.practice import Practice
from tripspan.taxi.slices import Slice, read_trips
from tripspan.taxi.splits import Splitter
from tripspan.taxi.traffic import BUCKET_S
from tripspan.taxi.trips import Trips, concat, select

STATE_ROWS = 300_000  # training trips behind the neighbourhoods, the encoder and the baseline
MIN_TRAINING_ROWS = 20
_USED_SHARE = 0.1  # distance and coordinates are used if this share of the trips have them


def slices_of(cleaned: Manifest) -> list[Slice]:
    return [Slice(**part) for part in cleaned["parts"]]


def _splitter(work: Workspace, slices: list[Slice]) -> tuple[Splitter, list[str]]:
    days = (slices[-1].end - 1) // week.DAY_S - slices[0].start // week.DAY_S + 1
    if work.settings.split == "random":
        return Splitter(work.settings.seed), []
    if work.settings.split == "auto" and days < splits.MIN_DAYS_FOR_TIME_SPLIT:
        note = f"The trips span under {splits.MIN_DAYS_FOR_TIME_SPLIT} days, so they are split at random, not by time."
        return Splitter(work.settings.seed), [note]
    ends, starts = np.cumsum([part.rows for part in slices]), []
    for share in splits.CUT_SHARES:
        row = int(share * ends[-1])
        at = int(ends.searchsorted(row, side="right"))
        starts.append(
            read_trips(work.folder / "trips" / slices[at].name, ["pickup_time"])["pickup_time"][row - ends[at]]
        )
    return Splitter(work.settings.seed, np.array(starts)), []


def _sample(folder: Location, splitter: Splitter, share: float, part: Slice) -> Trips:
    trips = read_trips(folder / part.name)
    trips = select(trips, uniform(trips["trip_id"], "sample", splitter.seed) < share)
    trips["role"] = splitter.roles(trips)
    return select(trips, trips["role"] != splits.TEST)


def draw_sample(work: Workspace, trips: Location, slices: list[Slice], splitter: Splitter) -> tuple[Trips, float]:
    """Training and calibration trips for the driver, and the share of them that they are."""
    share = min(1, STATE_ROWS / splits.TRAIN_SHARE / sum(part.rows for part in slices))
    if splitter.starts is not None:
        slices = [part for part in slices if part.start <= week.seconds(splitter.starts)[1]]
    draw = partial(_sample, trips, splitter, share)
    return concat(list(map(draw, slices)) if share == 1 else work.each(draw, slices)), share


def _unusable_gaps(train: Trips, calibration: Trips) -> tuple[int, list[str]]:
    """What the model must do without, since too few trips have it to train on or to calibrate on."""
    gaps, notes = 0, []
    for gap in (situations.NO_DISTANCE, situations.COARSE_PLACES):
        if min((situations.gaps_in(trips) & gap == 0).mean() for trips in (train, calibration)) < _USED_SHARE:
            gaps |= gap
    if gaps & situations.NO_DISTANCE:
        notes.append("Few or none of the trips have a distance, so the models do without one.")
    elif np.isnan(train["distance_km"]).any() or np.isnan(calibration["distance_km"]).any():
        notes.append("Some trips have no distance: the models do without it for those, and calibrate them apart.")
    return gaps, notes


def add_features(work: Workspace, job: SliceJob, slices: list[Slice]) -> dict[str, int]:
    """Run `job` on every slice, and count the trips by role."""
    counts = np.sum(work.each(job, slices), axis=0)
    return dict(zip(splits.ROLES, counts.tolist(), strict=True))


def build_features(work: Workspace) -> Manifest:
    settings, trips, slices = work.settings, work.folder / "trips", slices_of(work.earlier["clean"])
    splitter, notes = _splitter(work, slices)
    sample, share = draw_sample(work, trips, slices, splitter)
    train, calibration = (select(sample, chosen(sample["role"])) for chosen in (splits.is_train, splits.is_calibration))
    if len(train["role"]) < MIN_TRAINING_ROWS or not len(calibration["role"]):
        raise TooFewRowsError(
            f"Only {work.earlier['clean']['rows_kept']:,} trips were kept, which leaves {len(train['role'])} to train "
            f"on and {len(calibration['role'])} to calibrate on. A 90% interval takes a few hundred trips in all."
        )
    gaps, gap_notes = _unusable_gaps(train, calibration)
    delay = math.ceil(settings.features.history_delay * 60 / BUCKET_S)
    share_of_its_days = share * (splits.TRAIN_SHARE if splitter.starts is None else 1)
    featurizer = Featurizer.fit(train, share_of_its_days, gaps, delay, settings.seed)
    samples, rows = work.output("samples"), work.earlier["clean"]["rows_kept"]
    job = SliceJob(
        trips=trips,
        slices=slices,
        longest_s=settings.clean.max_duration_s,
        featurizer=Part.save(featurizer, samples / "featurizer.zip"),
        common_gaps=Practice.common_gaps_of(featurizer, calibration),
        hourly=hourly_sums(work.frame(trips), delay, settings.features.hourly == "same-hour"),
        splitter=splitter,
        shares=sample_shares(settings.training, splits.TRAIN_SHARE * rows, splits.CALIBRATION_SHARE * rows),
        features=work.output("features"),
        samples=samples,
    )
    by_role, by_split = add_features(work, job, slices), Counter[str]()
    for split, count in zip(splits.SPLIT_OF_ROLE, by_role.values(), strict=True):
        by_split[split] += count
    last_s = slices[-1].end if splitter.starts is None else week.seconds(splitter.starts)[1]
    days = len(np.unique(week.seconds(sample["pickup_time"]) // week.DAY_S))
    return {
        "split": "random" if splitter.starts is None else "time",
        "starts": None if splitter.starts is None else splitter.starts.astype("datetime64[s]").astype(str).tolist(),
        "rows": dict(by_split),
        "rows_by_role": by_role,
        **domain.describe(train, calibration),
        "uses_distance": not gaps & situations.NO_DISTANCE,
        "seen_from": slices[0].start,
        "seen_until": int(last_s) - 1,
        "trips_a_day": (rows if splitter.starts is None else rows - by_split["test"]) / days,
        "notes": notes + gap_notes,
    }
