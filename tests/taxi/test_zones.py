import numpy as np
import pytest

from tripspan.taxi import geometry, week, zones
from tripspan.taxi.neighbourhoods import Neighbourhoods


@pytest.mark.parametrize(
    ("lon", "lat", "zone", "borough"),
    [(-73.9855, 40.7580, 230, "Manhattan"), (-73.7822, 40.6445, 132, "Queens"), (-73.9690, 40.6602, 190, "Brooklyn")],
    ids=["Times Square", "JFK", "Prospect Park"],
)
def test_landmarks_are_in_their_zones(lon, lat, zone, borough):
    assert zones.zone_at(np.array([lon]), np.array([lat])).tolist() == [zone]
    assert zones.boroughs()[zone] == borough


def test_fifth_avenue_runs_uptown():
    across, up = geometry.on_grid(np.array([-73.9971, -73.9493]), np.array([40.7313, 40.7969]))
    assert np.diff(up)[0] == pytest.approx(8.3, abs=0.1)
    assert abs(np.diff(across)[0]) < 0.1


def test_weekdays_and_holidays():
    days = np.array(["2024-05-27", "2024-05-28", "2015-11-26", "2021-09-06", "2099-12-31"], "M8[us]")
    assert week.weekday(week.seconds(days)).tolist() == [0, 1, 3, 0, 3]
    assert week.is_holiday(week.seconds(days)).tolist() == [True, False, True, True, False]


def test_each_crowd_is_one_neighbourhood_numbered_from_downtown():
    centres = np.array([[-73.95, 40.80], [-74.01, 40.71], [-73.985, 40.755]])
    points = np.repeat(centres, 3_000, axis=0) + np.random.default_rng(0).normal(0, 0.001, (9_000, 2))
    found = Neighbourhoods.fit(*points.T).at(*points.T)
    assert found.tolist() == np.repeat([2, 0, 1], 3_000).tolist()
