"""Computes the cost-to-go of every position and heading on the local window's state lattice."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.kernels.rollout.motion import ZERO
from irl_planner.kernels.rollout.trajectory import (
    MAX_CLEARANCE,
    ClearanceGeometry,
    compute_disc_clearance,
    compute_proximity_cost,
)
from irl_planner.kernels.runtime.jit import cpu_kernel

_HEADING_COS = np.cos(STEP_ANGLES).astype(np.float32)
_HEADING_SIN = np.sin(STEP_ANGLES).astype(np.float32)
_BUCKET_WIDTH = 0.2  # range of cost-to-go that one round of delta-stepping expands

PRIMITIVE_DTYPE = np.dtype(
    [
        ("columns", np.int32),  # displacement along x [nodes]
        ("rows", np.int32),  # displacement along y [nodes]
        ("start_heading", np.int32),  # index into `STEPS`
        ("direction", np.int32),  # direction of travel, as an index into `STEPS`
        ("segment_count", np.int32),  # number of segments for collision checking
        ("weighted_length", np.float32),  # [m] that are multiplied by the cost per metre
        ("fixed_cost", np.float32),  # added to that product
    ]
)
"""A motion primitive: an edge of the state lattice that ends in a given heading."""

MotionPrimitives = NDArray[Any]
"""(16, M) of `PRIMITIVE_DTYPE`, indexed by the end heading."""


@cpu_kernel
def find_nearest_path_points(path: Floats, node_count: int, spacing: float) -> tuple[Ints, Floats]:
    """Return the index of the nearest point of `path` for each node, and its distance [m].

    `path` is (N, 2) x, y [m] in the window's frame. The nodes are `spacing` [m] apart, and both
    results are (`node_count`, `node_count`).
    """
    indices = np.empty((node_count, node_count), np.int32)
    distances = np.empty((node_count, node_count), np.float32)
    for row in range(node_count):
        for column in range(node_count):
            nearest, min_squared = 0, math.inf
            for point in range(len(path)):
                dx, dy = path[point, 0] - column * spacing, path[point, 1] - row * spacing
                if dx * dx + dy * dy < min_squared:
                    nearest, min_squared = point, dx * dx + dy * dy
            indices[row, column], distances[row, column] = nearest, math.sqrt(min_squared)
    return indices, distances


@cpu_kernel
def compute_pose_clearances(
    clearance_table: Floats, geometry: ClearanceGeometry, discs: Floats, positions: Floats
) -> Floats:
    """Return the (N, 16) clearance [m] of the footprint `discs` for each position and heading.

    `positions` is (N, 2) x, y [m] in the window's frame.
    """
    clearances = np.empty((len(positions), 16), np.float32)
    for node in range(len(positions)):
        x, y = positions[node, 0], positions[node, 1]
        for heading in range(16):
            state = (x, y, _HEADING_COS[heading], _HEADING_SIN[heading], ZERO, ZERO, ZERO)
            min_clearance = MAX_CLEARANCE
            for index in range(len(discs)):
                disc = discs[index, 0], discs[index, 1], discs[index, 2]
                clearance = compute_disc_clearance(clearance_table, geometry, state, disc)
                min_clearance = min(min_clearance, clearance)
            clearances[node, heading] = min_clearance
    return clearances


@cpu_kernel
def propagate_cost_to_go(
    cost_to_go: Floats,
    node_indices: Ints,
    nodes: Ints,
    cost: Floats,
    clearances: Floats,
    is_valid: Bools,
    primitives: MotionPrimitives,
) -> None:
    """Propagate `cost_to_go` backwards from the goal poses by delta-stepping, in place.

    An edge from a valid pose must end in a valid pose. An edge from an invalid pose must not reduce
    the clearance.

    Args:
        cost_to_go: (N, 16) for each node and heading. On entry it is inf except at the goal poses.
        node_indices: (size, size) index into `nodes` of each lattice position, or -1.
        nodes: (N, 2) row and column of each node.
        cost: (N, 16) cost per metre for each direction of travel.
        clearances: (N, 16) footprint clearance [m] for each heading.
        is_valid: (N, 16) whether the pose has sufficient clearance.
        primitives: The edges that end in each heading.
    """
    size = len(node_indices)
    capacity = cost_to_go.size + 1
    queue = np.empty(capacity, np.int32)  # ring buffer of 16 * node + heading
    is_queued = np.empty(cost_to_go.shape, np.bool_)
    head = tail = 0
    for node in range(len(nodes)):
        for heading in range(16):
            is_queued[node, heading] = cost_to_go[node, heading] < math.inf
            if is_queued[node, heading]:
                queue[tail] = 16 * node + heading
                tail += 1

    # Each round expands only the lowest-cost bucket, so few poses are expanded twice.
    bucket_limit = 0.0
    min_pending = math.inf
    round_end = tail
    while head != tail:
        if head == round_end:
            bucket_limit = min_pending + _BUCKET_WIDTH
            min_pending = math.inf
            round_end = tail
        node, heading = queue[head] >> 4, queue[head] & 15
        head = head + 1 if head + 1 < capacity else 0
        value = cost_to_go[node, heading]
        clearance = clearances[node, heading]
        if value > bucket_limit:
            queue[tail] = 16 * node + heading
            min_pending = min(min_pending, value)
            tail = tail + 1 if tail + 1 < capacity else 0
            continue
        is_queued[node, heading] = False
        for index in range(primitives.shape[1]):
            edge = primitives[heading, index]
            row, column = nodes[node, 0] - edge.rows, nodes[node, 1] - edge.columns
            if not (0 <= row < size and 0 <= column < size) or node_indices[row, column] < 0:
                continue
            source = node_indices[row, column]
            if cost_to_go[source, edge.start_heading] <= value + edge.fixed_cost:
                continue
            source_clearance = clearances[source, edge.start_heading]
            if is_valid[source, edge.start_heading]:
                is_open = is_valid[node, heading]
            else:
                is_open = clearance >= source_clearance
            for segment in range(1, edge.segment_count):
                fraction = segment / edge.segment_count
                intermediate = node_indices[
                    round(row + fraction * edge.rows), round(column + fraction * edge.columns)
                ]
                is_open &= intermediate >= 0 and is_valid[intermediate, heading]
            # The trapezoidal rule over the edge's two endpoints.
            cost_sum = cost[source, edge.direction] + cost[node, edge.direction]
            cost_sum += compute_proximity_cost(clearance) + compute_proximity_cost(source_clearance)
            total: Any = np.float32(value + edge.fixed_cost + 0.5 * cost_sum * edge.weighted_length)
            if is_open and total < cost_to_go[source, edge.start_heading]:
                cost_to_go[source, edge.start_heading] = total
                min_pending = min(min_pending, total)
                if not is_queued[source, edge.start_heading]:
                    is_queued[source, edge.start_heading] = True
                    queue[tail] = 16 * source + edge.start_heading
                    tail = tail + 1 if tail + 1 < capacity else 0
