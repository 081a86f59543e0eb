"""Cheapest paths on a lattice. They are computed on the CPU, whichever device holds the cost."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.errors import InputError
from irl_planner.kernels.lattice import Lattice, Query, compute_path_visitation, strip_border
from irl_planner.kernels.lattice.steps import BORDER
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.kernels.search import cpu


def cheapest_path(lattice: Lattice, query: Query) -> tuple[Ints, float] | None:
    """Return the (N, 2) cells of `query`'s cheapest path and its cost, or None if it has none."""
    layout, min_cost = lattice.make_layout(query), lattice.find_cost_bound(0.0, query)
    costs, seeds = cpu.seed_goal(layout)
    cpu.run_astar(lattice.flat, layout, costs, seeds, min_cost)
    if not math.isfinite(costs[layout.start]):
        return None
    path = np.empty((len(costs), 2), np.int32)
    length = cpu.trace_path(lattice.flat, layout, costs, path)
    if not length:
        raise InputError("the costs span too wide a range for float64 to compare paths; narrow it")
    return path[:length].copy(), float(costs[layout.start])


def cost_to_go(lattice: Lattice, goals: ArrayLike, goal_costs: ArrayLike) -> Floats:
    """Return the (rows, columns) minimum cost from each cell to any goal; inf if it reaches none.

    `goals` are (G, 2) cells, and ending at one adds its entry of the (G,) `goal_costs`.
    """
    goals = np.asarray(goals, np.int64).reshape(-1, 2)
    if ((goals < 0) | (goals >= lattice.shape)).any():
        raise InputError(f"a goal lies outside the lattice of shape {lattice.shape}")
    if not (np.asarray(goal_costs) > -math.inf).all():
        raise InputError("goal_costs holds NaN or -inf; expected a number, or inf to omit a goal")
    layout = lattice.make_layout(Query((0, 0), (0, 0)))
    costs = cpu.make_initial_costs(layout)
    seeds = (goals + BORDER) @ (layout.columns + 2 * BORDER, 1)
    np.minimum.at(costs, seeds, goal_costs)
    seeds = np.unique(seeds[costs[seeds] < math.inf])
    cpu.run_dijkstra(lattice.flat, layout, costs, seeds, lattice.min_cost)
    return np.ascontiguousarray(strip_border(layout, costs))


def hard_visitation(lattice: Lattice, queries: Sequence[Query]) -> tuple[Floats, Any]:
    """Return the minimum cost of each of `queries`, and the visitation of their cheapest paths.

    A query with no path costs inf. The visitation is as in `compute_path_visitation`.
    """
    no_path = np.empty((0, 2), np.int64), math.inf
    results = list(map_in_parallel(lambda query: cheapest_path(lattice, query) or no_path, queries))
    cells = np.concatenate([no_path[0], *(path for path, _ in results)])
    offsets = np.cumsum([0, *(len(path) for path, _ in results)])
    weights = [query.weight for query in queries]
    visitation = compute_path_visitation(lattice, cells, offsets, weights)
    return np.array([cost for _, cost in results]), visitation
