"""Feeds poses and scans into the obstacle memory, and checks that they are current."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.core.motion import Rays, RobotState
from irl_planner.core.tick import StopReason
from irl_planner.perception.obstacle_memory import ObstacleMemory, SensedObstacles
from irl_planner.planning.planner import Planner

_MAX_SCAN_LATENCY = 0.3  # [s] from a scan's last ray until its arrival
_MAX_CLOCK_SKEW = 1.0  # [s] by which a stamp may be ahead of the clock
_MAX_PENDING_SCANS = 4  # of each sensor, between two states


class SensorMonitor:
    """Holds each scan until the next state relates it to the odometry, and detects stale inputs."""

    def __init__(self, memory: ObstacleMemory, settings: ControlSettings) -> None:
        self._memory = memory
        self._settings = settings
        self.clear_history()

    def clear_history(self) -> None:
        """Discard all scans and poses."""
        self._memory.reset()
        self._pending_scans: dict[str, deque[Rays]] = {}
        self._scan_times: dict[str, tuple[float, float]] = {}  # [s] by source: stamp and arrival

    def add_scan(self, rays: Rays) -> None:
        """Queue the finite rays of the scan `rays`. A scan without any is ignored."""
        is_finite = np.isfinite(rays.ends.sum(axis=1))
        if math.isfinite(rays.stamp + rays.origin.sum()) and is_finite.any():
            scans = self._pending_scans.setdefault(rays.source, deque(maxlen=_MAX_PENDING_SCANS))
            scans.append(rays if is_finite.all() else rays.select_rays(is_finite))

    def record_state(self, now: float, state: RobotState | None, planner: Planner) -> None:
        """Add `state`, if it is finite, and the queued scans to the memory at time `now` [s].

        A scan that shows only the robot itself does not restart the scan timeout.
        """
        if state is None or not _is_finite(now, state):
            return
        self._memory.add_state(state)
        scans = [rays for queue in self._pending_scans.values() for rays in queue]
        self._pending_scans.clear()
        for rays in sorted(scans, key=lambda rays: rays.stamp):
            stamp = rays.stamp + (0.0 if rays.time_offsets is None else rays.time_offsets.max())
            is_usable = stamp > now + _MAX_CLOCK_SKEW or self._memory.add_scan(
                rays, planner.map.grid, planner.squared_clearance
            )
            if is_usable:
                # A slow lidar's scans are already old on arrival, so the timeout starts at arrival.
                arrival = max(stamp, min(now, stamp + _MAX_SCAN_LATENCY))
                self._scan_times[rays.source] = stamp, arrival

    def check_inputs(self, now: float, state: RobotState | None) -> tuple[StopReason, str] | None:
        """Return a stop reason and a message if `state` or a scan is unusable at `now` [s]."""
        settings = self._settings
        if state is None:
            return StopReason.STALE_POSE, "no pose is available"
        if not _is_finite(now, state):
            return StopReason.NOT_FINITE, f"the time ({now}) or {state} is not finite"
        pose_age = now - state.stamp
        if not -_MAX_CLOCK_SKEW <= pose_age <= settings.pose_timeout:
            return StopReason.STALE_POSE, _describe_age("pose", pose_age, settings.pose_timeout)
        if not settings.require_scan:
            return None
        if not self._scan_times:
            return StopReason.STALE_SCAN, "no scan has been received, and require_scan is true"
        for source, (stamp, arrival) in self._scan_times.items():
            if not -_MAX_CLOCK_SKEW <= now - arrival <= settings.scan_timeout:
                message = _describe_age("scan", now - stamp, settings.scan_timeout)
                return StopReason.STALE_SCAN, f"{source}: {message}" if source else message
        return None

    def get_obstacles(self, now: float) -> SensedObstacles:
        """Return the sensed obstacles at `now` [s]. Without current scans, which `require_scan`
        false permits, the robot drives by the map and ignores what is unobserved.
        """
        sensed, timeout = self._memory.sensed, self._settings.scan_timeout
        if any(now - arrival <= timeout for _, arrival in self._scan_times.values()):
            return sensed
        return replace(sensed, frontier=sensed.frontier[:0])


def _is_finite(now: float, state: RobotState) -> bool:
    values = (*state.pose, *(state.velocity or ()), *(state.odom_pose or ()))
    return math.isfinite(now + state.stamp + sum(values))


def _describe_age(input_name: str, age: float, timeout: float) -> str:
    if age < 0:
        return f"the {input_name} is stamped {-age:.2f} s in the future; synchronise the clocks"
    return f"the {input_name} is {age:.2f} s old, and {input_name}_timeout is {timeout:g} s"
