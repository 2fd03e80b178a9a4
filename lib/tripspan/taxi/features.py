"""A trip's features, from what is known at its pickup and from state fitted on training trips."""

from dataclasses import dataclass

import numpy as np

from tripspan.saving import saved
from tripspan.taxi import geometry, situations, traffic, week, zones
from tripspan.taxi.baseline import Baseline
from tripspan.taxi.encoding import Encoder
from tripspan.taxi.hourly import HourlySums
from tripspan.taxi.neighbourhoods import Neighbourhoods
from tripspan.taxi.situations import UsualVolume
from tripspan.taxi.traffic import Traffic
from tripspan.taxi.trips import Trips


@saved("featurizer")
@dataclass(frozen=True)
class Featurizer:
    gaps: int  # what too few of the run's trips have for a model to use it
    delay_buckets: int
    neighbourhoods: Neighbourhoods
    encoder: Encoder
    baseline: Baseline
    usual_volume: UsualVolume

    @classmethod
    def fit(cls, trips: Trips, sampled_share: float, gaps: int, delay_buckets: int, seed: int) -> "Featurizer":
        """`trips` are training trips: `sampled_share` of all those of their days."""
        trips = situations.with_gaps(trips, gaps)
        lon, lat = (np.concatenate([trips[f"pickup_{axis}"], trips[f"dropoff_{axis}"]]) for axis in ("lon", "lat"))
        encoder = Encoder.fit(trips)
        baseline, volume = Baseline.fit(encoder, trips, seed), UsualVolume.fit(trips["dropoff_time"], sampled_share)
        return cls(gaps, delay_buckets, Neighbourhoods.fit(lon, lat), encoder, baseline, volume)

    @property
    def lookback_s(self) -> int:
        """No trip that ended longer than this before a pickup has a part in its features."""
        return (traffic.WINDOWS[-1] + self.delay_buckets + 1) * traffic.BUCKET_S

    def usable(self, trips: Trips) -> Trips:
        """The trips without what the models do not use."""
        return situations.with_gaps(trips, self.gaps)

    def traffic(self, finished: Trips) -> Traffic:
        return Traffic.of(finished, self.baseline.slowness(self.encoder, self.usable(finished)))

    def features(self, trips: Trips, history: Traffic, hourly: HourlySums | None = None) -> Trips:
        """The new columns. `hourly` saves working out the hour's figures from `history`."""
        trips = self.usable(trips)
        return self.paper_features(trips, history, hourly) | self.live_features(trips, history)

    def paper_features(self, trips: Trips, history: Traffic, hourly: HourlySums | None = None) -> Trips:
        time_s, ends = week.seconds(trips["pickup_time"]), geometry.ends(trips)
        bucket = traffic.buckets(trips["pickup_time"])
        rides, timed, speeds = hourly.at(bucket) if hourly else history.last_hour(bucket - self.delay_buckets)
        columns = {
            "weekday": week.weekday(time_s).astype(np.int8),
            "hour": (time_s % week.DAY_S / week.HOUR_S).astype(np.float32),
            "hour_speed_kmh": (speeds / np.where(timed, timed, np.nan) / traffic.SPEED_UNITS_PER_KMH).astype("f4"),
            "hour_rides": rides.astype(np.int32),
            "direction": np.arctan2(*(ends[2:] - ends[:2])),  # clockwise from uptown
        }
        for end in ("pickup", "dropoff"):
            columns[f"{end}_neighbourhood"] = self.neighbourhoods.at(trips[f"{end}_lon"], trips[f"{end}_lat"])
            columns[f"{end}_airport"] = zones.is_airport(trips[f"{end}_zone"])
        return columns

    def live_features(self, trips: Trips, history: Traffic) -> Trips:
        end = traffic.buckets(trips["pickup_time"]) - self.delay_buckets
        live = history.features(traffic.zone_pairs(trips), end)
        state = np.full(len(end), situations.NO_HISTORY, np.int8)
        if len(history):
            state = self.usual_volume.history(history.counts(end), end)
            # Too little history to speak of counts as none at all, which is what was calibrated.
            live[:, state == situations.NO_HISTORY] = 0
        situation = state | (situations.gaps_in(trips) & ~self.gaps)
        return {"situation": situation, **dict(zip(traffic.COLUMNS, live, strict=True))}
