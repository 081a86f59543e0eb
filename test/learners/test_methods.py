"""Every method learns a planted preference, and its model works wherever a model is accepted."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from map_fixtures import make_demonstration, make_room, measure_clearance

from irl_planner import Planner, load_model, train
from irl_planner.cli.main import main
from irl_planner.config.training import METHOD_NAMES, MethodName
from irl_planner.core.errors import InputError, PlanningError
from irl_planner.core.progress import ignore_progress
from irl_planner.datasets.scenes import save_scene
from irl_planner.learners.examples import make_examples
from irl_planner.learners.imitation.episodes import EpisodeCache, Experience
from irl_planner.learners.methods import METHODS
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.model.policy import Policy
from irl_planner.model.serialization import save_model
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

FAST_SETTINGS = {
    "model": "linear",
    "resolution": 0.2,
    "steps": 25,
    "site_epochs": 0,
    # With the defaults of these two, four demonstrations would have little effect.
    "regularisation": 0.1,
    "path_noise": 1.5,
}
CORRIDOR = make_room((9, 3))
KEEP_RIGHT_DEMONSTRATIONS = [
    make_demonstration(
        CORRIDOR, (4.5, 1.5) + direction * np.array(waypoints), f"{direction} {waypoints[0]}"
    )
    for direction in (1, -1)
    for waypoints in (
        [(-3.5, 0), (-2.5, -0.7), (2.5, -0.7), (3.5, 0)],
        [(-3.5, 0.5), (-2, -0.65), (2.5, -0.65), (3.5, -0.3)],
    )
]


def train_keep_right(**overrides):
    return train(KEEP_RIGHT_DEMONSTRATIONS, **{**FAST_SETTINGS, **overrides})


@cache
def get_trained_model(method):
    return train_keep_right(method=method)


def make_random_policy_model(seed, weight_std):
    model = get_trained_model("bc")
    torch.manual_seed(seed)
    policy = Policy(len(model.feature_spec.names))
    torch.nn.init.normal_(policy.output.weight, std=weight_std)
    return replace(model, policy=policy)


def test_methods_has_exactly_the_names_of_the_setting():
    assert set(METHODS) == set(MethodName)
    assert set(METHODS) == set(METHOD_NAMES)  # settings hold the plain strings


@pytest.mark.parametrize(
    "method", [name for name in METHOD_NAMES if name not in ("maxent", "learch")]
)
def test_model_keeps_right_on_rotated_map_before_and_after_saving(method, tmp_path):
    unseen_map = make_room((3, 11), origin=(3, -2, 0.7))
    endpoints = unseen_map.grid.to_world([(15, 10), (15, 100)])
    model = get_trained_model(method)
    save_model(model, tmp_path / "model")
    planner = Planner(model, unseen_map)
    reloaded_planner = Planner(load_model(tmp_path / "model"), unseen_map)
    for direction in (1, -1):
        start, goal = endpoints[::direction]
        path = planner.plan(start, goal).path
        assert np.array_equal(path, reloaded_planner.plan(start, goal).path)
        assert np.array_equal(path[[0, -1]], [start, goal])
        assert direction * (unseen_map.grid.to_cells(path)[len(path) // 2, 0] - 15) > 3
        assert measure_clearance(unseen_map, path).min() >= 0.2
    if method in ("relent", "local", "gcl"):
        assert 1 <= model.metadata["history"][-1]["effective_samples"] <= 64
    assert (model.smoother_weights is not None) == (method == "leo")


@pytest.mark.parametrize(
    ("method", "model_type"),
    [("gcl", "trees"), ("airl", "net"), ("relent", "trees"), ("r2p2", "net")],
)
def test_validation_and_site_residuals_work_with_other_cost_models(method, model_type):
    demonstrations = [
        replace(demonstration, run=str(index))
        for index, demonstration in enumerate(5 * KEEP_RIGHT_DEMONSTRATIONS)
    ]
    model = train(
        demonstrations, method=method, model=model_type, steps=2, resolution=0.2, site_epochs=1
    )
    assert np.isfinite(model.metadata["history"][-1]["validation_loss"])
    assert model.metadata["held_out"]["failed"] == 0
    assert len(model.sites) == (1 if model.policy is None else 0)


@pytest.mark.parametrize("method", ["bc", "leo"])
@pytest.mark.parametrize("length", [0, 0.03, 0.3, 1.3])
def test_very_short_query_is_planned(method, length):
    path = Planner(get_trained_model(method), CORRIDOR).plan((2, 1.5), (2 + length, 1.5)).path
    assert np.abs(path - (2, 1.5)).max() <= length + 0.2
    assert path[-1, 0] == 2 + length


def test_dagger_learns_from_operator_advice():
    world = make_world("corridors", 0, size=(20, 9))
    right_operator = Operator(world, "right")
    left_operator = Operator(world, "left")
    demonstrations = [
        replace(demonstration, expert_policy=left_operator.advise)
        for demonstration in right_operator.demonstrations(4)
    ]
    # `train` returns the model closest to the tracks, which the advice contradicts. Use the last.
    models = []
    train(
        demonstrations,
        method="dagger",
        on_epoch=lambda model, _: models.append(model),
        **FAST_SETTINGS,
    )
    planner = Planner(models[-1], world.map)
    paths = [planner.plan(*demonstration.points[[0, -1]]).path for demonstration in demonstrations]
    assert world.compute_side_fraction(paths, "left") > 0.7


def test_random_policies_never_enter_obstacles():
    grid_map = make_room((8, 6), [(3, 0, 3.1, 4), (5, 2, 5.6, 6)], 0.05, (1, 2, 0.4))
    start, goal = grid_map.grid.to_world([(20, 20), (140, 100)])
    arrival_count = 0
    for seed in range(8):
        planner = Planner(make_random_policy_model(seed, 0.3), grid_map)
        try:
            paths = [planner.plan(start, goal).path, *planner.sample(start, goal, 3)]
        except PlanningError:
            continue
        arrival_count += 1
        assert min(measure_clearance(grid_map, path).min() for path in paths) >= 0.2
    assert arrival_count >= 4


def test_policy_that_misses_the_goal_raises_without_falling_back_to_search():
    model = make_random_policy_model(0, 0.0)
    with torch.no_grad():
        model.policy.hidden.bias.fill_(50.0)
        model.policy.output.weight[0, 0] = np.pi
    planner = Planner(model, CORRIDOR)
    assert len(planner.cheapest((2, 1.5), (7, 1.5)).path)
    for planning_method in (planner.plan, planner.sample):
        with pytest.raises(PlanningError, match=r"policy does not reach the goal \(7, 1.5\)"):
            planning_method((2, 1.5), (7, 1.5))


def test_rollout_kernel_matches_policy_network():
    model = get_trained_model("bc")
    (example,) = make_examples(KEEP_RIGHT_DEMONSTRATIONS[:1], model.feature_spec, ignore_progress)
    episode = EpisodeCache()[example]
    rollout = Experience([episode.sample_rollouts(model.policy, random=None, count=1)])
    expected = model.policy(rollout.observations).mean
    assert expected.abs().max() > 0.2
    assert torch.allclose(rollout.turns, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["gail", "gcl"])
def test_training_is_deterministic_for_a_seed(method):
    first = train_keep_right(method=method, steps=3)
    second = train_keep_right(method=method, steps=3)
    assert first.metadata["history"] == second.metadata["history"]


@pytest.mark.parametrize("initial_method", ["bc", "leo"])
def test_maxent_discards_policy_and_smoother_of_initial_model(initial_method):
    model = train_keep_right(initial=get_trained_model(initial_method), steps=1)
    assert model.policy is None
    assert model.smoother_weights is None


def test_firl_rejects_unsupported_divergence():
    with pytest.raises(InputError, match="firl has no divergence 'pearson'"):
        train(KEEP_RIGHT_DEMONSTRATIONS, method="firl", divergence="pearson")


def test_gail_rejects_distributed_training(monkeypatch):
    monkeypatch.setattr(ProcessGroup, "from_environment", lambda: ProcessGroup(0, 2))
    monkeypatch.setattr(ProcessGroup, "all_gather", lambda self, items: items)
    with pytest.raises(InputError, match="without torchrun"):
        train(KEEP_RIGHT_DEMONSTRATIONS, method="gail")


def test_all_commands_but_export_accept_a_policy_model(tmp_path, capsys):
    scene, model, output = (str(tmp_path / name) for name in ("scene", "model", "output"))
    save_scene(tmp_path / "scene", CORRIDOR, KEEP_RIGHT_DEMONSTRATIONS)
    method_flags = "--method", "fdiv", "--divergence", "reverse-kl", "--steps", "15"
    assert main(["train", scene, "--out", model, *method_flags]) == 0
    assert "policy by fdiv" in capsys.readouterr().out
    assert main(["inspect", model, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["policy"]
    assert main(["evaluate", model, scene, "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)["planners"]
    assert metrics["learned"]["mhd_mean_m"] < metrics["shortest"]["mhd_mean_m"] / 2
    common_arguments = model, "--map", f"{scene}/map.yaml", "--out", output
    assert main(["export", *common_arguments]) != 0
    assert "policy" in capsys.readouterr().err
    assert main(["drive", *common_arguments, "--start", "1,1.5,0", "--goal", "8,1.5,0"]) == 0
    track = np.loadtxt(output, delimiter=",", skiprows=1)
    assert track[np.abs(track[:, 1] - 4.5).argmin(), 2] < 1.2
