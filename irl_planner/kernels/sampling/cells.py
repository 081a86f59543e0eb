"""Sampling one step and one path, for CPU and CUDA kernels alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.kernels.lattice.steps import (
    BORDER,
    FlatLattice,
    QueryLayout,
    compute_step_cost,
    get_step_offset,
    get_step_vector,
    is_open,
    split_local_index,
    to_lattice_cell,
    to_unsigned,
)
from irl_planner.kernels.runtime.jit import device_function


def make_path_keys(count: int, seed: int) -> Ints:
    """Return `count` keys from `seed`. A key fixes all draws of a path, so it can be repeated."""
    return np.random.default_rng(seed).integers(2**32, size=count)


@device_function
def fill_step_cdf(
    lattice: FlatLattice,
    layout: QueryLayout,
    values: Floats,
    row: int,
    column: int,
    cdfs: Floats,
    first: int,
) -> None:
    """Write the cumulative probabilities of the steps from a local cell to `cdfs[first:]`.

    P(step) = exp(V(cell) - V(next cell) - cost of the step), where V are the soft `values`.
    """
    count, width = len(lattice.lengths), layout.columns + 2 * BORDER
    local, cell = row * width + column, to_lattice_cell(layout, lattice.columns, row, column)
    total = 0.0
    for step in range(count):
        next_value = values[to_unsigned(local + get_step_offset(step, count, width))]
        if next_value < math.inf and is_open(lattice.moves, cell, step):
            cost = compute_step_cost(lattice, layout, cell, local, step)
            total += math.exp(values[local] - next_value - cost)
        cdfs[to_unsigned(first + step)] = total


@device_function
def _hash_bits(bits: int) -> int:
    """Hash 32 bits, with multipliers from Wellons's hash prospector."""
    bits = (bits ^ bits >> 16) * 0x21F0AAAD & 0xFFFFFFFF
    bits = (bits ^ bits >> 15) * 0x735A2D97 & 0xFFFFFFFF
    return bits ^ bits >> 15


@device_function
def _sample_step(lengths: tuple[float, ...], cdfs: Floats, first: int, key: int, time: int) -> int:
    """Return the step that the path with `key` takes at `time`, by the CDF at `cdfs[first:]`."""
    uniform = np.float32(_hash_bits(key ^ _hash_bits(time)) >> 9) * np.float32(2.0**-23)
    threshold, step = uniform * cdfs[to_unsigned(first + len(lengths) - 1)], 0
    for index in range(len(lengths) - 1):
        step += int(cdfs[to_unsigned(first + index)] <= threshold)
    return step


@device_function
def sample_path(
    locate_cdf: Callable[[Any, int], int],
    context: Any,
    lengths: tuple[float, ...],
    layout: QueryLayout,
    cdfs: Floats,
    key: int,
    cells: Ints,
    first: int,
) -> int:
    """Write as much of the path with `key` as fits to `cells[first:]`, and return its full length.

    `locate_cdf(context, local)` returns the index in `cdfs` at which a cell's CDF begins.
    """
    row, column = split_local_index(layout, layout.start)
    length = 0
    while True:
        if first + length < len(cells):
            cells[to_unsigned(first + length), 0] = layout.top + row - BORDER
            cells[to_unsigned(first + length), 1] = layout.left + column - BORDER
        local = row * (layout.columns + 2 * BORDER) + column
        length += 1
        if local == layout.goal:
            return length
        step = _sample_step(lengths, cdfs, locate_cdf(context, local), key, length)
        dv, du = get_step_vector(step, len(lengths))
        row, column = row + dv, column + du
