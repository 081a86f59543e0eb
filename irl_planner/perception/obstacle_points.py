"""The occupied space around the robot: points in the odometry frame, each with an evidence score.

Points, unlike grid cells, locate a surface to about the sensor's noise, which narrow gaps need.
"""

import numpy as np

from irl_planner.core.arrays import Bools, Floats
from irl_planner.kernels.sensing.points import MERGE_RADIUS, find_nearest_points, merge_hits
from irl_planner.perception.polar_scan import PolarScan

_MAX_SCORE = 3.0
_CONFIRMATION_SCORE = 2.0  # from which a point is an obstacle, until its score falls to 0
# The score that a scan removes, for each result of `classify_passage`.
_CLEARING_SCORES = np.array([0.0, 0.5, 2.0])
_CLEARING_MARGIN = 0.03  # [m] by which beams must extend beyond a point to clear it
_CONFIRMATION_TIMEOUT = 0.5  # [s] for which an unconfirmed point waits for a second hit
_STATIONARY_DURATION = 0.6  # [s] of hits on a point that show that it is not a moving obstacle
_MAX_POINT_COUNT = 8000  # beyond this, the points that were observed longest ago are discarded

_X_Y = slice(0, 2)
_SCORE, _IS_CONFIRMED, _FIRST_STAMP, _LAST_STAMP = range(2, 6)


class ObstaclePoints:
    """Accumulates hits. An isolated hit needs a second one, and one ray without a return never
    clears a confirmed point.
    """

    def __init__(self) -> None:
        self._rows: Floats = np.empty((0, 6))

    @property
    def confirmed(self) -> Floats:
        """(N, 2) x, y [m] of the obstacle points."""
        return self._rows[self._rows[:, _IS_CONFIRMED] > 0, _X_Y]

    def find_stationary(self, hits: Floats) -> Bools:
        """Return which (N, 2) `hits` [m] are on a surface that has not moved for a while."""
        points = self._rows[self._get_stationary_mask(), _X_Y]
        return find_nearest_points(points, hits)[0] >= 0

    def add_scan(self, scan: PolarScan, hits: Floats, has_neighbour: Bools) -> None:
        """Clear the points that `scan` passes, and add its static (N, 2) `hits` [m].

        `has_neighbour` is the (N,) mask of the hits that the adjacent beam confirms.
        """
        rows = self._rows
        points = rows[:, _X_Y].copy()
        rows[:, _SCORE] -= _CLEARING_SCORES[scan.classify_passage(points, _CLEARING_MARGIN)]
        nearest, distances = find_nearest_points(points, hits)
        is_new = merge_hits(points, hits, nearest, distances)
        rows[:, _X_Y] = points
        matched = nearest[distances < MERGE_RADIUS]
        rows[matched, _SCORE] = np.minimum(rows[matched, _SCORE] + 1, _MAX_SCORE)
        rows[matched, _LAST_STAMP] = scan.stamp

        new_rows = np.full((is_new.sum(), 6), scan.stamp)
        new_rows[:, _X_Y] = hits[is_new]
        new_rows[:, _SCORE] = 1 + (has_neighbour | (nearest >= 0))[is_new]
        new_rows[:, _IS_CONFIRMED] = 0
        rows = np.concatenate([rows, new_rows])
        rows[rows[:, _SCORE] >= _CONFIRMATION_SCORE, _IS_CONFIRMED] = 1
        is_recent = rows[:, _LAST_STAMP] > scan.stamp - _CONFIRMATION_TIMEOUT
        rows = rows[(rows[:, _SCORE] > 0) & (is_recent | (rows[:, _IS_CONFIRMED] > 0))]
        if len(rows) > _MAX_POINT_COUNT:
            rows = rows[np.argpartition(-rows[:, _LAST_STAMP], _MAX_POINT_COUNT)[:_MAX_POINT_COUNT]]
        self._rows = rows

    def remove_in_disc(self, centre: Floats, radius: float) -> None:
        """Remove the points within `radius` [m] of `centre`, except the stationary ones."""
        is_outside = np.hypot(*(self._rows[:, _X_Y] - centre).T) > radius
        self._rows = self._rows[is_outside | self._get_stationary_mask()]

    def remove_older_than(self, min_stamp: float, position: Floats, min_distance: float) -> None:
        """Remove the points without a hit since `min_stamp` [s], beyond `min_distance` [m] from
        `position`. Nearer ones may be below the sensor's minimum range.
        """
        is_near = np.hypot(*(self._rows[:, _X_Y] - position).T) < min_distance
        self._rows = self._rows[is_near | (self._rows[:, _LAST_STAMP] >= min_stamp)]

    def _get_stationary_mask(self) -> Bools:
        durations = self._rows[:, _LAST_STAMP] - self._rows[:, _FIRST_STAMP]
        return np.asarray(durations >= _STATIONARY_DURATION)
