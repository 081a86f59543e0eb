"""Projection of 3D point clouds to planar rays, for `ObstacleMemory`.

The rays are in the frame of the given poses, which is the odometry frame if the robot has one.

A low obstacle drops below a lidar's lowest beam as the robot approaches, and a ray that passes
over it would clear it. Its top point is therefore stored until a beam passes below that point.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from irl_planner.config.terrain import TerrainSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.errors import InputError
from irl_planner.core.motion import Rays
from irl_planner.perception.cloud_keyframes import BEARING_COUNT, CloudKeyframe, are_planar_scans
from irl_planner.perception.messages import CloudMessage
from irl_planner.perception.scan_rays import MAX_RAY_LENGTH
from irl_planner.robots.footprint import Footprint

_MAX_POINT_COUNT = 40_000  # per cloud; processing more would delay the control tick
_RANGE_BIN_SIZE = 0.2  # [m]; a height difference within one bin is a step, not a slope
_RANGE_BIN_COUNT = int(MAX_RAY_LENGTH / _RANGE_BIN_SIZE) + 3  # the last bins stay empty
_MAX_SENSOR_OVERHANG = 0.5  # [m] by which a sensor may protrude from the footprint
_CLEARING_MARGIN = 0.05  # [m] by which a beam must pass below a stored top point to clear it
_TOP_TIMEOUT = 30.0  # [s] for which a top point is stored after its last observation
_TOP_CELL_SIZE = 0.04  # [m]; one top point is stored per cell
_MAX_TOP_COUNT = 3000  # stored top points


class _PolarPoints(NamedTuple):
    """Points in the robot's frame, binned by bearing and range from the sensor."""

    positions: Floats
    """(N, 3) x, y, z [m]."""
    ranges: Floats
    """(N,) horizontal distance [m] from the sensor."""
    bearing_bins: Ints
    """(N,) in 0..BEARING_COUNT - 1."""

    @classmethod
    def from_positions(cls, positions: Floats, sensor_origin: Floats) -> "_PolarPoints":
        x, y = (positions[:, :2] - sensor_origin[:2]).T
        bins = np.rint(np.arctan2(y, x) * (BEARING_COUNT / math.tau)).astype(int) % BEARING_COUNT
        return cls(positions, np.hypot(x, y), bins)

    def select_points(self, selection: Ints | Bools) -> "_PolarPoints":
        return _PolarPoints(
            self.positions[selection], self.ranges[selection], self.bearing_bins[selection]
        )

    def compute_bin_minima(self, values: Floats) -> Floats:
        """Return the (bearing, range) table of the minima of (N,) `values`; inf in empty bins."""
        minima = np.full((BEARING_COUNT, _RANGE_BIN_COUNT), np.inf)
        flat_indices = self.bearing_bins * _RANGE_BIN_COUNT + self.compute_range_bins()
        np.minimum.at(minima.ravel(), flat_indices, values)
        return minima

    def compute_range_bins(self, range_offset: float = 0.0) -> Ints:
        return ((self.ranges + range_offset) / _RANGE_BIN_SIZE).astype(int)

    def compute_slopes(self, height: float) -> Floats:
        """Return the (N,) rise over range, measured from `height` [m] on the sensor's axis."""
        return (self.positions[:, 2] - height) / np.maximum(self.ranges, 1e-6)

    def find_minimum_per_bearing(self, values: Floats) -> Ints:
        """Return, for each bearing bin with points, the index of its minimum of (N,) `values`."""
        minima = self.compute_bin_minima(values).min(axis=1)
        indices = np.flatnonzero(values == minima[self.bearing_bins])
        _, first_of_ties = np.unique(self.bearing_bins[indices], return_index=True)
        return indices[first_of_ties]


class CloudProjector:
    """Converts the clouds of one sensor to rays. Clouds must be passed in stamp order."""

    def __init__(self, terrain: TerrainSettings) -> None:
        self._terrain = terrain
        self.clear_memory()

    def clear_memory(self) -> None:
        """Discard the stored top points of low obstacles."""
        self._tops: Floats = np.empty((0, 3))  # x, y, z [m], newest first
        self._top_stamps: Floats = np.empty(0)  # [s] last observation of each

    def project_cloud(
        self, cloud: CloudMessage, sensor_pose: Floats, base_pose: Floats, footprint: Footprint
    ) -> Rays:
        """Return one ray per bearing: to the nearest obstacle, or else to the farthest ground.

        A point is an obstacle if its height above the ground is between the terrain settings
        `max_step` and `robot_height`.

        Args:
            cloud: The points, in their own frame.
            sensor_pose: (7,) pose of the cloud's frame in a fixed frame.
            base_pose: (7,) pose of the robot in that frame.
            footprint: The robot's outline. Points inside it are ignored.

        Raises:
            InputError: No point lies outside the footprint and within `MAX_RAY_LENGTH`.
        """
        mount = poses.compose_poses(poses.invert_pose(base_pose), sensor_pose)
        # A cloud in a fixed frame does not give the sensor's position, so use the robot's origin.
        is_sensor_frame = (
            math.hypot(*mount[:2]) < footprint.circumscribed_radius + _MAX_SENSOR_OVERHANG
        )
        sensor_origin = mount[:3] if is_sensor_frame else np.zeros(3)
        stride = 1 + len(cloud.points) // _MAX_POINT_COUNT
        positions = poses.transform_points(mount, cloud.points[::stride])
        points = _PolarPoints.from_positions(positions, sensor_origin)
        # Returns from the robot's body would occlude the obstacles behind it.
        is_on_robot = footprint.contains_points(positions[:, :2], (0, 0, 0))
        points = points.select_points((points.ranges < MAX_RAY_LENGTH) & ~is_on_robot)
        if not len(points.ranges):
            raise InputError(
                f"the cloud has no point within {MAX_RAY_LENGTH:g} m; check the sensor"
            )

        heights = self._compute_heights_above_ground(points)
        is_obstacle = heights > self._terrain.max_step
        is_overhead = heights >= self._terrain.robot_height
        if are_planar_scans([CloudKeyframe(replace(cloud, points=points.positions), np.zeros(3))]):
            is_obstacle[:] = True  # a planar scan has no ground returns
        else:
            self._remove_cleared_tops(points, sensor_origin, base_pose, cloud.stamp)
            obstacles = points.select_points(is_obstacle & ~is_overhead)
            self._store_tops(obstacles, sensor_origin, base_pose, cloud.stamp)

        tops = poses.transform_points(poses.invert_pose(base_pose), self._tops)
        ends = np.vstack([points.positions[~is_overhead], tops])
        is_hit = np.append(is_obstacle[~is_overhead], np.ones(len(tops), bool))
        candidates = _PolarPoints.from_positions(ends, sensor_origin)
        # This key ranks obstacles first, nearest first, and then ground points, farthest first.
        sort_keys = np.where(is_hit, candidates.ranges, 2 * MAX_RAY_LENGTH - candidates.ranges)
        selected = candidates.find_minimum_per_bearing(sort_keys)
        map_origin = poses.transform_points(base_pose, sensor_origin)
        map_ends = poses.transform_points(base_pose, ends[selected])
        return Rays(cloud.stamp, map_origin[:2], map_ends[:, :2], is_hit[selected])

    def _compute_heights_above_ground(self, points: _PolarPoints) -> Floats:
        """Return the (N,) heights [m] above an upper bound of the ground.

        Along each bearing, the ground rises by at most `max_slope` from the robot's origin and
        from every nearer return.
        """
        z = points.positions[:, 2]
        rise_per_bin = math.tan(math.radians(self._terrain.max_slope)) * _RANGE_BIN_SIZE
        max_rise = rise_per_bin * np.arange(_RANGE_BIN_COUNT)
        detrended = np.minimum(points.compute_bin_minima(z) - max_rise, 0)
        ground = np.minimum.accumulate(detrended, axis=1) + max_rise
        return np.asarray(z - ground[points.bearing_bins, points.compute_range_bins()])

    def _remove_cleared_tops(
        self, points: _PolarPoints, sensor_origin: Floats, base_pose: Floats, stamp: float
    ) -> None:
        """Remove the top points that are out of range, timed out, or above a beam of `points`."""
        positions = poses.transform_points(poses.invert_pose(base_pose), self._tops)
        tops = _PolarPoints.from_positions(positions, sensor_origin)
        is_recent = stamp - self._top_stamps < _TOP_TIMEOUT
        kept = np.flatnonzero((tops.ranges < MAX_RAY_LENGTH) & is_recent)
        tops = tops.select_points(kept)
        # For each bin, the slope of the lowest beam that ends in it or beyond it.
        bin_slopes = points.compute_bin_minima(points.compute_slopes(sensor_origin[2]))
        lowest_slopes = np.minimum.accumulate(bin_slopes[:, ::-1], axis=1)[:, ::-1]
        bins_behind = tops.compute_range_bins(_RANGE_BIN_SIZE / 2) + 1
        beam_slopes = lowest_slopes[tops.bearing_bins, bins_behind]
        kept = kept[beam_slopes > tops.compute_slopes(sensor_origin[2] + _CLEARING_MARGIN)]
        self._tops = self._tops[kept]
        self._top_stamps = self._top_stamps[kept]

    def _store_tops(
        self, obstacles: _PolarPoints, sensor_origin: Floats, base_pose: Floats, stamp: float
    ) -> None:
        """Store the top of the nearest obstacle on each bearing, if it is below the sensor."""
        nearest_ranges = obstacles.compute_bin_minima(obstacles.ranges).min(axis=1)
        is_near_face = obstacles.ranges < nearest_ranges[obstacles.bearing_bins] + _RANGE_BIN_SIZE
        faces = obstacles.select_points(is_near_face)
        face_tops = faces.positions[faces.find_minimum_per_bearing(-faces.positions[:, 2])]
        new_tops = poses.transform_points(base_pose, face_tops[face_tops[:, 2] < sensor_origin[2]])

        tops = np.vstack([new_tops, self._tops])
        stamps = np.append(np.full(len(new_tops), stamp), self._top_stamps)
        cell_keys = (tops[:, :2] // _TOP_CELL_SIZE) @ (1, 1j)
        _, newest_per_cell = np.unique(cell_keys, return_index=True)
        kept = np.sort(newest_per_cell)[:_MAX_TOP_COUNT]
        self._tops = tops[kept]
        self._top_stamps = stamps[kept]
