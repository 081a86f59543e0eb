import numpy as np
import pytest
from numpy.testing import assert_array_equal

from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.planning.free_space import FreeSpace


@pytest.mark.parametrize("resolution", [0.04, 0.05, 0.13, 0.4])
@pytest.mark.parametrize("obstacle_density", [0.0, 0.0005, 0.004])
def test_incremental_update_equals_full_recomputation(resolution, obstacle_density):
    rng = np.random.default_rng(0)
    grid = Grid((170, 230), 0.05, (3.0, -2.0, 0.6))
    occupancy = np.where(rng.random(grid.shape) < obstacle_density, 100, 0).astype(np.int8)
    space = FreeSpace(GridMap(grid, occupancy), 0.2, resolution)
    for _ in range(25):
        previous = space
        previous_clearance = space.squared_clearance.copy()
        previous_moves = space.moves.copy()
        occupancy = occupancy.copy()
        corner = rng.integers(-5, grid.shape)
        low = np.maximum(corner, 0)
        high = np.maximum(corner + rng.integers(1, 40, 2), 0)
        occupancy[low[0] : high[0], low[1] : high[1]] = rng.choice([0, 0, 100, -1])
        updated_map = GridMap(grid, occupancy)
        space = space.copy_with_map(updated_map)
        expected = FreeSpace(updated_map, 0.2, resolution)
        for name in ("squared_clearance", "anchors", "moves", "regions"):
            assert_array_equal(getattr(space, name), getattr(expected, name), name)
        assert_array_equal(previous.squared_clearance, previous_clearance)
        assert_array_equal(previous.moves, previous_moves)


def test_update_resizes_the_lattice_for_a_larger_map():
    small, large = (GridMap(Grid((n, n), 0.1), np.zeros((n, n), np.int8)) for n in (20, 30))
    assert FreeSpace(small, 0.2, 0.2).copy_with_map(large).moves.shape == (15, 15)
