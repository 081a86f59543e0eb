"""Conversion of demonstrations to examples, and precomputation of their harmonics."""

import numpy as np
import torch
from map_fixtures import make_demonstration, make_random_model, make_room

from irl_planner.core.progress import ignore_progress
from irl_planner.learners.examples import make_examples
from irl_planner.learners.optimizers.site_residual import precompute_harmonics
from irl_planner.model.costs import feature_cost
from irl_planner.model.default import make_default_model


def test_examples_and_warnings_have_a_deterministic_order(caplog):
    divided_map = make_room(boxes=[(6.5, 0, 7, 6)])
    maps = divided_map, make_room()
    valid = [
        make_demonstration(maps[index % 2], [(1, 2), (6 - index / 4, 3)], str(index))
        for index in range(12)
    ]
    truncated = [make_demonstration(divided_map, [(1, y), (9, y)], f"wall{y}") for y in (2, 3)]
    stationary = make_demonstration(divided_map, [(2, 2), (2.1, 2)], "stationary")
    outside = make_demonstration(make_room(), [(50, 50), (55, 50)], "outside")
    feature_spec = make_default_model(0.2).feature_spec
    demonstrations = [stationary, *valid, outside, *truncated]
    examples = make_examples(demonstrations, feature_spec, ignore_progress)
    assert [example.demonstration for example in examples] == [*valid, *truncated]
    assert len({example.feature_grid for example in examples}) == 2
    expected_prefixes = (
        "dropped the part of wall2",
        "dropped the part of wall3",
        "dropped stationary: it ends",
        "dropped outside: it lies outside",
    )
    for message, prefix in zip(caplog.messages, expected_prefixes, strict=True):
        assert message.startswith(prefix)


def test_precomputed_harmonics_give_the_planning_cost_across_tiles(monkeypatch):
    model = make_random_model()
    grid_map = make_room(boxes=[(4, 0, 5, 2)], grass=[(6, 2, 8, 4)])
    expected = model.compute_cost_field(grid_map).values * model.resolution
    monkeypatch.setattr(feature_cost, "_TILE_SIZE", 19)
    demonstration = make_demonstration(grid_map, [(1, 3), (9, 3)])
    examples = make_examples([demonstration], model.feature_spec, ignore_progress)
    (example,) = precompute_harmonics(examples, model.feature_cost, "cpu")
    harmonics = torch.from_numpy(example.feature_grid.features).float()
    cost = model.feature_cost.compute_cell_costs(harmonics)
    assert expected.std() > 0.1
    np.testing.assert_allclose(cost, expected, rtol=0.02)
