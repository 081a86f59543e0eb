"""Soft values and expected visitation of P(path) ∝ exp(-cost), over paths that end at a goal.

`cells` explains the method. `cpu` and `cuda_batch` run it on the device that holds the cost.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.kernels.lattice import Lattice, Query, cost_floor, get_window, strip_border
from irl_planner.kernels.lattice.steps import QueryLayout
from irl_planner.kernels.soft import cpu


@dataclass(frozen=True, eq=False)
class SoftValues:
    """The solution of one query."""

    lattice: Lattice
    layout: QueryLayout
    log_z: float
    """The log of the sum of exp(-cost) over the paths from the start; -inf if there is none."""
    local_values: Any
    """`values` by local index, on the cost's device."""

    @cached_property
    def values(self) -> Floats:
        """(rows, columns) -log of the sum of exp(-cost) over each cell's paths; inf if none."""
        local = self.local_values.cpu().numpy() if self.lattice.on_gpu else self.local_values
        values = np.full(self.lattice.shape, math.inf)
        values[get_window(self.layout)] = strip_border(self.layout, local)
        return values


def soft_values(lattice: Lattice, query: Query, tolerance: float = 1e-6) -> SoftValues:
    """Solve `query` on `lattice`, with an absolute error of about `tolerance` in every value."""
    tolerance = _tighten_tolerance(tolerance, lattice)
    if lattice.on_gpu:
        from irl_planner.kernels.soft import cuda_batch

        return SoftValues(lattice, *cuda_batch.solve_values(lattice, query, (tolerance, tolerance)))
    return SoftValues(lattice, *cpu.solve_values(lattice, query, (tolerance, tolerance)))


def soft_visitation(
    lattice: Lattice, queries: Sequence[Query], tolerance: float = 1e-6
) -> tuple[Floats, Any]:
    """Return the log Z of each of `queries`, and the weighted sum of their expected visitations.

    log Z is -inf for a query with no path. The visitation is the (rows, columns, neighbours)
    float32 expected length [cells], on the cost's device; it equals -d(log Z)/d(cost). `tolerance`
    is absolute for log Z, and relative to the total for each query's visitation.
    """
    tolerance = _tighten_tolerance(tolerance, lattice)
    # Cells that no path visits converge last, and need only show that they hide no better route.
    tolerances = tolerance, max(tolerance, min(math.sqrt(tolerance), 0.02))
    if lattice.on_gpu:
        from irl_planner.kernels.soft import cuda_batch

        return cuda_batch.solve_visitation(lattice, queries, tolerances)
    return cpu.solve_visitation(lattice, queries, tolerances)


def _tighten_tolerance(tolerance: float, lattice: Lattice) -> float:
    """Just above the cost floor, fast modes mask a slow one, so the sweeps must run longer."""
    if not 0.0 < tolerance < 1.0:
        raise InputError(f"tolerance is {tolerance}; expected a value between 0 and 1")
    excess = lattice.min_cost - cost_floor(lattice.neighbours)
    return float(tolerance) * min(max(excess / 0.1, 1e-4), 1.0)
