"""MPPI's selection between the weighted mean and the best sample."""

import numpy as np
from room_fixtures import make_walled_map

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.control.cost_tables import build_cost_tables
from irl_planner.control.local_map import LocalMap
from irl_planner.control.mppi import Mppi
from irl_planner.control.parameters import compute_parameters
from irl_planner.control.reference_path import ReferencePath
from irl_planner.core.cost_field import CostField
from irl_planner.core.plan import Plan
from irl_planner.robots.models import make_robot


def test_rejects_the_mean_of_two_routes_around_a_pillar():
    grid_map = make_walled_map((2.0, 1.95, 2.1, 2.05))
    robot = make_robot(RobotSettings())
    settings = ControlSettings()
    start = (1.2, 2)
    field = CostField(grid_map.grid, np.ones((*grid_map.grid.shape, 16), np.float32))
    plan = Plan(np.array([start, (6, 2)]), np.array([4.8, 0]))
    path = ReferencePath.from_plan(plan, None, grid_map, field)
    parameters = compute_parameters(robot, settings)
    local_map = LocalMap.from_map(grid_map, start, parameters.window_half_size)
    cost_tables = build_cost_tables(path, 0, start, local_map, robot, parameters, settings)
    cost_tables.tables.speed[:] = 0.5
    mppi = Mppi(robot, parameters, settings)
    # Half of the samples pass on the left and half on the right, so their mean hits the pillar.
    noise = mppi.noise_bank.noise
    noise[:, :2] = np.array([0.5, 0.0])[:, None]
    turn_rates = np.array([1.4, 1.4, 0, -1, -1, -1, 0, 0, 0, 0, 0, 0])[:, None]
    noise[:, 2] = turn_rates * (-1) ** np.arange(noise.shape[2])

    command = mppi.compute_command(
        cost_tables, (*start, 0), (0.5, 0.0, 0.0), dynamic_obstacles=np.empty((0, 5)), elapsed=0.05
    )

    assert command is not None
    selected = mppi.get_trajectories(1)[0]
    assert selected[-1, 0] > 2.1
    assert np.hypot(*(selected - (2.05, 2)).T).min() > 0.25
