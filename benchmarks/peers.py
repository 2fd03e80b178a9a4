"""What a user would run instead of tripspan: pandas, 300 LightGBM trees, and MAPIE or crepes, at 90%.

They get the paper's features, whose same-hour figures look into the future. That favours them.

python benchmarks/peers.py TRIPS OUT.parquet     the whole job with MAPIE, as compare.py times it
"""

import sys
import warnings

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from crepes import ConformalRegressor
from crepes.extras import DifficultyEstimator
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor
from sklearn.cluster import MiniBatchKMeans

from tripspan.taxi import zones
from tripspan.taxi.geometry import KM_PER_DEGREE_LAT, KM_PER_DEGREE_LON
from tripspan.taxi.layouts import ENDS, layout_of

LEVEL = 0.9
BOOSTER = {"n_estimators": 300, "random_state": 0, "verbose": -1}
AIRPORT_CIRCLES = {(-73.783, 40.645): 2.5, (-73.872, 40.774): 1.3}  # centre: radius in km
warnings.filterwarnings("ignore", "X does not have valid feature names")

Splits = dict[str, tuple[np.ndarray, np.ndarray]]


def _km(east: np.ndarray, north: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return east * KM_PER_DEGREE_LON, north * KM_PER_DEGREE_LAT


def by_split(trips: pd.DataFrame) -> Splits:
    """Features and durations of each split."""
    pickup, dropoff = (trips[[f"{end}_lon", f"{end}_lat"]].to_numpy(float) for end in ENDS)
    times = trips.pickup_time.dt
    hourly = (trips.distance_km / trips.duration_s).groupby(times.floor("h"))
    clusters = MiniBatchKMeans(60, n_init=1, random_state=0).fit(pickup[:: len(trips) // 100_000 + 1])
    features = [*pickup.T, *dropoff.T, trips.distance_km, times.day_of_week, times.hour]
    features += [hourly.transform("mean"), hourly.transform("size"), np.arctan2(*_km(*(dropoff - pickup).T))]
    for points in (pickup, dropoff):
        inside = sum(np.hypot(*_km(*(points - centre).T)) < radius for centre, radius in AIRPORT_CIRCLES.items())
        features += [clusters.predict(points), inside]
    x, y = np.column_stack(features).astype(np.float32), trips.duration_s.to_numpy(float)
    masks = {name: (trips.split == name).to_numpy() for name in ("train", "calibration", "test")}
    return {name: (x[mask], y[mask]) for name, mask in masks.items()}


def _frame(prediction: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"prediction": prediction, "lower_90": np.maximum(lower, 0), "upper_90": upper})


def fit_mapie(splits: Splits) -> ConformalizedQuantileRegressor:
    model = ConformalizedQuantileRegressor(LGBMRegressor(objective="quantile", alpha=0.5, **BOOSTER), LEVEL)
    return model.fit(*splits["train"]).conformalize(*splits["calibration"])


def mapie(splits: Splits) -> pd.DataFrame:
    prediction, bounds = fit_mapie(splits).predict_interval(splits["test"][0])
    return _frame(prediction, *bounds[:, :, 0].T)


def crepes(splits: Splits) -> pd.DataFrame:
    model, (x, y), (test, _) = LGBMRegressor(**BOOSTER).fit(*splits["train"]), splits["calibration"], splits["test"]
    errors, prediction = y - model.predict(x), model.predict(test)
    neighbours = DifficultyEstimator().fit(x[0::2], residuals=errors[0::2])
    ranked = ConformalRegressor().fit(errors[1::2], sigmas=neighbours.apply(x[1::2]))
    return _frame(prediction, *ranked.predict_int(prediction, sigmas=neighbours.apply(test), confidence=LEVEL).T)


def read_and_clean(path: str) -> pd.DataFrame:
    """The paper's rules and a 60/20/20 split by time, for one tidy TLC file."""
    is_parquet = path.endswith(".parquet")
    header = tuple(pq.read_schema(path).names if is_parquet else pd.read_csv(path, nrows=0).columns)
    layout = layout_of(header, True, path)
    fields = {header[place]: field for field, place in layout.columns.items()}
    if is_parquet:
        trips = pd.read_parquet(path, columns=list(fields)).rename(columns=fields)
    else:
        trips = pd.read_csv(path, usecols=list(fields), engine="pyarrow").rename(columns=fields)
    trips["distance_km"] *= layout.km_per_unit
    trips["duration_s"] = (trips.dropoff_time - trips.pickup_time).dt.total_seconds()
    sound = (
        trips.duration_s.between(10, 20 * 3600) & (trips.distance_km > 0) & (36 * trips.distance_km < trips.duration_s)
    )
    west, south, east, north = zones.CITY_BOX
    for end in ENDS:
        if f"{end}_lon" not in trips:
            zone = trips[f"{end}_zone"].to_numpy()
            trips[f"{end}_lon"], trips[f"{end}_lat"] = zones.centroids(zone * zones.is_known(zone))
        sound &= trips[f"{end}_lon"].between(west, east) & trips[f"{end}_lat"].between(south, north)
    trips = trips[sound].sort_values("pickup_time", ignore_index=True)
    fifth = 5 * np.arange(len(trips)) // len(trips)
    return trips.assign(split=pd.Categorical.from_codes(np.maximum(fifth - 2, 0), ["train", "calibration", "test"]))


if __name__ == "__main__":
    mapie(by_split(read_and_clean(sys.argv[1]))).to_parquet(sys.argv[2])
