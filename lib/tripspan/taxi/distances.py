"""Distances held against the straight line between a trip's places: one trip's, and the unit of a whole file's."""

import numpy as np

from tripspan.errors import InputError
from tripspan.taxi import geometry
from tripspan.taxi.layouts import KM_PER_MILE
from tripspan.taxi.traffic import zone_pairs
from tripspan.taxi.trips import Trips, select

_UNITS = {"kilometres": 1.0, "miles": KM_PER_MILE, "metres": 0.001, "feet": 0.0003048}
_REMEDIES = {"kilometres": "Name the column distance_km", "miles": "Name the column distance_miles"}
_CONVERT = "Convert them to kilometres, in a column named distance_km"
# Two in three routes are this much longer than the straight line. Miles and kilometres lie a whole range apart.
_USUAL_DETOURS = (1.05, 1.7)
# Over less, a zone's centroid says too little of where a trip began.
_TELLING_KM = 2.0
_TELLING_ROUTES = 4
_SAMPLE_TRIPS = 2_000


def straight_km(trips: Trips) -> np.ndarray:
    ends = geometry.ends(trips)
    return np.hypot(*(ends[2:] - ends[:2]))


def misfits(km: np.ndarray, straight: np.ndarray) -> np.ndarray:
    """Far shorter than any road between the places, or far longer than any errand on the way."""
    return (km < straight / 2 - 2) | (km > 3 * straight + 40)


def check_unit(
    trips: Trips, rows: np.ndarray, km_per_unit: float, source: str, detour: np.ndarray | None = None
) -> None:
    """Refuse distances that fit their places in another unit. `detour` is the log of what is usual by pair of zones."""
    if len(rows) < _TELLING_ROUTES:
        return
    trips = select(trips, rows[:: len(rows) // _SAMPLE_TRIPS + 1])
    straight, pair = straight_km(trips), zone_pairs(trips)
    telling = np.flatnonzero((straight > _TELLING_KM) & (trips["distance_km"] > 0))
    # A route has one vote, however often it is asked about.
    routes = telling[np.unique(pair[telling], return_index=True)[1]]
    ratio = trips["distance_km"][routes] / km_per_unit / straight[routes]
    usual = 1 if detour is None else np.exp(detour[pair[routes]])
    low, high = _USUAL_DETOURS
    fitting = {
        unit: int(((ratio * km >= low * usual) & (ratio * km < high * usual)).sum()) for unit, km in _UNITS.items()
    }
    read_as, likely = "miles" if km_per_unit == KM_PER_MILE else "kilometres", max(fitting, key=fitting.__getitem__)
    if fitting[likely] >= max(len(routes) / 2, 2 * fitting[read_as] + _TELLING_ROUTES):
        raise InputError(
            f"{source} has distances that are read as {read_as}, by their column's name, and look like {likely}: they "
            f"come to {np.median(ratio) * km_per_unit:.2g} times the straight line between the places, and roads "
            f"are about 1.3. {_REMEDIES.get(likely, _CONVERT)}. If they are right as they are, "
            "add --set clean.check_distance_unit=false."
        )
