"""TLC's taxi zones: centroids, boroughs, airports and the zone of a point. scripts/build_zones.py makes the tables."""

import csv
from functools import cache
from importlib.resources import files

import numpy as np

ZONE_COUNT = 263
CITY_BOX = (-74.27, 40.49, -73.68, 40.92)  # west, south, east, north
GRID_DEGREES = 0.0005  # about 50 m
AIRPORTS = {1: "Newark", 132: "JFK", 138: "LaGuardia"}

_IS_AIRPORT = np.isin(np.arange(ZONE_COUNT + 1), list(AIRPORTS))


@cache
def _rows() -> list[dict[str, str]]:
    return list(csv.DictReader((files(__package__) / "zone_centroids.csv").read_text().splitlines()))


@cache
def _centroids() -> np.ndarray:
    return np.array([[np.nan, *(float(row[axis]) for row in _rows())] for axis in ("lon", "lat")])


@cache
def _grid() -> np.ndarray:
    with (files(__package__) / "zone_grid.npz").open("rb") as file:
        return np.load(file)["zone"]


def is_known(zones: np.ndarray) -> np.ndarray:
    return (zones >= 1) & (zones <= ZONE_COUNT)


def is_airport(zones: np.ndarray) -> np.ndarray:
    return _IS_AIRPORT[zones]


def centroids(zones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes; NaN for zone 0."""
    lon, lat = _centroids()
    return lon[zones], lat[zones]


def boroughs() -> dict[int, str]:
    return {int(row["zone"]): row["borough"] for row in _rows()}


def zone_at(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The zone that each finite point lies in, or else the nearest."""
    grid = _grid()
    row = np.clip((lat - CITY_BOX[1]) / GRID_DEGREES, 0, grid.shape[0] - 1).astype(np.intp)
    column = np.clip((lon - CITY_BOX[0]) / GRID_DEGREES, 0, grid.shape[1] - 1).astype(np.intp)
    return grid[row, column]
