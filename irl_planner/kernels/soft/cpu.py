"""The soft solver on the CPU, one query per thread. `cells` explains the method."""

import math
from collections.abc import Sequence

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.lattice import Lattice, Query, cost_floor
from irl_planner.kernels.lattice.steps import (
    FlatLattice,
    QueryLayout,
    add_value,
    allocate_padded,
    split_local_index,
    to_lattice_cell,
    to_signed,
    to_unsigned,
)
from irl_planner.kernels.runtime.jit import device_function, nonallocating_kernel
from irl_planner.kernels.runtime.lanes import make_step_lanes, reduce_sum, select_value
from irl_planner.kernels.runtime.memory import prefetch_element
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.kernels.search.cpu import run_dijkstra, seed_goal
from irl_planner.kernels.soft import cells
from irl_planner.kernels.soft.cells import MAX_SWEEPS, Edge, LinearSystem, MassFlow, Tolerances


def solve_values(
    lattice: Lattice, query: Query, tolerances: Tolerances
) -> tuple[QueryLayout, float, Floats]:
    """Return `query`'s layout, its log Z, and its soft values by local index."""
    layout, system = _solve_system(lattice, query, tolerances)
    values = np.full(len(system.z), math.inf)
    np.log(system.z, out=system.z, where=system.stage > 0)
    np.subtract(system.potential, system.z, out=values, where=system.stage > 0)
    return layout, -float(values[layout.start]), values


def solve_visitation(
    lattice: Lattice, queries: Sequence[Query], tolerances: Tolerances
) -> tuple[Floats, Floats]:
    """Implement `soft_visitation` for `queries` on a `lattice` in host memory."""
    log_z = np.full(len(queries), -math.inf)
    visitation = allocate_padded((*lattice.shape, lattice.neighbours), np.float32, 0.0)
    solutions = map_in_parallel(lambda query: _solve_flow(lattice, query, tolerances), queries)
    # One thread adds the visitations in order, so that the sum is reproducible.
    for index, (layout, system, flow) in enumerate(solutions):
        if system.stage[layout.start]:
            log_z[index] = math.log(system.z[layout.start]) - system.potential[layout.start]
            weight = float(queries[index].weight)
            _add_visitation(lattice.flat, layout, system, flow, weight, visitation.ravel())
    return log_z, visitation


def _solve_system(
    lattice: Lattice, query: Query, tolerances: Tolerances
) -> tuple[QueryLayout, LinearSystem]:
    layout, floor = lattice.make_layout(query), cost_floor(lattice.neighbours)
    min_cost = lattice.find_cost_bound(floor, query)
    potential, seeds = seed_goal(layout)
    order = run_dijkstra(lattice.flat, layout, potential, seeds, min_cost, floor)
    max_potential = potential[order[-1]] if len(order) else 0.0
    weights, forward_sums = np.empty(len(order) * lattice.neighbours), np.empty(len(order))
    stage, z = np.zeros(len(potential), np.uint32), np.zeros(len(potential))
    system = LinearSystem(order, weights, forward_sums, stage, potential, z)
    total_sweeps, converged = 0, False
    while True:
        cells.check_solvable(total_sweeps, max_potential)
        if converged:
            return layout, system
        _compute_weights(lattice.flat, layout, system)
        sweep_count = _sweep_values(lattice.flat, layout, system, tolerances)
        total_sweeps += abs(sweep_count)
        converged = sweep_count > 0


def _solve_flow(
    lattice: Lattice, query: Query, tolerances: Tolerances
) -> tuple[QueryLayout, LinearSystem, MassFlow]:
    layout, system = _solve_system(lattice, query, tolerances)
    flow = MassFlow(np.zeros(len(system.order)), np.zeros(len(system.z)))
    cells.check_solvable(_sweep_masses(lattice.flat, layout, system, flow, tolerances[0]))
    return layout, system, flow


@device_function
def _get_edges(lattice: FlatLattice, system: LinearSystem, rank: int) -> Edge:
    """Return all edges from the cell at `rank`, in lanes."""
    local, steps = to_signed(system.order[to_unsigned(rank)]), make_step_lanes(lattice.lengths)
    return local, steps, system.weights[rank * len(lattice.lengths) + steps]


@device_function
def _prefetch_cell(
    lattice: FlatLattice, layout: QueryLayout, system: LinearSystem, local: int
) -> None:
    cell = to_lattice_cell(layout, lattice.columns, *split_local_index(layout, local))
    prefetch_element(lattice.cost, cell * lattice.depth)
    prefetch_element(lattice.cost, (cell + 1) * lattice.depth - 1)
    prefetch_element(system.potential, local)
    prefetch_element(system.stage, local)


@nonallocating_kernel
def _compute_weights(lattice: FlatLattice, layout: QueryLayout, system: LinearSystem) -> None:
    """Fold z into the potential, which leaves z at 1, and compute the weights."""
    for rank, local in enumerate(system.order):
        cells.fold_z(system, local)
        system.stage[local] = rank + 1
    steps, last_rank = make_step_lanes(lattice.lengths), len(system.order) - 1
    # A few wavefronts ahead, so that a cell is in the cache before its neighbours read it.
    prefetch_distance = 8 * int(math.sqrt(last_rank + 1))
    for rank in range(len(system.order)):
        upcoming = system.order[to_unsigned(min(rank + prefetch_distance, last_rank))]
        _prefetch_cell(lattice, layout, system, to_signed(upcoming))
        local = to_signed(system.order[to_unsigned(rank)])
        cell = to_lattice_cell(layout, lattice.columns, *split_local_index(layout, local))
        is_used = cells.is_step_used(lattice, layout, system, cell, local, steps)
        weights = cells.compute_step_weight(lattice, layout, system, cell, local, steps)
        weights = select_value(is_used, weights, 0.0)
        system.weights[rank * len(lattice.lengths) + steps] = weights
        system.forward_sums[to_unsigned(rank)] = reduce_sum(max(weights, 0.0))


@nonallocating_kernel
def _sweep_values(
    lattice: FlatLattice, layout: QueryLayout, system: LinearSystem, tolerances: Tolerances
) -> int:
    """Sweep until z converges. Return the number of sweeps, negated if z left its range."""
    state = cells.reset_convergence()
    for sweep in range(1, MAX_SWEEPS):
        change, ratio = 0.0, state.max_backward_ratio
        for rank in range(1, len(system.order)):
            edges = _get_edges(lattice, system, rank)
            forward, backward = cells.compute_step_terms(lattice, layout, system, edges)
            z = cells.compute_next_z(system, rank, reduce_sum(forward), reduce_sum(backward), ratio)
            change = cells.store_z(system, edges[0], z, change)
        state = cells.update_convergence(state, change, system.z[layout.start], tolerances)
        if state.converged or change == math.inf:
            return sweep if state.converged else -sweep
    return MAX_SWEEPS


@nonallocating_kernel
def _sweep_masses(
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    flow: MassFlow,
    tolerance: float,
) -> int:
    """Sweep until the visits converge to `tolerance` of their sum. Return the number of sweeps."""
    min_visits = cells.get_min_visits(tolerance, len(system.order))
    state = cells.reset_convergence()
    for sweep in range(1, MAX_SWEEPS):
        total_visits, change, ratio = 1.0, 0.0, state.max_backward_ratio
        for rank in range(len(system.order) - 1, 0, -1):
            forward, backward, visits, visit_change = cells.collect_mass(
                layout, system, flow, rank, min_visits, ratio
            )
            if forward != 0.0:
                total_visits += visits
                change += visit_change
                edges = _get_edges(lattice, system, rank)
                cells.propagate_mass(add_value, lattice, layout, flow, edges, forward, backward)
        state = cells.update_convergence(state, change / total_visits, 0.0, (tolerance, tolerance))
        if state.converged:
            return sweep
    return MAX_SWEEPS


@nonallocating_kernel
def _add_visitation(
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    flow: MassFlow,
    weight: float,
    visitation: Floats,
) -> None:
    """Add `weight` times each step's expected length to the lattice's flat `visitation`."""
    for rank, mass in enumerate(flow.masses):
        if mass > 0.0:
            edges = _get_edges(lattice, system, rank)
            cells.add_expected_length(
                add_value, lattice, layout, system, edges, weight * mass, visitation
            )
