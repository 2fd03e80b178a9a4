"""Bounds or a reason for each trip that has not happened yet. Needs no Spark."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tripspan.errors import InputError
from tripspan.pipeline import domain
from tripspan.pipeline.interval_rules import WITHIN, Question
from tripspan.pipeline.scorer import TRACKED_HOURS, Cohorts, Context, Scorer, cohorts_of
from tripspan.taxi import situations, week
from tripspan.taxi.reading import Batch
from tripspan.taxi.rules import REASONS, Rules
from tripspan.taxi.traffic import Traffic
from tripspan.taxi.trips import Trips, select

TEXT_COLUMNS = ("reason", "known")

_SITUATIONS = range(16)
_OUT_OF_DOMAIN, _UNCALIBRATED = len(REASONS), len(REASONS) + len(domain.REASONS)
_REASON_TEXT = pa.array(
    [
        *REASONS,
        *domain.REASONS,
        *(f"too few calibration trips with {situations.describe(code)}" for code in _SITUATIONS),
    ],
    pa.string(),
)
_KNOWN_TEXT = pa.array([*map(situations.what_is_known, _SITUATIONS), None], pa.string())


@dataclass(frozen=True)
class History:
    """Finished trips, reduced to what one model reads of them. Prepare it once to predict many times."""

    traffic: Traffic
    cohorts: Cohorts
    model: str | None  # the checksum of the model that it was prepared for
    lacks_speeds: bool = False  # no trip has a distance, though those of the model had

    @classmethod
    def of(cls, finished: Trips, context: Context, tracker: Scorer | None, model: str) -> "History":
        featurizer, finished = context.featurizer, select(finished, context.domain.serves(finished))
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
        if taken := {name.lower() for name in names} & {*self.number_columns, *TEXT_COLUMNS}:
            raise InputError(f"{source} already has a column named {min(taken)!r}, which predict adds. Rename it.")

    def check_distance_unit(self, batch: Batch, source: str, rules: Rules) -> None:
        context = self.scorer.context
        if context.domain.uses_distance:
            batch.check_distance_unit(source, rules, context.featurizer.encoder.usual_detour)

    def predict(self, batch: Batch) -> tuple[np.ndarray, list[pa.Array]]:
        """A row of values for each of `number_columns`, NaN where a trip has a reason; and TEXT_COLUMNS."""
        reason, known = batch.reason.astype(np.int16), np.full(len(batch.reason), len(_SITUATIONS))
        numbers = np.full((len(self.number_columns), len(reason)), np.nan)
        rows = np.flatnonzero(reason == 0)
        if len(rows):
            given = batch.trips if len(rows) == len(reason) else select(batch.trips, rows)
            trips = self.scorer.with_features(given, self.history.traffic)
            answer = self.scorer.answer(trips, self.question, self.history.cohorts)
            reason[rows] = self._beyond_the_model(trips, answer["prediction"])
            known[rows] = trips["situation"] | self.scorer.context.featurizer.gaps & situations.NO_DISTANCE
            numbers[:, rows] = [answer[name] for name in self.number_columns]
            numbers[:, reason > 0] = np.nan
        return numbers, [_REASON_TEXT.take(reason), _KNOWN_TEXT.take(known)]

    def _beyond_the_model(self, trips: Trips, prediction: np.ndarray) -> np.ndarray:
        context, calibrated = self.scorer.context, self.scorer.rule.situations
        outside = context.domain.reasons(trips)
        # Cleaning keeps no longer trip, and an interval that is cut off there may shrink to nothing.
        outside[(outside == 0) & (prediction >= context.rules.max_duration_s)] = domain.TOO_LONG
        uncalibrated = np.array([0 if code in calibrated else _UNCALIBRATED + code for code in _SITUATIONS])
        return np.where(outside, _OUT_OF_DOMAIN + outside, uncalibrated[trips["situation"]])
