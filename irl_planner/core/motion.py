"""The controller's inputs: the robot's state and its range measurements."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core.arrays import Bools, Floats

Pose = tuple[float, float, float]
"""x [m], y [m] and yaw [rad] in the map frame."""

Velocity = tuple[float, float, float]
"""vx [m/s], vy [m/s] and wz [rad/s] in the robot's frame."""

ZERO_VELOCITY: Velocity = (0.0, 0.0, 0.0)

Angle = TypeVar("Angle", float, Floats)


@dataclass(frozen=True)
class RobotState:
    """The robot's pose and velocity at `stamp` [s]. Without odometry, `velocity` is None."""

    stamp: float
    pose: Pose
    velocity: Velocity | None = None
    odom_pose: Pose | None = None
    """The continuous pose in the odometry frame. Without it, `velocity` is integrated."""


@dataclass(frozen=True, eq=False)
class Rays:
    """One scan in the map frame, by the newest localisation. Space is free along each ray.

    `stamp` [s] and `origin` are those of the first ray, and `ends` are not yet deskewed.
    """

    stamp: float
    origin: Floats
    """(2,) x, y [m] of the sensor."""
    ends: Floats
    """(N, 2) x, y [m] of the ray endpoints, in any order."""
    hits: Bools
    """(N,) True where a ray ends on an obstacle."""
    has_return: Bools | None = None
    """(N,) False where nothing came back, which may be a failed reading. By default, all True."""
    blind_ranges: Floats | None = None
    """(N,) distance [m] from the sensor within which a ray could miss an obstacle; by default 0."""
    time_offsets: Floats | None = None
    """(N,) time [s] of each ray after `stamp`; by default 0."""
    source: str = ""
    """The name of the sensor, if the robot has several."""
    is_in_odom_frame: bool = False
    """Whether `origin` and `ends` are in the frame of `RobotState.odom_pose` instead."""

    @classmethod
    def from_ranges(
        cls,
        stamp: float,
        sensor: Pose,
        angles: ArrayLike,
        ranges: ArrayLike,
        max_range: float,
        *,
        min_range: float = 0.0,
        time_increment: float = 0.0,
        source: str = "",
    ) -> "Rays":
        """Convert a scan in polar coordinates to rays in the map frame.

        Args:
            stamp: Time of the first beam [s].
            sensor: Pose of the sensor in the map frame at `stamp`.
            angles: (N,) beam angles [rad] in the sensor's frame.
            ranges: (N,) ranges [m], as in REP 117: inf is no return, and -inf is a hit at
                `min_range`. NaN and other ranges below `min_range` are discarded.
            max_range: The sensor's maximum range [m]. A longer beam is shortened to it, and is
                not a hit.
            min_range: The sensor's minimum range [m].
            time_increment: Time [s] between two beams.
            source: The name of the sensor, if the robot has several.
        """
        all_ranges = np.asarray(ranges, float)
        all_ranges = np.where(np.isneginf(all_ranges), min_range, all_ranges)
        indices = np.flatnonzero((all_ranges > 0) & (all_ranges >= min_range - 1e-6))
        valid_ranges = all_ranges[indices]
        bearings = np.asarray(angles, float)[indices] + sensor[2]
        directions = np.column_stack([np.cos(bearings), np.sin(bearings)])
        origin = np.array(sensor[:2], float)
        ends = origin + directions * np.minimum(valid_ranges, max_range)[:, None]
        has_return = np.isfinite(valid_ranges)
        # An obstacle below the minimum range would have blocked a beam that returned from beyond.
        blind_ranges = np.where(has_return & (valid_ranges > min_range), 0.0, min_range)
        hits = valid_ranges < max_range
        time_offsets = indices * float(time_increment)
        return cls(stamp, origin, ends, hits, has_return, blind_ranges, time_offsets, source)

    def select_rays(self, mask: Bools) -> "Rays":
        """Return the scan with only the rays of the (N,) `mask`."""
        return replace(
            self,
            ends=self.ends[mask],
            hits=self.hits[mask],
            has_return=None if self.has_return is None else self.has_return[mask],
            blind_ranges=None if self.blind_ranges is None else self.blind_ranges[mask],
            time_offsets=None if self.time_offsets is None else self.time_offsets[mask],
        )


def wrap_angle(angle: Angle) -> Angle:
    """Return `angle` [rad] wrapped to -pi..pi."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def compose_planar_poses(first: Pose, second: Pose) -> Pose:
    """Return the pose `second`, which is relative to `first`, in the frame that `first` is in."""
    cos, sin = math.cos(first[2]), math.sin(first[2])
    x = first[0] + cos * second[0] - sin * second[1]
    y = first[1] + sin * second[0] + cos * second[1]
    return x, y, wrap_angle(first[2] + second[2])


def invert_planar_pose(pose: Pose) -> Pose:
    """Return the pose of the parent frame relative to `pose`."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    return -cos * pose[0] - sin * pose[1], sin * pose[0] - cos * pose[1], -pose[2]


def transform_planar_points(pose: Pose, points: Floats) -> Floats:
    """Return (..., 2) `points` [m], which are relative to `pose`, in the frame that it is in."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    return points @ np.array([[cos, sin], [-sin, cos]]) + pose[:2]
