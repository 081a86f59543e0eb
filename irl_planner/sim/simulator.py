"""A planar robot simulator with command delay, actuator lag, noise, a lidar and pedestrians.

Contact is computed from the exact footprint and the map's cells. It shares no code with the
clearance fields and discs that the controller uses for collision checking.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from irl_planner.config.robot import RobotSettings
from irl_planner.config.simulation import SimulationSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.motion import ZERO_VELOCITY, Pose, Rays, RobotState, Velocity, wrap_angle
from irl_planner.kernels.geometry.raycast import cast_rays
from irl_planner.robots.footprint import to_robot_frame
from irl_planner.robots.models import make_robot
from irl_planner.sim.contact import ContactDetector

_MAX_SUBSTEP = 0.025  # [s] of one integration step
_POSE_ERROR_TIME_CONSTANT = 1.0  # [s] over which the localisation error decorrelates
_COLLISION_MERGE_TIME = 1.0  # [s] within which another contact belongs to the same collision
_PENETRATION_TOLERANCE = 0.02  # [m] of extra penetration for a robot that starts in contact
_MIN_APPROACH_SPEED = 0.01  # [m/s]; below it, contact is attributed to the pedestrian


@dataclass(frozen=True)
class Pedestrian:
    """A disc that moves back and forth between two map-frame points [m], and never yields."""

    start: tuple[float, float]
    end: tuple[float, float]
    speed: float = 1.0
    """Walking speed [m/s]."""
    radius: float = 0.25
    """Radius [m] of the disc."""
    phase: float = 0.0
    """Time [s] already walked when the simulation starts."""

    def compute_position(self, time: float) -> tuple[float, float]:
        """Return the map-frame x, y [m] at `time` [s]."""
        traversals = (time + self.phase) * self.speed / max(math.dist(self.start, self.end), 1e-9)
        fraction = 1 - abs(traversals % 2 - 1)
        x = self.start[0] + fraction * (self.end[0] - self.start[0])
        y = self.start[1] + fraction * (self.end[1] - self.start[1])
        return x, y


@dataclass(frozen=True)
class Collision:
    """A collision that the robot caused, at `time` [s] and the map-frame position `x`, `y` [m]."""

    time: float
    x: float
    y: float
    obstacle: str
    """Either "an obstacle" or "a pedestrian"."""


class Simulator:
    """Simulates the true state of a robot on a map, and its sensor measurements."""

    def __init__(
        self,
        grid_map: GridMap,
        pose: Sequence[float],
        robot: RobotSettings | None = None,
        settings: SimulationSettings | None = None,
        *,
        pedestrians: Sequence[Pedestrian] = (),
    ) -> None:
        """Start at time 0, at rest at `pose`: x, y [m] and yaw [rad] in the frame of `grid_map`."""
        self.map = grid_map
        self.pedestrians = tuple(pedestrians)
        self.robot = make_robot(robot or RobotSettings())
        self.settings = settings or SimulationSettings()
        self.beam_angles = np.linspace(-np.pi, np.pi, self.settings.beams, endpoint=False)
        self.time = 0.0
        self.collisions: list[Collision] = []
        self.had_pedestrian_contact = False
        """Whether the robot and a pedestrian have been in contact, whichever of them caused it."""
        self._rng = np.random.default_rng(self.settings.seed)
        self._contact_detector = ContactDetector(grid_map, self.robot.footprint)
        self._pose_error = np.zeros(3)
        self.reset_pose(pose)

    def reset_pose(self, pose: Sequence[float]) -> None:
        """Set the robot to rest at the map-frame `pose`, and drop its pending commands."""
        x, y, yaw = map(float, pose)
        if not (math.isfinite(yaw) and self.map.grid.contains_points((x, y))):
            raise InputError(
                f"{self.map.name}: the start ({x:g}, {y:g}, {yaw:g}) is off the map; "
                "choose a finite pose inside it"
            )
        self.pose: Pose = (x, y, wrap_angle(yaw))
        self.velocity: Velocity = ZERO_VELOCITY
        self._pending_commands: deque[tuple[float, Velocity]] = deque()
        self._active_command = ZERO_VELOCITY
        self._lagged_command = ZERO_VELOCITY
        self._allowed_penetration = self._contact_detector.compute_penetration(self.pose)
        self._last_contact_time = -math.inf

    def step(self, command: Sequence[float], dt: float) -> None:
        """Send `command` (vx, vy [m/s], wz [rad/s]) and advance by `dt` [s].

        A command that is not finite is replaced by zero.
        """
        vx, vy, wz = map(float, command)
        velocity = (vx, vy, wz) if math.isfinite(vx + vy + wz) else ZERO_VELOCITY
        self._pending_commands.append((self.time + self.robot.delay, velocity))
        slip = (1 + self.settings.velocity_noise * self._rng.standard_normal(3)).tolist()
        substep_count = math.ceil(dt / _MAX_SUBSTEP - 1e-9)
        for _ in range(substep_count):
            self._integrate_substep(slip, dt / substep_count)
        # The localisation error is an Ornstein-Uhlenbeck process.
        decay = math.exp(-dt / _POSE_ERROR_TIME_CONSTANT)
        noise = self.settings.pose_noise * math.sqrt(1 - decay**2) * self._rng.standard_normal(3)
        self._pose_error = decay * self._pose_error + noise

    def measure_state(self) -> RobotState:
        """Return the state that localisation and odometry report."""
        x, y, yaw = (self._pose_error + self.pose).tolist()
        return RobotState(self.time, (x, y, yaw), self.velocity)

    def get_people(self) -> Floats:
        """Return the (P, 3) map-frame x, y and radius [m] of the pedestrians."""
        discs = [
            (*person.compute_position(self.time), person.radius) for person in self.pedestrians
        ]
        return np.array(discs).reshape(-1, 3)

    def measure_ranges(self) -> Floats:
        """Return the (beams,) float32 ranges [m] from the robot's origin along `beam_angles`.

        A beam without a return has the range inf.
        """
        grid, max_range = self.map.grid, self.settings.lidar_range
        bearings = self.beam_angles + self.pose[2]
        u, v = grid.to_cells(self.pose[:2])
        ranges = grid.resolution * cast_rays(
            self.map.blocked, u, v, bearings - grid.origin[2], max_range / grid.resolution
        )
        for x, y, radius in self.get_people():
            dx, dy = x - self.pose[0], y - self.pose[1]
            projections = dx * np.cos(bearings) + dy * np.sin(bearings)
            half_chord_squared = radius**2 - (dx * dx + dy * dy - projections**2)
            hits = (half_chord_squared > 0) & ((projections > 0) | (math.hypot(dx, dy) < radius))
            hit_ranges = projections[hits] - np.sqrt(half_chord_squared[hits])
            ranges[hits] = np.minimum(ranges[hits], hit_ranges)
        ranges += self.settings.range_noise * self._rng.standard_normal(len(ranges))
        return np.where(ranges < max_range, np.maximum(ranges, 1e-3), np.inf).astype(np.float32)

    def measure_rays(self, state: RobotState | None = None) -> Rays:
        """Return a scan in the map frame, projected from `state` or else the measured state."""
        pose = (state or self.measure_state()).pose
        ranges = self.measure_ranges()
        return Rays.from_ranges(
            self.time, pose, self.beam_angles, ranges, self.settings.lidar_range
        )

    def _integrate_substep(self, slip: Sequence[float], dt: float) -> None:
        while self._pending_commands and self._pending_commands[0][0] <= self.time + dt / 2:
            _, self._active_command = self._pending_commands.popleft()
        decay = math.exp(-dt / self.settings.lag) if self.settings.lag else 0.0
        vx, vy, wz = (
            commanded + decay * (lagged - commanded)
            for lagged, commanded in zip(self._lagged_command, self._active_command, strict=True)
        )
        self._lagged_command = (vx, vy, wz)
        target = (vx * slip[0], vy * slip[1], wz * slip[2])
        pose, velocity = self.robot.advance_state(self.pose, self.velocity, target, dt)
        self.time += dt
        obstacle = self._detect_collision(pose, dt)
        if obstacle:
            if self.time - self._last_contact_time > _COLLISION_MERGE_TIME:
                self.collisions.append(Collision(self.time, pose[0], pose[1], obstacle))
            self._last_contact_time = self.time
            self.velocity = ZERO_VELOCITY
        else:
            self.pose = (pose[0], pose[1], wrap_angle(pose[2]))
            self.velocity = velocity

    def _detect_collision(self, next_pose: Pose, dt: float) -> str:
        """Return what the move to `next_pose` hits, or "". Initial contact is not a collision."""
        penetration = self._contact_detector.compute_penetration(next_pose)
        tolerance = _PENETRATION_TOLERANCE if self._allowed_penetration else 0.0
        if penetration > self._allowed_penetration + tolerance:
            return "an obstacle"
        self._allowed_penetration = min(self._allowed_penetration, penetration)
        for person in self.pedestrians:
            centre = person.compute_position(self.time)
            if (
                math.dist(centre, next_pose[:2])
                < self.robot.footprint.circumscribed_radius + person.radius
            ):
                distance = self._compute_footprint_distance(centre, self.pose)
                next_distance = self._compute_footprint_distance(centre, next_pose)
                if next_distance < person.radius:
                    self.had_pedestrian_contact = True
                    if next_distance < distance - _MIN_APPROACH_SPEED * dt:
                        return "a pedestrian"
        return ""

    def _compute_footprint_distance(self, point: tuple[float, float], pose: Pose) -> float:
        local_points = to_robot_frame(np.array([point]), pose)
        return float(self.robot.footprint.compute_signed_distance(local_points)[0])
