"""The scenario of a live simulation: its world, its start pose and the operator's trips."""

import math

import numpy as np

from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.errors import InputError
from irl_planner.core.motion import ZERO_VELOCITY, Pose, Velocity
from irl_planner.io.maps import load_map
from irl_planner.sim.operator import Operator
from irl_planner.sim.steering import PurePursuit
from irl_planner.sim.worlds import Box, World, make_world
from irl_planner.sim.worlds.world import ENDPOINT_MARGIN

_PAUSE_DURATION = 3.0  # [s] before each trip, so that the recorder closes the previous recording
_CANDIDATE_TRIP_COUNT = 4  # random trips whose farthest endpoint becomes the next goal


def make_scenario_world(settings: NodeSettings) -> World:
    """Return the world that the `simulator` section of `settings` describes."""
    scenario = settings.simulator
    if not scenario.map:
        return make_world(scenario.world, settings.simulation.seed)
    grid_map = load_map(scenario.map, settings.sources.terrain)
    corridors = []
    for text in scenario.corridors:
        x, y, length, width, angle = parse_numbers("corridors", text, "X,Y,LENGTH,WIDTH,ANGLE")
        corridors.append(Box((x, y), length, width, angle))
    return World(grid_map, tuple(corridors))


def choose_start_pose(world: World, settings: NodeSettings) -> Pose:
    """Return the map-frame start pose: `simulator.start`, or a random free one in `world`."""
    if settings.simulator.start:
        x, y, yaw = parse_numbers("start", settings.simulator.start, "X,Y,YAW")
        return x, y, yaw
    clearance = settings.robot.robot_radius + ENDPOINT_MARGIN
    trips = world.sample_trips(1, settings.simulation.seed, clearance=clearance, min_distance=0)
    start, _ = trips[0]
    return float(start[0]), float(start[1]), 0.0


class TripScheduler:
    """Runs the simulated operator's trips, each from the current pose to a distant random goal."""

    def __init__(self, world: World, settings: NodeSettings) -> None:
        self.remaining_count = settings.simulator.demonstrations
        """Number of remaining trips, including the current one."""
        self.completed_count = 0
        """Number of completed trips."""
        self._world = world
        self._seed = settings.simulation.seed
        self._operator = Operator(
            world,
            settings.simulator.side,
            self._seed,
            robot_radius=settings.robot.robot_radius,
            speed=settings.robot.vx_max,
        )
        self._steering: PurePursuit | None = None
        self._pause_start_time: float | None = None

    def restart_trip(self) -> None:
        """Restart the current trip, after a pause, from the next pose that is reported."""
        self._steering = None
        self._pause_start_time = None

    def compute_command(self, now: float, pose: Pose) -> Velocity | None:
        """Return the command at time `now` [s] and the map-frame `pose`, or None between trips."""
        if self._pause_start_time is None:
            self._pause_start_time = now
        if not self.remaining_count or now - self._pause_start_time < _PAUSE_DURATION:
            return None
        if self._steering is None:
            clearance = self._operator.robot_radius + ENDPOINT_MARGIN
            seed = self._seed + self.completed_count
            trips = self._world.sample_trips(_CANDIDATE_TRIP_COUNT, seed, clearance=clearance)
            goal = max(np.concatenate(trips), key=lambda endpoint: math.dist(endpoint, pose[:2]))
            self._steering = self._operator.make_steering(pose, goal)
        command = self._steering.compute_command(pose)
        if command is not None:
            speed, turn_rate = command
            return speed, 0.0, turn_rate
        self.remaining_count -= 1
        self.completed_count += 1
        self.restart_trip()
        return ZERO_VELOCITY


def parse_numbers(name: str, text: str, expected_format: str) -> list[float]:
    """Parse `text`, the value of `simulator.<name>`, which has an `expected_format` like "X,Y"."""
    try:
        values = [float(field) for field in text.split(",")]
    except ValueError:
        values = []
    if len(values) != len(expected_format.split(",")) or not np.isfinite(values).all():
        raise InputError(
            f"setting 'simulator.{name}' is '{text}'; expected the finite numbers {expected_format}"
        )
    return values
