"""Closed-loop drives in the simulator, with noise and actuation delay."""

import numpy as np
import pytest
from room_fixtures import (
    BOX_FOOTPRINT,
    assert_arrived,
    drive_trip,
    make_door_walls,
    make_walled_map,
)

from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEP_LENGTHS, STEPS
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.core.tick import StopReason
from irl_planner.sim.simulator import Pedestrian

MOTION_MODELS = ["diff_drive", "omni", "ackermann"]
U_SHAPED_WALLS = (3.0, 1.2, 4.5, 1.3), (3.0, 2.1, 4.5, 2.2), (4.4, 1.2, 4.5, 2.2)


class KeepRightCost:
    """A synthetic cost: travel along x costs more on the left, and is slow around x = 3.5 m."""

    robot_radius = 0.2

    def knows_site(self, grid_map):
        return False

    def compute_cost_field(self, grid_map, site=False):
        grid = grid_map.grid.to_resolution(0.1)
        x, y = grid.compute_centres().transpose(2, 0, 1)
        left_offset = np.tanh(3 * (y - 2))[..., None] * STEPS[:, 0] / STEP_LENGTHS
        speed = np.where(np.abs(x - 3.5) < 0.7, 0.2, 2.0).astype(np.float32)
        return CostField(grid, (70 + 45 * left_offset).astype(np.float32), speed)


class HighContrastCost(KeepRightCost):
    """A synthetic cost with bands that cost 1000 times as much as the rest."""

    def compute_cost_field(self, grid_map, site=False):
        field = super().compute_cost_field(grid_map)
        is_high_cost = np.sin(3 * field.grid.compute_centres()[..., :1]) > 0.3
        return CostField(
            field.grid, np.where(is_high_cost, 25_000, 25) * np.ones_like(field.values)
        )


@pytest.mark.parametrize("footprint", ["", BOX_FOOTPRINT], ids=["circle", "polygon"])
@pytest.mark.parametrize("motion_model", MOTION_MODELS)
def test_passes_a_door_15_cm_wider_than_the_footprint(motion_model, footprint):
    goal = (6.0, 1.2, -1.0)
    result = drive_trip(
        make_walled_map(*make_door_walls(0.55)),
        (1, 1, 0),
        goal,
        motion_model=motion_model,
        footprint=footprint,
    )
    assert_arrived(result, goal)


@pytest.mark.parametrize("motion_model", MOTION_MODELS)
def test_turns_around_for_a_goal_behind_the_robot(motion_model):
    result = drive_trip(make_walled_map(), (5.5, 2, 0), (1.5, 2, np.pi), motion_model=motion_model)
    assert_arrived(result, (1.5, 2, np.pi))
    assert np.median(result.track[:, 4]) > 0.3, "the robot drove mostly in reverse"


@pytest.mark.parametrize("motion_model", MOTION_MODELS)
@pytest.mark.parametrize("is_mapped", [True, False])
def test_escapes_a_u_shaped_dead_end(motion_model, is_mapped):
    world = make_walled_map(*U_SHAPED_WALLS)
    goal = (6.0, 1.7, 0.0)
    result = drive_trip(
        world if is_mapped else make_walled_map(),
        (4, 1.7, 0),
        goal,
        world,
        motion_model=motion_model,
    )
    assert_arrived(result, goal)


@pytest.mark.parametrize("yaw", [0.0, 1.6, 3.1])
@pytest.mark.parametrize("x", [1.1, 1.19, 1.21])
def test_leaves_a_start_in_the_safety_margin(x, yaw):
    result = drive_trip(make_walled_map((0, 0, 1, 4)), (x, 2, yaw), (3, 2.5, 0))
    assert_arrived(result, (3, 2.5, 0))
    assert result.track[:, 1].min() > x - 0.01


def test_a_goal_in_the_safety_margin_is_moved_and_reported():
    result = drive_trip(make_walled_map((4, 0, 7, 4)), (2, 2, 0), (3.95, 2, 0))
    assert_arrived(result, (3.76, 2, 0))
    assert "moved" in result.message


@pytest.mark.parametrize("vx_max", [0.1, 0.5, 1.5])
def test_reaches_vx_max_smoothly_within_the_acceleration_limits(vx_max):
    goal = (2 + 7 * vx_max, 2, 0)
    result = drive_trip(
        make_walled_map(size=(14, 4)), (1, 2, 0), goal, vx_max=vx_max, ax_max=1.0, ax_min=-1.0
    )
    assert_arrived(result, goal)
    time, _, _, _, vx, wz = result.track.T
    cruise = slice(len(vx) // 3, len(vx) // 2)
    assert vx[cruise].mean() > 0.95 * vx_max and vx.max() <= vx_max + 1e-6
    assert np.abs(np.diff(vx) / np.diff(time)).max() <= 1.0 + 1e-4
    assert np.abs(wz[cruise]).max() < 0.3


@pytest.mark.parametrize("vx_max", [0.5, 1.0])
def test_does_not_overshoot_the_goal_with_low_deceleration(vx_max):
    result = drive_trip(
        make_walled_map(size=(12, 4)), (1, 2, 0), (9, 2, 0), vx_max=vx_max, ax_min=-0.2
    )
    assert_arrived(result, (9, 2, 0))
    assert result.track[:, 1].max() < 9.25
    assert result.track[:, 4].max() > 0.95 * vx_max


@pytest.mark.parametrize(
    ("start", "goal", "side"), [((0.6, 2), (6.4, 2), -1), ((6.4, 2), (0.6, 2), 1)]
)
def test_follows_the_low_cost_side_at_the_learned_speed(start, goal, side):
    result = drive_trip(make_walled_map(), (*start, 0), goal, model=KeepRightCost())
    assert_arrived(result, goal)
    _, x, y, _, vx, _ = result.track.T
    assert compute_modified_hausdorff(result.track[:, 1:3], result.plan.path) < 0.08
    assert (side * (y[np.abs(x - 3.5) < 2] - 2) > 0.3).all()
    slow_zone_speeds = vx[np.abs(x - 3.5) < 0.6]
    assert slow_zone_speeds.min() > 0.17 and slow_zone_speeds.max() < 0.23
    assert vx.max() > 0.45


@pytest.mark.parametrize("goal", [(5.8, 2.5, 1.0), (4.7, 1.5, -1.0)], ids=["low_cost", "high_cost"])
def test_does_not_stall_on_a_high_contrast_cost(goal):
    result = drive_trip(make_walled_map(), (0.6, 2, 0), goal, model=HighContrastCost())
    assert_arrived(result, goal)
    assert result.track[-1, 0] < 20


@pytest.mark.parametrize("resolution", [0.02, 0.03, 0.07, 0.25])
def test_arrives_at_any_resolution_on_a_rotated_map_with_a_distant_origin(resolution):
    grid_map = make_walled_map(
        (3, 0, 3.5, 2.5), resolution=resolution, origin=(512_000.0, -5_403_000.0, 2.0)
    )
    start, goal = grid_map.grid.to_world(np.array([(1, 1), (6, 1)]) / resolution)
    assert_arrived(drive_trip(grid_map, (*start, 0), (*goal, 1.0)), (*goal, 1.0))


@pytest.mark.parametrize("motion_model", MOTION_MODELS)
def test_avoids_an_unmapped_box_and_a_crossing_pedestrian(motion_model):
    pedestrian = Pedestrian((5, 0.3), (5, 7.7), speed=1.0, phase=-5.0)
    grid_map = make_walled_map(size=(8, 8))
    world = make_walled_map((2.5, 3.7, 3.1, 4.3), size=(8, 8))
    result = drive_trip(
        grid_map, (1, 4, 0), (7, 4, 0), world, [pedestrian], motion_model=motion_model
    )
    assert_arrived(result, (7, 4, 0))


def test_replans_through_the_second_door_when_the_first_is_closed():
    walls = (3.4, 0, 3.6, 0.6), (3.4, 1.5, 3.6, 2.9), (3.4, 3.8, 3.6, 4)
    result = drive_trip(
        make_walled_map(*walls), (1, 1, 0), (6, 1, 0), make_walled_map(*walls, (3.4, 0.6, 3.6, 1.5))
    )
    assert_arrived(result, (6, 1, 0))
    assert result.track[:, 2].max() > 3


def test_fails_with_no_path_when_the_only_door_is_closed():
    result = drive_trip(
        make_walled_map(*make_door_walls(0.9)),
        (1, 2, 0),
        (6, 2, 0),
        make_walled_map((3.4, 0, 3.6, 4)),
    )
    assert not result.arrived and not result.collisions
    assert result.reason is StopReason.NO_PATH


@pytest.mark.parametrize("motion_model", ["diff_drive", "ackermann"])
def test_never_reverses_when_vx_min_is_zero(motion_model):
    result = drive_trip(
        make_walled_map(), (5, 2, 0), (1.5, 2), motion_model=motion_model, vx_min=0.0
    )
    assert_arrived(result, (1.5, 2))
    assert result.track[:, 4].min() >= 0


def test_a_drive_is_deterministic():
    first, second = (drive_trip(make_walled_map(), (1, 1, 0), (2, 2, 1)).track for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("turning_y", [1.8, 1.95, 2.1])
def test_waits_for_a_pedestrian_who_touches_the_robot_and_turns_around(turning_y):
    pedestrian = Pedestrian((1.6, 3.8), (1.6, turning_y), speed=0.9, phase=0.7)
    result = drive_trip(
        make_walled_map(),
        (1.4, 2, 0),
        (4, 2),
        make_walled_map((1.9, 1.2, 2.3, 1.5)),
        [pedestrian],
        ax_max=0.1,
    )
    assert_arrived(result, (4, 2))
