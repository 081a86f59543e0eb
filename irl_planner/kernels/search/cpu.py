"""Dijkstra's algorithm and A* from the goal outwards, on Dial's bucket queue.

Every step advances by at least one bucket, so the order within a bucket does not matter: each cell
is expanded once, and the result is exact. A few cells of a bucket compute all their candidate costs
together, without branches, and only the improvements are then applied.
"""

import math
from typing import NamedTuple

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.kernels.lattice.steps import (
    BORDER,
    FlatLattice,
    QueryLayout,
    compute_step_cost,
    estimate_soft_cost,
    get_step_length,
    get_step_offset,
    get_step_vector,
    is_open,
    split_local_index,
    to_lattice_cell,
    to_signed,
    to_unsigned,
)
from irl_planner.kernels.runtime.jit import device_function, nonallocating_kernel
from irl_planner.kernels.runtime.lanes import (
    find_lowest_bit,
    make_step_lanes,
    reduce_min,
    select_value,
    to_bit_mask,
)
from irl_planner.kernels.runtime.memory import allocate_stack_array, prefetch_element

_BUCKET_COUNT = 2048
_SLOT_COUNT = 64  # candidates at a time, one for each bit of a uint64
_DIJKSTRA_BUCKETS_PER_STEP = 8.0  # for the cheapest step
_ASTAR_BUCKETS_PER_STEP = 32.0  # more, because the heuristic is reduced by one bucket per step

Ends = tuple[tuple[int, int], tuple[int, int]]


class _SearchState(NamedTuple):
    costs: Floats
    """The best known cost to the goal, by local index."""
    links: Ints
    """The previous and next entry of each cell and bucket head, as circular linked lists.

    The heads follow the cells. The last bucket is the overflow, for costs beyond all others.
    """
    start: tuple[int, int]
    """The local row and column of the start."""
    floor: float
    buckets_per_cost: float
    heuristic_cost: float
    """A*'s lower bound on the cost per cell of length; 0 for Dijkstra's algorithm."""


class _Candidates(NamedTuple):
    """One slot for each step into each of a few cells of one bucket."""

    local_indices: Ints
    cells: Ints
    """The two indices of an expanded cell, stored in the first of its slots."""
    costs: Floats
    """The cost to the goal of the step's source cell, if it takes that step."""
    priorities: Floats
    """`costs` plus the heuristic."""


@device_function
def get_ends(layout: QueryLayout) -> Ends:
    """Return the local row and column of `layout`'s start and of its goal."""
    return split_local_index(layout, layout.start), split_local_index(layout, layout.goal)


@device_function
def get_initial_cost(layout: QueryLayout, ends: Ends, row: int, column: int) -> float:
    """Return inf if paths may enter the local `row` and `column`, else -inf, which is final."""
    beyond = max(row - layout.rows, column - layout.columns)
    in_window = (min(row, column) >= BORDER) & (beyond < BORDER)
    detour = _measure_distance(ends[0], row, column) + _measure_distance(ends[1], row, column)
    return math.inf if in_window & (detour <= layout.reach + 1e-9) else -math.inf


@device_function
def _measure_distance(cell: tuple[int, int], row: int, column: int) -> float:
    dv, du = float(row - cell[0]), float(column - cell[1])
    return math.sqrt(dv * dv + du * du)


def make_initial_costs(layout: QueryLayout) -> Floats:
    """Return `get_initial_cost` for every local index of `layout`."""
    costs = np.empty((layout.rows + 2 * BORDER, layout.columns + 2 * BORDER))
    _fill_initial_costs(layout, costs)
    return costs.ravel()


@nonallocating_kernel
def _fill_initial_costs(layout: QueryLayout, costs: Floats) -> None:
    rows, columns = costs.shape
    ends = get_ends(layout)
    for row in range(rows):
        if layout.reach == math.inf and BORDER <= row < rows - BORDER:
            for column in range(columns):
                costs[row, column] = math.inf if BORDER <= column < columns - BORDER else -math.inf
        else:
            for column in range(columns):
                costs[row, column] = get_initial_cost(layout, ends, row, column)


def seed_goal(layout: QueryLayout) -> tuple[Floats, Ints]:
    """Return initial costs with 0 at `layout`'s goal, and the seeds: none if it is out of reach."""
    costs = make_initial_costs(layout)
    seeds = np.array([layout.goal] if costs[layout.goal] > 0.0 else [], np.int64)
    costs[seeds] = 0.0
    return costs, seeds


def run_dijkstra(
    lattice: FlatLattice,
    layout: QueryLayout,
    costs: Floats,
    seeds: Ints,
    min_cost: float,
    floor: float = 0.0,
) -> Ints:
    """Lower `costs` in place, outwards from `seeds`, and return the cells reached, cheapest first.

    All indices are local. `min_cost` is a lower bound on the cost per cell of length. With a cost
    `floor`, steps cost `estimate_soft_cost`.
    """
    order = np.empty(len(costs), np.uint32)
    buckets_per_cost = _DIJKSTRA_BUCKETS_PER_STEP / estimate_soft_cost(min_cost, floor, 1.0)
    state = _make_state(layout, costs, floor, buckets_per_cost, 0.0)
    return order[: _expand_cells(lattice, layout, state, seeds, order)]


def run_astar(
    lattice: FlatLattice, layout: QueryLayout, costs: Floats, seeds: Ints, min_cost: float
) -> None:
    """Lower `costs` like `run_dijkstra`, but only until the cost at `layout.start` is final."""
    state = _make_state(layout, costs, 0.0, _ASTAR_BUCKETS_PER_STEP / min_cost, min_cost)
    _expand_cells(lattice, layout, state, seeds, np.empty(0, np.uint32))


def _make_state(
    layout: QueryLayout, costs: Floats, floor: float, buckets_per_cost: float, heuristic_cost: float
) -> _SearchState:
    links = np.empty(2 * (len(costs) + _BUCKET_COUNT + 1), np.uint32)
    start = divmod(layout.start, layout.columns + 2 * BORDER)
    return _SearchState(costs, links, start, floor, buckets_per_cost, heuristic_cost)


@device_function
def _append_entry(links: Ints, head: int, entry: int) -> None:
    last = links[to_unsigned(2 * head)]
    links[to_unsigned(2 * entry)], links[to_unsigned(2 * entry + 1)] = last, head
    links[to_unsigned(2 * last + 1)] = links[to_unsigned(2 * head)] = entry


@device_function
def _unlink_entry(links: Ints, entry: int) -> None:
    before, after = links[to_unsigned(2 * entry)], links[to_unsigned(2 * entry + 1)]
    links[to_unsigned(2 * before + 1)], links[to_unsigned(2 * after)] = after, before
    links[to_unsigned(2 * entry)] = links[to_unsigned(2 * entry + 1)] = entry


@device_function
def _get_next(links: Ints, entry: int) -> int:
    return to_signed(links[to_unsigned(2 * entry + 1)])


@device_function
def _compute_heuristic(
    state: _SearchState, lengths: tuple[float, ...], dv: float, du: float
) -> float:
    """Return the cost of the shortest lattice path over an offset, at the minimum cost."""
    major, minor = max(abs(dv), abs(du)), min(abs(dv), abs(du))
    if len(lengths) == 8:
        length = (major - minor) * lengths[0] + minor * lengths[1]
    else:
        knights = min(minor, major - minor)
        straight, diagonal = major - minor - knights, minor - knights
        length = straight * lengths[0] + knights * lengths[1] + diagonal * lengths[2]
    return (1.0 - 1.0 / _ASTAR_BUCKETS_PER_STEP) * state.heuristic_cost * length


@device_function
def _compute_candidates(
    lattice: FlatLattice,
    layout: QueryLayout,
    state: _SearchState,
    candidates: _Candidates,
    local: int,
    first_slot: int,
) -> int:
    """Fill the slots for all steps into cell `local`, and return a bit for each improvement."""
    costs, lengths = state.costs, lattice.lengths
    row, column = split_local_index(layout, local)
    steps, count = make_step_lanes(lengths), len(lengths)
    cell = to_lattice_cell(layout, lattice.columns, row, column)
    step_costs = compute_step_cost(lattice, layout, cell, local, steps, -1)
    step_costs = estimate_soft_cost(step_costs, state.floor, get_step_length(lengths, steps))
    new_costs = priorities = costs[to_unsigned(local)] + step_costs
    if state.heuristic_cost > 0.0:
        step_rows, step_columns = get_step_vector(steps, count)
        dv = float(row - state.start[0]) - step_rows
        du = float(column - state.start[1]) - step_columns
        priorities += _compute_heuristic(state, lengths, dv, du)
    candidates.local_indices[to_unsigned(first_slot)] = local
    candidates.cells[to_unsigned(first_slot)] = cell
    candidates.costs[first_slot + steps] = new_costs
    candidates.priorities[first_slot + steps] = priorities
    old_costs = costs[local - get_step_offset(steps, count, layout.columns + 2 * BORDER)]
    sources = cell - get_step_offset(steps, count, lattice.columns)
    return to_bit_mask((new_costs < old_costs) & is_open(lattice.moves, sources, steps))


@device_function
def _apply_candidate(
    lattice: FlatLattice,
    layout: QueryLayout,
    state: _SearchState,
    candidates: _Candidates,
    slot: int,
    head: int,
    base_priority: float,
) -> None:
    """Lower a cell's cost to the candidate in `slot`, and move the cell to its new bucket."""
    costs, count = state.costs, len(lattice.lengths)
    new_cost, step = candidates.costs[to_unsigned(slot)], slot & (count - 1)
    offset = get_step_offset(step, count, layout.columns + 2 * BORDER)
    first_slot = to_unsigned(slot - step)
    local = candidates.local_indices[first_slot] - offset
    if new_cost < costs[to_unsigned(local)]:
        costs[to_unsigned(local)] = new_cost
        priority = candidates.priorities[to_unsigned(slot)]
        bucket = int(min((priority - base_priority) * state.buckets_per_cost, _BUCKET_COUNT))
        _unlink_entry(state.links, local)
        _append_entry(state.links, max(len(costs) + bucket, head), local)
        # The front continues in this direction. Cache misses would double the time on a large map.
        next_cell = candidates.cells[first_slot] - 2 * get_step_offset(step, count, lattice.columns)
        prefetch_element(costs, local - offset)
        prefetch_element(state.links, 2 * (local - offset))
        prefetch_element(lattice.cost, next_cell * lattice.depth)
        prefetch_element(lattice.moves, next_cell)


@device_function
def _refill_buckets(lengths: tuple[float, ...], layout: QueryLayout, state: _SearchState) -> float:
    """Move the cheapest overflow cells into the buckets, and return the first bucket's priority."""
    overflow, base_priority = len(state.costs) + _BUCKET_COUNT, math.inf
    start_row, start_column = state.start
    for is_moving in (False, True):  # the first pass only finds the minimum
        local = _get_next(state.links, overflow)
        while local != overflow:
            following = _get_next(state.links, local)
            row, column = split_local_index(layout, local)
            heuristic = _compute_heuristic(state, lengths, row - start_row, column - start_column)
            priority = state.costs[local] + heuristic
            base_priority = min(base_priority, priority)
            bucket = (priority - base_priority) * state.buckets_per_cost
            if is_moving and bucket < _BUCKET_COUNT:
                _unlink_entry(state.links, local)
                _append_entry(state.links, overflow - _BUCKET_COUNT + int(bucket), local)
            local = following
    return base_priority


@nonallocating_kernel
def _expand_cells(
    lattice: FlatLattice, layout: QueryLayout, state: _SearchState, seeds: Ints, order: Ints
) -> int:
    """Run the search, and return the number of cells written to `order`."""
    costs, links, is_astar = state.costs, state.links, state.heuristic_cost > 0.0
    first_head, overflow = len(costs), len(costs) + _BUCKET_COUNT
    ints = allocate_stack_array(np.int64, 2, _SLOT_COUNT)
    floats = allocate_stack_array(np.float64, 2, _SLOT_COUNT)
    candidates, expanded_count = _Candidates(ints[0], ints[1], floats[0], floats[1]), 0
    for index in range(len(links)):
        links[index] = index >> 1  # each entry links to itself
    for seed in seeds:
        _append_entry(links, overflow, seed)
    while _get_next(links, overflow) != overflow:
        base = _refill_buckets(lattice.lengths, layout, state)
        for head in range(first_head, overflow):
            while _get_next(links, head) != head:
                start_bucket = (costs[layout.start] - base) * state.buckets_per_cost
                if is_astar and start_bucket <= head - first_head:
                    return 0
                slot, improved = 0, to_unsigned(0)
                while slot < _SLOT_COUNT and _get_next(links, head) != head:
                    local = _get_next(links, head)
                    _unlink_entry(links, local)
                    if expanded_count < len(order):
                        order[to_unsigned(expanded_count)] = local
                        expanded_count += 1
                    bits = _compute_candidates(lattice, layout, state, candidates, local, slot)
                    improved |= bits << to_unsigned(slot)
                    slot += len(lattice.lengths)
                while improved:
                    slot = find_lowest_bit(improved)
                    _apply_candidate(lattice, layout, state, candidates, slot, head, base)
                    improved &= improved - to_unsigned(1)
    return expanded_count


@nonallocating_kernel
def trace_path(lattice: FlatLattice, layout: QueryLayout, costs: Floats, path: Ints) -> int:
    """Write the steepest descent of `costs` to the (N, 2) `path`, from `layout.start` to the goal.

    Returns the number of cells, or 0 if the descent does not end within N cells.
    """
    count, width = len(lattice.lengths), layout.columns + 2 * BORDER
    steps = make_step_lanes(lattice.lengths)
    row, column = split_local_index(layout, layout.start)
    for index in range(len(path)):
        path[index, 0], path[index, 1] = layout.top + row - BORDER, layout.left + column - BORDER
        local, cell = row * width + column, to_lattice_cell(layout, lattice.columns, row, column)
        if local == layout.goal:
            return index + 1
        next_costs = costs[local + get_step_offset(steps, count, width)]
        is_usable = (next_costs >= 0.0) & is_open(lattice.moves, cell, steps)
        totals = next_costs + compute_step_cost(lattice, layout, cell, local, steps)
        totals = select_value(is_usable, totals, math.inf)
        dv, du = get_step_vector(find_lowest_bit(to_bit_mask(totals == reduce_min(totals))), count)
        row, column = row + dv, column + du
    return 0
