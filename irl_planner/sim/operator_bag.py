"""Records a bag, like that of a real robot, while the simulated operator drives the simulator."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from irl_planner.config.robot import RobotSettings
from irl_planner.config.simulation import SimulationSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import IrlPlannerError
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.core.transforms import Transform
from irl_planner.io.bags.writer import BagWriter
from irl_planner.perception.messages import Scan
from irl_planner.sim.operator import Operator
from irl_planner.sim.simulator import Simulator

_COMMAND_PERIOD = 0.1  # [s]
_PAUSE_DURATION = 3.0  # [s] after each trip
_STEPS_PER_SCAN = 5
_STEPS_PER_CLOUD = 10
_POINTS_PER_CLOUD = 20_000
_MIN_AVERAGE_SPEED = 0.05  # [m/s], below which a trip times out
_TURNING_ALLOWANCE = math.tau  # [s] added to a trip's timeout: one full turn at 1 rad/s
_ODOMETRY_ORIGIN = poses.from_planar((1.0, -2.0, 0.5))  # in the map frame


def record_bag(
    directory: Path,
    operator: Operator,
    stops: Floats,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> float:
    """Record `operator` driving through the (N, 2) map-frame `stops`, and return the duration [s].

    The robot starts at the first stop, and the bag is written to `directory`. If the world has a
    point cloud, the bag has 3D clouds and no map; their points are sampled from everything in
    range, without occlusion. Otherwise the bag has a map, its layers and laser scans.
    """
    world = operator.world
    rng = np.random.default_rng(seed)
    robot = RobotSettings(robot_radius=operator.robot_radius)
    simulator = Simulator(world.map, (*stops[0], 0.0), robot, SimulationSettings(seed=seed))
    max_range = simulator.settings.lidar_range
    has_map = world.cloud is None
    # Without a map there is no localisation, and the odometry frame is the only fixed frame.
    odom_origin = _ODOMETRY_ORIGIN if has_map else poses.IDENTITY
    with BagWriter(directory) as bag:
        bag.write_transforms([Transform("base_link", "lidar", 0.0, poses.IDENTITY)], static=True)
        if has_map:
            bag.write_map(0.0, world.map)
        commands = _iter_commands(operator, simulator, stops, progress)
        for step, (speed, turn_rate) in enumerate(commands):
            simulator.step((speed, 0.0, turn_rate), _COMMAND_PERIOD)
            stamp = simulator.time
            estimated_pose = poses.from_planar(simulator.measure_state().pose)
            odom_pose = poses.compose_poses(poses.invert_pose(odom_origin), estimated_pose)
            odometry = Transform("odom", "base_link", stamp, odom_pose)
            localisation = [Transform("map", "odom", stamp, odom_origin)] if has_map else []
            bag.write_transforms([*localisation, odometry])
            bag.write_odometry(odometry, simulator.velocity[0], simulator.velocity[2])
            if has_map and step % _STEPS_PER_SCAN == 0:
                ranges = simulator.measure_ranges()
                bag.write_scan(Scan(stamp, "lidar", simulator.beam_angles, ranges, 0.0, max_range))
            if world.cloud is not None and step % _STEPS_PER_CLOUD == 0:
                bag.write_cloud(stamp, "lidar", _sample_cloud(world.cloud, simulator, rng))
    return simulator.time


def _sample_cloud(cloud: Floats, simulator: Simulator, rng: np.random.Generator) -> Floats:
    """Return random points of the map-frame `cloud` within lidar range, in the robot's frame."""
    map_points = cloud[rng.integers(len(cloud), size=_POINTS_PER_CLOUD)]
    map_to_robot = poses.invert_pose(poses.from_planar(simulator.pose))
    points = poses.transform_points(map_to_robot, map_points)
    return points[np.hypot(points[:, 0], points[:, 1]) < simulator.settings.lidar_range]


def _iter_commands(
    operator: Operator, simulator: Simulator, stops: Floats, progress: ProgressCallback
) -> Iterator[tuple[float, float]]:
    """Yield speed [m/s] and turn rate [rad/s]. The caller steps `simulator` after each command."""
    for trip_index, goal in enumerate(stops[1:]):
        progress("recording demonstrations", trip_index, len(stops) - 1)
        steering = operator.make_steering(simulator.pose, goal)
        deadline = simulator.time + steering.length / _MIN_AVERAGE_SPEED + _TURNING_ALLOWANCE
        while command := steering.compute_command(simulator.pose):
            if simulator.collisions or simulator.time > deadline:
                failure = "collided" if simulator.collisions else "timed out"
                raise IrlPlannerError(
                    f"{operator.world.map.name}: the simulated operator {failure} at "
                    f"({simulator.pose[0]:.1f}, {simulator.pose[1]:.1f}); try another seed"
                )
            yield command
        for _ in range(round(_PAUSE_DURATION / _COMMAND_PERIOD)):
            yield 0.0, 0.0
