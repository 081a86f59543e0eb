from dataclasses import replace

import numpy as np
import pytest
import torch
from map_fixtures import make_random_model, make_room

from irl_planner import Planner
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.kernels.lattice import cost_floor
from irl_planner.model.costs import feature_cost
from irl_planner.model.features.direction import evaluate_harmonics
from irl_planner.model.site import resample_harmonics

BOXES = [(2, 1, 3.2, 2.4), (6, 3, 6.4, 5.6)]
GRASS = [(3.6, 3.2, 5.2, 4.4)]


def make_yard(**options):
    return make_room((9.6, 6.4), BOXES, grass=GRASS, **options)


@pytest.mark.parametrize("cost_type", ["linear", "net"])
def test_cost_field_rotates_with_the_map(cost_type):
    model = make_random_model(cost_type, ["grass"])
    original = make_yard()
    rotated = replace(
        original,
        grid=Grid(original.grid.shape[::-1], 0.1),
        occupancy=np.rot90(original.occupancy, -1),
        layers={"grass": np.rot90(original.layers["grass"], -1)},
    )
    values = model.compute_cost_field(original).values
    assert np.ptp(values, axis=2).max() > 1
    expected = np.roll(np.rot90(values, -1), 4, axis=2)
    np.testing.assert_allclose(model.compute_cost_field(rotated).values, expected, rtol=2e-3)


def test_negative_on_right_weight_favours_travel_with_the_wall_on_the_right():
    model = make_random_model("linear")
    for parameter in model.feature_cost.parameters():
        parameter.data.zero_()
    model.feature_cost.directional.data[0, 1] = -1.0
    weights = model.feature_cost.get_named_weights()
    assert min(weights, key=weights.get).endswith("on_right")
    south_wall_costs = model.compute_cost_field(make_room()).values[7, 50]
    assert south_wall_costs.argmin() == 0  # eastwards


def test_plan_is_invariant_to_map_resolution_and_origin():
    model = make_random_model("net", ["grass"])
    endpoints = np.array([(1, 0.9), (8.5, 1.5)])
    expected = Planner(model, make_yard()).plan(*endpoints).path
    for resolution in (0.025, 0.04, 0.2):
        grid_map = make_yard(resolution=resolution, origin=(-31.5, 7.25, 2.0))
        path = Planner(model, grid_map).plan(*grid_map.grid.to_world(endpoints / resolution)).path
        path_in_room_frame = grid_map.grid.to_cells(path) * resolution
        assert compute_modified_hausdorff(path_in_room_frame, expected) < 0.06


def test_tiled_cost_field_equals_untiled_field(monkeypatch):
    model = make_random_model("net", ["grass"])
    grid_map = make_yard(resolution=0.04)
    untiled = model.compute_cost_field(grid_map).values
    monkeypatch.setattr(feature_cost, "_TILE_SIZE", 37)
    np.testing.assert_allclose(model.compute_cost_field(grid_map).values, untiled, rtol=1e-3)


@pytest.mark.parametrize("weight", [-1e4, 1e4])
def test_cost_is_finite_and_above_the_floor_for_extreme_weights(weight):
    model = make_random_model("net", ["grass"])
    model.feature_cost.isotropic.data.fill_(weight)
    values = model.compute_cost_field(make_yard()).values * model.resolution
    assert np.isfinite(values).all() and values.min() > cost_floor(16)


def test_map_without_a_required_layer_is_rejected():
    with pytest.raises(InputError, match=r"lacks the layer 'grass'.*layers/grass\.png"):
        Planner(make_random_model("linear", ["grass"]), make_room())


def test_resampled_harmonics_keep_their_map_frame_directions():
    table = torch.randn(5, 1, 1).expand(5, 40, 40)
    rotated = resample_harmonics(table, Grid((40, 40), 1.0), Grid((2, 2), 1.0, (20, 20, np.pi / 2)))
    expected = evaluate_harmonics(table[:, :2, :2]).roll(-4, dims=2)
    torch.testing.assert_close(evaluate_harmonics(rotated), expected, atol=1e-5, rtol=0)
