"""The search that orders one query's cells, run by one block of GPU threads.

Each round closes the open cells within one cheapest step of the wavefront. They form a *stage*,
with one thread per cell, and the sweeps update all cells of a stage at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irl_planner.kernels.lattice.steps import (
    BORDER,
    FlatLattice,
    QueryLayout,
    compute_step_cost,
    estimate_soft_cost,
    get_step_length,
    get_step_offset,
    is_open,
    split_local_index,
    to_lattice_cell,
)
from irl_planner.kernels.runtime.cuda import cuda, gpu_function
from irl_planner.kernels.runtime.jit import device_function
from irl_planner.kernels.runtime.precision import ONE, cast_like
from irl_planner.kernels.search.cpu import get_ends, get_initial_cost
from irl_planner.kernels.soft.cells import LinearSystem

_MAX_STORED_POTENTIAL = 1e30  # an overflow to inf would make a cell look unreachable


class Wavefront(NamedTuple):
    """One query's scratch memory for the search."""

    potential_bits: Any
    """The potential viewed as integers, which order like positive floats and have an atomic min."""
    open_lists: Any
    """The open cells: in the first half during even rounds, and in the second during odd ones."""
    stage_ends: Any
    """Stage s holds the ranks from `stage_ends[s - 1]` up to `stage_ends[s]`."""


@gpu_function
def order_cells(
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    front: Wavefront,
    min_cost: float,
    floor: float,
) -> tuple[int, float]:
    """Fill the potential, stages and order of `system`, and `front.stage_ends`.

    `min_cost` and `floor` are as for `run_dijkstra`. Returns the number of stages and the largest
    potential.
    """
    thread, thread_count, size = cuda.threadIdx.x, cuda.blockDim.x, len(system.z)
    step_count = len(lattice.lengths)
    # Each counter is double-buffered, so that one copy is cleared while the other is in use.
    open_counts = cuda.shared.array(2, np.int32)
    due_counts = cuda.shared.array(2, np.int32)
    min_potentials = cuda.shared.array(2, system.z.dtype)
    for local in range(thread, size, thread_count):
        row, column = split_local_index(layout, local)
        system.potential[local] = get_initial_cost(layout, get_ends(layout), row, column)
    cuda.syncthreads()
    if thread == 0:
        open_counts[0], open_counts[1], due_counts[0], min_potentials[0] = 0, 0, 0, math.inf
        if system.potential[layout.goal] > 0.0:
            system.potential[layout.goal] = 0.0
            front.open_lists[0], open_counts[0] = layout.goal, 1
    cuda.syncthreads()

    stage_count, closed_count, current = 0, 0, 0
    threshold, stride = cast_like(floor, 0.0), estimate_soft_cost(min_cost, floor, ONE)
    infinity = cast_like(floor, math.inf)
    while open_counts[current] > 0:
        following, min_potential = 1 - current, infinity
        next_list = front.open_lists[following * size :]
        for index in range(thread, open_counts[current], thread_count):
            local = front.open_lists[current * size + index]
            potential = system.potential[local]
            is_due = potential <= threshold
            slot = cuda.atomic.add(due_counts, current, 1) if is_due else thread_count
            if slot < thread_count:
                system.order[closed_count + slot], system.stage[local] = local, stage_count + 1
            else:
                next_list[cuda.atomic.add(open_counts, following, 1)] = local
                min_potential = min(min_potential, potential)
        cuda.syncthreads()
        due_count = due_counts[current]
        stage_size = min(due_count, thread_count)
        if thread == 0:
            open_counts[current], due_counts[following], min_potentials[following] = 0, 0, math.inf
            front.stage_ends[stage_count + 1] = closed_count + stage_size
        if due_count == 0 and min_potential < infinity:
            cuda.atomic.min(min_potentials, current, min_potential)
        for edge in range(thread, stage_size * step_count, thread_count):
            local = system.order[closed_count + edge // step_count]
            opened = _relax_edge(lattice, layout, system, front, local, edge % step_count, floor)
            if opened >= 0:
                next_list[cuda.atomic.add(open_counts, following, 1)] = opened
        cuda.syncthreads()
        if due_count <= thread_count:
            threshold = (threshold if due_count else min_potentials[current]) + stride
        stage_count += 1 if due_count else 0
        closed_count += stage_size
        current = following
    return stage_count, threshold


@gpu_function
def _relax_edge(
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    front: Wavefront,
    local: int,
    step: int,
    floor: float,
) -> int:
    """Relax the `step` into cell `local`. Return its source if that was unvisited, else -1."""
    count = len(lattice.lengths)
    row, column = split_local_index(layout, local)
    source = local - get_step_offset(step, count, layout.columns + 2 * BORDER)
    cell = to_lattice_cell(layout, lattice.columns, row, column)
    cell -= get_step_offset(step, count, lattice.columns)
    potential, old = system.potential[local], system.potential[source]
    if old > potential and is_open(lattice.moves, cell, step):
        cost = compute_step_cost(lattice, layout, cell, source, step)
        cost = estimate_soft_cost(cost, floor, get_step_length(lattice.lengths, step))
        new = min(potential + cost, cast_like(floor, _MAX_STORED_POTENTIAL))
        if new < old:
            replaced = cuda.atomic.min(front.potential_bits, source, _to_bits(new))
            if replaced == _to_bits(cast_like(floor, math.inf)):
                return source
    return -1


@device_function
def _to_bits(value: float) -> Any:
    if isinstance(value, np.float32):
        return np.float32(value).view(np.int32)
    return np.float64(value).view(np.int64)
