"""Tests of the simulator against closed-form geometry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from room_fixtures import BOX_FOOTPRINT, make_walled_map

from irl_planner.config.robot import RobotSettings
from irl_planner.config.simulation import SimulationSettings
from irl_planner.core.errors import InputError
from irl_planner.kernels.geometry.raycast import cast_rays
from irl_planner.sim.simulator import Pedestrian, Simulator

NOISE_FREE = SimulationSettings(lag=0, velocity_noise=0, pose_noise=0, range_noise=0)


def hold_command(simulator, command, duration):
    for _ in range(round(duration / 0.05)):
        simulator.step(command, 0.05)
    return simulator


@given(st.integers(0, 1000), st.floats(0.01, 16.99), st.floats(0.01, 10.99))
def test_rays_end_on_the_nearest_blocked_cell(seed, u, v):
    rng = np.random.default_rng(seed)
    blocked = rng.random((11, 17)) < 0.08
    angles = rng.uniform(-7, 7, 50)
    lower_corners = np.argwhere(blocked)[:, ::-1] - (u, v)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])[:, None]
    to_lower, to_upper = lower_corners / directions, (lower_corners + 1) / directions
    entry_ranges = np.minimum(to_lower, to_upper).max(axis=2)
    exit_ranges = np.maximum(to_lower, to_upper).min(axis=2)
    nearest = np.where(
        (entry_ranges < exit_ranges) & (exit_ranges > 0), entry_ranges.clip(0), np.inf
    ).min(axis=1)
    expected = np.where(nearest <= 9.0, nearest, np.inf)
    np.testing.assert_allclose(cast_rays(blocked, u, v, angles, 9.0), expected, atol=1e-6)


def test_the_lidar_detects_walls_and_pedestrians_on_a_rotated_map():
    rotated_map = make_walled_map((5, 0, 6, 4), origin=(0.0, 0.0, np.pi / 2))
    person = Pedestrian((-3.5, 1), (-3.5, 1), radius=0.3)
    simulator = Simulator(
        rotated_map, (-2, 1, np.pi / 2), settings=NOISE_FREE, pedestrians=[person]
    )
    ahead, left, behind = simulator.measure_ranges()[[180, 270, 0]]
    assert (ahead, left, behind) == pytest.approx((4.0, 1.2, np.inf))


def test_a_command_takes_effect_after_the_delay():
    simulator = Simulator(make_walled_map(), (1, 2, 0), RobotSettings(model_delay=0.3), NOISE_FREE)
    assert hold_command(simulator, (0.5, 0, 0), 0.3).velocity[0] == 0
    assert hold_command(simulator, (0.5, 0, 0), 0.1).velocity[0] == pytest.approx(0.3)


@pytest.mark.parametrize(("footprint", "front_distance"), [("", 0.2), (BOX_FOOTPRINT, 0.3)])
@pytest.mark.parametrize("obstacle", [(3, 0, 3.05, 4), (3, 2, 3.05, 2.05)], ids=["wall", "post"])
def test_the_robot_stops_at_the_point_of_contact(footprint, front_distance, obstacle):
    simulator = Simulator(
        make_walled_map(obstacle), (1, 2, 0), RobotSettings(footprint=footprint), NOISE_FREE
    )
    hold_command(simulator, (0.5, 0, 0), 6)
    assert [collision.obstacle for collision in simulator.collisions] == ["an obstacle"]
    assert 3 - front_distance - 0.01 < simulator.pose[0] <= 3 - front_distance + 1e-6


def test_a_footprint_corner_that_rotates_into_a_wall_collides():
    simulator = Simulator(
        make_walled_map((0, 0, 7, 1)),
        (3, 1.25, 0),
        RobotSettings(footprint=BOX_FOOTPRINT),
        NOISE_FREE,
    )
    assert not hold_command(simulator, (0.5, 0, 0), 1).collisions
    assert hold_command(simulator, (0, 0, 1), 1).collisions


@pytest.mark.parametrize(("speed", "collision_count"), [(0.0, 0), (0.3, 1)])
def test_only_a_moving_robot_collides_with_a_pedestrian(speed, collision_count):
    simulator = Simulator(make_walled_map(), (1, 2, 0), pedestrians=[Pedestrian((3, 2), (0, 2))])
    assert len(hold_command(simulator, (speed, 0, 0), 1.9).collisions) == collision_count


def test_a_start_off_the_map_is_rejected():
    with pytest.raises(InputError, match=r"\(-1, 2, 0\) is off the map"):
        Simulator(make_walled_map(), (-1, 2, 0))
