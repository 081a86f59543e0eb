"""Motion models against closed-form arcs and their limits, and footprints against matplotlib."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from irl_planner.config.robot import RobotSettings
from irl_planner.core.errors import InputError
from irl_planner.core.motion import ZERO_VELOCITY
from irl_planner.robots.models import make_robot

SPEEDS = st.floats(-5, 5)
POLYGONS = [
    [[0.3, 0.2], [-0.3, 0.2], [-0.3, -0.2], [0.3, -0.2]],
    [[1.2, 0.0], [-0.1, -0.3], [-0.1, 0.3]],
    [
        [0.6, 0.3],
        [-0.4, 0.3],
        [-0.4, -0.3],
        [0.6, -0.3],
        [0.6, -0.2],
        [0, -0.2],
        [0, 0.2],
        [0.6, 0.2],
    ],
]


@pytest.mark.parametrize(
    ("motion_model", "velocity"),
    [("diff_drive", (0.5, 0, 1.5)), ("omni", (0.3, -0.4, 0.7)), ("ackermann", (-0.3, 0, 0.5))],
)
def test_a_constant_command_follows_the_closed_form_arc(motion_model, velocity):
    robot = make_robot(RobotSettings(motion_model=motion_model))
    pose = (1.0, 2.0, 0.3)
    for _ in range(60):
        pose, _ = robot.advance_state(pose, velocity, velocity, 0.05)
    vx, vy, wz = velocity
    expected = 1 + 2j + complex(vx, vy) * np.exp(0.3j) * (np.exp(3j * wz) - 1) / (1j * wz)
    assert pose == pytest.approx((expected.real, expected.imag, 0.3 + 3 * wz), abs=1e-5)


@pytest.mark.parametrize("motion_model", ["diff_drive", "omni", "ackermann"])
@given(st.lists(st.tuples(SPEEDS, SPEEDS, SPEEDS, st.integers(1, 30)), max_size=8))
def test_no_command_exceeds_a_limit(motion_model, commands):
    settings = RobotSettings(motion_model=motion_model, ax_max=0.7, ax_min=-2, ay_max=1, az_max=1.5)
    robot = make_robot(settings)
    dt = 0.05
    tolerance = 1e-5
    max_changes = np.array([2, 1, 1.5]) * dt + tolerance
    velocity = ZERO_VELOCITY
    for *command, step_count in commands:
        for _ in range(step_count):
            previous = velocity
            _, velocity = robot.advance_state((0, 0, 0), velocity, command, dt)
            vx, vy, wz = velocity
            assert -0.35 - tolerance <= vx <= 0.5 + tolerance
            assert abs(vy) <= (0.5 + tolerance if motion_model == "omni" else 0)
            assert abs(wz) <= 1.9 + tolerance
            assert abs(vx) - abs(previous[0]) <= 0.7 * dt + tolerance
            assert (np.abs(np.subtract(velocity, previous)) <= max_changes).all()
            if motion_model == "ackermann":
                assert abs(wz) * 0.5 <= abs(vx) + tolerance


@pytest.mark.parametrize("corners", POLYGONS)
def test_discs_cover_the_polygon_with_bounded_overhang(corners):
    footprint = make_robot(RobotSettings(footprint=corners)).footprint
    points = np.vstack(
        [np.random.default_rng(0).uniform(-1.3, 1.3, (40_000, 2)), footprint.sample_outline(0.001)]
    )
    distances = footprint.compute_signed_distance(points)
    is_inside = Path(corners).contains_points(points[:40_000])
    np.testing.assert_array_equal(distances[:40_000] < 0, is_inside)
    discs = footprint.discs
    is_covered = (np.linalg.norm(points[:, None] - discs[:, :2], axis=2) <= discs[:, 2]).any(axis=1)
    assert is_covered[distances <= 1e-9].all()
    assert distances[is_covered].max() <= 0.051 * footprint.circumscribed_radius


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("vx_max", 0.0),
        ("vx_min", 0.2),
        ("ax_min", 1.0),
        ("wz_max", math.nan),
        ("robot_radius", -0.1),
        ("footprint", "[[0, 0], [1, 1], [2, 2]]"),
        ("footprint", "[[0, 0], [1, 1]]"),
        ("footprint", "[[0, 0], [1, 1], [1, 0], [0, 2]]"),
        ("footprint", "[[300, 200], [-300, 200], [0, -200]]"),
        ("footprint", "[[0, 0], [1, NaN], [0, 1]]"),
        ("footprint", "square"),
    ],
)
def test_an_invalid_setting_is_rejected_with_its_name_and_value(name, value):
    with pytest.raises(InputError) as error:
        RobotSettings(**{name: value})
    assert name in str(error.value) and str(value) in str(error.value)
