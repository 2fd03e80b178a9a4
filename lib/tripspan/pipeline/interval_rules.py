"""The fitted interval rules: from a model and a trip's features to its prediction, bounds and chance of arriving."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tripspan.intervals import analytic
from tripspan.intervals.bands import Bands
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.levels import bound_names, require_rows
from tripspan.intervals.noise import InherentNoise
from tripspan.intervals.quantile_function import MEDIAN, score_of, value_at
from tripspan.intervals.ranks import OrderStatistics
from tripspan.intervals.scores import ARRAYS, Arithmetic
from tripspan.intervals.tracking import Tracked
from tripspan.saving import saved
from tripspan.taxi.adaptive import AdaptiveModel
from tripspan.taxi.paper_matrix import NEIGHBOUR_COLUMNS, PaperModel
from tripspan.taxi.trips import Trips

# Where a run has too few trips to calibrate a situation, its few test trips get the calibration of all whole trips.
POOLED = -1
WITHIN = "probability_within"
# More than the error of a logarithm and its inverse, by which a duration that ties with a bound could fall outside.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Question:
    levels: Sequence[float]
    within_s: float | None = None
    tracked: Tracked | None = None
    frozen_too: bool = False  # also give the bounds as calibrated, neither tracked nor widened
    widening: np.ndarray | float = 1.0

    @property
    def bound_names(self) -> list[str]:
        return [name for level in self.levels for name in bound_names(level)]


def _by_situation(fitted: dict[int, Any], situation: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    for code in np.flatnonzero(np.bincount(situation)):
        yield fitted.get(int(code), fitted[POOLED]), np.flatnonzero(situation == code)


@saved("quantile_rule")
@dataclass(frozen=True)
class QuantileRule:
    """Two-tailed conformal bounds on a model's own distribution for each trip."""

    scores: dict[int, Bands]
    longest_s: float
    # How much wider, in log duration, an interval must be a year on. docs/accuracy.md says how it was chosen.
    DRIFT_IN_A_YEAR: ClassVar[float] = 0.16

    @property
    def situations(self) -> set[int]:
        return set(self.scores)

    @staticmethod
    def conformity(model: AdaptiveModel, features: Trips) -> Trips:
        quantiles = model.log_quantiles(features)
        return {"median": quantiles[:, MEDIAN], "score": score_of(quantiles, np.log(features["duration_s"]))}

    def _ranked(self, median: np.ndarray, situation: np.ndarray) -> Iterator[tuple[OrderStatistics, np.ndarray]]:
        for bands, rows in _by_situation(self.scores, situation):
            yield from bands.members(median, rows)

    def probability(self, median: np.ndarray, score: np.ndarray, situation: np.ndarray) -> np.ndarray:
        """The calibrated chance of a score at or under each."""
        found = np.empty(len(score))
        for ranked, rows in self._ranked(median, situation):
            found[rows] = ranked.cdf(score[rows])
        return found

    def answer(self, model: AdaptiveModel, features: Trips, question: Question) -> Trips:
        quantiles, situation, tracked = model.log_quantiles(features), features["situation"], question.tracked
        promised = np.array([(1 + side * level) / 2 for level in question.levels for side in (-1, 1)])

        median, outward = quantiles[:, MEDIAN].astype(float), np.sign(promised - 0.5)[:, None] * _ROUNDING

        def bounds(probabilities: np.ndarray, widening: Any, prefix: str = "") -> Trips:
            scores = np.empty((len(promised), len(situation)))
            for ranked, rows in self._ranked(quantiles[:, MEDIAN], situation):
                require_rows(ranked.count, question.levels, two_tailed=True, what="calibration trips")
                own = probabilities if probabilities.shape[1] == 1 else probabilities[:, rows]
                # Tracking may ask for more than was ranked; the extreme score is the best answer there is.
                scores[:, rows] = ranked.finite_quantile(own)
            names = [prefix + name for name in question.bound_names]
            log_s = median + widening * (value_at(quantiles, scores) - median) + outward
            return dict(zip(names, self._seconds(log_s), strict=True))

        answer = {"prediction": self._seconds(median)}
        answer |= bounds(tracked.to_look_up(promised) if tracked else promised[:, None], question.widening)
        if question.frozen_too:
            answer |= bounds(promised[:, None], 1.0, "frozen_")
        if question.within_s is not None:
            limit = median + (np.log(question.within_s) - median) / question.widening
            chance = self.probability(quantiles[:, MEDIAN], score_of(quantiles, limit), situation)
            answer[WITHIN] = tracked.really(chance) if tracked else chance
        return answer

    def _seconds(self, log_s: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(log_s, np.log(self.longest_s) + 1e-9))


@saved("knn_rule")
@dataclass(frozen=True)
class KnnRule:
    """The paper's conformal bounds, scaled by the errors of the nearest reference trips."""

    calibration: Calibration
    DRIFT_IN_A_YEAR: ClassVar[float] = 0.27  # in seconds, and on both sides

    @property
    def situations(self) -> set[int]:
        return set(map(int, self.calibration.groups.names))

    @staticmethod
    def inputs(model: PaperModel, features: Trips) -> Trips:
        columns = model.columns(features)
        return {"prediction": model.predict(columns), **{name: columns[name] for name in NEIGHBOUR_COLUMNS}}

    def answer(self, model: PaperModel, features: Trips, question: Question) -> Trips:
        inputs = self.inputs(model, features) | {"group": features["situation"]}
        prediction, bounds = inputs["prediction"].astype(float), self.calibration.bounds(inputs, question.levels)
        answer = {name: self.widened(bound, prediction, question.widening) for name, bound in bounds.items()}
        if question.within_s is not None:
            limit = prediction + (question.within_s - prediction) / question.widening
            answer[WITHIN] = self.calibration.probability_below(inputs, limit)
        return {"prediction": inputs["prediction"], **answer}

    @staticmethod
    def widened(bound: Any, prediction: Any, widening: Any, arithmetic: Arithmetic = ARRAYS) -> Any:
        return arithmetic.greatest(bound + (widening - 1) * (bound - prediction), 0.0)


@saved("variance_rule")
@dataclass(frozen=True)
class VarianceRule:
    """Bounds from a variance: the model's plus inherent noise or, if `whole`, the model's own predictive one."""

    noise: dict[int, InherentNoise]
    whole: bool
    DRIFT_IN_A_YEAR: ClassVar[float] = 0  # it promises no coverage to keep

    @property
    def situations(self) -> set[int]:
        return set(self.noise)

    def answer(self, model: PaperModel, features: Trips, question: Question) -> Trips:
        prediction, variance = model.predict_with_variance(model.columns(features))
        noise = np.empty(len(prediction))
        for fitted, rows in _by_situation(self.noise, features["situation"]):
            noise[rows] = fitted.variance(prediction[rows])
        # A whole variance knows nothing of stand-in values, so for trips with those the measured error is its floor.
        variance = np.maximum(variance, noise * (features["situation"] != 0)) if self.whole else variance + noise
        freedom = model.model.degrees_of_freedom if self.whole else np.inf
        ends = (
            end for level in question.levels for end in analytic.student_bounds(prediction, variance, freedom, level)
        )
        answer = {"prediction": prediction, **dict(zip(question.bound_names, ends, strict=True))}
        if question.within_s is not None:
            answer[WITHIN] = analytic.probability_below(prediction, variance, freedom, question.within_s)
        return {name: np.maximum(column, 0) for name, column in answer.items()}


Rule = QuantileRule | KnnRule | VarianceRule
