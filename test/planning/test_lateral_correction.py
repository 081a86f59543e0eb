from dataclasses import replace

import numpy as np
import pytest
from map_fixtures import make_demonstration, make_room, measure_clearance

from irl_planner import Planner, train
from irl_planner.config.planning import PlanningSettings
from irl_planner.core.cost_field import CostField
from irl_planner.core.paths import compute_modified_hausdorff, resample_path
from irl_planner.learners.lateral_correction import LateralError, fit_lateral_correction
from irl_planner.model.model import OFFSET_BASIS_SIZE
from irl_planner.planning.free_space import FreeSpace
from irl_planner.planning.post_processing.lateral_correction import apply_lateral_correction

STRAIGHTENING_WEIGHTS = (1.0,) * 5 + (0.0,) * 10
ENDPOINTS = np.array([(2.0, 4.0), (8.0, 4.0)])


def make_sine_path(depth, half_periods=1):
    """Return a sine path between `ENDPOINTS` with an amplitude of `depth` [m]."""
    fractions = np.linspace(0, 1, 200)
    points = np.column_stack(
        [2 + 6 * fractions, 4 + depth * np.sin(half_periods * np.pi * fractions)]
    )
    return resample_path(points, 0.05)


def correct_path(path, weights, grid_map):
    """Return `path` after the lateral correction, on a cost of 3 on grass and 1 elsewhere."""
    cost = 1 + 2 * grid_map.layers.get("grass", np.zeros(grid_map.grid.shape))
    field = CostField(grid_map.grid, np.repeat(cost[..., None], 16, axis=2))
    return apply_lateral_correction(path, field, FreeSpace(grid_map, 0.2, 0.1), weights)


def test_zero_weights_keep_a_path_and_unit_weights_straighten_it():
    path = make_sine_path(0.4, half_periods=3)
    grid_map = make_room((10, 8))
    unchanged = correct_path(path, (0.0,) * OFFSET_BASIS_SIZE, grid_map)
    straightened = correct_path(path, STRAIGHTENING_WEIGHTS, grid_map)
    assert compute_modified_hausdorff(unchanged, path) < 0.02
    assert compute_modified_hausdorff(straightened, ENDPOINTS) < 0.03


def test_correction_does_not_enter_high_cost_cells_or_cross_obstacles():
    assert (
        correct_path(make_sine_path(1.2), STRAIGHTENING_WEIGHTS, make_room((10, 8)))[:, 1].max()
        < 4.5
    )

    grass_map = make_room((10, 8), grass=[(4, 3, 6, 4.7)])
    path = correct_path(make_sine_path(1.2), STRAIGHTENING_WEIGHTS, grass_map)
    assert not grass_map.layers["grass"][grass_map.grid.to_indices(path)].any()

    post_map = make_room((10, 8), [(4.9, 4.5, 5.1, 4.6)])
    path = correct_path(make_sine_path(1.2), STRAIGHTENING_WEIGHTS, post_map)
    assert path[:, 1].max() > 4.8 and measure_clearance(post_map, path).min() >= 0.2


def test_fit_removes_shallow_bends_and_keeps_deep_ones_despite_outliers():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(30):
        shallow = make_sine_path(rng.uniform(-0.15, 0.15), 2)
        deep = make_sine_path(rng.uniform(1, 1.5), 2)
        errors += [
            LateralError.from_paths(shallow, ENDPOINTS, 0.1),
            LateralError.from_paths(deep, deep, 0.1),
        ]
    errors += [LateralError.from_paths(make_sine_path(1.2), make_sine_path(-2), 0.1)] * 3
    weights = fit_lateral_correction(errors)
    grid_map = make_room((10, 8))
    shallow, deep = make_sine_path(0.15, 2), make_sine_path(-1.2, 2)
    initial_distance = compute_modified_hausdorff(shallow, ENDPOINTS)
    assert (
        compute_modified_hausdorff(correct_path(shallow, weights, grid_map), ENDPOINTS)
        < 0.5 * initial_distance
    )
    assert compute_modified_hausdorff(correct_path(deep, weights, grid_map), deep) < 0.05


def test_fit_learns_delayed_turns():
    def make_swerve_path(centre_x, depth):
        x = np.linspace(2, 8, 200)
        y = 4 + depth * np.exp(-(((x - centre_x) / 0.9) ** 2))
        return resample_path(np.column_stack([x, y]), 0.05)

    errors = [
        LateralError.from_paths(
            make_swerve_path(centre_x, depth), make_swerve_path(centre_x + 0.25, depth), 0.1
        )
        for centre_x in (4.4, 4.9, 5.4)
        for depth in (-1, -0.6, 0.6, 1)
    ]
    # In the opposite direction of travel, a delay is towards lower x.
    plan = make_swerve_path(5, 0.8)[::-1]
    track = make_swerve_path(4.75, 0.8)
    corrected = correct_path(plan, fit_lateral_correction(errors), make_room((10, 8)))
    assert compute_modified_hausdorff(corrected, track) < 0.4 * compute_modified_hausdorff(
        plan, track
    )


def test_fit_gives_zero_weights_for_exact_plans():
    errors = [
        LateralError.from_paths(make_sine_path(depth, 2), make_sine_path(depth, 2), 0.1)
        for depth in (0.1, 0.5, -1)
    ]
    assert fit_lateral_correction(errors) == pytest.approx([0] * OFFSET_BASIS_SIZE, abs=0.02)


def test_correction_is_skipped_when_a_site_residual_applies():
    grid_map = make_room((10, 8), [(1, 1, 3, 2)])
    model = train([make_demonstration(grid_map, make_sine_path(0.8, 2))], resolution=0.2, steps=5)
    corrected_model = replace(model, lateral_weights=(-1.0,) * OFFSET_BASIS_SIZE)

    def measure_plan_change(site):
        settings = PlanningSettings(site=site)
        plans = [
            Planner(variant, grid_map, settings).plan((2, 4), (3.6, 0.8)).path
            for variant in (model, corrected_model)
        ]
        return compute_modified_hausdorff(*plans)

    assert measure_plan_change("on") == 0 and measure_plan_change("off") > 0.01
