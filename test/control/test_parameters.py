"""Validation of the controller's parameters."""

import pytest

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.control.parameters import compute_parameters
from irl_planner.core.errors import InputError
from irl_planner.robots.models import make_robot


def test_rejects_a_stopping_distance_above_the_maximum_lookahead():
    robot = make_robot(RobotSettings(vx_max=5, ax_min=-0.05))
    with pytest.raises(InputError, match=r"vx_max 5 .* 0\.05 m/s²"):
        compute_parameters(robot, ControlSettings())
