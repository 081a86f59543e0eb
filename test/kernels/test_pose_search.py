"""The cost-to-go on the state lattice against SciPy's Dijkstra."""

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.control.parameters import compute_parameters
from irl_planner.kernels.rollout.pose_search import propagate_cost_to_go
from irl_planner.robots.models import make_robot

SIZE = 14
GOAL_NODE = 100
GOAL_HEADING = 3


def build_reversed_graph(node_indices, nodes, cost, is_valid, primitives):
    """Return the sparse matrix of edge costs from each end pose to its start pose."""
    weights, end_poses, start_poses = [], [], []
    for heading, index in np.ndindex(primitives.shape):
        primitive = primitives[heading, index]
        start_cells = nodes - (primitive["rows"], primitive["columns"])
        is_inside = ((start_cells >= 0) & (start_cells < SIZE)).all(axis=1)
        ends = np.flatnonzero(is_inside & is_valid[:, heading])
        starts = node_indices[tuple(start_cells[ends].T)]
        direction = primitive["direction"]
        cost_per_metre = (cost[starts, direction] + cost[ends, direction]) / 2
        weights.extend(primitive["fixed_cost"] + cost_per_metre * primitive["weighted_length"])
        end_poses.extend(16 * ends + heading)
        start_poses.extend(16 * starts + primitive["start_heading"])
    return coo_matrix((weights, (end_poses, start_poses)), (cost.size, cost.size), dtype=float)


@pytest.mark.parametrize("motion_model", ["diff_drive", "omni", "ackermann"])
def test_cost_to_go_matches_dijkstra(motion_model):
    robot = make_robot(RobotSettings(motion_model=motion_model))
    primitives = compute_parameters(robot, ControlSettings()).primitives
    rng = np.random.default_rng(1)
    node_indices = np.arange(SIZE * SIZE, dtype=np.int32).reshape(SIZE, SIZE)
    nodes = np.argwhere(node_indices >= 0).astype(np.int32, order="C")
    cost = rng.uniform(0.2, 5, (len(nodes), 16)).astype(np.float32)
    clearances = np.ones_like(cost)
    is_valid = rng.random(cost.shape) < 0.9
    is_valid[GOAL_NODE, GOAL_HEADING] = True
    cost_to_go = np.full(cost.shape, np.inf, np.float32)
    cost_to_go[GOAL_NODE, GOAL_HEADING] = 0

    propagate_cost_to_go(cost_to_go, node_indices, nodes, cost, clearances, is_valid, primitives)

    graph = build_reversed_graph(node_indices, nodes, cost, is_valid, primitives)
    expected = dijkstra(graph, indices=16 * GOAL_NODE + GOAL_HEADING).reshape(cost.shape)
    assert np.isfinite(expected).mean() > 0.3
    np.testing.assert_allclose(cost_to_go[is_valid], expected[is_valid], rtol=1e-5)
