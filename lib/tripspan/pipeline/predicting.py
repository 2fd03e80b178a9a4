"""Bounds or a reason for each trip that has not happened yet. Needs no Spark."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tripspan.errors import InputError
from tripspan.pipeline.interval_rules import WITHIN, Question
from tripspan.pipeline.scorer import TRACKED_HOURS, Cohorts, Context, Scorer, cohorts_of
from tripspan.taxi import situations, week
from tripspan.taxi.reading import Batch
from tripspan.taxi.rules import REASONS
from tripspan.taxi.traffic import Traffic
from tripspan.taxi.trips import SERVICES, Trips, select

_SITUATIONS = range(16)
_REASONS = (
    *REASONS,
    *(f"the model has seen no {name} trips" for name in SERVICES),
    *(f"the model has seen no {name}s" for name in week.WEEKDAYS),
    *(f"too few calibration trips with {situations.describe(code)}" for code in _SITUATIONS),
)
_UNSEEN_SERVICE = len(REASONS)
_UNSEEN_WEEKDAY = _UNSEEN_SERVICE + len(SERVICES)
_UNCALIBRATED = _UNSEEN_WEEKDAY + len(week.WEEKDAYS)


@dataclass(frozen=True)
class History:
    """Finished trips, reduced to what one model reads of them. Prepare it once to predict many times."""

    traffic: Traffic
    cohorts: Cohorts
    model: str | None  # the checksum of the model that it was prepared for
    lacks_speeds: bool = False  # no trip has a distance, though those of the model had

    @classmethod
    def of(cls, finished: Trips, context: Context, tracker: Scorer | None, model: str) -> "History":
        featurizer = context.featurizer
        # The paper's hourly figures need trips that have not happened, so no history can stand in for them.
        if context.same_hour or not len(finished["trip_id"]):
            return NO_HISTORY
        traffic, cohort = featurizer.traffic(finished), select(finished, context.in_cohort(finished))
        cohorts: Cohorts = ()
        if tracker is not None and len(cohort["trip_id"]):
            cohort |= featurizer.live_features(featurizer.usable(cohort), traffic)
            cohorts = cohorts_of([tracker.outcomes(cohort)])
        return cls(
            traffic, cohorts, model, not (featurizer.gaps & situations.NO_DISTANCE or (traffic.speed >= 0).any())
        )


NO_HISTORY = History(Traffic.none(), (), None)


def reach_s(context: Context) -> int:
    """No trip picked up longer than this before another bears on its bounds."""
    return (TRACKED_HOURS + 3) * week.HOUR_S + 2 * context.cohort_age_s + context.featurizer.lookback_s


@dataclass(frozen=True)
class Predictor:
    scorer: Scorer
    question: Question
    history: History

    @property
    def number_columns(self) -> list[str]:
        return ["prediction", *self.question.bound_names, *([WITHIN] if self.question.within_s is not None else [])]

    def refuse_clash(self, names: list[str], source: str) -> None:
        if taken := {name.lower() for name in names} & {*self.number_columns, "reason"}:
            raise InputError(f"{source} already has a column named {min(taken)!r}, which predict adds. Rename it.")

    def predict(self, batch: Batch) -> tuple[np.ndarray, pa.Array]:
        """A row of values for each of `number_columns`, NaN where a trip has a reason; and the reasons."""
        reason = batch.reason.astype(np.int16)
        numbers = np.full((len(self.number_columns), len(reason)), np.nan)
        rows = np.flatnonzero(reason == 0)
        if len(rows):
            trips = batch.trips if len(rows) == len(reason) else select(batch.trips, rows)
            trips = self.scorer.with_features(trips, self.history.traffic)
            reason[rows] = self._beyond_the_model(trips)
            answer = self.scorer.answer(trips, self.question, self.history.cohorts)
            numbers[:, rows] = [answer[name] for name in self.number_columns]
            numbers[:, reason > 0] = np.nan
        return numbers, _REASON_TEXT.take(reason)

    def _beyond_the_model(self, trips: Trips) -> np.ndarray:
        context, calibrated = self.scorer.context, self.scorer.rule.situations
        # Where either the trip or the model's data does not name its service, there is nothing to object to.
        services = range(len(SERVICES)) if 0 in context.services else (0, *context.services)
        found = np.zeros(len(trips["service"]), np.int16)
        for first, values, count, known in (
            (_UNCALIBRATED, trips["situation"], len(_SITUATIONS), calibrated),
            (_UNSEEN_WEEKDAY, week.weekday(week.seconds(trips["pickup_time"])), 7, context.weekdays),
            (_UNSEEN_SERVICE, trips["service"], len(SERVICES), services),
        ):
            code = np.array([0 if value in known else first + value for value in range(count)])[values]
            found = np.where(code, code, found)
        return found


_REASON_TEXT = pa.array(_REASONS, pa.string())
