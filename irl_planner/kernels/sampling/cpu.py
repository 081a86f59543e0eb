"""Path sampling on the CPU. A cell's step distribution is computed when a path first reaches it."""

from typing import NamedTuple

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.kernels.lattice.steps import (
    FlatLattice,
    QueryLayout,
    split_local_index,
    to_unsigned,
)
from irl_planner.kernels.runtime.jit import device_function, nonallocating_kernel
from irl_planner.kernels.sampling.cells import fill_step_cdf, make_path_keys, sample_path
from irl_planner.kernels.soft import SoftValues


class _CdfCache(NamedTuple):
    lattice: FlatLattice
    layout: QueryLayout
    values: Floats
    cdfs: Floats
    """The step CDFs in the order of first use, so most of the array is never touched."""
    slots: Ints
    """Each cell's slot in `cdfs`, or 0. Entry 0, a border cell, counts the slots in use."""


def sample_paths(solution: SoftValues, count: int, seed: int) -> tuple[Ints, Ints]:
    """Implement `sampling.sample_paths` for a `solution` on the CPU."""
    lattice, values = solution.lattice, solution.local_values
    keys, offsets = make_path_keys(count, seed), np.zeros(count + 1, np.int64)
    cdfs = np.empty((len(values) + 1) * lattice.neighbours, np.float32)
    cache = _CdfCache(lattice.flat, solution.layout, values, cdfs, np.zeros(len(values), np.uint32))
    # Allow for paths four times as long as the first. Untouched pages take no memory.
    _sample_all(cache, keys[:1], offsets, np.empty((0, 2), np.int32))
    capacity = 4 * count * offsets[1]
    while True:
        cells = np.empty((capacity, 2), np.int32)
        _sample_all(cache, keys, offsets, cells)
        if offsets[-1] <= capacity:
            return cells[: offsets[-1]], offsets
        capacity = offsets[-1]


@device_function
def _locate_cdf(cache: _CdfCache, local: int) -> int:
    lattice, layout, values, cdfs, slots = cache
    step_count = len(lattice.lengths)
    if slots[to_unsigned(local)] == 0:
        slots[local] = slots[0] = slots[0] + 1
        row, column = split_local_index(layout, local)
        fill_step_cdf(lattice, layout, values, row, column, cdfs, slots[local] * step_count)
    return int(slots[to_unsigned(local)] * step_count)


@nonallocating_kernel
def _sample_all(cache: _CdfCache, keys: Ints, offsets: Ints, cells: Ints) -> None:
    lengths, layout = cache.lattice.lengths, cache.layout
    for path, key in enumerate(keys):
        first = offsets[path]
        length = sample_path(_locate_cdf, cache, lengths, layout, cache.cdfs, key, cells, first)
        offsets[path + 1] = first + length
