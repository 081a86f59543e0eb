"""Keeps the local map and the cost tables around the robot up to date.

The clearance is updated on every scan. The cost-to-go is more expensive, so its rebuilds are
rate-limited.
"""

import math

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.control.cost_tables import CostTables, build_cost_tables
from irl_planner.control.local_map import LocalMap
from irl_planner.control.parameters import ControllerParameters
from irl_planner.control.reference_path import ReferencePath
from irl_planner.core.arrays import Floats
from irl_planner.robots.models import Robot

_MIN_REBUILD_PERIOD = 0.3  # [s] between two rebuilds when obstacles change
_NOISE_REBUILD_PERIOD = 2.0  # [s] between two rebuilds when the changes are within sensor noise
_MAX_NOISE_DISPLACEMENT = 0.1  # [m] by which sensor noise moves a known obstacle
_CLEARANCE_RANGE = 0.5  # [m] from the footprint, beyond which sensed obstacles are ignored


class LocalWindow:
    """A stationary window for one path, used until the robot is `recentre_distance` from it."""

    def __init__(
        self,
        path: ReferencePath,
        path_index: int,
        centre: tuple[float, float],
        robot: Robot,
        parameters: ControllerParameters,
        settings: ControlSettings,
    ) -> None:
        self._path = path
        self._path_index = path_index
        self._centre = centre
        self._robot = robot
        self._parameters = parameters
        self._settings = settings
        self.local_map = LocalMap.from_map(path.map, centre, parameters.window_half_size)
        self._cutoff = float(robot.footprint.discs[:, 2].max()) + _CLEARANCE_RANGE
        self._obstacle_points: Floats | None = None
        self._cost_tables: CostTables | None = None
        self._map_at_build = self.local_map
        self._build_time = -math.inf

    def is_valid_for(self, path: ReferencePath, position: tuple[float, float]) -> bool:
        """Return whether the window applies to a robot on `path` at the map-frame `position`."""
        return (
            path is self._path
            and math.dist(position, self._centre) <= self._parameters.recentre_distance
        )

    def update_cost_tables(self, now: float, obstacle_points: Floats) -> CostTables:
        """Return the tables at time `now` [s], given the (N, 2) map-frame `obstacle_points`."""
        if obstacle_points is not self._obstacle_points:
            self._obstacle_points = obstacle_points
            self.local_map = self.local_map.replace_obstacles(obstacle_points, self._cutoff)
            if self._cost_tables is not None:
                self._cost_tables = self._cost_tables.replace_clearance(self.local_map)
        if self._cost_tables is None or self._needs_rebuild(now - self._build_time):
            self._cost_tables = build_cost_tables(
                self._path,
                self._path_index,
                self._centre,
                self.local_map,
                self._robot,
                self._parameters,
                self._settings,
            )
            self._map_at_build = self.local_map
            self._build_time = now
        return self._cost_tables

    def _needs_rebuild(self, age: float) -> bool:
        old, new = self._map_at_build, self.local_map
        if new is old or age < _MIN_REBUILD_PERIOD:
            return False
        change = np.minimum(old.clearance, self._cutoff) - np.minimum(new.clearance, self._cutoff)
        return bool(age >= _NOISE_REBUILD_PERIOD or np.abs(change).max() > _MAX_NOISE_DISPLACEMENT)
