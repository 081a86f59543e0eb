"""Tests of training in two processes under torchrun, on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from irl_planner import Planner, load_demos, load_model, train
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.datasets.scenes import save_scene
from irl_planner.model.archive import read_metadata
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

STEP_COUNT = 30


@pytest.fixture(scope="module")
def scene_directory(tmp_path_factory):
    """Four scenes on two maps, so that each process has demonstrations of both sites."""
    directory = tmp_path_factory.mktemp("runs")
    for run_index in range(4):
        world = make_world("corridors", run_index // 2, size=(20, 9))
        save_scene(
            directory / str(run_index),
            world.map,
            Operator(world, "right", run_index).demonstrations(6),
        )
    return directory


@contextmanager
def start_torchrun(scene_directory, model_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    flags = ["--out", model_path, "--steps", str(STEP_COUNT), "--device", "cpu"]
    job = ["irl_planner", "train", scene_directory, *flags]
    with subprocess.Popen(
        [sys.executable, "-m", *launcher, f"--master-port={port}", "-m", *job],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "NUMBA_NUM_THREADS": "1"},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def compute_max_plan_distance(first_model, second_model, demonstrations):
    planners = [Planner(model, demonstrations[0].map) for model in (first_model, second_model)]
    assert all(planner.site for planner in planners)
    distances = []
    for demo in demonstrations[:6]:
        paths = [planner.plan(demo.points[0], demo.points[-1]).path for planner in planners]
        distances.append(compute_modified_hausdorff(*paths))
    return max(distances)


@pytest.fixture(scope="module")
def single_process_model(scene_directory):
    return train(load_demos(scene_directory), steps=STEP_COUNT, device="cpu")


def test_two_processes_give_the_same_metrics_and_lateral_correction_as_one(
    scene_directory, single_process_model, tmp_path
):
    with start_torchrun(scene_directory, tmp_path / "model") as process:
        stderr = process.communicate(timeout=300)[1]
    assert process.returncode == 0, stderr
    distributed_model = load_model(tmp_path / "model")
    for key in ("demonstrations", "distance_m"):
        expected = single_process_model.metadata["held_out"][key]
        assert distributed_model.metadata["held_out"][key] == pytest.approx(expected, rel=0.03)
    np.testing.assert_allclose(
        distributed_model.lateral_weights, single_process_model.lateral_weights, atol=0.05
    )


def test_two_processes_learn_the_same_model_as_one_and_resume_after_a_kill(
    scene_directory, single_process_model, tmp_path
):
    model_path = tmp_path / "model"
    checkpoint = tmp_path / "model.checkpoint"
    demonstrations = load_demos(scene_directory)

    with start_torchrun(scene_directory, model_path) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.002)
        worker_pids = subprocess.check_output(
            ["ps", "-o", "pid=", "--ppid", str(process.pid)]
        ).split()
        for pid in worker_pids:
            os.kill(int(pid), signal.SIGKILL)
        process.communicate(timeout=300)
    assert not model_path.exists()
    saved_history = read_metadata(checkpoint)["history"]
    assert 0 < saved_history[-1]["step"] < STEP_COUNT
    for record, expected_record in zip(
        saved_history, single_process_model.metadata["history"], strict=False
    ):
        assert record == pytest.approx(expected_record, rel=1e-3)

    with start_torchrun(scene_directory, model_path) as process:
        stderr = process.communicate(timeout=300)[1]
    assert process.returncode == 0, stderr
    assert f"resuming from the checkpoint at step {saved_history[-1]['step']}" in stderr
    distributed_model = load_model(model_path)
    assert not checkpoint.exists()
    assert len(distributed_model.sites) == len(single_process_model.sites) == 2
    assert sorted(distributed_model.metadata["trained_on"]) == sorted(
        single_process_model.metadata["trained_on"]
    )
    np.testing.assert_allclose(
        distributed_model.speed.weights, single_process_model.speed.weights, atol=1e-4
    )
    assert compute_max_plan_distance(single_process_model, distributed_model, demonstrations) < 0.08


@pytest.mark.parametrize("world_size", [2, 3, 7])
def test_shards_are_disjoint_and_complete(scene_directory, world_size):
    shards = [
        [demo.name for demo in load_demos(scene_directory, shard=(rank, world_size))]
        for rank in range(world_size)
    ]
    assert sorted(np.concatenate(shards)) == sorted(
        demo.name for demo in load_demos(scene_directory)
    )
    assert max(map(len, shards)) <= 12


def test_the_training_set_of_the_initial_model_is_never_held_out(scene_directory):
    demonstrations = load_demos(scene_directory)
    first = train(demonstrations, steps=1, site_epochs=0)
    continued = train(demonstrations, initial=first, steps=1, site_epochs=0)
    assert first.metadata["held_out"]["demonstrations"] >= 2 and not continued.metadata["held_out"]


def test_a_checkpoint_of_other_data_is_not_resumed(scene_directory, tmp_path):
    demonstrations = load_demos(scene_directory)
    checkpoint = tmp_path / "checkpoint"
    train(demonstrations[:2], steps=3, site_epochs=0, checkpoint=checkpoint)
    model = train(demonstrations[2:4], steps=3, site_epochs=0, checkpoint=checkpoint)
    from_scratch = train(demonstrations[2:4], steps=3, site_epochs=0)
    assert model.metadata["history"] == from_scratch.metadata["history"]
