"""Soft values and visitation for one demonstration, in a batch of different 128×128 maps."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numba import config
from scipy.ndimage import gaussian_filter
from timing import time_interleaved

from irl_planner.kernels.lattice import Lattice, Query, open_moves
from irl_planner.kernels.soft import soft_visitation

DEVICES = ("cpu", "cuda")
SIDE_CELLS = 128
START = (4, 4)  # row, column
GOAL = (123, 123)  # row, column
TOLERANCE = 1e-6  # of log Z and of the visitation
STEPS = [(dv, du) for dv in (-1, 0, 1) for du in (-1, 0, 1) if (dv, du) != (0, 0)]
"""The row and column offsets of the 8 neighbours."""


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return the rows for `device`. All times are per map."""
    return run_gpu_cases() if device == "cuda" else run_cpu_cases()


def run_cpu_cases() -> list[dict]:
    """Return the rows against a dijkstra3d distance field, then the row against torch."""
    import dijkstra3d

    def compute_distance_fields(costs: np.ndarray) -> list[np.ndarray]:
        return [dijkstra3d.distance_field(cost, GOAL, connectivity=8) for cost in costs]

    cost_maps = make_cost_maps(32)
    rows = []
    for case, costs, neighbours in (
        ("cost about 4.3", cost_maps, 8),
        ("cost 2.0 to 2.1, near the floor", 2.0 + (cost_maps - 2.5) / 40, 8),
        ("cost 1.8, at the floor", np.full_like(cost_maps, 1.8), 8),
        ("16 neighbours", cost_maps, 16),
    ):
        times = time_interleaved(
            {
                "ours": make_solver(costs, neighbours),
                "peer": partial(compute_distance_fields, costs),
            }
        )
        rows.append(make_row(f"32 maps, {case}", "dijkstra3d field", times, len(costs)))
    rows.append(compare_with_torch(cost_maps[:4], "cpu"))  # torch is too slow for all 32
    return rows


def run_gpu_cases() -> list[dict]:
    """Return the row against torch on the GPU, then the row against our CPU kernel."""
    cost_maps = make_cost_maps(256)
    times = time_interleaved(
        {
            "ours": make_solver(torch.from_numpy(cost_maps).cuda(), 8),
            "peer": make_solver(cost_maps, 8),
        }
    )
    peer = f"our CPU kernel on {config.NUMBA_NUM_THREADS} threads"
    cpu_row = make_row("256 maps", peer, times, len(cost_maps))
    return [compare_with_torch(cost_maps, "cuda"), cpu_row]


def compare_with_torch(cost_maps: np.ndarray, device: str) -> dict:
    """Return the row against `solve_with_torch` on `device`, with the largest log Z difference."""
    cost_tensor = torch.from_numpy(cost_maps).to(device)
    solver = make_solver(cost_maps if device == "cpu" else cost_tensor, 8)
    solutions = {}

    def run_ours() -> None:
        solutions["ours"] = solver()

    def run_peer() -> None:
        solutions["peer"] = solve_with_torch(cost_tensor.double())

    times = time_interleaved({"ours": run_ours, "peer": run_peer}, min_rounds=1)
    row = make_row(f"{len(cost_maps)} maps", "torch log-sum-exp iteration", times, len(cost_maps))
    row["log_z_difference"] = float(np.abs(solutions["ours"][0] - solutions["peer"][0]).max())
    return row


def make_row(case: str, peer: str, times: dict[str, float], map_count: int) -> dict:
    """Return the row named `case`, with the `times` [s] of a batch divided by `map_count`."""
    return {
        "case": f"{case}, per map",
        "ours_s": times["ours"] / map_count,
        "peer": peer,
        "peer_s": times["peer"] / map_count,
    }


def make_cost_maps(map_count: int, side_cells: int = SIDE_CELLS) -> np.ndarray:
    """Return (`map_count`, `side_cells`, `side_cells`) smooth float32 costs per cell of length."""
    shape = (map_count, side_cells, side_cells)
    binary_noise = (np.random.default_rng(0).random(shape) > 0.7).astype(float)
    return (2.5 + 6 * gaussian_filter(binary_noise, sigma=(0, 2, 2))).astype(np.float32)


def make_solver(cost_maps: np.ndarray | torch.Tensor, neighbours: int) -> Callable[[], tuple]:
    """Return a function that solves all `cost_maps`, stacked on one lattice as in training."""
    is_free = np.ones((SIDE_CELLS, SIDE_CELLS), bool)
    moves = np.tile(open_moves(is_free, neighbours), (len(cost_maps), 1))
    queries = [
        Query(
            (first_row + START[0], START[1]),
            (first_row + GOAL[0], GOAL[1]),
            (slice(first_row, first_row + SIDE_CELLS), slice(0, SIDE_CELLS)),
        )
        for first_row in range(0, len(moves), SIDE_CELLS)
    ]
    cost = cost_maps.reshape(-1, SIDE_CELLS, 1)
    return lambda: soft_visitation(Lattice(cost, moves, neighbours), queries, TOLERANCE)


def gather_neighbours(values: torch.Tensor, fill_value: float) -> torch.Tensor:
    """Return (8, maps, side, side) `values` of each cell's neighbours; `fill_value` off the map."""
    side = values.shape[1]
    padded = torch.nn.functional.pad(values, (1, 1, 1, 1), value=fill_value)
    return torch.stack([padded[:, 1 + dv :, 1 + du :][:, :side, :side] for dv, du in STEPS])


def compute_step_lengths(costs: torch.Tensor) -> torch.Tensor:
    """Return the (8, 1, 1, 1) lengths [cells] of `STEPS`, with the type and device of `costs`."""
    return costs.new_tensor([math.hypot(*step) for step in STEPS])[:, None, None, None]


def compute_step_costs(costs: torch.Tensor) -> torch.Tensor:
    """Return the (8, maps, side, side) cost of each step from each cell of `costs`."""
    return compute_step_lengths(costs) * (costs + gather_neighbours(costs, 1e4)) / 2


def solve_with_torch(costs: torch.Tensor) -> tuple[np.ndarray, torch.Tensor]:
    """Return (maps,) log Z and the (8, maps, side, side) visitation for (maps, side, side) `costs`.

    This is the textbook algorithm: soft value iteration on all cells until log Z converges, then
    forward propagation of the probability mass one step at a time.
    """
    log_z = torch.full_like(costs, -1e6)
    step_costs = compute_step_costs(costs)
    while True:
        previous = log_z[:, START[0], START[1]]
        log_z[:, GOAL[0], GOAL[1]] = 0.0
        logits = gather_neighbours(log_z, -1e6) - step_costs
        log_z = torch.logsumexp(logits, 0)
        # The remaining error is several times the last change, hence a tenth of the tolerance.
        has_reached_start = previous.min() > -1e5
        if has_reached_start and (log_z[:, START[0], START[1]] - previous).max() < TOLERANCE / 10:
            break
    policy = torch.softmax(logits, 0)
    visits = 0.0
    mass = torch.zeros_like(costs)
    mass[:, START[0], START[1]] = 1.0
    while mass.sum((1, 2)).max() > TOLERANCE:
        visits = visits + mass
        flows = policy * mass
        padded = costs.new_zeros((len(costs), SIDE_CELLS + 2, SIDE_CELLS + 2))
        for flow, (dv, du) in zip(flows, STEPS, strict=True):
            padded[:, 1 + dv : 1 + dv + SIDE_CELLS, 1 + du : 1 + du + SIDE_CELLS] += flow
        mass = padded[:, 1:-1, 1:-1]
        mass[:, GOAL[0], GOAL[1]] = 0.0
    visitation = policy * visits * compute_step_lengths(costs)
    return log_z[:, START[0], START[1]].cpu().numpy(), visitation
