"""Simulated trips in TLC's layout, with known true quantiles: the demo's data and the tests' oracle."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtri

from tripspan.taxi import geometry, week, zones
from tripspan.taxi.layouts import KM_PER_MILE

FIRST_DAY = "2024-04-01"
_DIRT_SHARE = 0.004  # of each kind
_SKEW = 0.3
_STEP_S = 600
_DEMAND_BY_HOUR = np.array([3, 2, 1, 1, 1, 1, 2, 4, 5, 5, 5, 5, 5, 5, 6, 6, 6, 7, 8, 7, 6, 6, 6, 4])


@dataclass(frozen=True)
class Simulation:
    """`records` is the file as TLC would publish it. `truth` holds its sound trips with their true distributions."""

    records: pd.DataFrame
    truth: pd.DataFrame


def true_quantile(truth: pd.DataFrame, probability: float) -> np.ndarray:
    return _duration(truth["median_s"].to_numpy(), truth["spread"].to_numpy(), ndtri(probability))


def _duration(median_s: np.ndarray, spread: np.ndarray, normal: np.ndarray) -> np.ndarray:
    # Delays are longer than savings, even on a log scale.
    return median_s * np.exp(spread * np.expm1(_SKEW * np.minimum(normal, 4)) / _SKEW)


def _places(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    every_zone = np.arange(1, zones.ZONE_COUNT + 1)
    across, up = geometry.on_grid(*zones.centroids(every_zone))
    demand = np.exp(-np.hypot(across + 1, up / 3) / 1.2) + 0.002
    demand[zones.is_airport(every_zone)] = 0.6
    demand[0] = 0.01  # yellow cabs seldom serve Newark
    pickup, first, second = rng.choice(zones.ZONE_COUNT, (3, rows), p=demand / demand.sum())
    reach = [np.hypot(across[end] - across[pickup], up[end] - up[pickup]) for end in (first, second)]
    # The nearer of two draws, as most rides are short; flights do not care how far it is.
    dropoff = np.where((reach[0] < reach[1]) | zones.is_airport(first + 1), first, second)
    return every_zone[pickup], every_zone[dropoff]


def _traffic(offset_s: np.ndarray, uptown: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Jams that come and go over hours, city-wide and in each half of town: only live features can see them."""
    shocks = rng.normal(0, 0.02, (3, offset_s.max() // _STEP_S + 1))
    city, *halves = lfilter([1], [1, -0.97], shocks)[:, offset_s // _STEP_S]
    return city + 0.7 * np.where(uptown, *halves)


def _sound_trips(rows: int, days: int, rng: np.random.Generator) -> pd.DataFrame:
    hour = rng.choice(24, rows, p=_DEMAND_BY_HOUR / _DEMAND_BY_HOUR.sum()) + rng.random(rows)
    offset_s = (rng.integers(0, days, rows) * week.DAY_S + hour * week.HOUR_S).astype(np.int64)
    pickup_time = np.datetime64(FIRST_DAY, "us") + offset_s.astype("timedelta64[s]")
    pickup, dropoff = _places(rows, rng)
    start, end = (np.array(geometry.on_grid(*zones.centroids(zone)), float) for zone in (pickup, dropoff))
    miles = np.round((np.abs(end - start).sum(axis=0) + 0.8) * rng.lognormal(0, 0.15, rows) / KM_PER_MILE, 2)
    km = miles * KM_PER_MILE

    workday = week.weekday(week.seconds(pickup_time)) < 5
    rush = workday * (np.exp(-((hour - 8.5) ** 2) / 3) + np.exp(-((hour - 17) ** 2) / 5))
    daytime = np.exp(-((hour - 14) ** 2) / 60)
    central = np.exp(-np.hypot(*(start + end) / 2) / 4)
    airport = zones.is_airport(pickup) | zones.is_airport(dropoff)
    congestion = 0.35 * daytime + 0.25 * rush + 0.3 * central * daytime + _traffic(offset_s, start[1] > 0, rng)
    median_s = 190 * km**0.7 * np.exp(congestion)
    spread = 0.08 + 0.07 * rush + 0.06 * central + 0.04 * airport + 0.12 / (1 + km)
    duration_s = np.round(_duration(median_s, spread, rng.normal(size=rows)))
    columns = {
        "tpep_pickup_datetime": pickup_time,
        "tpep_dropoff_datetime": pickup_time + duration_s.astype("timedelta64[s]"),
        "trip_distance": miles,
        "PULocationID": pickup,
        "DOLocationID": dropoff,
        "median_s": median_s,
        "spread": spread,
    }
    return pd.DataFrame(columns).sort_values("tpep_pickup_datetime", kind="stable", ignore_index=True)


def _dirt(records: pd.DataFrame, rng: np.random.Generator) -> list[pd.DataFrame]:
    def some(share: float = _DIRT_SHARE) -> pd.DataFrame:
        return records.sample(frac=share, random_state=rng)

    years_back = pd.Timedelta(days=15 * 365)
    start, end = "tpep_pickup_datetime", "tpep_dropoff_datetime"
    return [
        some().assign(trip_distance=0.0),
        some().assign(DOLocationID=264),
        some().assign(**{end: lambda trips: trips[start] + pd.Timedelta(seconds=3)}),
        some().assign(**{end: lambda trips: trips[start] + pd.Timedelta(hours=23)}),
        some().assign(trip_distance=lambda trips: trips.trip_distance * 100),
        some().assign(fare_amount=lambda trips: -trips.fare_amount),  # refund twins
        some(_DIRT_SHARE / 40).assign(**{time: lambda trips, t=time: trips[t] - years_back for time in (start, end)}),
    ]


def simulate(rows: int = 60_000, days: int = 30, seed: int = 0) -> Simulation:
    """`rows` sound trips over `days` days, and about 2% more that cleaning should reject."""
    rng = np.random.default_rng(seed)
    truth = _sound_trips(rows, days, rng)
    records = truth.drop(columns=["median_s", "spread"]).assign(
        passenger_count=rng.choice([1, 1, 1, 2, 3, np.nan], rows),
        fare_amount=np.round(3 + 3.5 * truth.trip_distance, 1),
    )
    dirty = pd.concat([records, *_dirt(records, rng)]).sort_index(kind="stable")
    return Simulation(dirty.reset_index(drop=True), truth)
