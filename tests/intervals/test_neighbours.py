import math
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tripspan import saving
from tripspan.errors import InputError, SettingsError, StorageError, TooFewRowsError
from tripspan.intervals import search_plan
from tripspan.intervals.nearest import nearest
from tripspan.intervals.neighbours import NeighbourOptions, Neighbours, PartitionedNeighbours
from tripspan.intervals.shards import Shards, split_cells
from tripspan.storage import Location


def by_definition(features, errors, queries, k=25, beta=0.01):
    distances = cdist(queries / features.std(axis=0), features / features.std(axis=0))
    order = distances.argsort(axis=1)[:, :k]
    near = np.take_along_axis(distances, order, axis=1)
    weights = 1 / (near + near[:, -1:] / 4)
    return (weights * errors[order]).sum(axis=1) / weights.sum(axis=1) + beta * errors.mean()


def on_a_grid(rows, seed):
    """Like zone data: many identical rows, and many equal distances."""
    return np.random.default_rng(seed).integers(0, [30, 30, 24], (rows, 3)).astype(float)


GRID = on_a_grid(20_000, 0)
GRID_ERRORS = np.random.default_rng(1).exponential(1 + GRID[:, 0])
GRID_QUERIES = on_a_grid(10_000, 2)


@pytest.fixture(scope="module")
def fitted():
    neighbours = Neighbours.fit(GRID, GRID_ERRORS)
    assert neighbours.plan.cells.probes < len(neighbours.plan.cells) / 10
    return neighbours


@pytest.fixture
def in_folder(fitted, tmp_path):
    """The same references as Parquet, a file to a shard."""
    records = fitted.plan.records(np.column_stack([GRID, GRID_ERRORS]))
    points, rows = np.bincount(records["cell"]), np.bincount(records["cell"], records["count"])
    shards = Shards(split_cells(points, 3_000), points, rows)
    for shard, cells in enumerate(np.split(np.arange(len(points)), shards.edges[1:-1])):
        stored = [records[records["cell"] == cell].tobytes() for cell in cells]
        pq.write_table(pa.table({"cell": cells, "records": stored}), tmp_path / f"{shard}.parquet")
    return PartitionedNeighbours(fitted.plan, shards).at(Location.of(tmp_path))


@pytest.mark.parametrize(("rows", "exact"), [(10, False), (2_000, False), (9_000, True)])
def test_small_or_exact_searches_follow_the_definition(rows, exact):
    rng = np.random.default_rng(rows)
    features, queries = (rng.normal(1e6, [1e-3, 1, 1e3], (count, 3)) for count in (rows, 40))
    errors = rng.uniform(0, 10, rows)
    neighbours = Neighbours.fit(features, errors, NeighbourOptions(k=12, beta=0.3, exact=exact))
    expected = by_definition(features, errors, queries, k=12, beta=0.3)
    np.testing.assert_allclose(neighbours.difficulty(queries), expected, rtol=1e-3)


@given(st.integers(0, 10_000), st.integers(1, 40), st.sampled_from([2, 1_000, 2**21]))
def test_the_kernel_finds_the_nearest_in_the_probed_cells_and_the_earliest_among_equals(seed, k, reach):
    rng = np.random.default_rng(seed)
    points, queries = rng.integers(-reach, reach, (200, 3)), rng.integers(-reach, reach, (20, 3))
    starts = np.r_[0, np.sort(rng.integers(0, 200, 7)), 200]
    probes = np.array([rng.permutation(9)[:3] - 1 for _ in queries])
    positions, squares = nearest(queries, probes, points, starts, k)

    cell = starts.searchsorted(np.arange(200), side="right") - 1
    true = np.where((cell[:, None] == probes[:, None]).any(axis=2), cdist(queries, points, "sqeuclidean"), np.inf)
    np.testing.assert_allclose(squares, np.sort(true)[:, :k], rtol=2**-15)
    found = np.isfinite(squares)
    np.testing.assert_allclose(squares[found], np.take_along_axis(true, positions, axis=1)[found], rtol=2**-15)
    if reach == 2:
        assert (positions == true.argsort(kind="stable")[:, :k])[found].all()


@pytest.mark.parametrize(("columns", "draw"), [(2, "normal"), (8, "lognormal"), (30, "normal")])
def test_default_recall_holds_in_few_and_many_dimensions(columns, draw):
    features = getattr(np.random.default_rng(columns), draw)(size=(20_200, columns))
    neighbours = Neighbours.fit(features[200:], np.ones(20_000))
    points, cells = neighbours.plan.lattice.points(features), neighbours.plan.cells
    found = neighbours.references.search(points[:200], cells.to_probe(points[:200]), 25)
    reach = np.sort(cdist(points[:200], points[200:], "sqeuclidean"))[:, 24:25]
    assert cells.probes < len(cells)
    assert (found["square"] <= reach).mean() >= 0.95


def test_batch_size_changes_nothing(fitted):
    together = fitted.difficulty(GRID_QUERIES)
    assert [fitted.difficulty(row[None])[0] for row in GRID_QUERIES[:300]] == together[:300].tolist()
    np.testing.assert_array_equal(fitted.difficulty(GRID_QUERIES[::-7]), together[::-7])


def test_rows_beyond_one_block_get_the_same_difficulty(fitted, monkeypatch):
    together = fitted.difficulty(GRID_QUERIES)
    monkeypatch.setattr(search_plan, "BLOCK_MATCHES", 80_000)
    np.testing.assert_array_equal(fitted.difficulty(GRID_QUERIES), together)


def test_the_order_of_references_changes_nothing_even_when_they_are_sampled(monkeypatch):
    monkeypatch.setattr(search_plan, "SAMPLE_ROWS", 4_000)
    order = np.random.default_rng(3).permutation(len(GRID))
    shuffled = Neighbours.fit(GRID[order], GRID_ERRORS[order])
    assert saving.to_bytes(shuffled) == saving.to_bytes(Neighbours.fit(GRID, GRID_ERRORS))


def test_identical_references_each_take_a_place_with_their_mean_error():
    features = np.array([0, 0, 0, 1, 1, 1, 1, 5.0])[:, None]
    errors = np.array([1, 2, 3, 10, 10, 30, 30, 1000.0])
    neighbours = Neighbours.fit(features, errors, NeighbourOptions(k=4, beta=1e-9))
    near, far = 3 / (0 + 0.25), 1 / (1 + 0.25)
    assert len(neighbours.references.points) == 3
    assert neighbours.difficulty([[0], [1]]) == pytest.approx([(2 * near + 20 * far) / (near + far), 20], rel=1e-3)


def test_one_exact_match_does_not_swamp_the_rest():
    features = np.random.default_rng(0).normal(size=(500, 6))
    errors = np.r_[100.0, np.ones(499)]
    assert 5 < Neighbours.fit(features, errors).difficulty(features[:1])[0] < 25


def test_difficulty_is_in_the_unit_of_the_errors():
    in_hours = Neighbours.fit(GRID[:3_000], GRID_ERRORS[:3_000] / 3600).difficulty(GRID_QUERIES[:50])
    in_seconds = Neighbours.fit(GRID[:3_000], GRID_ERRORS[:3_000]).difficulty(GRID_QUERIES[:50])
    np.testing.assert_allclose(in_hours * 3600, in_seconds, rtol=1e-6)


@pytest.mark.parametrize("rows", [1, 3, 20_000])
def test_identical_points_give_their_mean_error_everywhere(rows):
    errors = np.linspace(1, 3, rows)
    difficulty = Neighbours.fit(np.full((rows, 2), 7.0), errors).difficulty([[7, 7], [-1e300, 0]])
    assert difficulty == pytest.approx([1.01 * errors.mean()] * 2)


def test_difficulty_is_positive_when_every_error_is_zero():
    assert (Neighbours.fit(GRID[:100], np.zeros(100)).difficulty(GRID_QUERIES[:20]) > 0).all()


def test_a_constant_column_and_a_huge_outlier_leave_other_rows_alone():
    rng = np.random.default_rng(0)
    features, queries = rng.uniform(size=(8_000, 2)), rng.uniform(size=(100, 2))
    errors = 1 + 10 * features[:, 0]
    wild = np.column_stack([np.r_[features, [[1e300, 0]]], np.full(8_001, 3.0)])
    neighbours = Neighbours.fit(wild, np.r_[errors, 1e30])
    difficulty = neighbours.difficulty(np.column_stack([queries, rng.normal(size=100)]))
    np.testing.assert_allclose(difficulty, by_definition(features, errors, queries), rtol=0.02)
    assert 1e28 < neighbours.difficulty(wild[-1:])[0] < math.inf


def test_only_rows_with_a_feature_that_is_not_finite_get_nan(fitted):
    difficulty = fitted.difficulty([[1, np.nan, 1], [1, 1, 1], [-np.inf, 1, 1]])
    np.testing.assert_array_equal(difficulty, [np.nan, fitted.difficulty([[1, 1, 1]])[0], np.nan])
    assert np.isnan(fitted.difficulty([[np.nan, 1, 1]])).all()
    assert fitted.difficulty(np.empty((0, 3))).shape == (0,)


def test_saved_neighbours_give_the_same_difficulty(fitted):
    loaded = saving.from_bytes(saving.to_bytes(fitted), Neighbours)
    np.testing.assert_array_equal(loaded.difficulty(GRID_QUERIES), fitted.difficulty(GRID_QUERIES))


def test_references_in_a_folder_give_the_same_difficulty(fitted, in_folder):
    assert len(in_folder.shards.edges) > 4
    np.testing.assert_array_equal(in_folder.difficulty(GRID_QUERIES), fitted.difficulty(GRID_QUERIES))
    assert in_folder.difficulty(GRID_QUERIES[:1]) == fitted.difficulty(GRID_QUERIES[:1])


def test_lost_or_damaged_references_are_refused(in_folder, tmp_path):
    (tmp_path / "1.parquet").unlink()
    with pytest.raises(StorageError, match="incomplete"):
        in_folder.difficulty(GRID_QUERIES)
    (tmp_path / "1.parquet").write_text("not Parquet")
    with pytest.raises(StorageError, match="Cannot read"):
        in_folder.difficulty(GRID_QUERIES)


def test_shards_hold_about_the_same_however_uneven_the_cells():
    assert split_cells(np.array([90, 10, 0, 50, 50, 25, 25, 25, 25]), 100).tolist() == [0, 3, 5, 9]


def test_the_module_imports_no_spark():
    code = "import sys, tripspan.intervals.neighbours; sys.exit('pyspark' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"k": 1_001}, {"k": 2.5}, {"beta": 0}, {"beta": math.nan}, {"beta": "1"}, {"seed": 2**63}]
)
def test_options_past_their_limits_are_refused(options):
    with pytest.raises(SettingsError, match=next(iter(options))):
        NeighbourOptions(**options)


@pytest.mark.parametrize(
    ("features", "errors", "error", "message"),
    [
        (np.ones(3), np.ones(3), InputError, "2-D"),
        (np.ones((3, 2)), np.ones(4), InputError, "an error a row"),
        (np.ones((0, 2)), np.ones(0), TooFewRowsError, "at least 1"),
        (np.ones((3, 257)), np.ones(3), SettingsError, "1 to 256"),
        ([[1], [np.nan]], [1, 1], InputError, "missing or infinite"),
        ([[1], [2]], [1, -1], InputError, "absolute"),
    ],
)
def test_bad_references_are_refused(features, errors, error, message):
    with pytest.raises(error, match=message):
        Neighbours.fit(features, errors)


def test_queries_of_another_width_are_refused(fitted):
    with pytest.raises(InputError, match="3 features"):
        fitted.difficulty(np.ones((5, 2)))
