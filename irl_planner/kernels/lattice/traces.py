"""The cost and the visitation of a batch of given paths, which need not follow the lattice.

The cost is sampled at four points along each step, and interpolated between the two nearest
directions. For a lattice step, that equals the lattice's own integral.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.core.grid import Window
from irl_planner.kernels.runtime.jit import cpu_kernel

_SAMPLES_PER_STEP = 4


@dataclass(frozen=True, eq=False)
class Traces:
    """Paths as one array of steps of up to about two cells, in the cell coordinates of a window."""

    steps: Floats
    """(M, 4) float32 u, v of each step's start, then u, v of its end."""
    path_indices: Ints
    """(M,) the index of each step's path, in ascending order."""
    count: int
    """The number of paths."""

    @classmethod
    def from_polylines(cls, polylines: Sequence[Floats]) -> "Traces":
        """Build the traces of `polylines`, each (N, 2) u, v [cells]."""
        return cls.from_points(np.concatenate(polylines), np.cumsum([0, *map(len, polylines)]))

    @classmethod
    def from_points(cls, points: Floats, offsets: Ints) -> "Traces":
        """Build the traces whose path i is `points[offsets[i]:offsets[i + 1]]`, as u, v [cells]."""
        steps = np.delete(np.hstack([points[:-1], points[1:]]), offsets[1:-1] - 1, axis=0)
        count = len(offsets) - 1
        path_indices = np.repeat(np.arange(count, dtype=np.int32), np.diff(offsets) - 1)
        return cls(steps.astype(np.float32), path_indices, count)

    def split_by_path(self) -> list[Floats]:
        """Return the (N, 4) steps of each path."""
        return np.split(self.steps, np.searchsorted(self.path_indices, range(1, self.count)))

    def compute_step_costs(self, cost: Floats, window: Window) -> Floats:
        """Return the (M,) cost of each step, with the paths placed in `window` of `cost`.

        `cost` is (rows, columns, 16 or 1) float32 per cell of length.
        """
        costs = np.zeros(len(self.steps))
        _integrate_steps(cost, _to_bounds(window), self.steps, self._directions, costs, False)
        return costs

    def compute_path_costs(self, cost: Floats, window: Window) -> Floats:
        """Return the (count,) cost of each path; `cost` and `window` are as for the steps."""
        return self.sum_by_path(self.compute_step_costs(cost, window))

    def sum_by_path(self, values: Floats) -> Floats:
        """Return the (count,) sum over each path of the steps' (M,) `values`."""
        return np.bincount(self.path_indices, values, self.count).astype(float)

    def add_visitation(self, visitation: Floats, window: Window, weights: ArrayLike) -> None:
        """Add each step's length [cells], times its `weights` entry, to `window` of `visitation`.

        `visitation` is (rows, columns, 16 or 1) float32, and `weights` is (M,) or a scalar.
        """
        weights = np.full(len(self.steps), weights, float)
        bounds = _to_bounds(window)
        _integrate_steps(visitation, bounds, self.steps, self._directions, weights, True)

    @cached_property
    def _directions(self) -> Floats:
        """(M,) each step's direction as a fractional index into the 16 lattice steps."""
        du, dv = (self.steps[:, 2:] - self.steps[:, :2]).T
        angles = np.arctan2(dv, du) % math.tau
        return np.interp(angles, [*STEP_ANGLES, math.tau], range(17)).astype(np.float32)


def _to_bounds(window: Window) -> tuple[int, int, int, int]:
    rows, columns = window
    return int(rows.start), int(rows.stop), int(columns.start), int(columns.stop)


@cpu_kernel
def _integrate_steps(
    raster: Floats,
    bounds: tuple[int, int, int, int],
    steps: Floats,
    directions: Floats,
    values: Floats,
    transpose: bool,
) -> None:
    """Add the integral of `raster` along each step to `values`, or with `transpose` the reverse."""
    top, bottom, left, right = bounds
    for index in range(len(steps)):
        if transpose and abs(values[index]) < 1e-9:
            continue
        u, v = steps[index, 0], steps[index, 1]
        du, dv = steps[index, 2] - u, steps[index, 3] - v
        length = math.sqrt(du * du + dv * dv) / _SAMPLES_PER_STEP
        fraction = directions[index] % 1.0
        before, after = int(directions[index]) & 15, int(directions[index] + 1) & 15
        if raster.shape[2] == 1:
            before = after = 0
        for sample in range(_SAMPLES_PER_STEP):
            t = (sample + 0.5) / _SAMPLES_PER_STEP
            row, column = top + math.floor(v + t * dv), left + math.floor(u + t * du)
            if not (top <= row < bottom and left <= column < right):
                if transpose:
                    continue
                row, column = min(max(row, top), bottom - 1), min(max(column, left), right - 1)
            if transpose:
                raster[row, column, before] += values[index] * length * (1 - fraction)
                raster[row, column, after] += values[index] * length * fraction
            else:
                low, high = raster[row, column, before], raster[row, column, after]
                values[index] += length * (low + fraction * (high - low))
