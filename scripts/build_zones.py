"""Compute tripspan's zone tables from TLC's taxi_zones.zip. Needs pyshp, pyproj and shapely.

python scripts/build_zones.py taxi_zones.zip
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import shapefile
import shapely
from pyproj import Transformer
from scipy.ndimage import distance_transform_edt

from tripspan.taxi.zones import CITY_BOX, GRID_DEGREES, ZONE_COUNT

TARGET = Path(__file__).parents[1] / "lib" / "tripspan" / "taxi"
TO_DEGREES = Transformer.from_crs("EPSG:2263", "EPSG:4326", always_xy=True)


def in_degrees(shape: shapely.Geometry) -> shapely.Geometry:
    return shapely.transform(shape, TO_DEGREES.transform, interleaved=False)


def nearest_zone_grid(shapes: list[shapely.Geometry]) -> np.ndarray:
    west, south, east, north = CITY_BOX
    half = GRID_DEGREES / 2
    lon, lat = np.meshgrid(np.arange(west + half, east, GRID_DEGREES), np.arange(south + half, north, GRID_DEGREES))
    grid = np.zeros(lon.shape, np.int16)
    for zone, shape in enumerate(shapes, 1):
        grid[shapely.contains_xy(in_degrees(shape), lon, lat)] = zone
    return grid[tuple(distance_transform_edt(grid == 0, return_distances=False, return_indices=True))]


def main(archive: str) -> None:
    # LocationID repeats two zones and lacks three; OBJECTID is the number that trip records use.
    records = sorted(shapefile.Reader(archive).shapeRecords(), key=lambda item: item.record["OBJECTID"])
    assert [item.record["OBJECTID"] for item in records] == list(range(1, ZONE_COUNT + 1))
    shapes = [shapely.geometry.shape(item.shape) for item in records]
    centres = [in_degrees(shape.centroid) for shape in shapes]
    table = {
        "zone": range(1, ZONE_COUNT + 1),
        "lon": [centre.x for centre in centres],
        "lat": [centre.y for centre in centres],
        "borough": [item.record["borough"] for item in records],
    }
    pd.DataFrame(table).to_csv(TARGET / "zone_centroids.csv", index=False, float_format="%.6f")
    np.savez_compressed(TARGET / "zone_grid.npz", zone=nearest_zone_grid(shapes))


if __name__ == "__main__":
    main(sys.argv[1])
