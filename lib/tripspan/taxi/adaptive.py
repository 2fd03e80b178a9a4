"""The model behind `adaptive`: an ensemble of quantile networks on a trip's route, time and live traffic."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from tripspan.intervals.quantile_function import PROBABILITIES
from tripspan.models.base import blocks, in_threads
from tripspan.models.perceptron import Examples, Perceptron, Schedule
from tripspan.models.quantile_network import predict_quantiles, train_member
from tripspan.saving import saved
from tripspan.taxi import situations, traffic
from tripspan.taxi.encoding import Encoded, Encoder
from tripspan.taxi.trips import COORDINATES, Trips

_ROUTE = (*COORDINATES, "pickup_zone", "dropoff_zone", "by_zone", "distance_km")
INPUTS = (*_ROUTE, "pickup_time", "situation", *traffic.COLUMNS)

_CHUNK_ROWS = 4_096
_SMALL_SAMPLE, _LARGE_SAMPLE = 100_000, 500_000
_LIVE_SCALES = np.array([1 if name.startswith("evidence") else 8 for name in traffic.COLUMNS], np.float32)[:, None]
_FLAGS = np.array([[situations.THIN_HISTORY], [situations.NO_HISTORY], [situations.COARSE_PLACES]], np.int8)
# Practice copies, which lack history, distance or coordinates, per whole trip in an epoch.
_PRACTICE_SHARE = 0.2
# Intervals are judged in seconds and fitted in logs, so longer trips count for more.
_LENGTH_WEIGHT = 0.3
# The share of variance added for a trip from or to a zone with no training trips.
_UNSEEN_DOUBT, _TRIPS_THAT_HALVE_DOUBT = 0.3, 300


class AdaptiveOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    members: int | None = Field(
        default=None, ge=1, le=64, description="Networks; by default 4, or 2 on a large sample."
    )
    max_steps: int = Field(default=8_000, ge=1, le=10_000_000, description="Most training steps for one network.")

    def members_for(self, rows: int) -> int:
        """Networks that have seen more trips differ less, so there is less to gain from averaging them."""
        return self.members or (2 if rows > _LARGE_SAMPLE else 4)


def _encode(encoder: Encoder, features: Trips, rows: slice) -> Encoded:
    features = {name: features[name][rows] for name in INPUTS}
    static = encoder.encode(features)
    live = np.array([features[name] for name in traffic.COLUMNS]) * _LIVE_SCALES
    numbers = np.concatenate([static.numbers, live, features["situation"] & _FLAGS > 0], dtype=np.float32)
    return Encoded(numbers, static.categories, static.rough_log_s)


def _chunks(features: Trips) -> list[slice]:
    return blocks(len(features["situation"]), _CHUNK_ROWS)


def _examples(encoder: Encoder, features: Trips, rows: slice) -> Examples:
    encoded = _encode(encoder, features, rows)
    label = np.log(features["duration_s"][rows]) - encoded.rough_log_s
    weight = np.exp(_LENGTH_WEIGHT * (encoded.rough_log_s - 6.5))
    # Half precision halves a worker's memory, and is far finer than the noise in these inputs.
    numbers = np.ascontiguousarray(encoded.numbers.T, np.float16)
    return Examples(numbers, encoded.categories, np.column_stack([label, weight]).astype(np.float32))


def fit_member(encoder: Encoder, parts: Iterable[Trips], options: AdaptiveOptions, seed: int) -> Perceptron:
    """Rows marked `copy` are practice for trips about which less is known."""
    chunks, is_copy = [], []
    for features in parts:
        chunks += [_examples(encoder, features, rows) for rows in _chunks(features)]
        is_copy.append(features["copy"])
    examples = Examples.join(chunks)
    del chunks
    whole, copies = np.flatnonzero(~np.concatenate(is_copy)), np.flatnonzero(np.concatenate(is_copy))
    practice = min(len(copies), int(_PRACTICE_SHARE * len(whole)))

    def draw_epoch(rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([whole, rng.choice(copies, practice, replace=False)])

    # A small sample is soon learnt by heart, which makes the quantiles too close together.
    batch_rows, epochs = (256, 8) if len(whole) < _SMALL_SAMPLE else (512, 16)
    steps = min(options.max_steps, max(200, epochs * (len(whole) + practice) // batch_rows))
    schedule = Schedule((128, 96, 64), 8, steps, batch_rows, learning_rate=6e-3, weight_decay=0.2, embedding_decay=2)
    return train_member(examples, draw_epoch, encoder.category_count, schedule, seed)


@saved("adaptive_model")
@dataclass(frozen=True)
class AdaptiveModel:
    encoder: Encoder
    members: list[Perceptron]

    def log_quantiles(self, features: Trips) -> np.ndarray:
        """Each trip's log duration at each of PROBABILITIES, before calibration."""
        found = np.empty((len(features["situation"]), len(PROBABILITIES)), np.float32)

        def fill(rows: slice) -> None:
            encoded = _encode(self.encoder, features, rows)
            from_zone, to_zone = self.encoder.zone_trips
            seen = np.minimum(from_zone[features["pickup_zone"][rows]], to_zone[features["dropoff_zone"][rows]])
            doubt = _UNSEEN_DOUBT / (1 + seen / _TRIPS_THAT_HALVE_DOUBT)
            quantiles = predict_quantiles(self.members, encoded.numbers.T, encoded.categories, doubt)
            found[rows] = quantiles + encoded.rough_log_s[:, None]

        in_threads(fill, _chunks(features))
        return found
