"""Classification of simulated lidar hits into static and dynamic obstacles."""

import math

import numpy as np
import pytest
from room_fixtures import make_walled_map

from irl_planner.config.robot import RobotSettings
from irl_planner.core.motion import Rays, RobotState
from irl_planner.kernels.geometry.clearance import compute_squared_clearance
from irl_planner.perception.obstacle_memory import ObstacleMemory
from irl_planner.perception.odometry import OdometryHistory
from irl_planner.robots.footprint import make_footprint
from irl_planner.sim.simulator import Pedestrian, Simulator


def test_a_pedestrian_is_dynamic_and_a_box_is_static():
    empty_map = make_walled_map()
    squared_clearance = compute_squared_clearance(empty_map.blocked, 0.0)
    memory = ObstacleMemory(make_footprint(RobotSettings()), 6.0, 1.0)
    world = make_walled_map((2.0, 0.6, 2.6, 1.2))
    pedestrians = [Pedestrian((4.5, 0.5), (4.5, 3.5), speed=0.9)]
    simulator = Simulator(world, (1.5, 2, 0), pedestrians=pedestrians)
    for _ in range(25):
        simulator.step((0.5, 0, 0), 0.1)
        memory.add_state(simulator.measure_state())
        memory.add_scan(simulator.measure_rays(), empty_map.grid, squared_clearance)
    assert len(memory.sensed.dynamic) == 1
    x, y, vx, vy, _ = memory.sensed.dynamic[0]
    assert (x, y) == pytest.approx(simulator.get_people()[0, :2], abs=0.25)
    assert (vx, vy) == pytest.approx((0, 0.9), abs=0.2)
    assert np.abs(memory.sensed.unmapped - (2.3, 0.9)).max() < 0.4


@pytest.mark.parametrize("has_odom_pose", [True, False])
def test_a_wall_scanned_while_driving_an_arc_is_deskewed_to_a_line(has_odom_pose):
    def get_pose(time):  # 1 m/s and 1 rad/s
        return math.sin(time), 1 - math.cos(time), time

    odometry = OdometryHistory()
    for time in np.arange(5) * 0.05:
        pose = get_pose(time)
        odometry.add_state(RobotState(time, pose, (1, 0, 1), pose if has_odom_pose else None))
    angles, times = np.linspace(-0.8, 0.8, 101), np.linspace(0.1, 0.2, 101)
    ranges = (3 - np.sin(times)) / np.cos(times + angles)  # to the wall x = 3
    rays = Rays.from_ranges(0.1, get_pose(0.1), angles, ranges, 10.0, time_increment=1e-3)
    assert np.ptp(rays.ends[:, 0]) > 0.3
    assert odometry.deskew_rays(rays).ends[:, 0] == pytest.approx(3, abs=2e-3)
