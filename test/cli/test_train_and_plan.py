"""End-to-end tests of `irl-planner train` and `irl-planner plan`."""

import csv
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from map_fixtures import make_demonstration, make_room

from irl_planner import load_model
from irl_planner.cli.main import main
from irl_planner.datasets.scenes import save_scene

VALID_QUERY = ["--start", "-9,0", "--goal", "-1,0"]


@pytest.fixture(scope="module")
def scene_directory(tmp_path_factory):
    """A scene with one obstacle, and the file `model` that was trained on it."""
    directory = tmp_path_factory.mktemp("site")
    grid_map = make_room(boxes=[(4.5, 2.5, 5.5, 3.5)], origin=(-10.0, -3.0, 0.0))
    demonstrations = [
        make_demonstration(grid_map, [(-9, y), (-5, 1.5), (-1, y)], str(y)) for y in (-1, 0, 1)
    ]
    save_scene(directory, grid_map, demonstrations)
    assert run_train(directory, directory / "model", "--steps", "10") == 0
    return directory


def run_train(scene_directory, model_path, *flags):
    return main(["train", str(scene_directory), "--out", str(model_path), *map(str, flags)])


def run_plan(scene_directory, output_path, *flags):
    model_path, map_path = scene_directory / "model", scene_directory / "map.yaml"
    arguments = ["plan", model_path, "--map", map_path, "--out", output_path, *flags]
    return main([str(argument) for argument in arguments])


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_negative_coordinates_are_parsed_as_values(scene_directory, tmp_path):
    output_path, plot_path = tmp_path / "path.csv", tmp_path / "path.png"
    flags = ["--start", "-9,-.5", "--goal", "-1,0", "--plot", plot_path]
    assert run_plan(scene_directory, output_path, *flags) == 0
    rows = read_rows(output_path)
    points = np.array([(row["x"], row["y"]) for row in rows], float)
    assert list(rows[0]) == ["id", "x", "y"]
    np.testing.assert_allclose(points[[0, -1]], [(-9, -0.5), (-1, 0)])
    assert points[:, 1].max() > 1
    assert plot_path.read_bytes().startswith(b"\x89PNG")


def test_failed_queries_are_reported_and_the_others_written(scene_directory, tmp_path, capsys):
    query_path, output_path = tmp_path / "queries.csv", tmp_path / "paths.csv"
    query_path.write_text("id,start_x,start_y,goal_x,goal_y\nwall,-9,0,-5,0\nvalid,-9,0,-1,0\n")
    assert run_plan(scene_directory, output_path, "--queries", query_path, "--samples", "3") == 1
    assert "query wall: goal (-5, 0) is inside an obstacle" in capsys.readouterr().err
    rows = read_rows(output_path)
    assert list(rows[0]) == ["id", "x", "y", "sample"]
    assert {(row["id"], row["sample"]) for row in rows} == {("valid", index) for index in "012"}


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--start", "-9,0"], "--start and --goal, or --queries"),
        (["--start", "-9,0", "--goal", "7,7"], "goal (7, 7) is outside"),
        ([*VALID_QUERY, "--samples", "0"], "cannot draw 0 samples"),
        ([*VALID_QUERY, "--robot-radius", "-1"], "'robot.robot_radius' is -1"),
        ([*VALID_QUERY, "--site", "maybe"], "one of auto, on, off"),
        ([*VALID_QUERY, "--samples", "2", "--seed", "-1"], "seed is -1"),
        (["--queries", "missing.csv"], "missing.csv"),
    ],
)
def test_invalid_input_is_reported_and_writes_no_file(
    scene_directory, tmp_path, capsys, flags, expected_message
):
    assert run_plan(scene_directory, tmp_path / "path.csv", *flags) == 1
    assert expected_message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_plan_overwrites_no_input_and_leaves_no_stale_path(scene_directory, tmp_path, capsys):
    output_path, link_path = tmp_path / "path.csv", tmp_path / "latest.csv"
    map_image_path = scene_directory / "map.pgm"
    assert run_plan(scene_directory, output_path, *VALID_QUERY, "--plot", map_image_path) == 1
    assert "would be overwritten" in capsys.readouterr().err
    link_path.symlink_to(output_path)
    assert run_plan(scene_directory, link_path, *VALID_QUERY) == 0
    assert link_path.is_symlink()
    assert read_rows(output_path)
    assert run_plan(scene_directory, output_path, "--start", "-9,0", "--goal", "7,7") == 1
    assert not read_rows(output_path)


def test_polygon_footprint_is_planned_for_with_its_width(scene_directory, tmp_path):
    config_path, output_path = tmp_path / "robot.yaml", tmp_path / "path.csv"
    config_path.write_text(
        'robot: {footprint: "[[0.9, 0.9], [-0.9, 0.9], [-0.9, -0.9], [0.9, -0.9]]"}'
    )
    flags = ["--start", "-8.5,0", "--goal", "-1.5,0", "--config", config_path]
    assert run_plan(scene_directory, output_path, *flags) == 0
    assert max(abs(float(row["y"])) for row in read_rows(output_path)) >= 1.4


def test_initial_model_sets_type_and_radius_and_a_mismatch_fails(scene_directory, tmp_path, capsys):
    model_path = tmp_path / "model"
    train_briefly = partial(run_train, scene_directory, model_path, "--steps", "2")
    assert train_briefly("--model", "linear", "--robot-radius", "0.3") == 0
    assert train_briefly("--initial", model_path) == 0
    model = load_model(model_path)
    assert (model.kind, model.robot_radius) == ("linear", 0.3)
    assert train_briefly("--initial", model_path, "--model", "net") == 1
    assert "has the kind linear, not net" in capsys.readouterr().err


def test_lattice_above_the_size_limit_is_rejected(scene_directory, tmp_path, capsys):
    assert run_train(scene_directory, tmp_path / "model", "--resolution", "1e-4") == 1
    assert "lattice cells is past the limit" in capsys.readouterr().err


def test_unknown_setting_error_names_its_file(scene_directory, tmp_path, capsys):
    config_path = tmp_path / "config.yaml"
    config_path.write_text("training:\n  stepps: 3\n")
    assert run_train(scene_directory, tmp_path / "model", "--config", config_path) == 1
    expected = "config.yaml: unknown setting 'training.stepps'; did you mean 'training.steps'"
    assert expected in capsys.readouterr().err


def test_train_does_not_overwrite_a_file_that_is_not_a_model(scene_directory, capsys):
    assert run_train(scene_directory, scene_directory / "tracks.csv") == 1
    assert "is not a model" in capsys.readouterr().err


def test_interrupted_training_preserves_the_existing_model(scene_directory):
    model_path = scene_directory / "model"
    original_bytes = model_path.read_bytes()
    command = [sys.executable, "-m", "irl_planner", "train", scene_directory, "--out", model_path]
    # A background job inherits an ignored SIGINT.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    ) as process:
        assert any("Training runs on" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert model_path.read_bytes() == original_bytes
