"""The free and the unobserved space around the robot, as a rolling grid in the odometry frame."""

import math

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.motion import Pose, transform_planar_points
from irl_planner.kernels.sensing.visibility import assume_discs_free, find_frontier, mark_rays
from irl_planner.perception.polar_scan import PolarScan

FREE_SPACE_TIMEOUT = 15.0
"""Time [s] for which space counts as free after it was observed, or confirmed by the operator."""

_CELL_SIZE = 0.04  # [m]
_FOOTPRINT_MARGIN = 0.05  # [m] around the initial footprint that counts as free
_RECENTRE_DISTANCE = 1.0  # [m]


class ObservedSpace:
    """Stores when each cell was last observed free, or assumed to be.

    The margin around the footprint is assumed free once, at the start. After that it only keeps
    free cells from expiring, so the robot cannot creep into unobserved space margin by margin.
    """

    def __init__(self, discs: Floats, max_range: float) -> None:
        """Cover `max_range` [m] around a robot with the (N, 3) footprint `discs`."""
        self._discs = discs
        size = 2 * math.ceil((max_range + _RECENTRE_DISTANCE) / _CELL_SIZE)
        self._stamps = np.full((2, size, size), -np.inf)  # [s] observed, and assumed
        self._first_cell = np.zeros(2, int)
        self._stamp: float | None = None

    def add_scan(self, scan: PolarScan, pose: Pose) -> None:
        """Mark the space along the rays of `scan` as free, for the robot's current `pose`."""
        self._recentre_grid(pose)
        # A ray without a return next to one with a return is more likely a failed reading.
        is_open = ~(np.roll(scan.has_return, 1) | np.roll(scan.has_return, -1))
        used = scan.has_return | is_open
        origins, ends = self._to_cells(scan.origins[used]), self._to_cells(scan.ends[used])
        mark_rays(self._stamps[0], origins, ends, scan.blind_ranges[used] / _CELL_SIZE, scan.stamp)
        min_stamp = -math.inf if self._stamp is None else self._stamp - FREE_SPACE_TIMEOUT
        self._stamp = max(scan.stamp, self._stamp or -math.inf)
        self._assume_free(pose, _FOOTPRINT_MARGIN, min_stamp)

    def confirm_free(self, pose: Pose, margin: float) -> None:
        """Assume that the space within `margin` [m] of the footprint at `pose` is free."""
        if self._stamp is not None:
            self._assume_free(pose, margin, -math.inf)

    def find_frontier(self, pose: Pose, radius: float) -> Floats:
        """Return (N, 2) points [m] on unobserved space's edge within `radius` [m] of `pose`."""
        if self._stamp is None:
            return np.empty((0, 2))
        u, v = self._to_cells(np.array(pose[:2]))
        min_stamp = self._stamp - FREE_SPACE_TIMEOUT
        observed, assumed = self._stamps
        centres = find_frontier(observed, assumed, u, v, radius / _CELL_SIZE + 1, min_stamp)
        return np.asarray((centres + self._first_cell) * _CELL_SIZE)

    def _assume_free(self, pose: Pose, margin: float, min_stamp: float) -> None:
        assert self._stamp is not None
        centres = self._to_cells(transform_planar_points(pose, self._discs[:, :2]))
        discs = np.column_stack([centres, (self._discs[:, 2] + margin) / _CELL_SIZE])
        assume_discs_free(self._stamps[0], self._stamps[1], discs, min_stamp, self._stamp)

    def _to_cells(self, points: Floats) -> Floats:
        return np.asarray(points / _CELL_SIZE - self._first_cell)

    def _recentre_grid(self, pose: Pose) -> None:
        size = self._stamps.shape[1]
        shift = self._to_cells(np.array(pose[:2])).astype(int) - size // 2
        if np.abs(shift).max() * _CELL_SIZE < _RECENTRE_DISTANCE:
            return
        self._first_cell += shift
        columns, rows = shift.clip(-size, size)
        old, self._stamps = self._stamps, np.full_like(self._stamps, -np.inf)

        def get_overlap(offset: int) -> slice:
            return slice(max(offset, 0), size + min(offset, 0))

        overlap = old[:, get_overlap(rows), get_overlap(columns)]
        self._stamps[:, get_overlap(-rows), get_overlap(-columns)] = overlap
