"""Path sampling on a GPU: one thread for each cell's step CDF, then one for each path."""

import math
from typing import Any

import torch

from irl_planner.core.arrays import Ints
from irl_planner.kernels.lattice.steps import FlatLattice, QueryLayout, split_local_index
from irl_planner.kernels.runtime.cuda import (
    SIMULATED,
    cuda,
    gpu_kernel,
    launch_kernel,
    synchronize_stream,
    to_kernel_argument,
    translate_device_errors,
)
from irl_planner.kernels.runtime.jit import device_function
from irl_planner.kernels.sampling.cells import fill_step_cdf, make_path_keys, sample_path
from irl_planner.kernels.soft import SoftValues
from irl_planner.kernels.soft.cuda_batch import flatten_on_gpu

_THREAD_COUNT = 4 if SIMULATED else 64


def sample_paths(solution: SoftValues, count: int, seed: int) -> tuple[Ints, Ints]:
    """Implement `sampling.sample_paths` for a `solution` on a GPU."""
    with translate_device_errors("path sampling"):
        tensors = sample_on_device(solution, count, seed)
        # A non-blocking copy goes to pinned memory, which is several times faster.
        cells, offsets = (tensor.to("cpu", non_blocking=True) for tensor in tensors)
        synchronize_stream()
    return cells.numpy(), offsets.numpy()


def sample_on_device(
    solution: SoftValues, count: int, seed: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the cells and offsets of `sample_paths(solution, count, seed)` as GPU tensors."""
    values, lattice = solution.local_values, flatten_on_gpu(solution.lattice)
    extra = torch.from_numpy(solution.layout.extra).to(values.device)
    layout = to_kernel_argument(solution.layout._replace(extra=extra))
    cdfs = values.new_empty(len(values) * len(lattice.lengths), dtype=torch.float32)
    cdfs = to_kernel_argument(cdfs)
    block_count = math.ceil(len(values) / _THREAD_COUNT)
    launch_kernel(_fill_cdfs, block_count, _THREAD_COUNT, lattice, layout, values, cdfs)

    # The first pass only measures the paths, and the second writes them.
    keys = torch.from_numpy(make_path_keys(count, seed)).to(values.device)
    offsets, block_count = keys.new_zeros(count + 1), math.ceil(count / _THREAD_COUNT)
    arguments = to_kernel_argument((lattice.lengths, layout, cdfs, keys, offsets))
    cells = keys.new_empty((1, 2), dtype=torch.int32)
    launch_kernel(_sample_all, block_count, _THREAD_COUNT, *arguments, cells, False)
    offsets.cumsum_(0)
    cells = keys.new_empty((int(offsets[-1]), 2), dtype=torch.int32)
    launch_kernel(_sample_all, block_count, _THREAD_COUNT, *arguments, cells, True)
    return cells, offsets


@gpu_kernel()
def _fill_cdfs(lattice: FlatLattice, layout: QueryLayout, values: Any, cdfs: Any) -> None:
    local = cuda.grid(1)
    if local < len(values) and values[local] < math.inf:
        row, column = split_local_index(layout, local)
        fill_step_cdf(lattice, layout, values, row, column, cdfs, local * len(lattice.lengths))


@device_function
def _locate_cdf(lengths: tuple[float, ...], local: int) -> int:
    return local * len(lengths)


@gpu_kernel()
def _sample_all(
    lengths: tuple[float, ...],
    layout: QueryLayout,
    cdfs: Any,
    keys: Any,
    offsets: Any,
    cells: Any,
    write_cells: bool,
) -> None:
    path = cuda.grid(1)
    if path < len(keys):
        first = offsets[path] if write_cells else len(cells)
        length = sample_path(_locate_cdf, lengths, lengths, layout, cdfs, keys[path], cells, first)
        if not write_cells:
            offsets[path + 1] = length
