"""One cheapest path on 8 neighbours, against the fastest mode of pyastar2d and of dijkstra3d.

The peers give a diagonal step length 1 and cut corners, so ours does too. Our time includes
building the lattice from the cost raster. Our result with true diagonals is checked against SciPy.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from timing import time_interleaved

from irl_planner.io.maps import load_map
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.search import cheapest_path

ALL_MOVES = 255  # bit mask in which all 8 steps are open


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row for each cost map. `data_directory` adds Nav2's warehouse."""
    return [
        time_search(case, cost.astype(np.float32)) for case, cost in iter_cost_maps(data_directory)
    ]


def iter_cost_maps(data_directory: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each case name with its (rows, columns) cost per cell, which is inf where blocked."""
    if data_directory:
        is_free = ~load_map(data_directory / "maps/nav2_bringup/warehouse.yaml").blocked
        yield "warehouse, inflated", compute_inflated_cost(is_free, 10.0)
        yield "warehouse, flat", np.where(is_free, 1.0, np.inf)
    random = np.random.default_rng(0)
    for side in (1024, 128):
        binary_noise = (random.random((side, side)) > 0.7).astype(float)
        yield f"smooth cost {side}×{side}", 2.5 + 6 * ndimage.gaussian_filter(binary_noise, sigma=2)
    is_free = ndimage.gaussian_filter(random.normal(size=(1024, 1024)), sigma=12) < 0.012
    yield "rocks 1024×1024, inflated", compute_inflated_cost(is_free, 5.0)
    yield "rocks 1024×1024, flat", np.where(is_free, 1.0, np.inf)


def compute_inflated_cost(is_free: np.ndarray, decay_cells: float) -> np.ndarray:
    """Return 1 + 2·exp(-clearance / `decay_cells`) where `is_free`, and inf elsewhere."""
    clearance = ndimage.distance_transform_edt(is_free)
    return np.where(is_free, 1 + 2 * np.exp(-clearance / decay_cells), np.inf)


def find_largest_region(mask: np.ndarray) -> np.ndarray:
    """Return the (N, 2) rows and columns of the largest connected region of a boolean `mask`."""
    labels, _ = ndimage.label(mask)
    return np.argwhere(labels == np.bincount(labels[labels > 0]).argmax())


def time_search(case: str, cost: np.ndarray) -> dict:
    """Return the row named `case` for a search between opposite corners of the raster `cost`."""
    import dijkstra3d
    import pyastar2d

    cells = find_largest_region(np.isfinite(cost))
    start = tuple(cells[cells.sum(axis=1).argmin()].tolist())
    goal = tuple(cells[cells.sum(axis=1).argmax()].tolist())

    def find_path_cost(unit_diagonal: bool = True) -> float:
        # All steps can stay open, because a step to a blocked cell costs inf.
        lattice = Lattice(cost[..., None], np.full(cost.shape, ALL_MOVES, np.uint16), 8)
        if unit_diagonal:
            lattice.lengths = (1.0,) * 8
        _, path_cost = cheapest_path(lattice, Query(start, goal))
        return path_cost

    column_major_cost = np.asfortranarray(cost)  # the native layout of dijkstra3d

    def run_dijkstra3d(**mode: bool) -> np.ndarray:
        return dijkstra3d.dijkstra(column_major_cost, start, goal, connectivity=8, **mode)

    peers = {
        "pyastar2d": lambda: pyastar2d.astar_path(cost, start, goal, allow_diagonal=True),
        "dijkstra3d": run_dijkstra3d,
        "dijkstra3d, compass": lambda: run_dijkstra3d(compass=True),
        "dijkstra3d, bidirectional": lambda: run_dijkstra3d(bidirectional=True),
    }
    times = time_interleaved({"ours": find_path_cost, **peers}, min_seconds=1.0)
    fastest_peer = min(peers, key=times.get)
    expected_cost = compute_scipy_cost(cost, start, goal)
    return {
        "case": case,
        "ours_s": times["ours"],
        "peer": fastest_peer,
        "peer_s": times[fastest_peer],
        "optimal": math.isclose(find_path_cost(unit_diagonal=False), expected_cost, rel_tol=1e-9),
    }


def compute_scipy_cost(cost: np.ndarray, start: tuple[int, int], goal: tuple[int, int]) -> float:
    """Return SciPy's least path cost on `cost` from the cell `start` to `goal`, on 8 neighbours."""
    padded = np.pad(cost.astype(float), 1, constant_values=np.inf)
    flat_cost = padded.ravel()
    width = padded.shape[1]
    length_by_offset = {1: 1.0, width: 1.0, width - 1: math.sqrt(2), width + 1: math.sqrt(2)}
    edge_costs = [
        length * (flat_cost[:-offset] + flat_cost[offset:]) / 2
        for offset, length in length_by_offset.items()
    ]
    graph = sparse.diags(edge_costs, list(length_by_offset), format="csr")
    source, target = ((row + 1) * width + column + 1 for row, column in (start, goal))
    return sparse.csgraph.dijkstra(graph, directed=False, indices=source)[target]
