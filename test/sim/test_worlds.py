"""Tests of the generated worlds and the simulated operator."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irl_planner.core.errors import InputError
from irl_planner.core.paths import compute_path_length
from irl_planner.kernels.geometry.clearance import compute_clearances, compute_squared_clearance
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

ANGLES = st.floats(-math.pi, math.pi)


def compute_min_clearance(world, paths):
    grid = world.map.grid
    cells = grid.to_cells(np.concatenate(paths))
    squared_clearance = compute_squared_clearance(world.map.blocked)
    return compute_clearances(squared_clearance, cells, 10.0).min() * grid.resolution


def test_the_seed_determines_a_world_and_its_demonstrations():
    first, repeated, other = (
        Operator(make_world(seed=seed)).demonstrations(1)[0] for seed in (1, 1, 2)
    )
    assert np.array_equal(first.points, repeated.points)
    assert not np.array_equal(first.map.occupancy, other.map.occupancy)


@given(seed=st.integers(0, 99), yaw=ANGLES, skew=ANGLES)
def test_corridor_boxes_match_the_occupancy_grid(seed, yaw, skew):
    world = make_world(seed=seed, size=(22, 18), yaw=yaw, skew=skew)
    for corridor in world.corridors:
        for margin, expected_blocked in ((-0.1, False), (0.1, True)):
            offsets = np.outer((-1, 1), corridor.axes[1]) * (corridor.width / 2 + margin)
            indices = world.map.grid.to_indices(corridor.centre + offsets)
            assert (world.map.blocked[indices] == expected_blocked).all()


def test_right_is_clockwise_of_the_direction_of_travel():
    world = make_world(size=(20, 9))
    x, y = world.corridors[0].centre
    eastbound_on_south_side = np.array([[x - 1, y - 0.5], [x + 1, y - 0.5]])
    assert world.compute_side_fraction([eastbound_on_south_side], "right") == 1
    assert world.compute_side_fraction([eastbound_on_south_side[::-1]], "right") == 0
    assert world.compute_side_fraction([eastbound_on_south_side[::-1]], "left") == 1


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_operator_keeps_its_side_and_avoids_grass(side):
    world = make_world(seed=3, yaw=0.7, skew=-0.4)
    paths = [demo.points for demo in Operator(world, side).demonstrations(8)]
    assert world.compute_side_fraction(paths, side) > 0.98
    assert world.measure_bad_ground(paths) == 0
    assert world.measure_bad_ground([path[[0, -1]] for path in paths]) > 1


@pytest.mark.parametrize("world_type", ["corridors", "clutter", "tree"])
@pytest.mark.parametrize("radius", [0.2, 0.35])
def test_demonstrations_are_collision_free(world_type, radius):
    world = make_world(world_type, seed=5, skew=0.3)
    demos = Operator(world, robot_radius=radius, noise=2.0).demonstrations(8)
    assert compute_min_clearance(world, [demo.points for demo in demos]) > radius


def test_the_operator_passes_the_tree_on_both_sides():
    world = make_world("tree")
    centre = world.map.grid.compute_centres().mean(axis=(0, 1))
    passes_north = [
        demo.points[:, 1].mean() > centre[1] for demo in Operator(world).demonstrations(20)
    ]
    assert 5 <= sum(passes_north) <= 15


def test_the_operator_slows_at_doors():
    world = make_world(seed=2, size=(20, 9))
    route = Operator(world).plan_route(*world.sample_trips(1)[0])
    widths = (~world.map.blocked).sum(axis=0)[world.map.grid.to_indices(route[:, :2])[1]]
    assert widths.min() <= 16
    assert route[widths.argmin(), 2] < 0.3
    assert route[:, 2].max() == pytest.approx(0.5)


def test_steering_brings_a_lagging_robot_to_the_goal_on_its_side():
    world = make_world(seed=4)
    operator = Operator(world)
    dt = 0.1
    tracks = []
    for start, goal in world.sample_trips(4):
        steering = operator.make_steering(start, goal)
        poses = [(*start, 2.0)]
        twist = np.zeros(2)
        while (command := steering.compute_command(poses[-1])) and len(poses) < 5000:
            twist += 0.4 * (command - twist)
            x, y, yaw = poses[-1]
            distance, turn = twist * dt
            poses.append((x + distance * math.cos(yaw), y + distance * math.sin(yaw), yaw + turn))
        tracks.append(np.array(poses)[:, :2])
        assert math.dist(tracks[-1][-1], goal) < 0.15
        assert compute_path_length(tracks[-1]) < 1.05 * compute_path_length(steering.route)
    assert world.compute_side_fraction(tracks) > 0.97
    assert compute_min_clearance(world, tracks) > 0.2


def test_invalid_arguments_raise_descriptive_errors():
    with pytest.raises(InputError, match="corridors, clutter"):
        make_world("maze")
    with pytest.raises(InputError, match="too small"):
        make_world(size=(5, 5))
    with pytest.raises(InputError, match="found 0 of 1 trips with min_distance 100 m"):
        make_world("tree").sample_trips(1, min_distance=100)
