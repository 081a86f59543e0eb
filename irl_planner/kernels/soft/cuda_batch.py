"""The host side of the soft solver on a GPU: it packs queries into batches and launches `cuda`.

Queries are solved in float32 where its rounding error is within the tolerance, because Jetson and
GeForce GPUs are 32 to 64 times slower in float64. The others are solved in float64.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from irl_planner.core.arrays import Floats
from irl_planner.kernels.lattice import Lattice, Query, cost_floor
from irl_planner.kernels.lattice.steps import BORDER, FlatLattice, QueryLayout
from irl_planner.kernels.runtime.cuda import (
    SIMULATED,
    launch_kernel,
    to_kernel_argument,
    translate_device_errors,
)
from irl_planner.kernels.soft import cuda as kernels
from irl_planner.kernels.soft.cells import MAX_POTENTIAL, Tolerances, check_solvable

THREAD_COUNT = 1 if SIMULATED else kernels.MAX_THREADS

FLOAT32_ERROR = 1e-6
"""A bound on float32's error in a soft value, per unit of the query's largest potential."""
_MIN_FLOAT32_TOLERANCE = 1e-4  # below this, almost every query would be solved twice

_Entries = list[tuple[Query, QueryLayout]]


def solve_values(
    lattice: Lattice, query: Query, tolerances: Tolerances
) -> tuple[QueryLayout, float, torch.Tensor]:
    """Return `query`'s layout, its log Z, and its soft values by local index."""
    layout = lattice.make_layout(query)
    with translate_device_errors("a soft solve"):
        for dtype in _list_precisions(tolerances):
            batch, (log_z,) = _solve_batch(lattice, [(query, layout)], tolerances, dtype, None)
            if not math.isnan(log_z):
                break
        potential, z = batch.floats[[kernels.POTENTIAL, kernels.Z]].double()
        return layout, float(log_z), torch.where(z > 0, potential - z.log(), math.inf)


def solve_visitation(
    lattice: Lattice, queries: Sequence[Query], tolerances: Tolerances
) -> tuple[Floats, torch.Tensor]:
    """Implement `soft_visitation` for `queries` on a GPU. Atomic sums vary in their last bits."""
    entries = [(query, lattice.make_layout(query)) for query in queries]
    with translate_device_errors("a soft solve"):
        visitation = lattice.cost.new_zeros((*lattice.shape, lattice.neighbours))
        log_z = np.full(len(queries), math.nan)
        for dtype in _list_precisions(tolerances):
            unsolved = np.flatnonzero(np.isnan(log_z))
            if not len(unsolved):
                break
            bytes_per_cell = np.dtype(dtype).itemsize * (lattice.neighbours + 5) + 24
            max_cells = get_free_bytes() // 2 // bytes_per_cell
            log_z[unsolved] = np.concatenate(
                [
                    _solve_batch(lattice, batch, tolerances, dtype, visitation.view(-1))[1]
                    for batch in _split_entries([entries[index] for index in unsolved], max_cells)
                ]
            )
        return log_z, visitation


def flatten_on_gpu(lattice: Lattice, dtype: type = np.float64) -> Any:
    """Return `lattice` as the CUDA kernels read it, for step costs in the precision `dtype`."""
    cost, lengths = lattice.cost, tuple(map(dtype, lattice.lengths))
    moves = torch.from_numpy(lattice.moves.view(np.int16)).to(cost.device)
    flat = FlatLattice(cost.ravel(), moves.ravel(), cost.shape[1], cost.shape[2], lengths)
    return to_kernel_argument(flat)


def get_free_bytes() -> int:
    """Return the free GPU memory, including what torch has reserved and does not use."""
    if SIMULATED:
        return 2**30
    unused = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return torch.cuda.mem_get_info()[0] + unused


def _list_precisions(tolerances: Tolerances) -> list[type]:
    return [np.float32, np.float64] if tolerances[0] >= _MIN_FLOAT32_TOLERANCE else [np.float64]


def _count_cells(layout: QueryLayout) -> int:
    return (layout.rows + 2 * BORDER) * (layout.columns + 2 * BORDER)


def _split_entries(entries: _Entries, max_cells: int) -> Iterator[_Entries]:
    first, cell_count = 0, 0
    for index, (_, layout) in enumerate(entries):
        cell_count += _count_cells(layout)
        if cell_count > max_cells and index > first:
            yield entries[first:index]
            first, cell_count = index, _count_cells(layout)
    if entries:
        yield entries[first:]


def _solve_batch(
    lattice: Lattice, entries: _Entries, tolerances: Tolerances, dtype: type, visitation: Any
) -> tuple[kernels.QueryBatch, Floats]:
    """Return the solved batch and each log Z, and add to the flat `visitation`, if any.

    A query for which `dtype` is too coarse is skipped, and has a log Z of NaN.
    """
    batch = _allocate_batch(
        lattice, entries, torch.float32 if dtype is np.float32 else torch.float64
    )
    floor = dtype(cost_floor(lattice.neighbours))
    max_potential = tolerances[0] / FLOAT32_ERROR if dtype is np.float32 else MAX_POTENTIAL
    arguments = (
        len(entries),
        THREAD_COUNT,
        flatten_on_gpu(lattice, dtype),
        to_kernel_argument(batch),
    )
    launch_kernel(kernels.order_queries, *arguments, floor, max_potential)
    launch_kernel(kernels.sweep_values, *arguments, tolerances)
    if visitation is not None:
        launch_kernel(kernels.add_visitation, *arguments, tolerances[0], visitation)
    table = batch.table.cpu().numpy()
    potentials = table[:, kernels.LARGEST_POTENTIAL]
    check_solvable(table[:, kernels.SWEEP_COUNT].max(), potentials.max())
    return batch, np.where(potentials <= max_potential, table[:, kernels.LOG_Z], math.nan)


def _allocate_batch(lattice: Lattice, entries: _Entries, dtype: torch.dtype) -> kernels.QueryBatch:
    floor, device = cost_floor(lattice.neighbours), lattice.cost.device
    extras = np.concatenate([*(layout.extra for _, layout in entries), np.zeros(1, np.float32)])
    rows, cell_count, extra_count = [], 0, 0
    for query, layout in entries:
        first_extra = extra_count if len(layout.extra) else len(extras)
        min_cost = lattice.find_cost_bound(floor, query)
        rows.append((*layout[:7], cell_count, first_extra, min_cost, query.weight, 0, 0, 0, 0))
        cell_count += _count_cells(layout)
        extra_count += len(layout.extra)
    floats = torch.zeros((5, cell_count), dtype=dtype, device=device)
    bits_dtype = torch.int32 if dtype is torch.float32 else torch.int64
    return kernels.QueryBatch(
        table=torch.from_numpy(np.array(rows, float)).to(device),
        extras=torch.from_numpy(extras).to(device),
        floats=floats,
        ints=torch.zeros((3, cell_count), dtype=torch.int32, device=device),
        potential_bits=floats[kernels.POTENTIAL].view(bits_dtype),
        open_lists=torch.empty(2 * cell_count, dtype=torch.int32, device=device),
        weights=floats.new_empty(lattice.neighbours * cell_count),
    )
