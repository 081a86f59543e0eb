"""Deserialisation of payloads: single messages through rosbags, and poses in vectorised batches."""

import struct
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.transforms import normalise_frame_name
from irl_planner.io.bags.storage import Channel

# Message type names.
TF = "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
SCAN = "sensor_msgs/msg/LaserScan"
CLOUD = "sensor_msgs/msg/PointCloud2"
GRID = "nav_msgs/msg/OccupancyGrid"
POSE_TYPES = (
    TF,
    ODOMETRY,
    "geometry_msgs/msg/TransformStamped",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)

# Sizes of serialised fields [bytes].
_CDR_HEADER_SIZE = 4
_UINT32_SIZE = 4
_FLOAT64_SIZE = 8
_STAMP_SIZE = 2 * _UINT32_SIZE
_POSE_SIZE = 7 * _FLOAT64_SIZE

_ENDIANNESS_OFFSET = 1  # [bytes] of the flag in the CDR header
_STAMP_OFFSET = 4  # [bytes] in a message: after the CDR header, or after ROS 1's sequence number


class _PoseLayout(NamedTuple):
    """The frames of one pose in a payload, and the byte offsets of its values."""

    parent: str
    child: str
    stamp_offset: int
    pose_offset: int


def decode_message(channel: Channel, payload: bytes) -> Any:
    """Deserialise a `payload` of `channel`. Return None if it is malformed."""
    typestore = _load_typestore(channel.is_ros1)
    try:
        if channel.is_ros1:
            return typestore.deserialize_ros1(payload, channel.message_type)
        return typestore.deserialize_cdr(payload, channel.message_type)
    except (SerdeError, ValueError, IndexError, AssertionError, struct.error):
        return None


def peek_stamp(channel: Channel, payload: bytes) -> float:
    """Return the stamp [s] of a `payload` that begins with a header, without decoding the rest.

    The result is 0 if the payload is too short.
    """
    if len(payload) < _STAMP_OFFSET + _STAMP_SIZE:
        return 0.0
    stamp_format = _get_byte_order(channel, payload) + "II"
    seconds, nanoseconds = struct.unpack_from(stamp_format, payload, _STAMP_OFFSET)
    return float(seconds + nanoseconds * 1e-9)


def decode_poses(
    channel: Channel, payloads: Sequence[bytes]
) -> Iterator[tuple[str, str, Ints, Floats, Floats]]:
    """Decode the poses in the `payloads` of a `channel` whose type is one of `POSE_TYPES`.

    Messages from one publisher differ only in their numeric fields. So rosbags decodes one message,
    which gives the byte offsets of those fields, and they are sliced out of all payloads with the
    same layout at once. Malformed payloads are skipped.

    Yields:
        Batches of the parent frame, the child frame, (N,) indices into `payloads`, (N,) stamps [s]
        and (N, 7) poses.
    """
    sizes = np.fromiter(map(len, payloads), np.intp, len(payloads))
    for size in np.unique(sizes):
        indices = np.flatnonzero(sizes == size)
        rows = np.frombuffer(b"".join([payloads[index] for index in indices.tolist()]), np.uint8)
        rows = rows.reshape(len(indices), size)
        pending = np.arange(len(indices))
        while len(pending):
            first_payload = payloads[indices[pending[0]]]
            if (message := decode_message(channel, first_payload)) is None:
                pending = pending[1:]
                continue
            signature_offsets, pose_layouts = _compute_layout(channel, message)
            signatures = rows[:, signature_offsets][pending]
            has_same_layout = (signatures == signatures[0]).all(axis=1)
            batch, pending = pending[has_same_layout], pending[~has_same_layout]
            byte_order = _get_byte_order(channel, first_payload)
            for parent, child, stamp_offset, pose_offset in pose_layouts:
                stamp_bytes = rows[batch, stamp_offset : stamp_offset + _STAMP_SIZE]
                pose_bytes = rows[batch, pose_offset : pose_offset + _POSE_SIZE]
                stamps = stamp_bytes.view(byte_order + "u4") @ (1.0, 1e-9)
                poses = pose_bytes.view(byte_order + "f8").astype(float)
                poses[~poses[:, 3:].any(axis=1), 6] = 1.0  # an unset quaternion is the identity
                yield parent, child, indices[batch], stamps, poses


def _compute_layout(channel: Channel, message: Any) -> tuple[list[int], list[_PoseLayout]]:
    """Return the byte offsets of the layout signature of `message`, and the layout of each pose.

    The signature consists of the endianness flag, the transform count and the frame names.
    """

    def align_offset(offset: int, alignment: int) -> int:
        """CDR aligns fields relative to the end of its header. ROS 1 has no padding."""
        return offset if channel.is_ros1 else offset + (_CDR_HEADER_SIZE - offset) % alignment

    signature_offsets = [] if channel.is_ros1 else [_ENDIANNESS_OFFSET]
    offset = 0 if channel.is_ros1 else _CDR_HEADER_SIZE
    if channel.message_type == TF:  # it begins with the number of transforms
        signature_offsets += range(offset, offset + _UINT32_SIZE)
        offset += _UINT32_SIZE
    terminator_size = 0 if channel.is_ros1 else 1  # CDR strings end with a null byte
    pose_layouts = []
    for stamped_pose in getattr(message, "transforms", [message]):
        if channel.is_ros1:
            offset += _UINT32_SIZE  # the header's sequence number
        stamp_offset = offset
        offset += _STAMP_SIZE
        parent = stamped_pose.header.frame_id
        child = getattr(stamped_pose, "child_frame_id", None)
        frame_names = [parent] if child is None else [parent, child]
        for name in frame_names:
            start = align_offset(offset, _UINT32_SIZE)
            offset = start + _UINT32_SIZE + len(name.encode()) + terminator_size
            signature_offsets += range(start, offset)
        offset = align_offset(offset, _FLOAT64_SIZE)
        parent, child = normalise_frame_name(parent), normalise_frame_name(child or "")
        pose_layouts.append(_PoseLayout(parent, child, stamp_offset, offset))
        offset += _POSE_SIZE
    return signature_offsets, pose_layouts


def _get_byte_order(channel: Channel, payload: bytes) -> str:
    return "<" if channel.is_ros1 or payload[_ENDIANNESS_OFFSET] & 1 else ">"


@cache
def _load_typestore(is_ros1: bool) -> Typestore:
    # One distribution serves for all, as the types that are read here have never changed.
    typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if TF not in typestore.types:
        typestore.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return typestore
