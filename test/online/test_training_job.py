"""Tests of the learner node's jobs, without ROS."""

from dataclasses import replace

import numpy as np
import pytest
from bag_fixtures import ANGLES, RecordedRobot, make_track, write_bag

from irl_planner import Planner, load_demos, load_model, save_model
from irl_planner.config.node_settings import NodeSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.core import poses
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.core.transforms import Transform
from irl_planner.datasets.scenes import save_scene
from irl_planner.io.bags.writer import BagWriter
from irl_planner.model.default import make_default_model
from irl_planner.model.policy import Policy
from irl_planner.model.speed import SpeedModel
from irl_planner.online.training_job import compute_masks, run_training
from irl_planner.online.workspace import Workspace
from irl_planner.training.takeovers import mark_takeover, merge_takeovers

HALL = GridMap(Grid((100, 200), 0.1, (-5, -5, 0)), np.zeros((100, 200), np.int8))


def ignore_event(*_):
    pass


def get_points(demonstration):
    """Replace the planner, so that the plan between two endpoints is a straight line."""
    return demonstration.points


def make_hall_with_island():
    grid = Grid((50, 80), 0.1, (-1, -2.5, 0))
    island = (np.abs(grid.compute_centres() - (3, 0)) < (1.0, 0.5)).all(axis=-1)
    return GridMap(grid, 100 * island.astype(np.int8))


def record_and_train(directory, *offsets):
    """Record a drive past the island at each lateral offset [m]; return the model and reason."""
    hall, workspace = make_hall_with_island(), Workspace(directory)
    settings = NodeSettings().with_overrides(
        {"directory": str(directory), "training.model": "linear", "training.steps": 20}
    )
    for offset in offsets:
        points = resample_path(np.array([(0, 0), (2, offset), (4, offset), (6, 0)]), 0.05)
        save_scene(workspace.make_recording_path(), hall, [Demonstration("d", "d", points, hall)])
    result = run_training(ignore_event, settings, workspace.list_finished_recordings())
    assert result.accepted, result.reason
    workspace.promote_model(workspace.candidate_model)
    return load_model(workspace.current_model), result.reason


def get_planned_offset(model):
    path = Planner(model, make_hall_with_island()).plan((0, 0), (6, 0)).path
    return path[len(path) // 2, 1]


def test_one_correction_changes_the_route_learned_from_five_demonstrations(tmp_path, caplog):
    model, reason = record_and_train(tmp_path, 1.3, 1.4, 1.35, 1.3)
    assert get_planned_offset(model) > 0.5 and len(model.metadata["trained_on"]) == 4
    assert "on 4 training" in reason
    model, reason = record_and_train(tmp_path, 1.38)
    assert get_planned_offset(model) > 0.5 and len(model.metadata["trained_on"]) == 4
    assert "on 1 held-out" in reason
    model, _ = record_and_train(tmp_path, -1.3)
    assert get_planned_offset(model) < -0.5 and len(model.metadata["trained_on"]) == 1
    assert sum("is superseded by" in message for message in caplog.messages) == 5


def test_training_from_scratch_keeps_the_robot_of_the_current_model(tmp_path):
    robot = RobotSettings(footprint="[[0.5, 0], [-0.2, 0.15], [-0.2, -0.15]]", vx_max=0.3)
    save_model(replace(make_default_model(0.15), robot=robot), Workspace(tmp_path).current_model)
    model, _ = record_and_train(tmp_path, 1.3, 1.4)
    assert model.robot == robot and model.robot_radius == 0.15


def test_a_trained_drive_is_not_held_out_after_the_workspace_is_moved(tmp_path):
    _, reason = record_and_train(tmp_path / "before", 1.8, 1.9, 1.85, 1.82, 1.88)
    assert "on 5 training" in reason
    (tmp_path / "before").rename(tmp_path / "after")
    _, reason = record_and_train(tmp_path / "after")
    assert "on 5 training" in reason


def test_a_takeover_is_valid_only_if_it_brings_the_robot_nearer_to_its_goal(tmp_path, caplog):
    mark_takeover(tmp_path, resample_path(np.array([(0.0, 0), (10, 0)]), 0.1))

    def merge_segments(*tracks):
        segments = [
            Demonstration(f"{tmp_path}#{index}", "run", np.array(track, float), HALL, HALL)
            for index, track in enumerate(tracks)
        ]
        return merge_takeovers(segments, [tmp_path], get_points)

    ((correction, full_trip),) = merge_segments([(1, 0), (2, 2)], [(2, 2), (5, 2)]).items()
    assert correction.points[-1].tolist() == [5, 2] and correction.abandoned is not None
    assert full_trip.points[[0, -1]].tolist() == [[1, 0], [10, 0]]
    assert not merge_segments([(1, 0), (-3, 1)]) and "nearer to its goal" in caplog.text


def test_a_takeover_is_a_correction_even_if_its_recorder_was_killed(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write_map(0.0, HALL)
        for step in range(100):
            pose = poses.from_planar((1 + step / 25, step / 50, 0.46))
            bag.write_transforms([Transform("map", "base_link", step / 10, pose)])
    (bag.path / "metadata.yaml").unlink()
    mark_takeover(bag.path, np.array([(0.0, 0), (10, 0)]))
    (correction,) = merge_takeovers(load_demos(bag.path), [bag.path], get_points)
    assert correction.abandoned is not None


def test_a_map_built_from_scans_is_free_under_the_whole_footprint(tmp_path):
    robot = RecordedRobot(make_track([(0, 1), (2, 1)]), localised=False)
    # With a narrow field of view, the scans alone do not clear the robot's path.
    robot.corrupt_ranges = lambda ranges: np.where(np.abs(ANGLES) < 0.1, ranges, -np.inf)
    settings = NodeSettings().with_overrides(
        {"directory": str(tmp_path), "robot.robot_radius": 0.5, "training.steps": 1}
    )
    run_training(ignore_event, settings, [write_bag(tmp_path / "bag", robot)])
    assert load_model(Workspace(tmp_path).candidate_model).metadata["driven_m"] > 1.9


def compute_masks_for_model(directory, **components):
    save_model(replace(make_default_model(0.2), **components), Workspace(directory).current_model)
    settings = NodeSettings().with_overrides({"directory": str(directory), "robot.vx_max": 0.4})
    return compute_masks(ignore_event, settings, HALL)


@pytest.mark.parametrize(("demonstrated_speed", "expected_limit"), [(1.2, 0.4), (0.1, 0.1)])
def test_the_speed_mask_is_limited_to_vx_max(tmp_path, demonstrated_speed, expected_limit):
    weights = (0.0,) * len(make_default_model(0.2).feature_spec.names)
    speed = SpeedModel(np.log(demonstrated_speed), weights, demonstrated_speed, demonstrated_speed)
    masks = compute_masks_for_model(tmp_path, speed=speed)
    limits = masks["speed"] * masks["speed_step"]
    assert limits.max() <= 0.4 and limits == pytest.approx(expected_limit, abs=0.02)


def test_computing_the_masks_of_a_policy_logs_a_warning(tmp_path, caplog):
    compute_masks_for_model(
        tmp_path, policy=Policy(len(make_default_model(0.2).feature_spec.names))
    )
    assert "drives by a policy" in caplog.text
