"""The soft solver's arithmetic for one cell, for CPU and CUDA kernels alike.

The sum over paths obeys Z(i) = Σ_j exp(-cost(i, j)) Z(j), with Z(goal) = 1.

1. A search from the goal on `estimate_soft_cost` gives a potential φ ≈ -log Z, and a cell order.
2. With z = Z exp(φ) and weights exp(φ(i) - cost - φ(j)), the numbers stay in range and a sweep
   needs no `exp`. A z that leaves its range all the same is folded into φ.
3. Gauss-Seidel sweeps in that order solve for z. *Forward* steps lead to cells that were swept
   earlier, and read new values. *Backward* steps read old ones, so plain Gauss-Seidel needs one
   sweep per backward step of a path: hundreds near the cost floor. Here the backward sum is
   extrapolated by the factor by which the forward sum just grew, which takes about ten sweeps
   however long the paths are.
4. The transposed sweep, in reverse order, propagates the start's mass to the goal.

A weight's sign is positive for a forward step. The GPU passes one `step` at a time, and the CPU all
steps of a cell at once (see `runtime.lanes`). The CPU computes in float64, and the GPU in the
precision of its arrays.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.errors import InputError
from irl_planner.kernels.lattice.steps import (
    BORDER,
    FlatLattice,
    QueryLayout,
    add_step_visitation,
    compute_step_cost,
    get_step_length,
    get_step_offset,
    is_open,
    split_local_index,
    to_lattice_cell,
    to_unsigned,
)
from irl_planner.kernels.runtime.jit import device_function
from irl_planner.kernels.runtime.lanes import select_value
from irl_planner.kernels.runtime.precision import ONE, ZERO, cast_like, select_by_precision

MAX_SWEEPS = 20_000
MAX_POTENTIAL = 1e12
"""The path cost beyond which float64 cannot compare two paths."""
# Each pair is for float32 and for float64. Two values of z differ by a factor of at most
# _MAX_Z², which is e^_MAX_EXPONENT, so a weight below e^_MIN_EXPONENT is negligible.
_MAX_Z = 1e12, 1e100
_MIN_EXPONENT = -75.0, -500.0
_MAX_EXPONENT = 55.3, 461.0
_ROUNDING_NOISE = 5e-7, 1e-13  # the relative change below which a sweep only rounds

Tolerances = tuple[float, float]
"""The absolute tolerance of the value at the start, and of every other value."""
Edge = tuple[int, int, float]
"""A step's source cell as a local index, its direction and its signed weight."""


class LinearSystem(NamedTuple):
    """One query's equations. A cell's *rank* is its index in `order`; the goal has rank 0."""

    order: Ints
    """The local indices of the cells that have a path to the goal."""
    weights: Floats
    """The signed weight of each rank and step."""
    forward_sums: Floats
    """The latest sum over the forward steps, by rank."""
    stage: Ints
    """The position of each local cell in a sweep, from 1; 0 if it has no path."""
    potential: Floats
    """φ by local index."""
    z: Floats
    """Z exp(φ) by local index."""


class MassFlow(NamedTuple):
    """A cell's *mass* is its expected number of visits divided by its z. Both arrays start at 0."""

    masses: Floats
    """The mass by rank."""
    inflow: Floats
    """The mass that has reached each local cell since its last update."""


class Convergence(NamedTuple):
    """The state of the stopping rule between sweeps."""

    converged: bool
    max_backward_ratio: float
    """The largest ratio of a backward to a forward sum that is extrapolated."""
    change: float
    """The largest relative change in the last sweep; inf before the first, or if z overflowed."""
    start_change: float
    start_z: float


def check_solvable(sweep_count: float, max_potential: float = 0.0) -> None:
    """Raise an `InputError` if `sweep_count` or the path cost `max_potential` is past its limit."""
    if max_potential > MAX_POTENTIAL:
        raise InputError(
            f"a path costs {max_potential:.3g}, past the limit of {MAX_POTENTIAL:.0e}; "
            "to forbid a cell, close its moves"
        )
    if sweep_count >= MAX_SWEEPS:
        raise InputError(
            f"the sum over paths has not converged after {MAX_SWEEPS} sweeps; "
            "keep the cost further above its floor"
        )


@device_function
def _get_target(lattice: FlatLattice, layout: QueryLayout, local: int, step: int) -> int:
    return local + get_step_offset(step, len(lattice.lengths), layout.columns + 2 * BORDER)


@device_function
def is_step_used(
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    cell: int,
    local: int,
    step: int,
) -> bool:
    """Return whether any path takes `step` from the cell with indices `cell` and `local`."""
    reaches_goal = system.stage[_get_target(lattice, layout, local, step)] != 0
    return reaches_goal & is_open(lattice.moves, cell, step) & (local != layout.goal)


@device_function
def compute_step_weight(
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    cell: int,
    local: int,
    step: int,
) -> float:
    """Return the signed weight of a `step` for which `is_step_used` holds."""
    target = _get_target(lattice, layout, local, step)
    potential_drop = system.potential[to_unsigned(local)] - system.potential[target]
    exponent = potential_drop - compute_step_cost(lattice, layout, cell, local, step)
    min_exponent = select_by_precision(lattice.lengths[0], *_MIN_EXPONENT)
    max_exponent = select_by_precision(lattice.lengths[0], *_MAX_EXPONENT)
    magnitude = math.exp(min(max(exponent, min_exponent), max_exponent))
    one = cast_like(min_exponent, 1.0)
    sign = select_value(system.stage[target] < system.stage[to_unsigned(local)], one, -one)
    return select_value(exponent > min_exponent, sign * magnitude, ZERO)


@device_function
def _is_extrapolated(forward: float, backward: float, max_backward_ratio: float) -> bool:
    """Where most paths run against the sweep order, extrapolation would diverge."""
    return ZERO < backward < max_backward_ratio * forward


@device_function
def compute_step_terms(
    lattice: FlatLattice, layout: QueryLayout, system: LinearSystem, edge: Edge
) -> tuple[float, float]:
    """Return what `edge` adds to the forward sum and to the backward sum of its source cell."""
    local, step, weight = edge
    forward_weight, z = max(weight, ZERO), system.z[_get_target(lattice, layout, local, step)]
    return forward_weight * z, (forward_weight - weight) * z


@device_function
def compute_next_z(
    system: LinearSystem, rank: int, forward: float, backward: float, max_backward_ratio: float
) -> float:
    """Return the new z of the cell at `rank` from its two sums, and store the `forward` sum."""
    previous = system.forward_sums[to_unsigned(rank)]
    system.forward_sums[to_unsigned(rank)] = forward
    is_extrapolated = _is_extrapolated(previous, backward, max_backward_ratio)
    return forward + backward * (forward / previous if is_extrapolated else ONE)


@device_function
def store_z(system: LinearSystem, local: int, z: float, change: float) -> float:
    """Store `z`, and return the larger of its relative change and `change`; inf if out of range."""
    max_z = select_by_precision(z, *_MAX_Z)
    if not ONE / max_z < z < max_z:
        system.z[to_unsigned(local)] = min(max(z, ONE / max_z), max_z)
        return cast_like(z, math.inf)
    difference = abs(z - system.z[to_unsigned(local)])
    system.z[to_unsigned(local)] = z
    return difference / z if difference > change * z else change


@device_function
def fold_z(system: LinearSystem, local: int) -> None:
    """Move the z of cell `local`, if it has one yet, into its potential, and reset z to 1."""
    if system.z[local] > ZERO:
        system.potential[local] -= math.log(system.z[local])
    system.z[local] = ONE


@device_function
def collect_mass(
    layout: QueryLayout,
    system: LinearSystem,
    flow: MassFlow,
    rank: int,
    min_visits: float,
    max_backward_ratio: float,
) -> tuple[float, float, float, float]:
    """Make the inflow of the cell at `rank` its mass, unless it has under `min_visits` visits.

    Returns the mass to propagate along forward steps and along backward steps, the cell's expected
    visits, and their change.
    """
    local = to_unsigned(system.order[to_unsigned(rank)])
    mass, previous, z = flow.inflow[local], flow.masses[to_unsigned(rank)], system.z[local]
    flow.inflow[local] = ZERO
    if local == to_unsigned(layout.start):
        mass += ONE / z
    if previous == ZERO and abs(mass) * z < min_visits:
        zero = cast_like(z, 0.0)
        return zero, zero, zero, zero
    flow.masses[to_unsigned(rank)] = mass
    forward = system.forward_sums[to_unsigned(rank)]
    is_extrapolated = _is_extrapolated(forward, z - forward, max_backward_ratio)
    gain = (z - forward) / forward if is_extrapolated else ZERO
    return mass + gain * (mass - previous), mass, abs(mass) * z, abs(mass - previous) * z


@device_function
def propagate_mass(
    add: Callable[..., None],
    lattice: FlatLattice,
    layout: QueryLayout,
    flow: MassFlow,
    edge: Edge,
    forward_mass: float,
    backward_mass: float,
) -> None:
    """Add the mass that flows along `edge` to its target's inflow, with the function `add`."""
    local, step, weight = edge
    forward_weight, target = max(weight, ZERO), _get_target(lattice, layout, local, step)
    mass = forward_weight * forward_mass + (forward_weight - weight) * backward_mass
    add(flow.inflow, target, mass)


@device_function
def add_expected_length(
    add: Callable[..., None],
    lattice: FlatLattice,
    layout: QueryLayout,
    system: LinearSystem,
    edge: Edge,
    mass: float,
    visitation: Floats,
) -> None:
    """Add the expected length [cells] of `edge`, whose source has `mass`, to flat `visitation`."""
    local, step, weight = edge
    row, column = split_local_index(layout, local)
    cell = to_lattice_cell(layout, lattice.columns, row, column)
    z = system.z[_get_target(lattice, layout, local, step)]
    length = abs(weight) * z * mass * get_step_length(lattice.lengths, step)
    add_step_visitation(add, visitation, cell, lattice.columns, step, len(lattice.lengths), length)


@device_function
def reset_convergence() -> Convergence:
    """Return the state before the first sweep."""
    return Convergence(False, 1.0, math.inf, math.inf, 1.0)


@device_function
def update_convergence(
    previous: Convergence, change: float, start_z: float, tolerances: Tolerances
) -> Convergence:
    """Return the state after a sweep with this largest relative `change` and this `start_z`.

    The sweeps have converged once the remaining changes, estimated as a geometric series, are
    within `tolerances`. A sweep without progress reduces the extrapolation. That leaves plain
    Gauss-Seidel in the end, which always converges.
    """
    start_change = abs(start_z - previous.start_z) / start_z if start_z > 0.0 else 0.0
    max_backward_ratio = previous.max_backward_ratio
    converged = change < select_by_precision(change, *_ROUNDING_NOISE)
    if not change < previous.change:
        max_backward_ratio *= 0.99
    elif previous.change < math.inf:
        rate = max(change / previous.change, 0.15)
        # One cell's change can pass through zero by chance, so its previous change counts too.
        start_estimate = min(max(start_change, 0.5 * rate * previous.start_change), change)
        remaining = 2.0 * rate / (1.0 - rate)  # doubled, because the rate tends to worsen
        converged |= (
            start_estimate * remaining <= tolerances[0] and change * remaining <= tolerances[1]
        )
    return Convergence(
        converged, max_backward_ratio, cast_like(start_z, change), start_change, start_z
    )


@device_function
def get_min_visits(tolerance: float, cell_count: int) -> float:
    """Return the visits below which omitting all `cell_count` cells loses `tolerance` / 10."""
    return 0.1 * tolerance / cell_count
