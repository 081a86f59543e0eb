"""MPPI's lookup tables: the learned cost around the robot, and the cost-to-go of every pose.

The cost-to-go is seeded with the plan's at the far end of the window, and propagated over positions
and headings by the robot's motion primitives. It therefore accounts for turning around, reversing
and the goal heading. Deviation from the plan is penalised, because the plan is the typical path,
which need not be the cheapest one. Costs are normalised to about 1 per metre at the robot.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.control.local_map import LocalMap
from irl_planner.control.parameters import TURN_COST, ControllerParameters
from irl_planner.control.reference_path import ReferencePath
from irl_planner.control.speed_limits import compute_speed_limits
from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.core.grid import Grid
from irl_planner.core.motion import Pose, wrap_angle
from irl_planner.kernels.rollout.motion import to_float32
from irl_planner.kernels.rollout.pose_search import (
    compute_pose_clearances,
    find_nearest_path_points,
    propagate_cost_to_go,
)
from irl_planner.kernels.rollout.trajectory import (
    ENTRIES_PER_NODE,
    ClearanceGeometry,
    RolloutTables,
    interpolate_cost_to_go,
)
from irl_planner.robots.models import Robot

CLEARANCE_MARGIN = 0.01
"""Clearance [m] that rollouts keep beyond the padding, so that they pass the collision check."""

_MAX_DEVIATION_PENALTY = 2.0  # as a multiple of the plan's cost per metre
_DEVIATION_SCALE = 0.35  # [m] from the plan at which half of that penalty applies
# Bounds on the normalised cost per metre. With a wider range, the cost differences in low-cost
# regions would be lost in the sampling noise.
_MIN_COST = 0.25
_MAX_COST = 25.0
_NORMALISATION_POINT_COUNT = 20  # path points ahead of the robot whose mean cost is scaled to 1
_GOAL_TOLERANCE_FRACTION = 0.6  # of the goal tolerances, within which a pose is a goal pose
_FINE_YAW_TOLERANCE = 0.2  # [rad] below which both lattice headings next to the goal's are goals
_UNREACHABLE_PENALTY = 3.0  # added to the maximum cost-to-go for an unreachable pose


@dataclass(frozen=True, eq=False)
class CostTables:
    """The rollout tables of one local window, with their geometry."""

    frame: Grid
    """The window's frame: a grid of 1 m cells with the map's axes and the first node at (0, 0)."""
    clearance_geometry: ClearanceGeometry
    tables: RolloutTables
    goal_heading: tuple[float, float, float]
    """The value of the kernel input `trajectory.GOAL_HEADING`."""
    max_cost_to_go: float
    """The maximum over the poses from which the robot can rejoin the plan."""

    def to_window(self, pose: Pose) -> tuple[float, float, float, float]:
        """Return x, y and the heading's cosine and sine of the map-frame `pose`, in `frame`."""
        x, y, yaw = self.frame.origin
        dx, dy = pose[0] - x, pose[1] - y
        cos, sin = math.cos(yaw), math.sin(yaw)
        heading = pose[2] - yaw
        return dx * cos + dy * sin, dy * cos - dx * sin, math.cos(heading), math.sin(heading)

    def is_goal_reachable(self, pose: Pose, parameters: ControllerParameters) -> bool:
        """Return whether a lattice pose next to `pose` connects to the goal or the window exit."""
        state = (*self.to_window(pose), 0.0, 0.0, 0.0)
        cost_to_go = interpolate_cost_to_go(self.tables.cost_to_go, parameters.rollout, state)
        return cost_to_go < self.max_cost_to_go + 0.9 * _UNREACHABLE_PENALTY

    def replace_clearance(self, local_map: LocalMap) -> "CostTables":
        """Return a copy with the clearance of `local_map`, which must cover the same square."""
        return replace(self, tables=self.tables._replace(clearance=local_map.clearance.ravel()))


def build_cost_tables(
    path: ReferencePath,
    path_index: int,
    position: tuple[float, float],
    local_map: LocalMap,
    robot: Robot,
    parameters: ControllerParameters,
    settings: ControlSettings,
) -> CostTables:
    """Build the tables of the window that is centred on the robot.

    Args:
        path: The path to follow.
        path_index: Index of the point of `path` that the robot has reached.
        position: The robot's x, y [m] in the map frame.
        local_map: The static obstacles around `position`.
        robot: The robot's limits and footprint.
        parameters: The window's size and motion primitives.
        settings: The goal tolerances, and whether the learned speed applies.
    """
    node_count = int(parameters.rollout.node_count)
    spacing = parameters.node_spacing
    frame = _make_window_frame(path, position, node_count, spacing)
    geometry = _compute_clearance_geometry(frame, local_map)
    clearance_table = local_map.clearance.ravel()

    # Select the nodes in a corridor around the path, except those deep inside obstacles.
    section = path.get_section(path_index, 0.5, parameters.lookahead)
    points = frame.to_cells(path.points[section])
    nearest_indices, deviations = find_nearest_path_points(points, node_count, spacing)
    corridor_radius = max(
        parameters.corridor_radius, math.dist(position, path.points[path_index]) + 0.5
    )
    nodes = np.argwhere(deviations <= corridor_radius).astype(np.int32, order="C")
    positions = (spacing * nodes[:, ::-1]).astype(np.float32, order="C")
    clearances = compute_pose_clearances(clearance_table, geometry, parameters.discs, positions)
    is_kept = clearances.max(axis=1) > -robot.footprint.half_width - spacing / 2
    nodes, positions, clearances = nodes[is_kept], positions[is_kept], clearances[is_kept]
    node_cells = nodes[:, 0], nodes[:, 1]
    nearest_indices, deviations = nearest_indices[node_cells], deviations[node_cells]
    is_valid = clearances >= robot.footprint.padding + CLEARANCE_MARGIN
    # A doorway on the path may contain no node with enough clearance, so relax it next to the path.
    is_valid |= (deviations <= 0.75 * spacing)[:, None] & (clearances > -0.5 * spacing)

    # The running cost is the normalised learned cost plus the deviation penalty.
    path_costs = _compute_path_costs(path, section)
    scale = float(path_costs[path_index - section.start :][:_NORMALISATION_POINT_COUNT].mean())
    path_costs = (path_costs / scale).clip(_MIN_COST, _MAX_COST)
    penalties = _MAX_DEVIATION_PENALTY * deviations**2 / (deviations**2 + _DEVIATION_SCALE**2)
    deviation_costs = penalties * path_costs[nearest_indices]
    field = path.cost_field
    learned_costs = field.values[field.grid.to_indices(frame.to_world(positions))]
    learned_costs = (learned_costs / scale).clip(_MIN_COST, _MAX_COST)
    cost = (learned_costs + deviation_costs[:, None]).astype(np.float32)

    # Seed the cost-to-go at the goal if a valid goal pose is in the window, else at the exit.
    cost_to_go = np.full(clearances.shape, np.inf, np.float32)
    goal_heading = (0.0, 0.0, 0.0)
    if section.stop == len(path.points):
        yaw = None if path.goal_yaw is None else path.goal_yaw - frame.origin[2]
        goal_costs = _compute_goal_costs(positions, points[-1], yaw, settings)
        cost_to_go[:] = goal_costs * max(path_costs[-1], 1)
        if yaw is not None:
            goal_heading = (math.cos(yaw), math.sin(yaw), 0.9 * TURN_COST)
    if not np.isfinite(cost_to_go[is_valid]).any():
        path_cost_to_go = (path.cost_to_go[section] / scale)[nearest_indices]
        cost_to_go[:] = _compute_exit_costs(
            points, nearest_indices, deviations <= spacing, is_valid, path_cost_to_go, robot
        )
    cost_to_go[~is_valid] = np.inf
    node_indices = np.full((node_count, node_count), -1, np.int32)
    node_indices[node_cells] = np.arange(len(nodes))
    propagate_cost_to_go(
        cost_to_go, node_indices, nodes, cost, clearances, is_valid, parameters.primitives
    )

    max_cost_to_go = float(cost_to_go.max(initial=0.0, where=np.isfinite(cost_to_go)))
    unreachable_cost = max_cost_to_go + _UNREACHABLE_PENALTY
    speed = np.full((node_count, node_count), robot.limits.vx_max, np.float32)
    speed[node_cells] = compute_speed_limits(
        path, section, nearest_indices, deviations, local_map, robot, settings
    )
    tables = RolloutTables(
        clearance=clearance_table,
        cost=_make_dense_table(node_count, node_cells, cost, float(cost.max(initial=1.0))),
        cost_to_go=_make_dense_table(
            node_count, node_cells, np.minimum(cost_to_go, unreachable_cost), unreachable_cost
        ),
        speed=speed.ravel(),
    )
    return CostTables(frame, geometry, tables, goal_heading, max_cost_to_go)


def _make_window_frame(
    path: ReferencePath, position: tuple[float, float], node_count: int, spacing: float
) -> Grid:
    """Return the frame of the window around `position`, aligned so that a node is on the goal."""
    x, y = path.points[-1]
    goal_frame = Grid((1, 1), 1.0, (float(x), float(y), path.map.grid.origin[2]))
    first_node = np.rint(goal_frame.to_cells(position) / spacing) - node_count // 2
    x, y = goal_frame.to_world(spacing * first_node)
    return Grid((1, 1), 1.0, (float(x), float(y), goal_frame.origin[2]))


def _compute_clearance_geometry(frame: Grid, local_map: LocalMap) -> ClearanceGeometry:
    resolution = local_map.grid.resolution
    first_centre = frame.to_cells(local_map.grid.origin[:2]) + resolution / 2
    return (
        to_float32(first_centre[0]),
        to_float32(first_centre[1]),
        to_float32(1 / resolution),
        to_float32(len(local_map.clearance)),
    )


def _compute_path_costs(path: ReferencePath, section: slice) -> Floats:
    """Return the cost per metre at each point in `section` of `path`."""
    points = path.points[section]
    field = path.cost_field
    if len(points) < 2 or path.remaining_distances[0] < 1e-3:
        return np.asarray(field.values[field.grid.to_indices(points)].mean(axis=1))
    segment_lengths = np.hypot(*np.diff(points, axis=0).T)
    costs = field.compute_segment_costs(points) / np.maximum(segment_lengths, 1e-9)
    return np.maximum(np.append(costs, costs[-1]), 1e-6)


def _compute_heading_errors(yaw: float | Floats) -> Floats:
    """Return the (..., 16) absolute angle [rad] between `yaw` and each lattice heading."""
    return np.abs(wrap_angle(STEP_ANGLES - np.asarray(yaw)[..., None]))


def _compute_goal_costs(
    positions: Floats, goal: Floats, yaw: float | None, settings: ControlSettings
) -> Floats:
    """Return the (N, 16) terminal cost of each pose, which is finite only for goal poses."""
    distances = np.hypot(*(positions - goal).T)
    is_goal_position = distances <= _GOAL_TOLERANCE_FRACTION * settings.xy_goal_tolerance
    position_costs = np.where(is_goal_position, 2 * distances, np.inf)
    heading_costs = np.zeros(16)
    if yaw is not None:
        adjacent_headings = np.searchsorted(STEP_ANGLES, yaw % (2 * np.pi)) + np.array([-1, 0])
        max_error = _GOAL_TOLERANCE_FRACTION * settings.yaw_goal_tolerance
        is_goal_heading = _compute_heading_errors(yaw) <= max_error
        if not is_goal_heading.any() or settings.yaw_goal_tolerance < _FINE_YAW_TOLERANCE:
            is_goal_heading[adjacent_headings % 16] = True
        heading_costs[~is_goal_heading] = np.inf
    return position_costs[:, None] + heading_costs


def _compute_exit_costs(
    points: Floats,
    nearest_indices: Ints,
    is_on_path: Bools,
    is_valid: Bools,
    path_cost_to_go: Floats,
    robot: Robot,
) -> Floats:
    """Return the (N, 16) terminal cost of each pose, which is finite only at the window's exit.

    The exit consists of the last valid nodes on the path. Their cost is the path's cost-to-go plus
    the cost of turning to the path's direction.
    """
    is_exit = is_on_path & is_valid.any(axis=1)
    costs = np.full(is_valid.shape, np.inf)
    if len(points) < 2 or not is_exit.any():
        return costs
    is_exit &= nearest_indices >= nearest_indices[is_exit].max() - 3
    dx, dy = np.gradient(points, axis=0)[nearest_indices[is_exit]].T
    cost_per_radian = TURN_COST + 3 * robot.limits.min_turning_r
    heading_errors = _compute_heading_errors(np.arctan2(dy, dx))
    heading_costs = cost_per_radian * np.maximum(heading_errors - 0.25, 0)
    exit_cost_to_go = path_cost_to_go[is_exit]
    costs[is_exit] = (exit_cost_to_go - exit_cost_to_go.min())[:, None] + heading_costs
    return costs


def _make_dense_table(
    node_count: int, node_cells: tuple[Ints, Ints], values: Floats, fill_value: float
) -> Floats:
    """Return a flat table with the (N, 16) `values` at `node_cells` and `fill_value` elsewhere."""
    table = np.full((node_count, node_count, ENTRIES_PER_NODE), fill_value, np.float32)
    table[node_cells] = np.column_stack([values, values[:, 0]])
    return table.ravel()
