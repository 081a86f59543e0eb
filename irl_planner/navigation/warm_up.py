"""Runs every kernel that driving needs once, so that none is compiled while the robot moves."""

from dataclasses import replace
from functools import cache

import numpy as np

from irl_planner.config.settings import Settings
from irl_planner.control.controller import Controller
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.motion import Rays, RobotState
from irl_planner.model.default import make_default_model
from irl_planner.model.policy import Policy
from irl_planner.navigation.replanner import Goal, Replanner
from irl_planner.perception.obstacle_memory import ObstacleMemory
from irl_planner.planning.planner import Planner
from irl_planner.robots.models import make_robot


@cache
def warm_up_kernels(motion_model: str, device: str) -> None:
    """Compile the kernels for `motion_model` on `device` by running one tick on a small map.

    The start is in the safety margin and an obstacle is unmapped, so that those code paths run too.
    """
    settings = Settings().with_overrides({"robot.motion_model": motion_model, "device": device})
    grid_map = GridMap(Grid((60, 80), 0.05), np.zeros((60, 80), np.int8))
    state = RobotState(0.0, (0.22, 1.5, 0.0))
    model = make_default_model(settings.robot.robot_radius)
    replanner = Replanner(model, grid_map, settings, None)
    robot = make_robot(settings.robot)
    memory = ObstacleMemory(robot.footprint, 5.0, 1.0)
    memory.add_state(state)
    rays = Rays.from_ranges(0.0, state.pose, np.linspace(0, 0.1, 40), np.full(40, 1.5), 5.0)
    memory.add_scan(rays, grid_map.grid, replanner.planner.squared_clearance)
    goal = Goal(np.array([[3.5, 1.5]]), 0.0)
    path = replanner.request_path(state.pose[:2], goal, memory.sensed.unmapped).result()
    controller = Controller(robot, settings.control)
    controller.compute_command(0.0, state, path, 0, memory.sensed)
    # A model with a policy may be activated while the robot drives.
    policy_model = replace(model, policy=Policy(len(model.feature_spec.names)))
    Planner(policy_model, grid_map, device="cpu").plan(state.pose, goal.points[0])
