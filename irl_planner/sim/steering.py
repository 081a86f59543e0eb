"""The pure-pursuit controller with which the simulated operator follows a route."""

import math

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core.arrays import Floats
from irl_planner.core.paths import compute_arc_lengths

_LOOKAHEAD_DISTANCE = 0.45  # [m]
_GOAL_TOLERANCE = 0.12  # [m]
_MAX_TURN_RATE = 1.0  # [rad/s]
_ROTATE_IN_PLACE_BEARING = 0.9  # [rad] to the target, at which the forward speed reaches zero
_DECELERATION = 0.3  # [m/s²] on the approach to the goal


class PurePursuit:
    """Pure pursuit for a differential robot. It must be called at 10 Hz or more."""

    def __init__(self, route: Floats) -> None:
        """`route` is (N, 3): closely spaced map-frame x, y [m], and the speed [m/s] there."""
        self.route = route
        self._arc_lengths = compute_arc_lengths(route)
        self.length = float(self._arc_lengths[-1])
        """Length [m] of the route."""
        self._route_index = 0

    def compute_command(self, pose: ArrayLike) -> tuple[float, float] | None:
        """Return speed [m/s] and turn rate [rad/s] at the map-frame `pose`, or None at the goal."""
        x, y, yaw = np.asarray(pose, float)[:3]
        search_end = self._find_index_ahead(3 * _LOOKAHEAD_DISTANCE)
        candidates = self.route[self._route_index : search_end + 1, :2]
        self._route_index += int(np.hypot(*(candidates - (x, y)).T).argmin())
        target = self.route[self._find_index_ahead(_LOOKAHEAD_DISTANCE), :2]
        distance = math.dist(target, (x, y))
        remaining = max(self.length - self._arc_lengths[self._route_index], distance)
        if remaining < _GOAL_TOLERANCE:
            return None
        bearing = math.remainder(math.atan2(target[1] - y, target[0] - x) - yaw, math.tau)
        speed = min(self.route[self._route_index, 2], math.sqrt(2 * _DECELERATION * remaining))
        rotation_weight = min((bearing / _ROTATE_IN_PLACE_BEARING) ** 2, 1.0)
        speed *= 1 - rotation_weight
        pursuit_rate = 2 * speed * math.sin(bearing) / max(distance, _GOAL_TOLERANCE)
        turn_rate = pursuit_rate + rotation_weight * bearing
        return float(speed), float(np.clip(turn_rate, -_MAX_TURN_RATE, _MAX_TURN_RATE))

    def _find_index_ahead(self, distance: float) -> int:
        index = np.searchsorted(self._arc_lengths, self._arc_lengths[self._route_index] + distance)
        return min(int(index), len(self.route) - 1)
