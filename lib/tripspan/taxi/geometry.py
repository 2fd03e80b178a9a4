"""Positions in kilometres on Manhattan's street grid, where most trips run along one axis or the other."""

import numpy as np

from tripspan.taxi.trips import Trips

KM_PER_DEGREE_LON, KM_PER_DEGREE_LAT = 84.3, 111.0
_MIDTOWN = (-73.97, 40.755)
_COS, _SIN = float(np.cos(np.radians(29))), float(np.sin(np.radians(29)))


def on_grid(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kilometres across town and uptown from Midtown."""
    east = ((lon - _MIDTOWN[0]) * KM_PER_DEGREE_LON).astype(np.float32)
    north = ((lat - _MIDTOWN[1]) * KM_PER_DEGREE_LAT).astype(np.float32)
    return east * _COS - north * _SIN, east * _SIN + north * _COS


def ends(trips: Trips) -> np.ndarray:
    """Four rows: across and up of the pickups, then of the drop-offs."""
    pickup = on_grid(trips["pickup_lon"], trips["pickup_lat"])
    return np.array([*pickup, *on_grid(trips["dropoff_lon"], trips["dropoff_lat"])])


def heading(across: np.ndarray, up: np.ndarray) -> np.ndarray:
    """0 to 3 for a move west, east, downtown or uptown."""
    return np.where(np.abs(across) > np.abs(up), across > 0, 2 + (up > 0))
