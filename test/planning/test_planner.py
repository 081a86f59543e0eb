from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from map_fixtures import make_random_model, make_room, measure_clearance
from scipy import ndimage

from irl_planner import Planner
from irl_planner.core.errors import InputError, PlanFailure, PlanningError
from irl_planner.core.paths import compute_modified_hausdorff, compute_path_length, resample_path
from irl_planner.model.baselines import Nav2Default
from irl_planner.model.default import make_default_model
from irl_planner.model.model import OFFSET_BASIS_SIZE

DEFAULT_MODEL = make_default_model(0.2)
TREE = [(4.5, 2.5, 5.5, 3.5)]


def make_cluttered_room(rng):
    corners = rng.uniform(0, (7, 5), (12, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.1, 1.2, (12, 2))])
    origin = (*rng.uniform(-50, 50, 2), rng.uniform(-3, 3))
    return make_room((8, 6), boxes, rng.choice([0.04, 0.05, 0.1]), origin)


@given(st.integers(0, 10_000), st.sampled_from([0.1, 0.25, 0.6]))
def test_paths_between_connected_points_are_found_and_collision_free(seed, lattice_resolution):
    rng = np.random.default_rng(seed)
    grid_map = make_cluttered_room(rng)
    map_resolution = grid_map.grid.resolution
    clearance = ndimage.distance_transform_edt(~grid_map.blocked) * map_resolution
    labels, _ = ndimage.label(clearance > 0.2 + map_resolution)
    largest_region = labels == np.bincount(labels[labels > 0]).argmax()
    start, goal = rng.choice(grid_map.grid.compute_centres()[largest_region], 2)
    weights = tuple(rng.uniform(-2, 2, OFFSET_BASIS_SIZE)) if seed % 2 else None
    model = make_random_model(resolution=lattice_resolution, seed=seed)
    planner = Planner(replace(model, lateral_weights=weights), grid_map)
    for path in (planner.plan(start, goal).path, *planner.sample(start, goal, 3)):
        np.testing.assert_array_equal(path[[0, -1]], [start, goal])
        assert measure_clearance(grid_map, path).min() >= 0.2


@pytest.mark.parametrize("angle", [0.0, 0.13, 0.3, 0.62, 1.0])
def test_plan_in_open_space_is_straight_at_any_angle(angle):
    start = np.array([5.0, 5.0])
    goal = start + 8 * np.array([np.cos(angle), np.sin(angle)])
    path = Planner(DEFAULT_MODEL, make_room((18, 18))).plan(start, goal).path
    assert compute_modified_hausdorff(path, np.array([start, goal])) < 0.05
    assert compute_path_length(path) < 8 * 1.005
    steps = np.diff(resample_path(path, 0.1), axis=0)
    assert np.abs(np.diff(np.unwrap(np.arctan2(steps[:, 1], steps[:, 0])))).max() < np.radians(8)


def test_samples_pass_an_obstacle_on_both_sides_and_the_plan_on_one():
    grid_map = make_room(boxes=TREE)
    planner = Planner(DEFAULT_MODEL, grid_map)
    samples = planner.sample((1, 2.99), (9, 2.99), 200)
    north_fraction = np.mean([path[np.argmin(abs(path[:, 0] - 5)), 1] > 3 for path in samples])
    assert 0.25 < north_fraction < 0.75
    path = planner.plan((1, 3), (9, 3)).path
    sample_clearances = [measure_clearance(grid_map, sample).min() for sample in samples[:30]]
    assert measure_clearance(grid_map, path).min() >= np.median(sample_clearances)


def test_plan_does_not_average_two_routes_into_high_cost_cells():
    model = make_random_model("linear", ["grass"])
    for parameter in model.feature_cost.parameters():
        parameter.data.zero_()
    model.feature_cost.isotropic.data[model.feature_spec.names.index("grass")] = 4.0
    grid_map = make_room(grass=[(4, 2.2, 6, 3.8)])
    path = Planner(model, grid_map).plan((1, 3), (9, 3)).path
    assert not grid_map.layers["grass"][grid_map.grid.to_indices(path)].any()


def test_door_narrower_than_a_lattice_cell_is_passable():
    grid_map = make_room(boxes=[(4.9, 0, 5.1, 2.1), (4.9, 2.6, 5.1, 6)], resolution=0.05)
    path = Planner(make_random_model(resolution=1.0), grid_map).plan((1, 5), (9, 5)).path
    assert measure_clearance(grid_map, path).min() >= 0.2


def test_endpoints_in_the_safety_margin_are_shifted_out_of_it():
    grid_map = make_room()
    plan = Planner(DEFAULT_MODEL, grid_map).plan((0.25, 3), (9.75, 3))
    assert tuple(plan.path[0]) == (0.25, 3)
    np.testing.assert_allclose(plan.path[-1], (9.6, 3), atol=0.025)
    clearances = measure_clearance(grid_map, plan.path)
    exit_index = np.argmax(clearances >= 0.2)
    assert (np.diff(clearances[:exit_index]) > 0).all()
    assert clearances[exit_index:].min() >= 0.2
    assert "start" in plan.notes[0]
    assert "moved" in plan.notes[1]


def test_endpoints_on_an_obstacle_boundary_are_shifted():
    plan = Planner(DEFAULT_MODEL, make_room(boxes=[(4, 2, 5, 3)], resolution=0.25)).plan(
        (4.5, 3), (5, 2.5)
    )
    np.testing.assert_allclose(plan.path[-1], (5.2, 2.5), atol=0.03)


def test_goal_is_never_shifted_through_a_wall():
    narrow_slot = [(5, 0, 5.1, 6), (5.3, 0, 10, 6)]
    with pytest.raises(PlanningError, match=r"no point within 0\.5 m"):
        Planner(DEFAULT_MODEL, make_room(boxes=narrow_slot)).plan((1, 3), (5.2, 3))


@pytest.mark.parametrize(
    ("start", "goal", "reason", "expected_message"),
    [
        ((-1, 3), (2, 3), PlanFailure.START_OUTSIDE_MAP, r"start \(-1, 3\) is outside"),
        ((1, 3), (2, 1e300), PlanFailure.GOAL_OUTSIDE_MAP, "outside"),
        ((5, 3), (2, 3), PlanFailure.START_OCCUPIED, "inside an obstacle"),
        ((1, 3), (5, 3), PlanFailure.GOAL_OCCUPIED, r"goal \(5, 3\) is inside"),
        ((1, 3), (9, 3), PlanFailure.NO_VALID_PATH, "out of reach"),
    ],
)
def test_failures_are_typed_and_name_the_point(start, goal, reason, expected_message):
    with pytest.raises(PlanningError, match=expected_message) as error_info:
        Planner(DEFAULT_MODEL, make_room(boxes=[(4.8, 0, 5.2, 6)], resolution=0.05)).plan(
            start, goal
        )
    assert error_info.value.reason is reason


def test_unknown_space_is_impassable():
    grid_map = make_room()
    grid_map.occupancy[:, 50] = -1
    with pytest.raises(PlanningError, match="out of reach"):
        Planner(DEFAULT_MODEL, grid_map).plan((1, 3), (9, 3))


@pytest.mark.parametrize("goal", [(np.nan, 1), "kitchen", (1,)])
def test_goal_that_is_not_a_finite_point_is_rejected(goal):
    with pytest.raises(InputError, match="expected finite x, y"):
        Planner(DEFAULT_MODEL, make_room()).plan((1, 1), goal)


@pytest.mark.parametrize("goal", [(3, 3), (3.01, 3), (3.12, 3)])
def test_goal_at_or_near_the_start_gives_a_direct_path(goal):
    plan = Planner(DEFAULT_MODEL, make_room()).plan((3, 3), goal)
    assert compute_path_length(plan.path) == pytest.approx(goal[0] - 3, abs=0.01)
    assert len(plan.cost_to_go) == len(plan.path) >= 2


def test_updated_planner_equals_a_newly_constructed_one():
    model = make_random_model()
    original_map = make_room((30, 12), TREE, resolution=0.04)
    occupancy = make_room((30, 12), [*TREE, (20, 5, 21, 6)], 0.04).occupancy
    updated_map = replace(original_map, occupancy=occupancy)
    updated = Planner(model, original_map).updated(updated_map)
    expected = Planner(model, updated_map)
    np.testing.assert_allclose(updated.field.values, expected.field.values, rtol=1e-3)
    assert measure_clearance(updated_map, updated.plan((15, 5.5), (25, 5.5)).path).min() >= 0.2


def test_updated_planner_recomputes_the_field_of_a_baseline():
    baseline = Nav2Default(0.2, 0.1)
    updated_map = make_room(boxes=TREE)
    updated = Planner(baseline, make_room()).updated(updated_map)
    expected = baseline.compute_cost_field(updated_map)
    np.testing.assert_array_equal(updated.field.values, expected.values)
    assert measure_clearance(updated_map, updated.plan((1, 3), (9, 3)).path).min() >= 0.2


def test_likelihood_matches_the_sample_frequency():
    planner = Planner(
        make_random_model("linear", resolution=0.5), make_room((5, 4), resolution=0.5)
    )
    endpoints = np.array([(1.25, 1.75), (2.25, 1.75)])
    samples = planner.sample(*endpoints, count=4000)
    straight_fraction = np.mean([len(path) == 5 and (path[:, 1] == 1.75).all() for path in samples])
    assert np.exp(planner.log_likelihood(endpoints)) == pytest.approx(straight_fraction, abs=0.03)
