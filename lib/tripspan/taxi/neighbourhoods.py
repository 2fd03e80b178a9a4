"""Neighbourhoods as the catchments of the places where pickups and drop-offs are densest."""

from dataclasses import dataclass

import numpy as np

from tripspan.saving import saved
from tripspan.taxi.geometry import KM_PER_DEGREE_LAT, KM_PER_DEGREE_LON, on_grid
from tripspan.taxi.zones import CITY_BOX

MAX_NEIGHBOURHOODS = 60
_CELL_KM = 0.15
_SMOOTHING_CELLS = 1.5
_PEAK_SPACING_CELLS = 7
_LON_STEP, _LAT_STEP = _CELL_KM / KM_PER_DEGREE_LON, _CELL_KM / KM_PER_DEGREE_LAT
_WEST, _SOUTH, _EAST, _NORTH = CITY_BOX
_SHAPE = (int((_EAST - _WEST) / _LON_STEP) + 1, int((_NORTH - _SOUTH) / _LAT_STEP) + 1)


def _cells(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    column, row = ((lon - _WEST) / _LON_STEP).astype(np.intp), ((lat - _SOUTH) / _LAT_STEP).astype(np.intp)
    return np.ravel_multi_index((column, row), _SHAPE, mode="clip")


@saved("neighbourhoods")
@dataclass(frozen=True)
class Neighbourhoods:
    of_cell: np.ndarray

    @classmethod
    def fit(cls, lon: np.ndarray, lat: np.ndarray) -> "Neighbourhoods":
        from scipy import ndimage

        counts = np.bincount(_cells(lon, lat), minlength=np.prod(_SHAPE)).reshape(_SHAPE)
        density = ndimage.gaussian_filter(counts.astype(float), _SMOOTHING_CELLS)
        peaks = np.flatnonzero((density > 0) & (density == ndimage.maximum_filter(density, _PEAK_SPACING_CELLS)))
        peaks = peaks[np.argsort(-density.flat[peaks], kind="stable")[:MAX_NEIGHBOURHOODS]]
        # Numbered from downtown up, so that close numbers tend to be close places.
        column, row = np.unravel_index(peaks, _SHAPE)
        _, up = on_grid(_WEST + column * _LON_STEP, _SOUTH + row * _LAT_STEP)
        number = np.full(_SHAPE, -1, np.int8)
        number.flat[peaks[np.argsort(up, kind="stable")]] = np.arange(len(peaks))
        nearest = ndimage.distance_transform_edt(number < 0, return_distances=False, return_indices=True)
        return cls(number[tuple(nearest)].ravel())

    def at(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return self.of_cell[_cells(lon, lat)]
