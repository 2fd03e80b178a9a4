"""The paper's features as the matrix that its models read, and as the space in which neighbours are sought."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tripspan.saving import saved
from tripspan.taxi import geometry, situations
from tripspan.taxi.trips import COORDINATES, Trips

NEIGHBOUR_COLUMNS = (
    "pickup_across", "pickup_up", "dropoff_across", "dropoff_up", "log_km", "log_straight_km", "hour", "weekday",
    "hour_speed_kmh", "hour_rides", "direction_sin", "direction_cos", "pickup_airport", "dropoff_airport",
)  # fmt: skip
INPUTS = (
    *COORDINATES, "pickup_zone", "dropoff_zone", "by_zone", "distance_km", "situation", "direction",
    "pickup_neighbourhood", "dropoff_neighbourhood", "hour", "weekday", "hour_speed_kmh", "hour_rides",
    "pickup_airport", "dropoff_airport",
)  # fmt: skip
_HOURLY = ("hour_speed_kmh", "hour_rides")
_TYPICAL_DETOUR = 1.3


@saved("paper_matrix")
@dataclass(frozen=True)
class PaperMatrix:
    """A missing value gets a stand-in, which is safe because each situation has a calibration of its own."""

    typical_by_hour: np.ndarray

    @classmethod
    def fit(cls, features: Trips) -> "PaperMatrix":
        typical = []
        for name in _HOURLY:
            known = ~np.isnan(features[name])
            hour, values = features["hour"][known].astype(np.intp), features[name][known].astype(float)
            overall = values.mean() if len(values) else 0
            typical.append((np.bincount(hour, values, 24) + overall) / (np.bincount(hour, minlength=24) + 1))
        return cls(np.array(typical, np.float32))

    def columns(self, features: Trips) -> Trips:
        ends = geometry.ends(features)
        straight = np.hypot(*(ends[2:] - ends[:2]))
        km = np.where(np.isnan(features["distance_km"]), _TYPICAL_DETOUR * straight, features["distance_km"])
        columns = dict(zip(NEIGHBOUR_COLUMNS[:4], ends, strict=True))
        columns |= {"km": km, "log_km": np.log(km + 0.1), "log_straight_km": np.log(straight + 0.1)}
        for name in ("hour", "weekday", "pickup_neighbourhood", "dropoff_neighbourhood", *NEIGHBOUR_COLUMNS[-2:]):
            columns[name] = features[name]
        whole = situations.history_of(features["situation"]) == situations.FULL_HISTORY
        for name, typical in zip(_HOURLY, self.typical_by_hour[:, features["hour"].astype(np.intp)], strict=True):
            columns[name] = np.where(whole & ~np.isnan(features[name]), features[name], typical)
        for name, angle in (("direction", features["direction"]), ("hour", features["hour"] * (np.pi / 12))):
            columns |= {f"{name}_sin": np.sin(angle), f"{name}_cos": np.cos(angle)}
        return {name: column.astype(np.float32, copy=False) for name, column in columns.items()}


def as_matrix(columns: Trips) -> np.ndarray:
    return np.column_stack(list(columns.values()))


@saved("paper_model")
@dataclass(frozen=True)
class PaperModel:
    """Any of `models.catalogue`, with the matrix that it was trained on."""

    matrix: PaperMatrix
    model: Any

    def columns(self, features: Trips) -> Trips:
        return self.matrix.columns(features)

    def predict(self, columns: Trips) -> np.ndarray:
        return np.maximum(self.model.predict(as_matrix(columns)), 0)

    def predict_with_variance(self, columns: Trips) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.model.predict_with_variance(as_matrix(columns))
        return np.maximum(mean, 0), variance
