"""Selection of a bag's PointCloud2 topic, and streaming of its keyframes in a second pass."""

import re
from dataclasses import replace

import numpy as np

from irl_planner.config.sources import NO_TOPIC, SourceSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.paths import TIME
from irl_planner.datasets.bags import frames
from irl_planner.datasets.bags.clock_segments import ClockSegment
from irl_planner.datasets.bags.contents import BagContents
from irl_planner.datasets.bags.lasers import NO_RETURN_RANGE, compute_motion_bins
from irl_planner.datasets.bags.pose_source import PoseSource
from irl_planner.io.bags.decoding import CLOUD, decode_message, peek_stamp
from irl_planner.io.bags.files import decompress_payload, normalise_topic_name
from irl_planner.io.bags.storage import Channel
from irl_planner.perception.cloud_keyframes import BEARING_COUNT, CloudKeyframe
from irl_planner.perception.messages import get_frame_id, to_cloud
from irl_planner.perception.scan_maps import ScanKeyframe

_KEYFRAME_SPACING = 0.25  # [m] of motion between two keyframes
_MAX_POINT_COUNT = 1_500_000  # in all keyframes of one demonstration
_MAX_SITE_POINT_COUNT = 4 * _MAX_POINT_COUNT  # in a cloud of the whole site

_PROCESSED_TOPIC = re.compile("feature|corner|surf|ground|obstacle|map", re.I)
_CAMERA_TOPIC = re.compile("camera|depth|zed|oak|stereo", re.I)
_DEBUG_TOPIC = re.compile("cost|voxel_(grid|marked|unknown)|clearing|particle|marker|traject", re.I)


class CloudTopic:
    """A forward-only reader of one PointCloud2 topic.

    Attributes:
        topic: The name of the topic.
        frame: The frame of the first cloud, or "" if there is none or it is malformed.
        is_empty: Whether the topic has no message.
    """

    def __init__(self, contents: BagContents, channel: Channel, settings: SourceSettings) -> None:
        self._contents = contents
        self._channel = channel
        self._settings = settings
        self._messages = contents.bag.read_messages(lambda other: other is channel)
        self._next_message = next(self._messages, None)
        self._last_payload = b""
        self.topic = channel.topic
        self.is_empty = self._next_message is None
        self.frame = ""
        if self._next_message is not None:
            _, _, _, payload = self._next_message
            if message := decode_message(channel, decompress_payload(payload)):
                self.frame = get_frame_id(message)

    def read_keyframes(
        self, clock_segment: ClockSegment, pose_source: PoseSource, frame: str, segment: Floats
    ) -> list[CloudKeyframe]:
        """Return clouds at equal intervals of motion along the (N, 4) track `segment`.

        Their points are transformed to `frame`. Segments must be requested in the order in which
        they were driven.
        """
        start_time, end_time = segment[[0, -1], TIME]
        first_order, stop_order = clock_segment.order_range
        last_bin = compute_motion_bins(segment[-1:, TIME], segment, _KEYFRAME_SPACING)[0]
        max_point_count = _MAX_POINT_COUNT // int(2 + last_bin)
        keyframes: list[CloudKeyframe | None] = []
        previous_bin = None
        while self._next_message is not None:
            _, order, receive_time_ns, payload = self._next_message
            if order >= stop_order:
                break
            payload = decompress_payload(payload)
            self._last_payload = payload
            if order >= first_order:
                row = [order, receive_time_ns * 1e-9, peek_stamp(self._channel, payload)]
                time = float(clock_segment.compute_times(np.array([row]))[0])
                if time > end_time:
                    break
                motion_bin = compute_motion_bins(np.array([time]), segment, _KEYFRAME_SPACING)[0]
                if time >= start_time and motion_bin != previous_bin:
                    previous_bin = motion_bin
                    keyframes.append(
                        self._decode_keyframe(time, payload, pose_source, frame, max_point_count)
                    )
            self._next_message = next(self._messages, None)
        # A cloud of the whole site is in a fixed frame, and is published once or rarely.
        if len(keyframes) < 2 and self._last_payload and not pose_source.is_on_robot(self.frame):
            site_keyframe = self._decode_keyframe(
                start_time, self._last_payload, pose_source, frame, _MAX_SITE_POINT_COUNT, segment
            )
            keyframes = [site_keyframe]
        return [
            keyframe
            for keyframe in keyframes
            if keyframe is not None and len(keyframe.cloud.points)
        ]

    def _decode_keyframe(
        self,
        time: float,
        payload: bytes,
        pose_source: PoseSource,
        frame: str,
        max_point_count: int,
        covered_track: Floats | None = None,
    ) -> CloudKeyframe | None:
        """Return the cloud in `payload` as a keyframe in `frame`, or None if it is unusable.

        `covered_track` is given for a cloud of the whole site, which is kept around that track.
        """
        try:
            message = decode_message(self._channel, payload)
            cloud = None if message is None else to_cloud(message, self.topic)
        except InputError:
            cloud = None
        if cloud is None or not pose_source.tree.are_connected(frame, cloud.frame):
            self._contents.malformed_counts[self.topic] += 1
            return None
        robot_pose = poses.to_planar(pose_source.lookup_pose(pose_source.base_frame, frame, time))
        cloud_pose = pose_source.lookup_pose(cloud.frame, frame, time)
        cloud = replace(cloud, stamp=time, points=poses.transform_points(cloud_pose, cloud.points))
        max_range = self._settings.sensor_range
        if covered_track is not None:
            dx, dy = (covered_track[:, :2] - robot_pose[:2]).T
            max_range += np.hypot(dx, dy).max()
        keyframe = CloudKeyframe(cloud, robot_pose, covers_site=covered_track is not None)
        return keyframe.subsample_points(self._settings.body_radius, max_range, max_point_count)


def find_cloud_topic(
    contents: BagContents, namespace: str, settings: SourceSettings
) -> CloudTopic | None:
    """Return the topic `settings.cloud_topic`, or else the best non-empty cloud topic, if any.

    Raw topics rank above processed ones, then lidars above cameras, then topics near the robot's
    `namespace` above others.

    Raises:
        InputError: The requested topic is missing or empty, or several topics rank equally.
    """
    if settings.cloud_topic == NO_TOPIC:
        return None
    channels = [
        channel for channel in contents.bag.channels.values() if channel.message_type == CLOUD
    ]
    if settings.cloud_topic:
        requested_topic = normalise_topic_name(settings.cloud_topic)
        channels = [channel for channel in channels if channel.topic == requested_topic]
    else:
        channels = [channel for channel in channels if not _DEBUG_TOPIC.search(channel.topic)]

    def compute_score(channel: Channel) -> tuple[bool, bool, int]:
        is_raw = not _PROCESSED_TOPIC.search(channel.topic)
        is_lidar = not _CAMERA_TOPIC.search(channel.topic)
        _, common_depth = frames.score_namespace_match(channel.topic, namespace)
        return is_raw, is_lidar, common_depth

    for score in sorted(set(map(compute_score, channels)), reverse=True):
        candidates = [
            CloudTopic(contents, channel, settings)
            for channel in channels
            if compute_score(channel) == score
        ]
        candidates = [candidate for candidate in candidates if not candidate.is_empty]
        if len(candidates) > 1:
            topics = ", ".join(candidate.topic for candidate in candidates)
            raise InputError(
                f"{topics} all contain point clouds; select one, or 'none', with --cloud-topic"
            )
        if candidates:
            return candidates[0]
    if settings.cloud_topic:
        raise contents.bag.make_missing_topic_error("--cloud-topic", settings.cloud_topic, CLOUD)
    return None


def to_scan_keyframe(keyframe: CloudKeyframe) -> ScanKeyframe:
    """Convert the planar cloud `keyframe` to rays from the robot's origin.

    Each bearing that has no point within two bins gets a ray without a return.
    """
    x, y, yaw = keyframe.pose
    # Ray ends are x + iy in the robot's frame.
    hit_ends = (keyframe.cloud.points[:, :2] - (x, y)) @ (1, 1j) * np.exp(-1j * yaw)
    bin_width = 2 * np.pi / BEARING_COUNT
    hit_bins = np.round(np.angle(hit_ends) / bin_width)
    covered_bins = (hit_bins[:, None] + np.arange(-2, 3)) % BEARING_COUNT
    empty_bins = np.setdiff1d(np.arange(BEARING_COUNT), covered_bins)
    ends = np.concatenate([hit_ends, NO_RETURN_RANGE * np.exp(1j * bin_width * empty_bins)])
    is_hit = np.arange(len(ends)) < len(hit_ends)
    rays = np.column_stack([ends.real, ends.imag, is_hit])[np.angle(ends).argsort()]
    return ScanKeyframe(keyframe.cloud.stamp, np.zeros(2), rays.astype(np.float32))
