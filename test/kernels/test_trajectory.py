"""The table lookups of a rollout against exact values."""

import numpy as np
import pytest

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.control.parameters import compute_parameters
from irl_planner.core.directions import STEPS
from irl_planner.kernels.rollout.trajectory import (
    ENTRIES_PER_NODE,
    compute_direction_index,
    interpolate_cost_to_go,
)
from irl_planner.robots.models import make_robot


def test_direction_index_is_exact_on_the_lattice_steps():
    indices = [compute_direction_index(*step) for step in STEPS.astype(float)]
    np.testing.assert_allclose(indices, np.arange(16), atol=1e-5)


def test_cost_to_go_interpolation_is_exact_on_a_linear_table():
    parameters = compute_parameters(make_robot(RobotSettings()), ControlSettings()).rollout
    node_count = int(parameters.node_count)
    rows, columns, headings = np.indices((node_count, node_count, ENTRIES_PER_NODE))
    table = (0.3 * rows - 0.2 * columns + 0.5 * headings).astype(np.float32).ravel()
    for x, y, yaw in np.random.default_rng(0).uniform(0, 6, (50, 3)):
        cos, sin = np.cos(yaw), np.sin(yaw)
        expected = 3 * y - 2 * x + 0.5 * compute_direction_index(cos, sin)  # 10 nodes per metre
        actual = interpolate_cost_to_go(table, parameters, (x, y, cos, sin, 0, 0, 0))
        assert actual == pytest.approx(expected, abs=1e-3)
