"""Embeds a coarse planning lattice in the free space of a map.

Each lattice cell gets an *anchor*: a collision-free position of the robot inside that cell. A
lattice step is open if the straight segment between its two anchors is collision-free. Positions
are the map's cell coordinates (u, v), and lengths are in map cells.
"""

import math

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.directions import STEPS
from irl_planner.kernels.geometry.clearance import (
    HALF_CELL_DIAGONAL,
    compute_point_clearance,
    is_segment_clear,
)
from irl_planner.kernels.runtime.jit import cpu_kernel

_MAX_STEP_LENGTH = 4.0  # [lattice cells] between two anchors that are both shifted outwards


@cpu_kernel
def place_anchors(
    squared_clearance: Floats, rows: Ints, columns: Ints, cell_ratio: float, radius: float
) -> tuple[Floats, Floats]:
    """Choose the anchor of each lattice cell.

    The anchor is the cell's centre or, if the robot collides there, its point of maximum clearance.

    Args:
        squared_clearance: The map's field from `compute_squared_clearance`.
        rows: (R,) indices of the lattice rows to process.
        columns: (C,) indices of the lattice columns to process.
        cell_ratio: Width of a lattice cell [map cells].
        radius: Robot radius [map cells].

    Returns:
        The (R, C, 2) anchors, and the (R, C) margins: a lower bound on the clearance minus
        `radius` at each anchor, or -1 if the cell has no collision-free position.
    """
    anchors = np.empty((len(rows), len(columns), 2), np.float32)
    margins = np.full((len(rows), len(columns)), -1.0, np.float32)
    map_rows, map_columns = squared_clearance.shape
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            u, v = (column + 0.5) * cell_ratio, (row + 0.5) * cell_ratio
            anchors[i, j, 0], anchors[i, j, 1] = u, v
            squared = squared_clearance[min(int(v), map_rows - 1), min(int(u), map_columns - 1)]
            if math.sqrt(squared) + HALF_CELL_DIAGONAL * (cell_ratio + 1.0) < radius:
                continue
            best_clearance = compute_point_clearance(squared_clearance, u, v, radius)
            if best_clearance < radius:
                # Sample every half cell: the midline of a passage may lie between two centres.
                for half_v in range(
                    math.ceil(2 * row * cell_ratio), math.ceil(2 * (row + 1) * cell_ratio)
                ):
                    for half_u in range(
                        math.ceil(2 * column * cell_ratio), math.ceil(2 * (column + 1) * cell_ratio)
                    ):
                        clearance = _compute_candidate_clearance(
                            squared_clearance, half_u / 2, half_v / 2, radius
                        )
                        if clearance > best_clearance:
                            best_clearance = clearance
                            anchors[i, j, 0], anchors[i, j, 1] = half_u / 2, half_v / 2
            if best_clearance >= radius:
                margins[i, j] = best_clearance - radius
    return anchors, margins


@cpu_kernel
def _compute_candidate_clearance(
    squared_clearance: Floats, u: float, v: float, radius: float
) -> float:
    """Return the clearance at (`u`, `v`), or 0 if an upper bound on it is below `radius`."""
    if u >= squared_clearance.shape[1] or v >= squared_clearance.shape[0]:
        return 0.0
    squared = squared_clearance[int(v), int(u)]
    if squared == 0.0 or math.sqrt(squared) + HALF_CELL_DIAGONAL < radius:
        return 0.0
    return compute_point_clearance(squared_clearance, u, v, radius)


@cpu_kernel
def connect_anchors(
    squared_clearance: Floats, anchors: Floats, margins: Floats, cell_ratio: float, radius: float
) -> Ints:
    """Return the (rows, columns) uint16 mask in which bit k is set if step k of `STEPS` is open.

    `anchors` and `margins` are the result of `place_anchors`, whose other arguments are repeated.
    """
    rows, columns = margins.shape
    moves = np.zeros((rows, columns), np.uint16)
    for row in range(rows):
        for column in range(columns):
            if margins[row, column] < 0.0:
                continue
            u, v = np.float64(anchors[row, column, 0]), np.float64(anchors[row, column, 1])
            for step in range(len(STEPS) // 2):
                to_column, to_row = column + STEPS[step, 0], row + STEPS[step, 1]
                if to_row >= rows or not 0 <= to_column < columns:
                    continue
                if margins[to_row, to_column] < 0.0:
                    continue
                to_u = np.float64(anchors[to_row, to_column, 0])
                to_v = np.float64(anchors[to_row, to_column, 1])
                total_margin = margins[row, column] + margins[to_row, to_column]
                if total_margin >= _MAX_STEP_LENGTH * cell_ratio or is_segment_clear(
                    squared_clearance, u, v, to_u, to_v, radius
                ):
                    moves[row, column] |= 1 << step
                    moves[to_row, to_column] |= 1 << (step + len(STEPS) // 2)
    return moves


@cpu_kernel
def label_regions(moves: Ints) -> Ints:
    """Return the (rows, columns) int32 connected-component labels of the step mask `moves`.

    A cell with no open step has label 0.
    """
    rows, columns = moves.shape
    labels = np.zeros((rows, columns), np.int32)
    flat_moves, flat_labels = moves.ravel(), labels.ravel()
    stack = np.empty(rows * columns, np.int32)
    label = 0
    for seed in range(rows * columns):
        if flat_labels[seed] or not flat_moves[seed]:
            continue
        label += 1
        flat_labels[seed] = label
        stack[0] = seed
        stack_size = 1
        while stack_size:
            stack_size -= 1
            cell = stack[stack_size]
            for step in range(len(STEPS)):
                neighbour = cell + STEPS[step, 1] * columns + STEPS[step, 0]
                if flat_moves[cell] >> step & 1 and not flat_labels[neighbour]:
                    flat_labels[neighbour] = label
                    stack[stack_size] = neighbour
                    stack_size += 1
    return labels
