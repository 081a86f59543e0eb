"""A small control problem that uses every term of MPPI's cost."""

from typing import NamedTuple

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.control.cost_tables import CostTables, build_cost_tables
from irl_planner.control.local_map import LocalMap
from irl_planner.control.mppi import Mppi
from irl_planner.control.parameters import compute_parameters
from irl_planner.control.reference_path import ReferencePath
from irl_planner.core.cost_field import CostField
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import OCCUPIED, GridMap
from irl_planner.core.motion import Velocity
from irl_planner.core.plan import Plan
from irl_planner.robots.models import make_robot

_POSE = (1.0, 1.5, 0.4)
_VELOCITY = (0.3, 0.0, 0.1)
_PEDESTRIANS = np.array([[1.6, 2.4, 0.0, -0.8, 0.2]])  # x, y, vx, vy and radius


class ControlProblem(NamedTuple):
    """An optimiser for a moving robot, with a post ahead and a pedestrian who crosses its path."""

    mppi: Mppi
    cost_tables: CostTables

    def compute_command(self) -> Velocity | None:
        """Run one MPPI update."""
        return self.mppi.compute_command(self.cost_tables, _POSE, _VELOCITY, _PEDESTRIANS, 0.05)


def make_control_problem(
    robot_settings: RobotSettings, settings: ControlSettings, device: str
) -> ControlProblem:
    """Return the problem for `robot_settings`, sampled on `device` as `settings` say."""
    grid = Grid((60, 80), 0.05)
    occupancy = np.zeros(grid.shape, np.int8)
    occupancy[35:38, 26:29] = OCCUPIED
    costs = np.random.default_rng(0).uniform(20, 30, (*grid.shape, 16)).astype(np.float32)
    plan = Plan(np.array([_POSE[:2], (3.0, 1.2)]), np.array([50.0, 0.0]))
    path = ReferencePath.from_plan(plan, 1.0, GridMap(grid, occupancy), CostField(grid, costs))
    robot = make_robot(robot_settings)
    parameters = compute_parameters(robot, settings)
    local_map = LocalMap.from_map(path.map, _POSE[:2], parameters.window_half_size)
    cost_tables = build_cost_tables(path, 0, _POSE[:2], local_map, robot, parameters, settings)
    return ControlProblem(Mppi(robot, parameters, settings, device), cost_tables)
