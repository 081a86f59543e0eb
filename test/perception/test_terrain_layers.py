"""Terrain layers and occupancy of synthetic clouds with known geometry."""

import math

import numpy as np
import pytest
from cloud_fixtures import UTM_OFFSET, sample_box, sample_floor
from hypothesis import given, settings
from hypothesis import strategies as st

from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import FREE, OCCUPIED, UNKNOWN
from irl_planner.io.terrain import measure_terrain, terrain_map

INTERIOR = np.s_[10:-10, 10:-10]  # the cells at least 1 m from the border


def is_in_rectangle(points, lower, upper):
    return ((points[:, :2] > lower) & (points[:, :2] < upper)).all(axis=1)


def get_occupancy(grid_map, x, y):
    return grid_map.occupancy[grid_map.grid.to_indices((x, y))]


@settings(max_examples=8)
@given(slope_degrees=st.floats(0, 25), bearing=st.floats(0, math.tau))
def test_inclined_plane_has_its_slope_and_no_roughness(slope_degrees, bearing):
    points = sample_floor()
    direction = np.array([math.cos(bearing), math.sin(bearing)])
    gradient = math.tan(math.radians(slope_degrees)) * direction
    points[:, 2] = points[:, :2] @ gradient
    terrain = measure_terrain(points)
    expected_height = terrain.grid.compute_centres() @ gradient
    assert np.abs(terrain.ground_height - expected_height)[INTERIOR].max() < 0.02
    assert np.abs(terrain.slope[INTERIOR] - slope_degrees).max() < 1.5
    assert terrain.roughness[INTERIOR].max() < 0.005
    assert (terrain_map(points).occupancy[INTERIOR] == FREE).all()


def test_roughness_is_the_standard_deviation_of_the_ground_height():
    points = sample_box((0, 0, 0), (8, 6, 0.07), 100_000)
    expected = 0.07 / math.sqrt(12)
    assert measure_terrain(points).roughness[INTERIOR].mean() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("height", "is_passable"), [(0.1, True), (0.25, False), (-1.0, False)])
def test_edge_is_a_step_up_to_max_step_and_an_obstacle_beyond(height, is_passable):
    points = sample_floor()
    points[points[:, 0] > 4.03, 2] = height
    grid_map = terrain_map(points)
    assert grid_map.blocked[INTERIOR].any(axis=1).tolist() == [not is_passable] * 40
    assert get_occupancy(grid_map, 1, 3) == get_occupancy(grid_map, 7, 3) == FREE
    if is_passable:
        assert measure_terrain(points).step_height[30].max() == pytest.approx(height, abs=0.01)


def test_table_and_wall_are_obstacles_but_a_ceiling_is_not():
    ceiling = sample_box((0, 0, 2.4), (12, 6, 2.4))
    table = sample_box((2, 2, 0.7), (3, 3, 0.7), 900)
    wall = sample_box((5, 0, 0), (5.05, 4, 2.4))
    grid_map = terrain_map(np.vstack([sample_floor(), ceiling, table, wall]))
    for x, y in ((1, 1), (5, 5), (7, 2)):
        assert get_occupancy(grid_map, x, y) == FREE
    assert get_occupancy(grid_map, 2.5, 2.5) == get_occupancy(grid_map, 5.02, 2) == OCCUPIED
    assert (grid_map.occupancy[:, 82:] == UNKNOWN).all(), "the ceiling extends beyond the floor"


def test_wide_gap_stays_unknown_unless_it_is_an_enclosed_blind_spot():
    points = sample_floor()
    in_wide_gap = is_in_rectangle(points, (1, 2), (3, 4))
    in_narrow_gap = is_in_rectangle(points, (5, 0), (5.5, 6))
    points = points[~in_wide_gap & ~in_narrow_gap]
    viewpoints = np.array([[2.0, 3.0]])
    assert get_occupancy(terrain_map(points), 2, 3) == UNKNOWN
    assert get_occupancy(terrain_map(points), 5.25, 3) == FREE
    assert get_occupancy(terrain_map(points, viewpoints=viewpoints), 2, 3) == FREE
    points_with_open_gap = points[~is_in_rectangle(points, (-1, 2), (3, 4))]
    assert get_occupancy(terrain_map(points_with_open_gap, viewpoints=viewpoints), 2, 3) == UNKNOWN


def test_invalid_returns_and_low_outliers_are_ignored():
    points = sample_floor() + UTM_OFFSET
    outliers = [[0, 0, 0], [np.nan] * 3, [np.inf, 1, 1], UTM_OFFSET + np.array([4, 3, -5])]
    expected, actual = terrain_map(points), terrain_map(np.vstack([points, outliers]))
    assert actual.grid == expected.grid
    assert np.array_equal(actual.occupancy, expected.occupancy)


def test_layers_are_invariant_to_translation_and_rotation():
    points = np.vstack([sample_floor(), sample_box((2, 2, 0), (3, 3, 0.5), 2000)])
    points[:, 2] += 0.2 * np.sin(points[:, 0])
    transformed_grid = Grid((60, 80), 0.1, (UTM_OFFSET[0], UTM_OFFSET[1], 0.8))
    transformed_points = np.column_stack(
        [transformed_grid.to_world(points[:, :2] / 0.1), points[:, 2] + UTM_OFFSET[2]]
    )
    expected = terrain_map(points, Grid((60, 80), 0.1))
    actual = terrain_map(transformed_points, transformed_grid)
    assert np.array_equal(actual.occupancy, expected.occupancy)
    for name, layer in expected.layers.items():
        np.testing.assert_allclose(actual.layers[name], layer, atol=2e-3, err_msg=name)


def test_sparse_cloud_gets_a_coarser_resolution():
    grid_map = terrain_map(sample_box((0, 0, 0), (100, 100, 0), 15_000))
    assert grid_map.grid.resolution == pytest.approx(0.8)
    assert (grid_map.occupancy == FREE).mean() > 0.95


def test_ground_colours_become_layers():
    points = sample_floor(10_000)
    colours = np.zeros_like(points)
    colours[points[:, 0] > 4] = (0, 1, 0)
    layers = terrain_map(points, colours=colours).layers
    assert layers["green"][30, [20, 60]] == pytest.approx([0, 1], abs=0.01)
    assert not layers["red"].any()
