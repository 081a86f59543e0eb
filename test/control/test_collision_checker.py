"""The collision check against closed-form stopping distances and constructed obstacles."""

import numpy as np
import pytest
from room_fixtures import BOX_FOOTPRINT, make_walled_map

from irl_planner.config.robot import RobotSettings
from irl_planner.control.collision_checker import CollisionChecker
from irl_planner.control.local_map import LocalMap
from irl_planner.core.motion import ZERO_VELOCITY
from irl_planner.perception.obstacle_memory import SensedObstacles
from irl_planner.robots.models import make_robot


def compute_margin(grid_map, pose, command, hits=(), dynamic_obstacles=(), **robot_settings):
    """Return the margin of holding `command` for 0.1 s, for a robot already at that velocity."""
    local_map = LocalMap.from_map(grid_map, pose[:2], 3.0)
    obstacles = SensedObstacles(
        0.0,
        static=np.array(hits, float).reshape(-1, 2),
        dynamic=np.array(dynamic_obstacles, float).reshape(-1, 5),
    )
    checker = CollisionChecker(make_robot(RobotSettings(**robot_settings)))
    return min(checker.compute_margins((pose, command), command, 0.1, local_map, obstacles, 0.1))


@pytest.mark.parametrize("is_mapped", [True, False])
@pytest.mark.parametrize("deceleration", [0.2, 3.0])
def test_margin_changes_sign_at_the_closed_form_stopping_distance(deceleration, is_mapped):
    radius, padding, speed = 0.2, 0.02, 0.5
    required_distance = radius + padding + speed * 0.1 + speed**2 / (2 * deceleration)
    grid_map = make_walled_map((4, 0, 5, 4)) if is_mapped else make_walled_map()
    hits = [] if is_mapped else [(4.0, 2.0)]
    for extra_distance in (0.02, -0.02):
        pose = (4 - required_distance - extra_distance, 2, 0)
        margin = compute_margin(grid_map, pose, (speed, 0, 0), hits, ax_min=-deceleration)
        assert (margin >= 0) == (extra_distance > 0)


def test_detects_a_point_obstacle_between_two_time_steps():
    grid_map = make_walled_map()
    fast_robot = {"robot_radius": 0.02, "vx_max": 5.0, "ax_min": -20.0}
    assert compute_margin(grid_map, (2, 2, 0), (5.0, 0, 0), [(2.125, 2.0)], **fast_robot) < 0
    assert compute_margin(grid_map, (2, 2, 0), (5.0, 0, 0), [(2.125, 2.05)], **fast_robot) >= 0


def test_detects_a_footprint_corner_that_rotates_into_a_wall():
    grid_map = make_walled_map((0, 0, 7, 1))
    pose = (3, 1.27, 0)
    assert compute_margin(grid_map, pose, (0.5, 0, 0), footprint=BOX_FOOTPRINT) >= 0
    assert compute_margin(grid_map, pose, (0, 0, 1.0), footprint=BOX_FOOTPRINT) < 0


def test_allows_receding_from_a_dynamic_obstacle_but_not_approaching_it():
    grid_map = make_walled_map()
    crossing = [(2.6, 2.5, 0.0, -1.0, 0.2)]
    assert compute_margin(grid_map, (2, 2, 0), (0.5, 0, 0), dynamic_obstacles=crossing) < 0
    assert compute_margin(grid_map, (2, 2, 0), (-0.3, 0, 0), dynamic_obstacles=crossing) >= 0
    assert compute_margin(grid_map, (2, 2, 0), ZERO_VELOCITY, dynamic_obstacles=crossing) >= 0
