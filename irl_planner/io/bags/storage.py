"""Types shared by the readers of the three storage formats: sqlite3, MCAP and ROS 1.

rosbags decodes the messages, but its readers reject a truncated file and sort by receive time,
which reorders a bag that spans a simulator reset. So these readers parse the files sequentially.
"""

from collections.abc import Callable
from dataclasses import dataclass

MAX_RECORD_SIZE = 1 << 30
"""A record that declares a larger size [bytes] is treated as corrupt."""


@dataclass(frozen=True, eq=False)
class Channel:
    """A topic with its message type. One instance represents it in all files of a bag."""

    topic: str
    """The topic name, with a leading slash."""
    message_type: str
    """The ROS 2 type name, such as "nav_msgs/msg/Odometry"."""
    is_ros1: bool


ChannelSelector = Callable[[str, str, str], Channel | None]
"""Called with a topic, its type and its encoding. Returns its channel, or None to skip it."""

BagRecord = tuple[Channel, int, int, bytes]
"""A stored message: channel, sequence number in order of arrival, receive time [ns] and payload."""


class CorruptBagError(Exception):
    """A storage file is corrupt or truncated. Raised after its intact messages are yielded."""
