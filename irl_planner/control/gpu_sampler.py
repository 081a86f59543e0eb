"""MPPI sampling on a GPU. Noise, tables and samples stay on the device; a tick is one graph."""

import math
from contextlib import nullcontext

import numpy as np
import torch

from irl_planner.control.local_map import compute_max_side_cells
from irl_planner.control.noise_bank import NoiseBank
from irl_planner.core.arrays import Floats
from irl_planner.kernels.rollout.cuda import (
    MAX_THREADS_PER_BLOCK,
    compute_weighted_mean,
    make_rollout_kernel,
)
from irl_planner.kernels.rollout.knots import PREVIOUS
from irl_planner.kernels.rollout.motion import to_float32
from irl_planner.kernels.rollout.trajectory import ENTRIES_PER_NODE, KNOTS, RolloutTables
from irl_planner.kernels.runtime import cuda

# Up to this many samples, small blocks are used to occupy all of the GPU's multiprocessors.
_MAX_SMALL_BATCH_SIZE = 8192


class GpuSampler:
    """The CUDA counterpart of `CpuSampler`.

    It uses a dedicated stream, so that a tick does not queue behind the planner's kernels.
    """

    def __init__(self, noise_bank: NoiseBank, threads_per_block: int | None = None) -> None:
        """Upload `noise_bank` and capture the CUDA graph.

        `threads` is the block size, a power of two. By default it depends on the sample count.
        """
        if cuda.SIMULATED and threads_per_block is None:
            threads_per_block = 1  # each simulated thread is a Python thread
        parameters = noise_bank.parameters
        total_nodes = int(parameters.rollout.node_count) ** 2
        max_cells = compute_max_side_cells(parameters.window_half_size) ** 2
        # In the order of the fields of RolloutTables.
        table_sizes = (
            max_cells,
            total_nodes * ENTRIES_PER_NODE,
            total_nodes * ENTRIES_PER_NODE,
            total_nodes,
        )
        self._uploaded_tables = RolloutTables._make(np.empty(0, np.float32) for _ in table_sizes)
        with cuda.translate_device_errors("control"):
            self._stream = None if cuda.SIMULATED else torch.cuda.Stream(priority=-1)
            with self._use_stream():
                self._device_tables = [torch.ones(size, device=cuda.DEVICE) for size in table_sizes]
                self._capture_graph(noise_bank, threads_per_block)

    def sample_proposals(
        self, tables: RolloutTables, kernel_inputs: Floats, proposals: Floats
    ) -> None:
        """Fill the MEAN and BEST entries of `proposals`, as `CpuSampler.sample_proposals` does."""
        with cuda.translate_device_errors("control"):
            if tables is not self._uploaded_tables:
                self._upload_tables(tables)
            self._host_inputs[:] = kernel_inputs
            self._replay_graph()
        proposals[..., :PREVIOUS] = self._host_proposals

    def _use_stream(self) -> nullcontext[None] | torch.cuda.StreamContext:
        return nullcontext() if self._stream is None else torch.cuda.stream(self._stream)

    def _upload_tables(self, tables: RolloutTables) -> None:
        with self._use_stream():
            for table, uploaded, tensor in zip(
                tables, self._uploaded_tables, self._device_tables, strict=True
            ):
                if table is not uploaded:
                    tensor[: len(table)].copy_(torch.from_numpy(table))
        self._uploaded_tables = tables

    def _capture_graph(self, noise_bank: NoiseBank, threads_per_block: int | None) -> None:
        parameters = noise_bank.parameters
        pin_memory = not cuda.SIMULATED
        host_inputs = torch.ones(KNOTS + 3 * parameters.knot_count, pin_memory=pin_memory)
        host_proposals = torch.ones(parameters.knot_count, 3, PREVIOUS, pin_memory=pin_memory)
        kernel_inputs = torch.empty_like(host_inputs, device=cuda.DEVICE)
        proposals = torch.empty_like(host_proposals, device=cuda.DEVICE)
        noise = torch.from_numpy(noise_bank.noise).to(cuda.DEVICE)
        discs = torch.from_numpy(parameters.discs).to(cuda.DEVICE)
        costs = torch.empty(noise_bank.sample_count, device=cuda.DEVICE)
        tables = RolloutTables._make(self._device_tables)
        temperature = to_float32(noise_bank.temperature)

        rollout_kernel = make_rollout_kernel(noise_bank.robot.step)
        is_small_batch = noise_bank.sample_count <= _MAX_SMALL_BATCH_SIZE
        rollout_threads = threads_per_block or (32 if is_small_batch else 128)
        reduction_threads = threads_per_block or (256 if is_small_batch else MAX_THREADS_PER_BLOCK)
        rollout_blocks = math.ceil(noise_bank.sample_count / rollout_threads)

        def launch_kernels() -> None:
            kernel_inputs.copy_(host_inputs, non_blocking=True)
            cuda.launch_kernel(
                rollout_kernel,
                rollout_blocks,
                rollout_threads,
                tables,
                parameters.rollout,
                discs,
                kernel_inputs,
                noise,
                costs,
            )
            cuda.launch_kernel(
                compute_weighted_mean,
                3 * parameters.knot_count,
                reduction_threads,
                kernel_inputs,
                noise,
                costs,
                temperature,
                proposals,
            )
            host_proposals.copy_(proposals, non_blocking=True)

        self._host_inputs = host_inputs.numpy()
        self._host_proposals = host_proposals.numpy()
        # The graph stores only addresses, so the closure must keep the tensors alive.
        self._launch_kernels = launch_kernels
        self._graph = cuda.capture_graph(launch_kernels)
        self._replay_graph()

    def _replay_graph(self) -> None:
        if self._stream is None:
            self._graph()
            return
        previous_stream = torch.cuda.current_stream(self._stream.device_index)
        torch.cuda.set_stream(self._stream)
        try:
            self._graph()
        finally:
            torch.cuda.set_stream(previous_stream)
        self._stream.synchronize()
