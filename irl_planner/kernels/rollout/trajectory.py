"""The dynamics and cost of one sampled trajectory, shared by the CPU and CUDA kernels.

A control sequence is piecewise linear between knots, which are a few time steps apart. The
trajectory is scored at the end of each knot interval:

    Σ weighted length · (learned cost + proximity cost)
      + progress_weight · Σ cost-to-go + terminal cost-to-go
      + Σ (change of velocity)² + dynamic obstacle cost + collision cost

All values are float32, in metres, in the frame of the local window around the robot.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.motion import Velocity
from irl_planner.kernels.rollout.motion import (
    HALF,
    ONE,
    ZERO,
    MotionLimits,
    StepFunction,
    clamp_value,
    integrate_pose,
    to_float32,
)
from irl_planner.kernels.runtime.jit import device_function

State = tuple[float, float, float, float, float, float, float]
"""x, y, the heading's cosine and sine, vx, vy and wz."""

STATE_SIZE = 7
"""Number of values in a `State`."""

Disc = tuple[float, float, float]
"""x, y and radius [m] of one disc of the footprint, in the robot's frame."""

ClearanceGeometry = tuple[float, float, float, float]
"""The clearance table's x and y of the first cell centre, cells per metre and cells per side."""

ENTRIES_PER_NODE = 17
"""Table entries per node: the 16 directions and a copy of the first, so that no index wraps."""

MAX_DYNAMIC_OBSTACLES = 8
"""Number of dynamic obstacles that `kernel_inputs` can hold."""

# The per-tick inputs form one flat array, `kernel_inputs`, so that they reach a GPU in one copy.
# These are the offsets of its fields.
START_STATE = 0  # a State
MIN_CLEARANCE = 7  # [m] below which a trajectory collides
GOAL_HEADING = 8  # cosine, sine, and the cost per radian of heading error
NOISE_SHIFT = 11  # for each axis, the noise bank column of the first sample
CLEARANCE_GEOMETRY = 14  # a ClearanceGeometry
DYNAMIC_OBSTACLE_COUNT = 18
DYNAMIC_OBSTACLES = 19  # x, y, vx, vy and radius of each
KNOTS = DYNAMIC_OBSTACLES + 5 * MAX_DYNAMIC_OBSTACLES  # vx, vy and wz of each

COLLISION_COST = to_float32(1e6)
"""Lower bound on the cost of a colliding trajectory."""

MAX_CLEARANCE = to_float32(1e3)
"""Upper bound on any clearance [m], which initialises a minimum."""

INFLATION_RADIUS = to_float32(0.15)
"""Clearance [m] below which the proximity cost applies."""

PROXIMITY_WEIGHT = to_float32(2.0)
"""Proximity cost per metre at zero clearance."""

REVERSE_PENALTY = to_float32(1.5)
"""Extra weighted length per metre of reverse motion."""

LATERAL_PENALTY = to_float32(0.7)
"""Extra weighted length per metre of lateral motion."""

_DYNAMIC_INFLATION_RADIUS = to_float32(0.7)  # [m] around a dynamic obstacle
_DYNAMIC_PROXIMITY_WEIGHT = to_float32(14.0)  # cost per second at zero clearance from one
_EPSILON = to_float32(1e-12)  # prevents division by zero
_TWO = to_float32(2)
_FOUR = to_float32(4)
_EIGHT = to_float32(8)
_SIXTEEN = to_float32(16)
_NODE_STRIDE = to_float32(ENTRIES_PER_NODE)  # table entries from one node to the next
_MAX_DIRECTION_INDEX = to_float32(15.999)  # keeps the upper interpolation index within a node
_INDEX_MASK = np.int32(0xFFFFFF)  # covers every index that float32 represents exactly


class RolloutTables(NamedTuple):
    """The lookup tables of the square local window, as flat row-major arrays."""

    clearance: Floats
    """For each cell: distance [m] from its centre to the nearest obstacle."""
    cost: Floats
    """For each node and direction of travel: cost per metre."""
    cost_to_go: Floats
    """For each node and heading: cost to the goal."""
    speed: Floats
    """For each node: speed limit [m/s]."""


class RolloutParameters(NamedTuple):
    """The inputs of a rollout that are constant across ticks."""

    limits: MotionLimits
    node_count: float
    """Lattice nodes along each side of the window. The first is at the window's origin."""
    nodes_per_metre: float
    dt: float
    """Duration of a time step [s]."""
    step_count: int
    steps_per_knot: int
    knot_interval: float
    """Time between two knots [s]."""
    progress_weight: float
    """Weight of the cost-to-go at each knot."""
    smoothness_weights: tuple[float, float]
    """Weights of the squared change of linear and of angular velocity over a knot interval."""


@device_function
def _read_table(table: Floats, index: float, offset: int = 0) -> float:
    # The mask proves to the compiler that the index is small and non-negative, so it can gather
    # 16 entries at once.
    return table[(np.int32(index) & _INDEX_MASK) + offset]


@device_function
def _split_coordinate(coordinate: float, count: float) -> tuple[float, float]:
    """Return the integer and fractional parts of `coordinate`, clamped to `count` entries."""
    coordinate = clamp_value(coordinate, ZERO, count - ONE - HALF / _SIXTEEN)
    index = np.float32(np.int32(coordinate))
    return index, coordinate - index  # type: ignore[return-value]


@device_function
def _interpolate_table(table: Floats, index: float, fraction: float) -> float:
    low = _read_table(table, index)
    return low + fraction * (_read_table(table, index, 1) - low)


@device_function
def compute_direction_index(dx: float, dy: float) -> float:
    """Return the fractional index, in 0..16, of the vector (`dx`, `dy`) in `directions.STEPS`.

    It is exact on the lattice directions and continuous between them.
    """
    abs_x, abs_y = abs(dx), abs(dy)
    is_steep = abs_y > abs_x
    slope = _TWO * (abs_x if is_steep else abs_y) / ((abs_y if is_steep else abs_x) + _EPSILON)
    index = _FOUR - slope if is_steep else slope
    index = _EIGHT - index if dx < ZERO else index
    return clamp_value(_SIXTEEN - index if dy < ZERO else index, ZERO, _MAX_DIRECTION_INDEX)


@device_function
def get_start_state(kernel_inputs: Floats) -> State:
    """Return the initial state of all trajectories from `kernel_inputs`."""
    return (
        kernel_inputs[START_STATE],
        kernel_inputs[START_STATE + 1],
        kernel_inputs[START_STATE + 2],
        kernel_inputs[START_STATE + 3],
        kernel_inputs[START_STATE + 4],
        kernel_inputs[START_STATE + 5],
        kernel_inputs[START_STATE + 6],
    )


@device_function
def get_clearance_geometry(kernel_inputs: Floats) -> ClearanceGeometry:
    """Return the geometry of the clearance table from `kernel_inputs`."""
    return (
        kernel_inputs[CLEARANCE_GEOMETRY],
        kernel_inputs[CLEARANCE_GEOMETRY + 1],
        kernel_inputs[CLEARANCE_GEOMETRY + 2],
        kernel_inputs[CLEARANCE_GEOMETRY + 3],
    )


@device_function
def compute_disc_clearance(
    clearance_table: Floats, geometry: ClearanceGeometry, state: State, disc: Disc
) -> float:
    """Return the clearance [m] of `disc` at `state`, interpolated in `clearance_table`."""
    x = state[0] + disc[0] * state[2] - disc[1] * state[3]
    y = state[1] + disc[0] * state[3] + disc[1] * state[2]
    origin_x, origin_y, cells_per_metre, cell_count = geometry
    column, s = _split_coordinate((x - origin_x) * cells_per_metre, cell_count)
    row, t = _split_coordinate((y - origin_y) * cells_per_metre, cell_count)
    below = _interpolate_table(clearance_table, row * cell_count + column, s)
    above = _interpolate_table(clearance_table, (row + ONE) * cell_count + column, s)
    return below + t * (above - below) - disc[2]


@device_function
def compute_footprint_clearance(
    clearance_table: Floats, kernel_inputs: Floats, discs: Floats, state: State
) -> float:
    """Return the minimum clearance [m] of the footprint's (N, 3) `discs` at `state`."""
    min_clearance = MAX_CLEARANCE
    for index in range(len(discs)):
        disc = discs[index, 0], discs[index, 1], discs[index, 2]
        geometry = get_clearance_geometry(kernel_inputs)
        clearance = compute_disc_clearance(clearance_table, geometry, state, disc)
        min_clearance = clearance if clearance < min_clearance else min_clearance
    return min_clearance


@device_function
def interpolate_cost_to_go(table: Floats, parameters: RolloutParameters, state: State) -> float:
    """Return the cost-to-go of `state`, interpolated in position and heading from `table`.

    Simplex interpolation follows the edges of the lattice cube from one corner to the opposite one,
    in the order of decreasing fractional coordinate. It takes four lookups; trilinear takes eight.
    """
    column, s = _split_coordinate(state[0] * parameters.nodes_per_metre, parameters.node_count)
    row, t = _split_coordinate(state[1] * parameters.nodes_per_metre, parameters.node_count)
    heading, r = _split_coordinate(compute_direction_index(state[2], state[3]), _NODE_STRIDE + ONE)
    row_stride = parameters.node_count * _NODE_STRIDE
    largest, first_stride = (s, _NODE_STRIDE) if s > t else (t, row_stride)
    smallest, last_stride = (t, row_stride) if s > t else (s, _NODE_STRIDE)
    median = clamp_value(r, smallest, largest)
    largest, first_stride = (r, ONE) if r > largest else (largest, first_stride)
    smallest, last_stride = (r, ONE) if r < smallest else (smallest, last_stride)
    first_corner = row * row_stride + column * _NODE_STRIDE + heading
    last_corner = first_corner + (row_stride + _NODE_STRIDE + ONE)
    return (
        (ONE - largest) * _read_table(table, first_corner)
        + (largest - median) * _read_table(table, first_corner + first_stride)
        + (median - smallest) * _read_table(table, last_corner - last_stride)
        + smallest * _read_table(table, last_corner)
    )


@device_function
def _find_nearest_node(parameters: RolloutParameters, x: float, y: float) -> float:
    column, _ = _split_coordinate(x * parameters.nodes_per_metre + HALF, parameters.node_count)
    row, _ = _split_coordinate(y * parameters.nodes_per_metre + HALF, parameters.node_count)
    return row * parameters.node_count + column


@device_function
def compute_proximity_cost(clearance: float) -> float:
    """Return the cost per metre at a `clearance` [m] so small that noise and delay matter."""
    penetration = clamp_value(ONE - clearance / INFLATION_RADIUS, ZERO, _FOUR)
    return PROXIMITY_WEIGHT * penetration * penetration


@device_function
def compute_weighted_length(forward: float, lateral: float) -> float:
    """Return the length of the robot-frame displacement (`forward`, `lateral`) [m], with penalties.

    The penalties apply to its reverse and lateral components.
    """
    reverse = -forward if forward < ZERO else ZERO
    length = math.sqrt(forward * forward + lateral * lateral)
    return length + REVERSE_PENALTY * reverse + LATERAL_PENALTY * abs(lateral)


@device_function
def limit_command(
    speed_table: Floats, parameters: RolloutParameters, state: State, command: Velocity
) -> Velocity:
    """Return `command` within the robot's limits and the limit in `speed_table` at `state`."""
    limits = parameters.limits
    vx = clamp_value(command[0], limits.vx_min, limits.vx_max)
    vy = clamp_value(command[1], -limits.vy_max, limits.vy_max)
    speed_limit = _read_table(speed_table, _find_nearest_node(parameters, state[0], state[1]))
    scale = clamp_value(speed_limit / math.sqrt(vx * vx + vy * vy + _EPSILON), ZERO, ONE)
    return vx * scale, vy * scale, clamp_value(command[2], -limits.wz_max, limits.wz_max)


@device_function
def interpolate_command(first: Velocity, last: Velocity, fraction: float) -> Velocity:
    """Return the command at `fraction` of the knot interval from `first` to `last`."""
    return (
        first[0] + fraction * (last[0] - first[0]),
        first[1] + fraction * (last[1] - first[1]),
        first[2] + fraction * (last[2] - first[2]),
    )


@device_function
def count_interval_steps(parameters: RolloutParameters, knot: int) -> int:
    """Return the number of time steps in the interval up to `knot`. The last may be short."""
    return min(parameters.steps_per_knot, parameters.step_count - knot * parameters.steps_per_knot)


@device_function
def step_state(
    step_velocity: StepFunction,
    parameters: RolloutParameters,
    state: State,
    commands: tuple[Velocity, Velocity],
    step_index: int,
) -> State:
    """Return `state` advanced by time step `step_index` of a knot interval.

    `commands` are those at the start and at the end of the interval.
    """
    fraction: Any = np.float32(step_index + 1) / np.float32(parameters.steps_per_knot)
    command = interpolate_command(commands[0], commands[1], fraction)
    dt = parameters.dt
    vx, vy, wz = step_velocity(parameters.limits, (state[4], state[5], state[6]), command, dt)
    x, y, cos, sin = integrate_pose(state[0], state[1], state[2], state[3], (vx, vy, wz), dt)
    return x, y, cos, sin, vx, vy, wz


@device_function
def compute_dynamic_obstacle_cost(
    kernel_inputs: Floats, obstacle: int, parameters: RolloutParameters, state: State, time: float
) -> float:
    """Return the proximity cost of a knot interval that ends in `state` at `time` [s].

    The dynamic obstacle with index `obstacle` is predicted at constant velocity.
    """
    offset = DYNAMIC_OBSTACLES + 5 * obstacle
    dx = kernel_inputs[offset] + kernel_inputs[offset + 2] * time - state[0]
    dy = kernel_inputs[offset + 1] + kernel_inputs[offset + 3] * time - state[1]
    clearance = math.sqrt(dx * dx + dy * dy) - kernel_inputs[offset + 4]
    penetration = clamp_value(ONE - clearance / _DYNAMIC_INFLATION_RADIUS, ZERO, _TWO)
    weight = _DYNAMIC_PROXIMITY_WEIGHT * parameters.knot_interval
    return weight * penetration * penetration / (ONE + time)


@device_function
def compute_interval_cost(
    tables: RolloutTables,
    parameters: RolloutParameters,
    kernel_inputs: Floats,
    start: State,
    end: State,
    clearance: float,
    is_last: bool,
) -> float:
    """Return the cost of the knot interval from `start` to `end`, without dynamic obstacles.

    `clearance` [m] is the footprint's at `end`. The terminal cost is included if `is_last`.
    """
    dx, dy = end[0] - start[0], end[1] - start[1]
    node = _find_nearest_node(parameters, start[0] + HALF * dx, start[1] + HALF * dy)
    direction, fraction = _split_coordinate(compute_direction_index(dx, dy), _NODE_STRIDE + ONE)
    cost_per_metre = _interpolate_table(tables.cost, node * _NODE_STRIDE + direction, fraction)
    cost_per_metre += compute_proximity_cost(clearance)
    cos, sin = HALF * (start[2] + end[2]), HALF * (start[3] + end[3])
    cost = cost_per_metre * compute_weighted_length(dx * cos + dy * sin, dy * cos - dx * sin)

    # The lattice headings are too coarse for the final pose, so the exact error counts near it.
    cos_error = end[2] - kernel_inputs[GOAL_HEADING]
    sin_error = end[3] - kernel_inputs[GOAL_HEADING + 1]
    heading_cost = kernel_inputs[GOAL_HEADING + 2] * math.sqrt(
        cos_error * cos_error + sin_error * sin_error
    )
    cost_to_go = interpolate_cost_to_go(tables.cost_to_go, parameters, end)
    cost_to_go += heading_cost / (ONE + _FOUR * cost_to_go * cost_to_go)
    cost += cost_to_go * (parameters.progress_weight + (ONE if is_last else ZERO))

    dvx, dvy, dwz = end[4] - start[4], end[5] - start[5], end[6] - start[6]
    cost += (
        parameters.smoothness_weights[0] * (dvx * dvx + dvy * dvy)
        + parameters.smoothness_weights[1] * dwz * dwz
    )
    penetration = kernel_inputs[MIN_CLEARANCE] - clearance
    return cost + (COLLISION_COST * (ONE + penetration) if penetration > ZERO else ZERO)
