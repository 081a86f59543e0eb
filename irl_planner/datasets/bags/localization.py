"""Transformation of an odometry track to the map frame, with smoothed localisation corrections."""

from collections.abc import Iterator

import numpy as np

from irl_planner.config.sources import SourceSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.paths import TIME, YAW, compute_arc_lengths, compute_moving_average
from irl_planner.core.transforms import normalise_frame_name
from irl_planner.datasets.bags import frames
from irl_planner.datasets.bags.pose_source import PoseSource
from irl_planner.datasets.segmentation import find_true_runs

_TRANSFORM_TOLERANCE = 2.0  # [s] before its first and after its last message that TF is valid
_JUMP_WINDOW = 0.5  # [s] over which corrections are summed to detect a jump
_MAX_YAW_CORRECTION = 0.35  # [rad] within that window; a larger one is a jump
_SMOOTHING_LENGTH = 1.0  # [m] of path over which smaller corrections are averaged


def find_map_frame(
    pose_source: PoseSource, header_frame: str, settings: SourceSettings
) -> str | None:
    """Return the map's frame in `pose_source.tree`, or None if the robot is not localised.

    The candidates are, in order: `settings.map_frame`; `header_frame`, the frame of the map's
    message or ""; an ancestor of the odometry frame whose name ends in "map"; the root frame.

    Raises:
        InputError: `settings.map_frame` is not connected to the robot.
    """
    tree, odom_frame = pose_source.tree, pose_source.odom_frame
    ancestors = tree.get_ancestors(odom_frame)
    if settings.map_frame:
        if not tree.are_connected(settings.map_frame, odom_frame):
            raise InputError(
                f"--map-frame is '{settings.map_frame}', which no transform connects to the "
                f"robot; choose from {', '.join(ancestors)}"
            )
        return normalise_frame_name(settings.map_frame)
    if header_frame and tree.are_connected(header_frame, odom_frame):
        return header_frame
    for frame in ancestors:
        if frames.get_leaf_name(frame).endswith("map"):
            return frame
    root_frame = ancestors[-1]
    return None if frames.is_odometry_frame(root_frame) else root_frame


def transform_track(
    track: Floats, pose_source: PoseSource, frame: str, settings: SourceSettings
) -> Iterator[tuple[Floats, str]]:
    """Transform the (N, 4) odometry `track` to `frame`, splitting it where localisation fails.

    Yields:
        Pairs of a part of the track and a drop reason. A usable part is in `frame` and has the
        reason "". A part without a transform, or with a correction above `settings.max_jump`,
        remains in the odometry frame.
    """
    odom_frame = pose_source.odom_frame
    if frame == odom_frame:
        yield track, ""
        return
    times = track[:, TIME]
    odom_poses = poses.to_planar(pose_source.lookup_pose(odom_frame, frame, times))
    yaw_corrections = np.unwrap(odom_poses[:, YAW])
    # Decompose each position, as x + iy, into continuous dead reckoning and a correction.
    odometry = track[:, :2] @ (1, 1j)
    rotations = np.exp(1j * yaw_corrections)
    dead_reckoning = np.cumsum(np.diff(odometry, prepend=odometry[0]) * rotations)
    corrections = odom_poses[:, :2] @ (1, 1j) + odometry * rotations - dead_reckoning

    first_time, last_time = pose_source.tree.get_time_range(frame, odom_frame)
    is_too_early = times < first_time - _TRANSFORM_TOLERANCE
    is_unlocalised = is_too_early | (times > last_time + _TRANSFORM_TOLERANCE)
    before = np.maximum(np.searchsorted(times, times - _JUMP_WINDOW / 2) - 1, 0)
    after = np.minimum(np.searchsorted(times, times + _JUMP_WINDOW / 2), len(times) - 1)
    is_jump = abs(corrections[after] - corrections[before]) > settings.max_jump
    is_jump |= abs(yaw_corrections[after] - yaw_corrections[before]) > _MAX_YAW_CORRECTION

    for run in find_true_runs(is_unlocalised):
        yield track[run], f"no transform from '{frame}' to '{odom_frame}' in that interval"
    for run in find_true_runs(is_jump & ~is_unlocalised):
        yield track[run], "the localisation jumps"
    for run in find_true_runs(~is_jump & ~is_unlocalised):
        pose_corrections = np.column_stack(
            [corrections[run].real, corrections[run].imag, yaw_corrections[run]]
        )
        transformed = track[run].copy()
        transformed[:, 0] = dead_reckoning[run].real
        transformed[:, 1] = dead_reckoning[run].imag
        transformed[:, :TIME] += compute_moving_average(
            pose_corrections, compute_arc_lengths(track[run]), _SMOOTHING_LENGTH
        )
        yield transformed, ""
