"""Fitting of the lateral correction's weights to the offsets between plans and demonstrations.

`planning.post_processing.lateral_correction` defines the basis and applies the weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from irl_planner.core.arrays import Floats
from irl_planner.core.paths import resample_path
from irl_planner.model.model import OFFSET_BASIS_SIZE
from irl_planner.planning.post_processing.lateral_correction import OffsetBasis

_L2_WEIGHT = 1.0  # pulls towards no correction, with about the weight of one demonstration
_HUBER_THRESHOLD = 0.3  # [cells]; the loss is quadratic in smaller residuals
_ITERATION_COUNT = 12  # of reweighted least squares
_TRACK_SPACING = 0.25  # [cells] between the track points of the nearest-neighbour search


class LateralError(NamedTuple):
    """The lateral offset of a demonstration from its plan, at N points of the plan."""

    basis: Floats
    """(N, OFFSET_BASIS_SIZE) the plan's `OffsetBasis.basis`."""
    offsets: Floats
    """(N,) offset [cells] of the track, positive to the left."""

    @classmethod
    def from_paths(cls, plan: Floats, track: Floats, resolution: float) -> "LateralError":
        """Return the offsets of `track` from `plan`, both (N, 2) map-frame paths [m].

        `resolution` is the side of a lattice cell [m].
        """
        offset_basis = OffsetBasis.from_path(plan, resolution)
        track_points = resample_path(track / resolution, _TRACK_SPACING)
        _, nearest = KDTree(track_points).query(offset_basis.points)
        displacements = track_points[nearest] - offset_basis.points
        return cls(offset_basis.basis, (displacements * offset_basis.normals).sum(axis=1))


def fit_lateral_correction(errors: Sequence[LateralError]) -> tuple[float, ...]:
    """Return the weights that minimise the mean absolute residual of `errors`.

    The solver is iteratively reweighted least squares. Large residuals are not squared, so a plan
    that took another route than its demonstration has little influence.
    """
    basis = np.concatenate([error.basis for error in errors])
    offsets = np.concatenate([error.offsets for error in errors])
    # Each demonstration has a total weight of 1, whatever its length.
    point_weights = np.concatenate(
        [np.full(len(error.offsets), 1 / len(error.offsets)) for error in errors]
    )
    weights = np.zeros(OFFSET_BASIS_SIZE)
    for _ in range(_ITERATION_COUNT):
        residuals = abs(offsets - basis @ weights)
        weighted_basis = basis.T * point_weights / np.maximum(residuals, _HUBER_THRESHOLD)
        normal_matrix = weighted_basis @ basis + _L2_WEIGHT * np.eye(OFFSET_BASIS_SIZE)
        weights = np.linalg.solve(normal_matrix, weighted_basis @ offsets)
    return tuple(weights.tolist())
