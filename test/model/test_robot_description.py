"""The resolution of a model's robot description against explicit settings."""

import pickle
from dataclasses import replace

import pytest

from irl_planner.config.node_settings import NodeSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.config.settings import load_settings
from irl_planner.core.errors import InputError
from irl_planner.model.baselines import ShortestPath
from irl_planner.model.default import make_default_model
from irl_planner.model.robot_description import (
    check_footprint_coverage,
    resolve_robot,
    resolve_settings,
)

CART_FOOTPRINT = "[[0.8, 0.6], [-0.3, 0.6], [-0.3, -0.6], [0.8, -0.6]]"
CART = RobotSettings(motion_model="omni", footprint=CART_FOOTPRINT, vx_max=0.9)
CART_MODEL = replace(make_default_model(0.6), robot=CART)
TRIANGLE = "[[0.3, 0], [-0.2, 0.2], [-0.2, -0.2]]"


@pytest.mark.parametrize(
    ("overrides", "expected_changes"),
    [
        ({}, {}),
        ({"wz_max": 1.0}, {"wz_max": 1.0}),
        ({"vx_max": 0.5}, {"vx_max": 0.5}),  # equals the default
        ({"robot_radius": 0.2}, {"footprint": ""}),  # equals the default
        ({"footprint": TRIANGLE}, {"footprint": TRIANGLE}),
        ({"footprint": TRIANGLE, "robot_radius": 1}, {"footprint": TRIANGLE, "robot_radius": 1}),
        ({"footprint": ""}, {"footprint": "", "robot_radius": 1.0}),
    ],
)
def test_only_explicit_settings_override_the_model(overrides, expected_changes):
    for robot in (
        RobotSettings(**overrides),
        replace(RobotSettings(**overrides)),
        pickle.loads(pickle.dumps(RobotSettings(**overrides))),
        load_settings(overrides={"robot": overrides}).robot,
    ):
        resolved = resolve_robot(robot, CART_MODEL)
        assert resolved == replace(CART, **expected_changes)
        assert resolve_robot(resolved, CART_MODEL) == resolved


def test_file_overrides_and_positional_arguments_are_explicit(tmp_path):
    (tmp_path / "settings.yaml").write_text("robot: {vx_max: 0.5}\ndevice: cpu")
    settings = load_settings(tmp_path / "settings.yaml", {"robot.wz_max": 1.9})
    assert settings.robot.explicit_names == {"vx_max", "wz_max"}
    assert RobotSettings("diff_drive", 0.2).explicit_names == {"motion_model", "robot_radius"}
    assert replace(RobotSettings(), vx_max=1.0).explicit_names == {"vx_max"}


def test_explicit_names_is_not_a_setting():
    with pytest.raises(InputError, match="unknown setting"):
        load_settings(overrides={"robot.explicit_names": []})


@pytest.mark.parametrize("model", [make_default_model(0.45), ShortestPath(0.45, 0.1)])
def test_model_without_a_description_provides_its_radius(model):
    robot = resolve_robot(RobotSettings(vx_max=0.3), model)
    assert robot == RobotSettings(robot_radius=0.45, vx_max=0.3)


def test_values_from_one_model_do_not_override_the_next_model():
    settings = resolve_settings(NodeSettings(directory="workspace"), CART_MODEL)
    settings = resolve_settings(settings.with_overrides({"robot.wz_max": 1}), ShortestPath(0.3, 1))
    expected_robot = RobotSettings(robot_radius=0.3, wz_max=1)
    assert settings == NodeSettings(directory="workspace", robot=expected_robot)


@pytest.mark.parametrize(
    ("active_model", "new_model", "is_covered"),
    [
        (CART_MODEL, CART_MODEL, True),
        (CART_MODEL, make_default_model(0.3), True),
        (CART_MODEL, make_default_model(0.31), False),  # beyond the rear edge
        (make_default_model(1.0), CART_MODEL, True),
        (make_default_model(0.99), CART_MODEL, False),
        (make_default_model(0.2), make_default_model(0.2), True),
    ],
)
def test_footprint_coverage(active_model, new_model, is_covered):
    active_robot = resolve_robot(RobotSettings(), active_model)
    if is_covered:
        check_footprint_coverage(active_robot, new_model)
    else:
        with pytest.raises(InputError, match=r"extends 0\.01 m beyond the active footprint"):
            check_footprint_coverage(active_robot, new_model)
