"""The work of one features task: a slice's features, and its share of the samples that training reads."""

from dataclasses import dataclass

import numpy as np

from tripspan.hashing import uniform
from tripspan.pipeline.domain import Domain
from tripspan.pipeline.model_store import Part
from tripspan.pipeline.settings import TrainingSettings
from tripspan.storage import Location
from tripspan.taxi import situations, splits
from tripspan.taxi.hourly import HourlySums
from tripspan.taxi.practice import Practice
from tripspan.taxi.slices import Slice, ended_since, named, read_trips, write_table
from tripspan.taxi.splits import Splitter
from tripspan.taxi.trips import COLUMNS, Trips, concat, select, to_table

TRAINING_COPIES = 250_000
CALIBRATION_COPIES = 25_000  # in each situation


@dataclass(frozen=True)
class Shares:
    train: float
    train_copies: float
    calibration: float
    calibration_copies: float


def sample_shares(settings: TrainingSettings, train_rows: float, calibration_rows: float) -> Shares:
    train, calibration = settings.rows, settings.calibration_rows
    return Shares(
        train / train_rows,
        min(train, TRAINING_COPIES) / train_rows,
        calibration / calibration_rows,
        min(calibration, CALIBRATION_COPIES) / calibration_rows,
    )


def _write(trips: Trips, target: Location) -> None:
    table = to_table({name: column for name, column in trips.items() if name != "role"})
    table = table.add_column(len(COLUMNS), "role", named(trips["role"], splits.ROLES))
    write_table(table.add_column(len(COLUMNS), "split", named(trips["role"], splits.SPLIT_OF_ROLE)), target)


@dataclass(frozen=True)
class SliceJob:
    trips: Location
    slices: list[Slice]
    longest_s: float
    featurizer: Part
    common_gaps: tuple[int, ...]
    hourly: HourlySums
    splitter: Splitter
    shares: Shares
    features: Location | None
    samples: Location
    # For a trained model: the trips outside it are not ranked, and those of other services are no history either.
    domain: Domain | None = None

    def __call__(self, part: Slice) -> np.ndarray:
        featurizer, trips = self.featurizer.value, read_trips(self.trips / part.name)
        earlier = [other for other in self.slices if other.start < part.start]
        before = ended_since(self.trips, earlier, part.start - featurizer.lookback_s, self.longest_s)
        trips["role"] = self.splitter.roles(trips)
        if self.domain:
            trips["role"][self.domain.reasons(trips) > 0] = splits.TEST
            trips, *before = (select(each, self.domain.serves(each)) for each in (trips, *before))
            if not splits.is_calibration(trips["role"]).any():
                return np.zeros(len(splits.ROLES), np.int64)
        history = featurizer.traffic(concat([*before, {name: trips[name] for name in COLUMNS}]))
        features = trips | featurizer.features(trips, history, self.hourly)
        if self.features:
            _write(features, self.features / part.name)

        draw, shares = uniform(trips["trip_id"], "sample", self.splitter.seed), self.shares
        train, calibration = splits.is_train(trips["role"]), splits.is_calibration(trips["role"])
        whole = select(features, draw < train * shares.train + calibration * shares.calibration)
        # A whole trip is ranked with its like whatever history it happened to have.
        rows = [whole | {"group": situations.gaps_of(whole["situation"]), "copy": np.zeros(len(whole["role"]), bool)}]
        in_each, in_one = draw < calibration * shares.calibration_copies, draw < train * shares.train_copies
        for copy in Practice(featurizer, self.common_gaps).copies(trips, in_each, in_one, history):
            rows.append(copy | {"group": copy["situation"], "copy": np.ones(len(copy["role"]), bool)})
        sample = concat(rows)
        for split, chosen in (("train", splits.is_train), ("calibration", splits.is_calibration)):
            if chosen(sample["role"]).any():
                (self.samples / split).make_folder()
                _write(select(sample, chosen(sample["role"])), self.samples / split / part.name)
        return np.bincount(trips["role"], minlength=len(splits.ROLES))
