"""10,000 exact path samples across 512×512 cells, given the soft values, against batched torch."""

from pathlib import Path

import numpy as np
import torch
from timing import time_interleaved

from algorithms.soft_solve import STEPS, compute_step_costs, gather_neighbours, make_cost_maps
from irl_planner.kernels.lattice import Lattice, Query, open_moves
from irl_planner.kernels.sampling import sample_paths
from irl_planner.kernels.soft import soft_values

DEVICES = ("cpu", "cuda")
SIDE_CELLS = 512
START = (4, 4)  # row, column
GOAL = (507, 507)  # row, column
SAMPLE_COUNT = 10_000


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row for paths as NumPy arrays, after one for paths left on the GPU if on "cuda"."""
    cost_maps = torch.from_numpy(make_cost_maps(1, SIDE_CELLS)).to(device)
    cost = cost_maps[0, ..., None]
    if device == "cpu":
        cost = cost.numpy()
    lattice = Lattice(cost, open_moves(np.ones((SIDE_CELLS, SIDE_CELLS), bool), 8), 8)
    solution = soft_values(lattice, Query(START, GOAL))
    values = torch.from_numpy(solution.values).to(device)[None]
    samplers = {}
    if device == "cuda":
        from irl_planner.kernels.sampling.cuda import sample_on_device

        # Reading one element waits for the GPU.
        samplers["left on the GPU"] = lambda: int(
            sample_on_device(solution, SAMPLE_COUNT, 0)[0][-1, 0]
        )
    samplers["as NumPy arrays"] = lambda: sample_paths(solution, SAMPLE_COUNT, 0)
    times = time_interleaved({**samplers, "peer": lambda: sample_with_torch(cost_maps, values)})
    cells, _ = sample_paths(solution, SAMPLE_COUNT, 0)
    return [
        {
            "case": f"{SAMPLE_COUNT} paths, {name}",
            "ours_s": times[name],
            "peer": "torch walk",
            "peer_s": times["peer"],
            "cells_a_path": len(cells) / SAMPLE_COUNT,
        }
        for name in samplers
    ]


def sample_with_torch(cost_maps: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Return (steps, `SAMPLE_COUNT`) flat cell indices of random walks on the soft policy.

    `cost_maps` and the soft `values` are (1, side, side). A path that arrives stays at the goal.
    """
    device = cost_maps.device
    policy = torch.softmax(-gather_neighbours(values, 1e6) - compute_step_costs(cost_maps), 0)
    cumulative_probabilities = policy.cumsum(0)[:-1].flatten(1).T.float().contiguous()
    step_offsets = torch.tensor([dv * SIDE_CELLS + du for dv, du in STEPS], device=device)
    goal_index = GOAL[0] * SIDE_CELLS + GOAL[1]
    cells = torch.full((SAMPLE_COUNT,), START[0] * SIDE_CELLS + START[1], device=device)
    history = [cells]
    while (is_moving := cells != goal_index).any():
        draws = torch.rand((SAMPLE_COUNT, 1), device=device) * (1 - 1e-6)
        steps = (cumulative_probabilities[cells] <= draws).sum(1)
        cells = cells + is_moving * step_offsets[steps]
        history.append(cells)
    return torch.stack(history)
