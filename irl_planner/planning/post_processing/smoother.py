"""A Gauss-Newton smoother that offsets each point of a plan along its normal.

The energy is a weighted sum of squares with one term per field of `SmootherWeights`: the offset
from the plan, the cost above its minimum along the normal, and the first and second differences of
the path. Lengths are in lattice cells.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from irl_planner.core.arrays import Floats
from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.core.paths import resample_path
from irl_planner.model.model import SmootherWeights
from irl_planner.planning.free_space import FreeSpace
from irl_planner.planning.post_processing.relaxation import relax_towards_target

MAX_OFFSET = 8
"""Maximum lateral offset of a point [cells]."""
MIN_POINT_COUNT = 6
"""A path with fewer resampled points is not smoothed."""

_FIRST_DIFFERENCE_STENCIL = (-1.0, 1.0)
_SECOND_DIFFERENCE_STENCIL = (1.0, -2.0, 1.0)
_GAUSS_NEWTON_ITERATIONS = 6


@dataclass(frozen=True, eq=False)
class SmoothingProblem:
    """The energy around a plan. The variables are (N,) leftward offsets, 0 at both endpoints."""

    points: Floats
    """(N, 2) u, v on the lattice, about one cell apart."""
    normals: Floats
    """(N, 2) unit normals that point to the left."""
    cost_residuals: Floats
    """(N, 2 MAX_OFFSET + 1) square root of the excess cost at each integer offset."""

    @classmethod
    def from_path(cls, path: Floats, field: CostField) -> "SmoothingProblem":
        """Return the problem for an (N, 2) map-frame `path` [m] on the cost `field`."""
        grid = field.grid
        points = resample_path(grid.to_cells(path), 1.0)
        du, dv = np.gradient(points, axis=0).T
        headings = np.arctan2(dv, du)
        normals = np.column_stack([-np.sin(headings), np.cos(headings)])
        offsets = np.arange(-MAX_OFFSET, MAX_OFFSET + 1)
        probes = points[:, None] + offsets[:, None] * normals[:, None]
        rows, columns = grid.to_indices(grid.to_world(probes))
        directions = np.cos(headings[:, None] - STEP_ANGLES).argmax(axis=1)
        costs = field.values[rows, columns, directions[:, None]] * grid.resolution
        return cls(points, normals, np.sqrt(costs - costs.min(axis=1, keepdims=True)))

    def to_path(self, offsets: Floats) -> Floats:
        """Return the (..., N, 2) u, v paths for (..., N) `offsets`."""
        return np.asarray(self.points + offsets[..., None] * self.normals)

    def compute_energies(self, offsets: Floats) -> Floats:
        """Return the (..., 4) unweighted half sums of squares, per term, at (..., N) `offsets`."""
        path = self.to_path(offsets)
        residuals, _ = self._interpolate_cost_residuals(offsets)
        sums = [(offsets**2).sum(axis=-1), (residuals**2).sum(axis=-1)]
        sums += [(np.diff(path, order, axis=-2) ** 2).sum(axis=(-2, -1)) for order in (1, 2)]
        return np.stack(sums, axis=-1) / 2

    def find_optimum(self, weights: SmootherWeights) -> tuple[Floats, Floats]:
        """Minimise the energy with `weights`.

        Returns:
            The (N,) offsets, and the banded upper Cholesky factor of the precision matrix of the
            N - 2 interior offsets.
        """
        offsets = np.zeros(len(self.points))
        for iteration in range(_GAUSS_NEWTON_ITERATIONS):
            gradient, hessian_bands = self._linearise_energy(offsets, weights)
            factor = cholesky_banded(hessian_bands[:, 1:-1])
            # The cost residual is linear only within a cell, so the step size decays.
            step = cho_solve_banded((factor, False), gradient[1:-1]) / (1 + iteration / 2)
            offsets[1:-1] = np.clip(offsets[1:-1] - step, -MAX_OFFSET, MAX_OFFSET)
        return offsets, factor

    def _interpolate_cost_residuals(self, offsets: Floats) -> tuple[Floats, Floats]:
        """Return the cost term's residuals at `offsets`, and their derivatives."""
        positions = np.clip(offsets + MAX_OFFSET, 0, 2 * MAX_OFFSET - 1e-6)
        rows = np.arange(len(self.cost_residuals))
        columns = positions.astype(int)
        lower = self.cost_residuals[rows, columns]
        derivatives = self.cost_residuals[rows, columns + 1] - lower
        return lower + (positions % 1) * derivatives, derivatives

    def _linearise_energy(self, offsets: Floats, weights: SmootherWeights) -> tuple[Floats, Floats]:
        """Return the (N,) gradient and the Gauss-Newton Hessian in (3, N) upper banded form."""
        residuals, derivatives = self._interpolate_cost_residuals(offsets)
        gradient = weights.plan * offsets + weights.cost * residuals * derivatives
        hessian_bands = np.zeros((3, len(offsets)))
        hessian_bands[2] = weights.plan + weights.cost * derivatives**2
        for weight, stencil in (
            (weights.smoothness, _FIRST_DIFFERENCE_STENCIL),
            (weights.curvature, _SECOND_DIFFERENCE_STENCIL),
        ):
            differences = np.diff(self.to_path(offsets), len(stencil) - 1, axis=0)
            spans = [slice(i, i + len(differences)) for i in range(len(stencil))]
            jacobians = [
                coefficient * self.normals[span]
                for coefficient, span in zip(stencil, spans, strict=True)
            ]
            for i, (span, jacobian) in enumerate(zip(spans, jacobians, strict=True)):
                gradient[span] += weight * (jacobian * differences).sum(axis=1)
                for j in range(i + 1):
                    products = (jacobian * jacobians[j]).sum(axis=1)
                    hessian_bands[2 - i + j, span] += weight * products
        return gradient, hessian_bands


def smooth_path(
    path: Floats, field: CostField, space: FreeSpace, weights: SmootherWeights
) -> Floats:
    """Return the (N, 2) map-frame `path` [m], moved to the energy's minimum as `space` allows."""
    problem = SmoothingProblem.from_path(path, field)
    if len(problem.points) < MIN_POINT_COUNT:
        return path
    offsets, _ = problem.find_optimum(weights)
    return relax_towards_target(space, path, field.grid.to_world(problem.to_path(offsets)))
