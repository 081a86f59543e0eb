"""Selection of a bag's LaserScan topics, and reading of their keyframes in the robot's frame."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from irl_planner.config.sources import NO_TOPIC, SourceSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.paths import TIME, YAW, compute_arc_lengths
from irl_planner.core.transforms import Transform
from irl_planner.datasets.bags import frames
from irl_planner.datasets.bags.clock_segments import ClockSegment
from irl_planner.datasets.bags.contents import STAMP, BagContents
from irl_planner.datasets.bags.pose_source import PoseSource
from irl_planner.io.bags.decoding import SCAN
from irl_planner.io.bags.files import normalise_topic_name
from irl_planner.io.bags.storage import Channel
from irl_planner.perception.messages import Scan, get_frame_id, to_scan
from irl_planner.perception.scan_maps import ScanKeyframe

NO_RETURN_RANGE = 5.0
"""Range [m] up to which a ray without a return shows free space. Farther dark walls give none."""

_KEYFRAME_SPACING = 0.25  # [m] of motion between two keyframes
_METRES_PER_RADIAN = 0.7  # [m/rad] by which rotation counts as motion
_ROTATION_HALF_WINDOW = 0.25  # [s] before and after a scan, over which rotation is measured
_ROTATION_BIN_SIZE = 0.03  # [rad]; a smaller rotation does not distort a scan
_MAX_RAY_COUNT = 720  # per keyframe
_FLOOR_CLEARANCE = 0.04  # [m]; a lower return of a downward beam is the floor

# Estimation of the mounting yaw of a laser that is not in TF.
_MOUNT_YAWS = (0, 180, 90, -90)  # [deg] candidates
_MOUNT_SCAN_COUNT = 40  # scans that are overlaid
_MOUNT_CELL_SIZE = 0.15  # [m] of the grid on which they are overlaid
_ROTATED_MOUNT_PENALTY = 1.05  # factor on the cell count for a yaw other than 0

_get_scan_geometry = attrgetter(
    "header.frame_id", "angle_min", "angle_increment", "range_min", "range_max"
)


@dataclass(frozen=True)
class LaserTopic:
    """The scans on one topic in one clock segment."""

    contents: BagContents
    channel: Channel
    table: Floats
    """The rows of `contents.spool_tables[channel]` in the clock segment, sorted by time."""
    pose_source: PoseSource
    label: str
    """The topic, with any assumption about its mounting pose, for `Recording.used`."""

    def read_keyframes(self, track: Floats, settings: SourceSettings) -> list[ScanKeyframe]:
        """Return scans at equal intervals of motion along the (N, 4) `track`.

        Their rays are limited to `settings.sensor_range`.
        """
        # Scans with the same geometry are converted together.
        scans_by_geometry = defaultdict(list)
        for index in _select_keyframe_indices(self.table[:, STAMP], track).tolist():
            message = self.contents.read_message(self.channel, self.table[index])
            if message is not None:
                geometry = len(message.ranges), _get_scan_geometry(message)
                scans_by_geometry[geometry].append((index, message))

        base_frame = self.pose_source.base_frame
        keyframes: list[ScanKeyframe] = []
        for group in scans_by_geometry.values():
            times = self.table[[index for index, _ in group], STAMP]
            messages = [message for _, message in group]
            frame = get_frame_id(messages[0]) or base_frame
            if not self.pose_source.tree.are_connected(base_frame, frame):
                continue
            mounts = self.pose_source.lookup_pose(frame, base_frame, times)
            scans = to_scan(messages[0], [message.ranges for message in messages])
            rays = _compute_rays(scans, mounts, settings)
            keyframes += map(ScanKeyframe, times.tolist(), mounts[:, :2], rays)
        return keyframes


def is_scan_candidate(topic: str, settings: SourceSettings) -> bool:
    """Return whether the LaserScan `topic` could be used under `settings`."""
    if settings.scan_topic:
        return topic in map(normalise_topic_name, settings.scan_topic)
    return settings.cloud_topic in ("", NO_TOPIC)


def compute_motion_bins(times: Floats, track: Floats, spacing: float) -> Floats:
    """Return how many whole steps of `spacing` [m] the robot has moved by each of `times` [s].

    Motion is the distance along the (N, 4) `track` plus `_METRES_PER_RADIAN` times its rotation.
    """
    rotation = np.cumsum(abs(np.diff(track[:, YAW], prepend=track[0, YAW])))
    motion = compute_arc_lengths(track) + _METRES_PER_RADIAN * rotation
    return np.floor(np.interp(times, track[:, TIME], motion) / spacing)


def find_laser_topics(
    contents: BagContents,
    clock_segment: ClockSegment,
    pose_source: PoseSource,
    settings: SourceSettings,
) -> list[LaserTopic]:
    """Return the topics in `settings.scan_topic`, or else one topic per laser on the robot.

    If no laser is on the robot in TF, the best topic whose frame is missing from TF is returned,
    and its estimated mounting pose is added to `pose_source.tree`.

    Raises:
        InputError: A requested topic is missing.
    """
    channels = [channel for channel in contents.spool_tables if channel.message_type == SCAN]
    for topic in set(settings.scan_topic) - {NO_TOPIC}:
        if normalise_topic_name(topic) not in (channel.topic for channel in channels):
            raise contents.bag.make_missing_topic_error("--scan-topic", topic, SCAN)
    channels.sort(
        key=lambda channel: _score_topic(channel.topic, pose_source.namespace), reverse=True
    )
    mounted: dict[str, LaserTopic] = {}
    unconnected = []
    for channel in channels:
        table = clock_segment.select_rows(contents.spool_tables[channel])
        messages = (contents.read_message(channel, row) for row in table)
        first_message = next(filter(None, messages), None)
        if first_message is None:
            continue
        frame = get_frame_id(first_message) or pose_source.base_frame
        laser = LaserTopic(contents, channel, table, pose_source, channel.topic)
        if not pose_source.tree.are_connected(pose_source.base_frame, frame):
            unconnected.append((laser, frame))
        elif pose_source.is_on_robot(frame):
            mounted.setdefault(channel.topic if settings.scan_topic else frame, laser)
    if mounted or not unconnected:
        return list(mounted.values())
    laser, frame = unconnected[0]
    return [_add_estimated_mount(laser, frame)]


def _score_topic(topic: str, namespace: str) -> tuple[tuple[bool, int], bool, int]:
    """Return a sort key that prefers topics near `namespace`, then filtered, then short ones."""
    return frames.score_namespace_match(topic, namespace), "filtered" in topic, -len(topic)


def _select_keyframe_indices(times: Floats, track: Floats) -> Ints:
    """Return one index into the ascending scan `times` per `_KEYFRAME_SPACING` along `track`.

    Rotation distorts a scan, so the scan with the least rotation is selected in each interval.
    """
    start = np.searchsorted(times, track[0, TIME])
    stop = np.searchsorted(times, track[-1, TIME], "right")
    times = times[start:stop]
    yaws_before = np.interp(times - _ROTATION_HALF_WINDOW, track[:, TIME], track[:, YAW])
    yaws_after = np.interp(times + _ROTATION_HALF_WINDOW, track[:, TIME], track[:, YAW])
    rotation_bins = abs(yaws_after - yaws_before) // _ROTATION_BIN_SIZE
    motion_bins = compute_motion_bins(times, track, _KEYFRAME_SPACING)
    order = np.lexsort((rotation_bins, motion_bins))
    _, first_per_bin = np.unique(motion_bins[order], return_index=True)
    return np.asarray(start + order[first_per_bin])


def _add_estimated_mount(laser: LaserTopic, frame: str) -> LaserTopic:
    """Add `frame` to TF at the robot's origin, with the yaw at which the scans overlap best.

    Return `laser` with that assumption in its label.
    """
    pose_source = laser.pose_source
    base_frame = pose_source.base_frame
    indices = _select_keyframe_indices(laser.table[:, STAMP], pose_source.track)
    samples = []
    for row in laser.table[indices[:_MOUNT_SCAN_COUNT]]:
        message = laser.contents.read_message(laser.channel, row)
        if message is not None:
            base_pose = pose_source.lookup_pose(base_frame, pose_source.odom_frame, row[STAMP])
            samples.append((base_pose, to_scan(message).to_points()))

    def compute_misalignment(yaw_degrees: int) -> float:
        """Return the number of cells that contain returns; aligned scans have the fewest."""
        mount = poses.from_planar((0, 0, math.radians(yaw_degrees)))
        point_sets = [
            poses.transform_points(poses.compose_poses(base_pose, mount), points)
            for base_pose, points in samples
        ]
        cells = np.concatenate([np.empty((0, 3)), *point_sets])[:, :2] // _MOUNT_CELL_SIZE
        cell_count = len(np.unique(cells @ (1, 1j)))
        return cell_count if yaw_degrees == 0 else cell_count * _ROTATED_MOUNT_PENALTY

    yaw_degrees = min(_MOUNT_YAWS, key=compute_misalignment)
    mount = poses.from_planar((0, 0, math.radians(yaw_degrees)))
    pose_source.tree.add_transform(Transform(base_frame, frame, 0.0, mount), static=True)
    assumption = f"not in TF; assumed to be at {base_frame} with a yaw of {yaw_degrees} degrees"
    return replace(laser, label=f"{laser.label} ({assumption})")


def _compute_rays(scans: Scan, mounts: Floats, settings: SourceSettings) -> Floats:
    """Return (K, N, 3) `ScanKeyframe.rays` from K `scans` at the (K, 7) `mounts` on the robot.

    A beam that carries no information gives a ray of zero length.
    """
    stride = 1 + len(scans.angles) // (_MAX_RAY_COUNT + 1)
    ranges, angles = scans.ranges[:, ::stride], scans.angles[::stride]
    is_hit = np.isfinite(ranges)
    # Drivers also report a missing return as 0 or NaN. Next to a return, it is a dropout.
    is_free = ~is_hit & (ranges != -np.inf)
    is_free[:, 1:] &= ~is_hit[:, :-1]
    is_free[:, :-1] &= ~is_hit[:, 1:]
    free_length = np.float32(min(scans.range_max, NO_RETURN_RANGE))
    lengths = np.where(is_hit, ranges, np.where(is_free, free_length, np.float32(0)))
    is_hit &= lengths <= settings.sensor_range
    lengths = np.minimum(lengths, np.float32(settings.sensor_range))

    # The sensor's x and y axes in the robot's frame, (K, 2, 3), give each beam's unit vector.
    sensor_axes = poses.transform_points(mounts[:, None], np.eye(3)[:2]) - mounts[:, None, :3]
    directions = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    rays = np.nan_to_num(directions) @ sensor_axes.astype(np.float32)

    # Overwrite the unit vectors in place: z with the return flag, and x, y with the end point.
    min_relative_heights = np.minimum(_FLOOR_CLEARANCE - mounts[:, 2:3], -_FLOOR_CLEARANCE)
    rays[..., 2] = is_hit & (rays[..., 2] * lengths >= min_relative_heights)
    for axis in (0, 1):
        rays[..., axis] = rays[..., axis] * lengths + mounts[:, axis, None].astype(np.float32)
    return np.asarray(rays)
