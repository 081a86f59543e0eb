"""Tests of folds, early stopping, checkpoints and cancellation in training."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from map_fixtures import make_demonstration, make_room

from irl_planner import train
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.planning.demonstration_planner import DemonstrationPlanner
from irl_planner.training.loop import TrainingLoop
from irl_planner.training.split import split_examples

FAST_SETTINGS = {"resolution": 0.2, "steps": 40, "site_epochs": 0, "model": "linear"}


@given(st.lists(st.integers(1, 150), min_size=1, max_size=8), st.floats(0.05, 0.5))
def test_folds_are_disjoint_and_never_split_a_group(sizes, fold_fraction):
    examples = [
        SimpleNamespace(
            name=f"{run}#{index}",
            demonstration=SimpleNamespace(site=None, run=str(run), points=np.zeros((2, 2))),
        )
        for run, size in enumerate(sizes)
        for index in range(size)
    ]
    split = split_examples(examples, (), fold_fraction, np.random.default_rng(0), ProcessGroup())
    assert len(split.names) == sum(sizes) and len(split.folds) == (3 if sum(sizes) >= 6 else 0)
    for first, second in itertools.combinations(split.folds, 2):
        assert first and second and set(first).isdisjoint(second)
    for fold in split.folds:
        runs = {int(name.split("#")[0]) for name in fold}
        assert len(fold) < sum(sizes)
        assert split.unit == "demonstration" or len(fold) == sum(sizes[run] for run in runs)


def make_patch_detours(layer, count=2):
    """Return demonstrations in alternating directions around a patch of `layer`, on a new map."""
    layers = {"grass": [], "mud": [], "sand": []}
    layers[layer] = [(4, 1.8, 6, 4.2)]
    grid_map = make_room((10, 7), **layers)
    outward = [(1, 3), (3.9, 4.6), (6.1, 4.6), (9, 3)]
    directions = (outward, outward[::-1])
    return [
        make_demonstration(grid_map, directions[index % 2], f"{layer} {index}")
        for index in range(count)
    ]


def test_metrics_use_held_out_maps_and_the_final_model_uses_all_maps():
    training_set = [
        demo for layer in ("grass", "mud", "sand") for demo in make_patch_detours(layer)
    ]
    model = train(training_set, **FAST_SETTINGS)
    held_out = model.metadata["held_out"]
    assert (held_out["split_by"], held_out["demonstrations"], held_out["failed"]) == ("map", 6, 0)
    training_distances = [
        compute_modified_hausdorff(DemonstrationPlanner(model)(demo), demo.points)
        for demo in training_set
    ]
    # No fold model is trained on the layer of its held-out map.
    assert max(training_distances) < 0.15 and held_out["distance_m"] > 0.3


@pytest.mark.parametrize("cost_model", ["linear", "trees"])
def test_training_stops_early_when_validation_losses_stay_worse(cost_model, monkeypatch):
    # The validation losses are scripted, because real overfitting takes minutes to produce.
    losses = iter(np.repeat([1] * 5 + [2] * 5, 3).tolist())
    monkeypatch.setattr(TrainingLoop, "_compute_validation_loss", lambda *_: next(losses))
    snapshots = []
    options = {**FAST_SETTINGS, "model": cost_model, "steps": 30, "patience": 2}
    model = train(
        make_patch_detours("grass", 18),
        on_epoch=lambda snapshot, _: snapshots.append(snapshot),
        **options,
    )
    assert len(list(losses)) == 3 * 3  # the last three validations were skipped
    grid_map = make_patch_detours("grass")[0].map
    final_costs = model.compute_cost_field(grid_map).values
    assert not np.array_equal(final_costs, snapshots[3].compute_cost_field(grid_map).values)
    assert np.array_equal(final_costs, snapshots[4].compute_cost_field(grid_map).values)


def test_an_interrupted_run_resumes_every_fold(tmp_path):
    training_set = make_patch_detours("grass", 6)
    options = {**FAST_SETTINGS, "checkpoint": tmp_path / "checkpoint"}
    uninterrupted, resumed = [], []
    train(training_set, on_epoch=lambda _, record: uninterrupted.append(record), **FAST_SETTINGS)

    def interrupt_at_step_20(model, record):
        if record["step"] == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(training_set, on_epoch=interrupt_at_step_20, **options)
    model = train(training_set, on_epoch=lambda _, record: resumed.append(record), **options)
    assert [record["step"] for record in resumed] == [24, 28, 32, 36, 40]
    assert model.metadata["history"][:5] == uninterrupted[:5]
    assert resumed[0]["validation_loss"] < 0.7 * uninterrupted[0]["validation_loss"]


def test_a_failure_in_one_fold_cancels_all_folds_and_restores_the_thread_counts():
    thread_counts = (threading.active_count(), torch.get_num_threads())
    calls = []
    slow_settings = {**FAST_SETTINGS, "steps": 2000, "epochs": 2000}

    def fail_on_fifth_step(task, step, step_count):
        if task == "learning":
            calls.append(step)
            if len(calls) == 5:
                raise OSError("the terminal is closed")

    with pytest.raises(OSError, match="terminal"):
        train(make_patch_detours("grass", 6), progress=fail_on_fifth_step, **slow_settings)
    assert calls[:5] == [1, 2, 3, 4, 5]
    assert len(calls) < 100  # the first validation point is 600 calls away
    assert (threading.active_count(), torch.get_num_threads()) == thread_counts
