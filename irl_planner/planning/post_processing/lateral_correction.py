"""A learned lateral offset that adapts the bends of a plan to the operator's driving.

A cost bends a plan wherever one side is slightly cheaper. Operators drive straight through shallow
bends, take sharp ones wide and turn late, which no per-cell cost can represent. So the plan is
decomposed into bends at several length scales, and learned weights scale and delay each of them.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from irl_planner.core.arrays import Floats
from irl_planner.core.cost_field import CostField
from irl_planner.core.paths import resample_path
from irl_planner.kernels.geometry.clearance import compute_clearances
from irl_planner.planning.free_space import FreeSpace
from irl_planner.planning.post_processing.relaxation import relax_towards_target

# Lengths [lattice cells]:
_SPACING = 1.5  # between the points of the resampled plan
_LENGTH_SCALES = (2, 4, 8, 16, 32)  # standard deviations of the Gaussian smoothing levels
_SHALLOW_DEPTH = 1.5  # depth, at the second largest scale, at which a bend's shallowness is 0.5
_UNIT_DELAY = 6.0  # by which a weight of 1 delays a bend
_PROBE_SPACING = 0.5  # between the feasibility checks along an offset

_MAX_COST_RATIO = 1.15  # no point moves onto or across cells costlier than this multiple of its own
_EROSION_SIZE = 9  # [points] width of the minimum filter over the feasible fractions
_TAPER_SIGMA = 2.0  # [points] standard deviation of the Gaussian filter that follows it


@dataclass(frozen=True, eq=False)
class OffsetBasis:
    """Basis functions for a plan's lateral offset. Lengths are in lattice cells."""

    points: Floats
    """(N, 2) evenly spaced points: map-frame coordinates divided by the lattice resolution."""
    normals: Floats
    """(N, 2) unit normals that point to the left."""
    basis: Floats
    """(N, OFFSET_BASIS_SIZE) leftward offsets, in three groups of one column per length scale.

    With weights of 1, the groups remove all bends, remove only shallow bends, and delay the bends.
    """

    @classmethod
    def from_path(cls, path: Floats, resolution: float) -> "OffsetBasis":
        """Return the basis of an (N, 2) map-frame `path` [m] for a lattice of `resolution` [m]."""
        points = resample_path(path / resolution, _SPACING)
        dx, dy = np.gradient(_smooth_points(points, _SPACING), axis=0).T
        headings = np.arctan2(dy, dx)
        normals = np.column_stack([-np.sin(headings), np.cos(headings)])
        levels = np.stack([points, *(_smooth_points(points, scale) for scale in _LENGTH_SCALES)])
        depths = (np.diff(levels, axis=0) * normals).sum(axis=2).T
        squared_depth = ((levels[-2] - points) ** 2).sum(axis=1)
        mean_squared_depth = gaussian_filter1d(squared_depth, _LENGTH_SCALES[-2] / _SPACING)
        shallowness = 1 / (1 + mean_squared_depth / _SHALLOW_DEPTH**2)
        delays = _UNIT_DELAY * np.gradient(depths, _SPACING, axis=0)
        return cls(points, normals, np.hstack([depths, depths * shallowness[:, None], delays]))


def apply_lateral_correction(
    path: Floats, field: CostField, space: FreeSpace, weights: tuple[float, ...]
) -> Floats:
    """Return the (N, 2) map-frame `path` [m], offset by its `OffsetBasis` times `weights`.

    The offset is reduced where it would collide in `space` or enter high-cost cells of `field`.
    """
    resolution = field.grid.resolution
    offset_basis = OffsetBasis.from_path(path, resolution)
    points = offset_basis.points * resolution
    offsets = (offset_basis.basis @ weights)[:, None] * offset_basis.normals * resolution
    fractions = _compute_feasible_fractions(points, offsets, field, space)
    # The offsets next to a constrained point are reduced too, or the path would have a kink.
    fractions = gaussian_filter1d(minimum_filter1d(fractions, _EROSION_SIZE), _TAPER_SIGMA)
    return relax_towards_target(space, path, points + fractions[:, None] * offsets)


def _compute_feasible_fractions(
    points: Floats, offsets: Floats, field: CostField, space: FreeSpace
) -> Floats:
    """Return the (N,) fractions of (N, 2) `offsets` [m] that avoid obstacles and higher costs."""
    max_offset = np.hypot(*offsets.T).max()
    interval_count = math.ceil(max_offset / (_PROBE_SPACING * field.grid.resolution)) + 1
    fractions = np.linspace(0, 1, interval_count + 1)
    probes = (points + fractions[:, None, None] * offsets).reshape(-1, 2)
    costs = field.values[field.grid.to_indices(probes)].mean(axis=1).reshape(len(fractions), -1)
    clearances = compute_clearances(
        space.squared_clearance, space.map.grid.to_cells(probes), space.radius
    ).reshape(costs.shape)
    is_feasible = (clearances >= space.radius) & (costs <= _MAX_COST_RATIO * costs[0])
    return np.asarray(np.logical_and.accumulate(is_feasible[1:]).mean(axis=0))


def _smooth_points(points: Floats, scale: float) -> Floats:
    """Apply a Gaussian filter of `scale` [cells]. Odd reflection keeps the endpoints fixed."""
    padding = math.ceil(4 * scale / _SPACING) + 1
    padded = np.pad(points, ((padding, padding), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(gaussian_filter1d(padded, scale / _SPACING, axis=0)[padding:-padding])
