"""Small maps with rectangular walls, and simulated drives on them."""

import math

import numpy as np

from irl_planner.config.settings import Settings
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import OCCUPIED, GridMap
from irl_planner.model.default import make_default_model
from irl_planner.pipeline.driving import drive

BOX_FOOTPRINT = "[[0.3, 0.2], [-0.3, 0.2], [-0.3, -0.2], [0.3, -0.2]]"
"""A rectangular footprint of 0.6 m by 0.4 m."""


def make_walled_map(*walls, size=(7.0, 4.0), resolution=0.05, origin=(0.0, 0.0, 0.0)):
    """Return a map of `size` [m] with `walls`: left, bottom, right, top [m] from its corner."""
    shape = round(size[1] / resolution), round(size[0] / resolution)
    occupancy = np.zeros(shape, np.int8)
    for wall in walls:
        left, bottom, right, top = (round(edge / resolution) for edge in wall)
        occupancy[bottom:top, left:right] = OCCUPIED
    return GridMap(Grid(shape, resolution, origin), occupancy)


def make_door_walls(width):
    """Return two walls that divide the default map, with a door of `width` [m] between them."""
    return (3.4, 0, 3.6, 2), (3.4, 2 + width, 3.6, 4)


def make_settings(**robot_settings):
    overrides = {"device": "cpu", "robot": robot_settings, "simulation.time_limit": 90}
    return Settings().with_overrides(overrides)


def drive_trip(grid_map, start, goal, world=None, pedestrians=(), model=None, **robot_settings):
    model = model or make_default_model(0.2)
    settings = make_settings(**robot_settings)
    return drive(model, grid_map, start, goal, settings, world=world, pedestrians=pedestrians)


def assert_arrived(result, goal):
    """Assert that the drive `result` ends at rest within the default tolerances of `goal`."""
    assert result.arrived, result.message
    _, x, y, yaw, vx, wz = result.track[-1]
    assert math.dist((x, y), goal[:2]) < 0.25
    if len(goal) == 3:
        assert math.cos(yaw - goal[2]) > math.cos(0.25)
    assert max(abs(vx), abs(wz)) < 0.03
