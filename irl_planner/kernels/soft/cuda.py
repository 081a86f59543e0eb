"""The soft solver's CUDA kernels: one block of threads per query, one stage of cells at a time.

`cells` explains the method. Weights are stored step-major, so that reads are coalesced.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irl_planner.kernels.lattice.steps import (
    BORDER,
    FlatLattice,
    QueryLayout,
    split_local_index,
    to_lattice_cell,
    to_signed,
)
from irl_planner.kernels.runtime.cuda import cuda, gpu_function, gpu_kernel
from irl_planner.kernels.runtime.jit import device_function
from irl_planner.kernels.runtime.precision import ONE, ZERO, cast_like
from irl_planner.kernels.soft import cells
from irl_planner.kernels.soft.cells import (
    MAX_SWEEPS,
    Edge,
    LinearSystem,
    MassFlow,
    Tolerances,
)
from irl_planner.kernels.soft.cuda_ordering import Wavefront, order_cells

MAX_THREADS = 256
# The columns of `QueryBatch.table`: a `QueryLayout`'s first six fields, further inputs, outputs.
REACH, FIRST_CELL, FIRST_EXTRA, MIN_COST, WEIGHT = range(6, 11)
STAGE_COUNT, LARGEST_POTENTIAL, SWEEP_COUNT, LOG_Z = range(11, 15)
# The rows of `QueryBatch.floats`, and of `QueryBatch.ints`.
POTENTIAL, Z, FORWARD_SUMS, MASSES, INFLOW = range(5)
ORDER, STAGE, STAGE_ENDS = range(3)


class QueryBatch(NamedTuple):
    """The local arrays of all queries, concatenated. Each query's part begins at its FIRST_CELL."""

    table: Any
    """(queries, 15) float64 scalars of each query."""
    extras: Any
    """The extra costs of the queries that have one."""
    floats: Any
    """(5, cells), initially 0. Their precision is that of the whole solve."""
    ints: Any
    """(3, cells) int32, initially 0."""
    potential_bits: Any
    """`floats[POTENTIAL]`, viewed as integers."""
    open_lists: Any
    """(2 * cells,) int32."""
    weights: Any
    """(neighbours * cells,)."""


@device_function
def _unpack_query(
    lattice: FlatLattice, batch: QueryBatch, query: int
) -> tuple[QueryLayout, LinearSystem, MassFlow, Wavefront]:
    row, floats, ints, count = batch.table[query], batch.floats, batch.ints, len(lattice.lengths)
    top, left, rows, columns = int(row[0]), int(row[1]), int(row[2]), int(row[3])
    size = (rows + 2 * BORDER) * (columns + 2 * BORDER)
    first, first_extra = int(row[FIRST_CELL]), int(row[FIRST_EXTRA])
    span = slice(first, first + size)
    extra = batch.extras[first_extra : first_extra + size]  # empty if it begins past the end
    layout = QueryLayout(top, left, rows, columns, int(row[4]), int(row[5]), row[REACH], extra)
    system = LinearSystem(
        ints[ORDER][span],
        batch.weights[first * count : (first + size) * count],
        floats[FORWARD_SUMS][span],
        ints[STAGE][span],
        floats[POTENTIAL][span],
        floats[Z][span],
    )
    open_lists = batch.open_lists[2 * first : 2 * (first + size)]
    front = Wavefront(batch.potential_bits[span], open_lists, ints[STAGE_ENDS][span])
    return layout, system, MassFlow(floats[MASSES][span], floats[INFLOW][span]), front


@device_function
def _get_edge(system: LinearSystem, rank: int, step: int, cell_count: int) -> Edge:
    return to_signed(system.order[rank]), step, system.weights[step * cell_count + rank]


@device_function
def _compute_cell_z(
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    rank: int,
    cell_count: int,
    max_backward_ratio: float,
) -> float:
    forward = backward = cast_like(max_backward_ratio, 0.0)
    for step in range(len(lattice.lengths)):
        edge = _get_edge(system, rank, step, cell_count)
        terms = cells.compute_step_terms(lattice, layout, system, edge)
        forward += terms[0]
        backward += terms[1]
    return cells.compute_next_z(system, rank, forward, backward, max_backward_ratio)


@gpu_function
def _add_atomically(array: Any, index: int, value: float) -> None:
    cuda.atomic.add(array, index, value)


@gpu_function
def _reduce_over_block(value: float, scratch: Any) -> tuple[float, float]:
    """Return the sum and the maximum of all threads' non-negative `value`."""
    scratch[cuda.threadIdx.x] = value
    cuda.syncthreads()
    total = maximum = cast_like(value, 0.0)
    for thread in range(cuda.blockDim.x):
        total += scratch[thread]
        maximum = max(maximum, scratch[thread])
    cuda.syncthreads()
    return total, maximum


@gpu_function
def _compute_weights(
    lattice: FlatLattice, layout: QueryLayout, system: LinearSystem, cell_count: int
) -> None:
    for rank in range(cuda.threadIdx.x, cell_count, cuda.blockDim.x):
        cells.fold_z(system, system.order[rank])
    cuda.syncthreads()
    for rank in range(cuda.threadIdx.x, cell_count, cuda.blockDim.x):
        local = to_signed(system.order[rank])
        row, column = split_local_index(layout, local)
        cell = to_lattice_cell(layout, lattice.columns, row, column)
        forward = cast_like(lattice.lengths[0], 0.0)
        for step in range(len(lattice.lengths)):
            weight = cast_like(forward, 0.0)
            if cells.is_step_used(lattice, layout, system, cell, local, step):
                weight = cells.compute_step_weight(lattice, layout, system, cell, local, step)
            system.weights[step * cell_count + rank] = weight
            forward += max(weight, ZERO)
        system.forward_sums[rank] = forward
    cuda.syncthreads()


@gpu_kernel(max_registers=128)
def order_queries(
    lattice: FlatLattice, batch: QueryBatch, floor: float, max_potential: float
) -> None:
    """Compute the potential and the sweep order of each query of `batch`, for the cost `floor`.

    A query whose potential exceeds `max_potential` gets no stages, so later kernels skip it.
    """
    layout, system, _, front = _unpack_query(lattice, batch, cuda.blockIdx.x)
    row = batch.table[cuda.blockIdx.x]
    min_cost = cast_like(floor, row[MIN_COST])
    stage_count, largest = order_cells(lattice, layout, system, front, min_cost, floor)
    if cuda.threadIdx.x == 0:
        row[STAGE_COUNT] = stage_count if largest <= max_potential else 0
        row[LARGEST_POTENTIAL] = largest


@gpu_kernel(max_registers=128)
def sweep_values(lattice: FlatLattice, batch: QueryBatch, tolerances: Tolerances) -> None:
    """Solve each ordered query of `batch` for z within `tolerances`, and store its log Z."""
    layout, system, _, front = _unpack_query(lattice, batch, cuda.blockIdx.x)
    row, scratch = batch.table[cuda.blockIdx.x], cuda.shared.array(MAX_THREADS, system.z.dtype)
    zero = cast_like(lattice.lengths[0], 0.0)
    stage_count = int(row[STAGE_COUNT])
    cell_count = to_signed(front.stage_ends[stage_count])
    sweep_count, state = 0, cells.reset_convergence()
    while not state.converged and sweep_count < MAX_SWEEPS:
        if state.change == math.inf:
            _compute_weights(lattice, layout, system, cell_count)
            state = cells.reset_convergence()
        change, ratio = zero, cast_like(zero, state.max_backward_ratio)
        for stage in range(2, stage_count + 1):
            rank, z = to_signed(front.stage_ends[stage - 1] + cuda.threadIdx.x), zero
            if rank < front.stage_ends[stage]:
                z = _compute_cell_z(lattice, layout, system, rank, cell_count, ratio)
            cuda.syncthreads()  # steps within a stage are backward steps, and must read old values
            if rank < front.stage_ends[stage]:
                change = cells.store_z(system, to_signed(system.order[rank]), z, change)
            cuda.syncthreads()
        change = _reduce_over_block(change, scratch)[1]
        start_z = np.float64(system.z[layout.start])
        state = cells.update_convergence(state, change, start_z, tolerances)
        sweep_count += 1
    if cuda.threadIdx.x == 0:
        z = np.float64(system.z[layout.start])
        row[LOG_Z] = math.log(z) - system.potential[layout.start] if z > 0.0 else -math.inf
        row[SWEEP_COUNT] = sweep_count


@gpu_kernel(max_registers=128)
def add_visitation(
    lattice: FlatLattice, batch: QueryBatch, tolerance: float, visitation: Any
) -> None:
    """Add the weighted visitation of each solved query of `batch` to the flat `visitation`."""
    layout, system, flow, front = _unpack_query(lattice, batch, cuda.blockIdx.x)
    row, scratch = batch.table[cuda.blockIdx.x], cuda.shared.array(MAX_THREADS, system.z.dtype)
    zero = cast_like(lattice.lengths[0], 0.0)
    if row[LOG_Z] == -math.inf:
        return
    stage_count = int(row[STAGE_COUNT])
    cell_count = to_signed(front.stage_ends[stage_count])
    min_visits = cast_like(zero, cells.get_min_visits(tolerance, cell_count))
    sweep_count, state = 0, cells.reset_convergence()
    while not state.converged and sweep_count < MAX_SWEEPS:
        total_visits, change, ratio = zero, zero, cast_like(zero, state.max_backward_ratio)
        for stage in range(stage_count, 1, -1):
            rank = to_signed(front.stage_ends[stage - 1] + cuda.threadIdx.x)
            forward = backward = zero
            if rank < front.stage_ends[stage]:
                forward, backward, visits, visit_change = cells.collect_mass(
                    layout, system, flow, rank, min_visits, ratio
                )
                total_visits += visits
                change += visit_change
            cuda.syncthreads()
            if forward != ZERO:
                for step in range(len(lattice.lengths)):
                    edge = _get_edge(system, rank, step, cell_count)
                    cells.propagate_mass(
                        _add_atomically, lattice, layout, flow, edge, forward, backward
                    )
            cuda.syncthreads()
        change = _reduce_over_block(change, scratch)[0]
        change /= ONE + _reduce_over_block(total_visits, scratch)[0]
        state = cells.update_convergence(state, change, 0.0, (tolerance, tolerance))
        sweep_count += 1
    for rank in range(1 + cuda.threadIdx.x, cell_count, cuda.blockDim.x):
        if flow.masses[rank] > ZERO:
            mass = cast_like(zero, row[WEIGHT]) * flow.masses[rank]
            for step in range(len(lattice.lengths)):
                edge = _get_edge(system, rank, step, cell_count)
                if edge[2] != ZERO:  # a closed step may leave the lattice
                    cells.add_expected_length(
                        _add_atomically, lattice, layout, system, edge, mass, visitation
                    )
    if cuda.threadIdx.x == 0:
        row[SWEEP_COUNT] = max(row[SWEEP_COUNT], sweep_count)
