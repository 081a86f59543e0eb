"""Selection of the arrows that show a cost field's preferred direction of travel."""

from typing import NamedTuple

import numpy as np

from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.core.grid import Grid

_MIN_ANISOTROPY = 0.03  # cells where direction lowers the cost by a smaller fraction get no arrow
_SATURATION_PERCENTILE = 80  # of the arrows' anisotropies, from which their strength is 1
# The length of an arrow as a fraction of the spacing, at a strength of 0 and of 1.
_MIN_LENGTH_FRACTION = 0.32
_MAX_LENGTH_FRACTION = 0.8


class DirectionArrows(NamedTuple):
    """Arrows on a regular grid, in the map frame."""

    centres: Floats
    """(N, 2) x, y [m] of the arrows' midpoints."""
    vectors: Floats
    """(N, 2) x, y [m] from tail to tip; longer for a greater strength."""
    strengths: Floats
    """(N,) anisotropy of the cost in 0..1, relative to that at the other arrows."""
    spacing: float
    """Distance [m] between neighbouring arrows."""


def select_direction_arrows(
    field: CostField, map_grid: Grid, is_drawable: Bools, spacing: float
) -> DirectionArrows:
    """Return arrows in the preferred direction of `field`, where it is noticeably anisotropic.

    Args:
        field: The cost field.
        map_grid: The geometry of `is_drawable`.
        is_drawable: (rows, columns) true in the cells that may hold an arrow's midpoint.
        spacing: The distance [m] between arrows, which is rounded to whole cells of `field`.
    """
    grid = field.grid
    stride = max(1, round(spacing / grid.resolution))
    spacing = stride * grid.resolution
    first = stride // 2
    rows, columns = np.mgrid[first : grid.shape[0] : stride, first : grid.shape[1] : stride]
    centres = grid.to_world(np.stack([columns, rows], axis=-1) + 0.5)
    preferences = _compute_preferred_directions(field.values[rows, columns], grid.origin[2])
    anisotropies = np.linalg.norm(preferences, axis=-1)
    is_selected = (anisotropies > _MIN_ANISOTROPY) & is_drawable[map_grid.to_indices(centres)]
    if not is_selected.any():
        return DirectionArrows(np.empty((0, 2)), np.empty((0, 2)), np.empty(0), spacing)

    anisotropies = anisotropies[is_selected]
    directions = preferences[is_selected] / anisotropies[:, None]
    strengths = np.minimum(anisotropies / np.percentile(anisotropies, _SATURATION_PERCENTILE), 1)
    lengths = spacing * np.interp(strengths, (0, 1), (_MIN_LENGTH_FRACTION, _MAX_LENGTH_FRACTION))
    return DirectionArrows(centres[is_selected], directions * lengths[:, None], strengths, spacing)


def _compute_preferred_directions(costs: Floats, yaw: float) -> Floats:
    """Return (..., 2) map-frame vectors for the (..., 16) `costs` of a grid rotated by `yaw` [rad].

    A vector is the negated first harmonic of the cost over its mean: it points in the low-cost
    direction, and its length is the fraction by which travel in that direction lowers the cost.
    """
    headings = STEP_ANGLES + yaw
    unit_vectors = np.column_stack([np.cos(headings), np.sin(headings)])
    return np.asarray(-2 * (costs @ unit_vectors) / costs.sum(axis=-1, keepdims=True))
