"""The local map of occupied, free and unobserved space, from all of the robot's range sensors.

It is kept in the odometry frame, so a correction of the localisation does not look like motion.
`ObstacleMemory.add_scan` processes each scan in these steps. A *hit* is the end of a ray that
struck something.

1. `OdometryHistory` deskews the rays. Hits on the robot itself and mixed pixels are dropped.
2. `align_scan` refines the pose of the odometry frame on the map.
3. `DynamicObstacleTracker` assigns some of the unmapped hits to moving objects.
4. `ObstaclePoints` accumulates the other hits, and `ObservedSpace` the space along the rays.

The result, `ObstacleMemory.sensed`, is the input of the controller and the collision checker.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.grid import Grid
from irl_planner.core.motion import (
    Pose,
    Rays,
    RobotState,
    compose_planar_poses,
    transform_planar_points,
)
from irl_planner.kernels.geometry.clearance import compute_clearances
from irl_planner.kernels.sensing.points import find_nearest_points
from irl_planner.perception.map_alignment import align_scan
from irl_planner.perception.observed_space import ObservedSpace
from irl_planner.perception.obstacle_points import ObstaclePoints
from irl_planner.perception.obstacle_tracker import DynamicObstacleTracker
from irl_planner.perception.odometry import OdometryHistory
from irl_planner.perception.polar_scan import PolarScan
from irl_planner.robots.footprint import Footprint

_MAP_TOLERANCE = 0.08  # [m] from a mapped obstacle within which a hit is that obstacle
_DYNAMIC_MARGIN = 0.1  # [m] around a dynamic obstacle within which stored points are removed
_ALIGNMENT_TIMEOUT = 0.5  # [s] without a scan, after which the localisation is used as it is
_SELF_HIT_MARGIN = 0.02  # [m] outside the footprint, to which noise spreads the hits on a post
_RETENTION_MARGIN = 0.6  # [m] around the footprint, within which points never expire


def _make_no_points() -> Floats:
    return np.empty((0, 2))


@dataclass(frozen=True, eq=False)
class SensedObstacles:
    """The obstacles detected up to the scan at `stamp` [s], in the map frame."""

    stamp: float = -math.inf
    static: Floats = field(default_factory=_make_no_points)
    """(N, 2) x, y [m] of the static obstacle points, mapped or not, accumulated over scans."""
    unmapped: Floats = field(default_factory=_make_no_points)
    """(N, 2) those of `static` that the map lacks."""
    dynamic: Floats = field(default_factory=lambda: np.empty((0, 5)))
    """(M, 5) x, y [m], vx, vy [m/s] and radius [m] of the moving obstacles, nearest first."""
    dynamic_hits: Floats = field(default_factory=_make_no_points)
    """(N, 2) x, y [m] of the latest hits on them."""
    frontier: Floats = field(default_factory=_make_no_points)
    """(N, 2) x, y [m] of points on the edge of the unobserved space near the robot."""


class ObstacleMemory:
    """Marks and clears obstacles scan by scan, in time that is independent of the map's size.

    Attributes:
        sensed: The current obstacles. Each change replaces the object.
    """

    def __init__(self, footprint: Footprint, max_hit_range: float, frontier_range: float) -> None:
        """Mark obstacles up to `max_hit_range` [m] from the sensor, and report unobserved space up
        to `frontier_range` [m] from the robot.
        """
        self._footprint = footprint
        self._max_hit_range = max_hit_range
        self._frontier_range = frontier_range
        self._map_field: tuple[Grid, Floats] | None = None
        self.reset()

    @property
    def pose(self) -> Pose:
        """The robot's latest pose in the map frame, refined by the scans."""
        return compose_planar_poses(self._alignment, self._odometry.pose)

    def reset(self) -> None:
        """Discard all poses and observations."""
        self._odometry = OdometryHistory()
        self._clear_observations()

    def add_state(self, state: RobotState) -> None:
        """Record the finite `state`. A jump of the odometry discards all observations."""
        if not self._odometry.add_state(state):
            self._clear_observations()
        if state.stamp - self.sensed.stamp > _ALIGNMENT_TIMEOUT:
            self._alignment = self._odometry.localisation
            self._update_sensed(self.sensed.stamp)

    def add_scan(self, rays: Rays, grid: Grid, squared_clearance: Floats) -> bool:
        """Update `sensed` with one scan. Return False if all of its rays end on the robot.

        Args:
            rays: The scan, with at least one ray, all finite. It is in the frame of the last state.
            grid: The grid of the map.
            squared_clearance: The map's field [cells²] from `compute_squared_clearance`.
        """
        scan = self._odometry.deskew_rays(rays)
        is_on_robot = self._find_self_hits(scan)
        if is_on_robot.all():
            return False
        has_neighbour, is_mixed_pixel = scan.classify_hits()
        is_used = scan.is_hit & ~is_mixed_pixel
        self._map_field = grid, squared_clearance
        self._alignment = align_scan(
            scan.origin,
            scan.ends[is_used & ~is_on_robot],
            self._odometry.localisation,
            self._alignment,
            *self._map_field,
        )
        points = self._points[scan.source]
        scan.discard_blocked_rays(points.confirmed)

        # A tracked obstacle keeps its hits inside the footprint, which are otherwise the robot's.
        candidates = np.flatnonzero(is_used)
        hits = scan.ends[candidates]
        is_unmapped = self._find_unmapped(transform_planar_points(self._alignment, hits))
        candidates = candidates[is_unmapped & ~points.find_stationary(hits)]
        self._tracks, is_dynamic = self._tracker.update_tracks(
            scan, scan.ends[candidates], ~is_on_robot[candidates]
        )
        dynamic_indices = candidates[is_dynamic]
        self._dynamic_hits = scan.ends[dynamic_indices[~is_on_robot[dynamic_indices]]]
        for track in self._tracks:
            points.remove_in_disc(track[:2], track[4] + _DYNAMIC_MARGIN)

        is_used[dynamic_indices] = False
        is_used &= ~is_on_robot & (scan.ranges < self._max_hit_range)
        points.add_scan(scan, scan.ends[is_used], has_neighbour[is_used])
        self._space.add_scan(scan, self._odometry.pose)
        self._update_sensed(max(scan.stamp, self.sensed.stamp))
        return True

    def confirm_free(self, margin: float) -> None:
        """Count the unobserved space within `margin` [m] of the footprint as free."""
        self._space.confirm_free(self._odometry.pose, margin)
        self._update_sensed(self.sensed.stamp)

    def remove_older_than(self, min_stamp: float) -> None:
        """Remove the points last observed before `min_stamp` [s], except those near the robot."""
        min_distance = self._footprint.circumscribed_radius + _RETENTION_MARGIN
        for points in self._points.values():
            points.remove_older_than(min_stamp, np.array(self._odometry.pose[:2]), min_distance)
        self._update_sensed(self.sensed.stamp)

    def _clear_observations(self) -> None:
        self.sensed = SensedObstacles()
        self._alignment = self._odometry.localisation  # the odometry frame's pose on the map
        self._map_field = None
        # By sensor: a laser's beams pass over the low obstacles that another sensor has seen.
        self._points: defaultdict[str, ObstaclePoints] = defaultdict(ObstaclePoints)
        self._space = ObservedSpace(self._footprint.discs, self._frontier_range + 2.0)
        self._tracker = DynamicObstacleTracker()
        self._tracks, self._dynamic_hits = self.sensed.dynamic, self.sensed.dynamic_hits

    def _update_sensed(self, stamp: float) -> None:
        if self._map_field is None:
            return
        alignment = self._alignment
        confirmed = np.concatenate([points.confirmed for points in self._points.values()])
        static = transform_planar_points(alignment, confirmed)
        dynamic = self._tracks.copy()
        dynamic[:, :2] = transform_planar_points(alignment, dynamic[:, :2])
        dynamic[:, 2:4] = transform_planar_points((0.0, 0.0, alignment[2]), dynamic[:, 2:4])
        frontier = self._space.find_frontier(self._odometry.pose, self._frontier_range)
        self.sensed = SensedObstacles(
            stamp=stamp,
            static=static,
            unmapped=static[self._find_unmapped(static)],
            dynamic=dynamic,
            dynamic_hits=transform_planar_points(alignment, self._dynamic_hits),
            frontier=transform_planar_points(alignment, frontier),
        )

    def _find_unmapped(self, points: Floats) -> Bools:
        assert self._map_field is not None
        grid, squared_clearance = self._map_field
        tolerance = _MAP_TOLERANCE / grid.resolution
        return compute_clearances(squared_clearance, grid.to_cells(points), tolerance) >= tolerance

    def _find_self_hits(self, scan: PolarScan) -> Bools:
        """Return the (N,) mask of the rays that end in the footprint, or next to one that does."""
        pose = self._odometry.get_pose_at(scan.stamp)
        is_on_robot = self._footprint.contains_points(scan.ends, pose)
        if is_on_robot.any():
            is_at_edge = self._footprint.contains_points(scan.ends, pose, -_SELF_HIT_MARGIN)
            nearest, _ = find_nearest_points(scan.ends[is_on_robot], scan.ends[is_at_edge])
            is_on_robot[is_at_edge] = nearest >= 0
        return is_on_robot
