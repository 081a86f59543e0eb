import numpy as np

from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.visualization.overlays import compute_arrow_polylines, compute_heat_map


def test_arrows_and_heat_map_follow_the_cost_on_a_rotated_map():
    grid = Grid((20, 40), 0.1, (3, 4, np.pi / 2))
    values = np.ones((20, 40, 16), np.float32)
    values[:, :20] *= 2 - np.cos(STEP_ANGLES)  # cheapest along the grid's u axis, which is +y
    values[:, 30:] *= 5
    occupancy = np.zeros((20, 40), np.int8)
    occupancy[0] = 100
    field = CostField(grid, values)
    grid_map = GridMap(grid, occupancy)

    arrows = compute_arrow_polylines(field, grid_map)
    shafts = arrows[:, 1] - arrows[:, 0]
    assert len(arrows) == 16 and (arrows[..., 1] < 6.1).all()
    assert np.allclose(shafts / np.hypot(*shafts.T)[:, None], (0, 1), atol=1e-5)
    heat_map = compute_heat_map(field, grid_map)
    assert (heat_map[0] == 0).all()
    assert (heat_map[1:, :30] == 1).all()
    assert (heat_map[1:, 30:] == 98).all()


def test_isotropic_cost_gives_no_arrows():
    grid = Grid((20, 40), 0.1)
    field = CostField(grid, np.ones((20, 40, 16), np.float32))
    grid_map = GridMap(grid, np.zeros((20, 40), np.int8))
    assert compute_arrow_polylines(field, grid_map).shape == (0, 5, 2)
