"""One method of a saved model, ready to answer for trips with features, and to track drift."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import tripspan.models.catalogue  # noqa: F401  (registers the saved model classes)
from tripspan.errors import StorageError
from tripspan.hashing import uniform
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.tracking import Tally, Tracked, drift_allowance
from tripspan.pipeline.domain import Domain
from tripspan.pipeline.interval_rules import KnnRule, QuantileRule, Question, Rule
from tripspan.pipeline.methods import METHODS
from tripspan.pipeline.model_store import Part
from tripspan.saving import saved
from tripspan.taxi import situations, week
from tripspan.taxi.features import Featurizer
from tripspan.taxi.rules import Rules
from tripspan.taxi.situations import NO_DISTANCE
from tripspan.taxi.traffic import BUCKET_S, Traffic
from tripspan.taxi.trips import Trips, select

TRACKED_HOURS = 7 * 24  # a whole week, so that no weekday counts twice
COHORT_TRIPS_A_DAY = 5_000

# Finished trips' pickup hours, with their conformal probabilities: as they came, and as if without a distance.
Outcomes = tuple[np.ndarray, np.ndarray, np.ndarray]
Cohorts = tuple[Tally, ...]


@saved("model_context")
@dataclass(frozen=True)
class Context:
    """What all the methods of a model share. Times are pickups, in seconds on the wall clock."""

    featurizer: Featurizer
    cleaning: dict[str, Any]
    methods: tuple[str, ...]
    levels: tuple[float, ...]
    same_hour: bool
    weekdays: tuple[int, ...]
    services: tuple[int, ...]
    seen_until: int  # the last trip behind its weights and references
    calibrated_until: int
    cohort_share: float
    noise_groups: int
    calibration_rows: dict[str, int]
    # A model of format 1 has none of these.
    seen_from: int = 0
    calibrated_from: int = 0
    hours: list[int] | None = None
    boroughs: list[str] | None = None
    longest_km: float | None = None
    allows_for_drift: bool = False

    @cached_property
    def domain(self) -> Domain:
        uses_distance = not self.featurizer.gaps & NO_DISTANCE
        return Domain(self.services, self.weekdays, self.hours, self.boroughs, self.longest_km, uses_distance)

    def allowance(self, trips: Trips, in_a_year: float) -> np.ndarray:
        """For drift, by how long after the calibration each trip is, or how long before the training."""
        picked_up = week.seconds(trips["pickup_time"])
        age_s = np.maximum(picked_up - self.calibrated_until, self.seen_from - picked_up)
        return drift_allowance(age_s, in_a_year * self.allows_for_drift)

    @cached_property
    def rules(self) -> Rules:
        return Rules(**self.cleaning)

    @property
    def cohort_age_s(self) -> int:
        """Recent trips that have finished are the quick ones, so an hour counts only once all of its trips have."""
        return int(self.cleaning["max_duration_s"]) + self.featurizer.delay_buckets * BUCKET_S

    def in_cohort(self, trips: Trips) -> np.ndarray:
        unseen = week.seconds(trips["pickup_time"]) > self.calibrated_until
        return unseen & (uniform(trips["trip_id"], "cohort") < self.cohort_share)


@dataclass(frozen=True)
class Scorer:
    parts: tuple[Part, Part, Part]

    @staticmethod
    def context_of(parts: dict[str, Part]) -> Context:
        if "context" not in parts or not isinstance(parts["context"].value, Context):
            raise StorageError("The model is damaged: its context.zip is missing or holds something else.")
        return parts["context"].value

    @classmethod
    def of(cls, parts: dict[str, Part], method: str) -> "Scorer":
        try:
            return cls((parts["context"], parts[f"models/{METHODS[method].model}"], parts[f"rules/{method}"]))
        except KeyError as missing:
            raise StorageError(f"The model is damaged: it has no part {missing}.") from None

    @property
    def context(self) -> Context:
        return self.parts[0].value

    @property
    def model(self) -> Any:
        return self.parts[1].value

    @property
    def rule(self) -> Rule:
        rule, file = self.parts[2].value, self.parts[2].file
        if isinstance(rule, KnnRule) and isinstance(rule.calibration.neighbours, PartitionedNeighbours):
            references = file.parent.parent / "references" / file.name.removesuffix(".zip")
            return KnnRule(replace(rule.calibration, neighbours=rule.calibration.neighbours.at(references)))
        return rule

    @property
    def tracks(self) -> bool:
        return isinstance(self.parts[2].value, QuantileRule)

    def with_features(self, trips: Trips, history: Traffic) -> Trips:
        """Only the features that this method reads."""
        featurizer = self.context.featurizer
        trips = featurizer.usable(trips)
        trips |= featurizer.live_features(trips, history)
        return trips if self.tracks else trips | featurizer.paper_features(trips, history)

    def answer(self, features: Trips, question: Question, cohorts: Cohorts = ()) -> Trips:
        """`features` hold only what the featurizer finds usable."""
        tracked = self._tracked(features, cohorts) if cohorts and self.tracks else None
        question = replace(question, tracked=tracked, widening=self._widening(features, tracked))
        return self.rule.answer(self.model, features, question)

    def _widening(self, features: Trips, tracked: Tracked | None) -> np.ndarray:
        """The factor by which each trip's interval grows with the model's age, unless outcomes show the drift."""
        allowance = self.context.allowance(features, self.parts[2].value.DRIFT_IN_A_YEAR)
        if tracked is None:
            return 1 + allowance
        # Tracked trips had live traffic, which shows a part of any drift. They do not speak for a trip without it.
        blind = situations.history_of(features["situation"]) == situations.NO_HISTORY
        return 1 + allowance * np.where(blind, 1, tracked.untracked)

    def outcomes(self, features: Trips) -> Outcomes:
        """For the trips with features that belong to a cohort."""
        rule, featurizer = self.parts[2].value, self.context.featurizer
        cohort = featurizer.usable(select(features, self.context.in_cohort(features)))
        blind = situations.with_gaps(cohort, NO_DISTANCE)
        blind["situation"] = cohort["situation"] | (NO_DISTANCE & ~featurizer.gaps)
        known, unknown = (
            rule.probability(**rule.conformity(self.model, view), situation=view["situation"])
            for view in (cohort, blind)
        )
        return week.seconds(cohort["pickup_time"]) // week.HOUR_S, known, unknown

    def _tracked(self, features: Trips, cohorts: Cohorts) -> Tracked:
        end = (week.seconds(features["pickup_time"]) - self.context.cohort_age_s) // week.HOUR_S
        known, blind = (tally.window(end, TRACKED_HOURS) for tally in cohorts)
        offset = len(known.achieved) * (features["situation"] & NO_DISTANCE > 0)
        return Tracked(np.concatenate([known.achieved, blind.achieved]), known.row + offset, known.untracked)


def cohorts_of(outcomes: list[Outcomes]) -> Cohorts:
    hour, *views = (np.concatenate(column) for column in zip(*outcomes, strict=True))
    return tuple(Tally.of(hour, probability) for probability in views) if len(hour) else ()
