"""The first pass over a bag: poses are decoded to arrays; scans and grids are spooled to disk.

Messages are described by *tables*, float arrays with one row per message. Every table starts with
the columns `ORDER`, `RECEIVED` and `STAMP`.
"""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.paths import compute_arc_lengths
from irl_planner.core.progress import ProgressCallback
from irl_planner.io.bags.decoding import (
    GRID,
    POSE_TYPES,
    SCAN,
    decode_message,
    decode_poses,
    peek_stamp,
)
from irl_planner.io.bags.files import Bag, decompress_payload
from irl_planner.io.bags.mcap_file import zstd
from irl_planner.io.bags.storage import Channel
from irl_planner.perception.messages import get_frame_id

ORDER = 0
"""Column of the message's index in the order of arrival."""
RECEIVED = 1
"""Column of the receive time [s]."""
STAMP = 2
"""Column of the header stamp [s]."""
POSE = slice(3, 10)
"""Columns of the position [m] and the quaternion, in a table of poses."""

_SPOOL_OFFSET = 3  # column of the payload's offset [bytes], in a table of scans or grids
_SPOOL_SIZE = 4  # column of the payload's size [bytes]

_BATCH_SIZE = 4 << 20  # [bytes] of messages that are decoded together
_MESSAGE_OVERHEAD = 100  # [bytes] that each message adds to a batch besides its payload
_MAX_EMPTY_TF_SIZE = 8  # [bytes] of a TFMessage without transforms
_POSE_PERIOD = 0.02  # [s] between the retained poses of a frame that translates
_JOINT_PERIOD = 0.08  # [s] between the retained poses of a frame that does not
_POSE_SPACING = 0.02  # [m] of travel after which a pose is retained regardless of the period
_MIN_SCAN_PERIOD = 0.14  # [s]; a higher scan rate does not improve a map


class PoseKey(NamedTuple):
    """Identifies one series of poses, of frame `child` in frame `parent`. A TF topic has many."""

    channel: Channel
    parent: str
    child: str


PoseTables = dict[PoseKey, Floats]
"""An (N, 10) table for each series of poses."""


@dataclass
class BagContents:
    """The poses, scans and grids that were read from a bag."""

    bag: Bag
    spool: IO[bytes]
    """Temporary file with the payloads of the scans and grids."""
    pose_tables: PoseTables = field(default_factory=dict)
    """The poses, in order of arrival."""
    spool_tables: dict[Channel, Floats] = field(default_factory=dict)
    """An (N, 5) table for each scan or grid topic, whose rows `read_message` accepts."""
    malformed_counts: Counter[str] = field(default_factory=Counter)
    """The number of unusable messages on each topic."""

    def read_message(self, channel: Channel, row: Floats) -> Any:
        """Return the message of a `row` of `spool_tables[channel]`, or None if it is malformed.

        This method is thread-safe.
        """
        payload = os.pread(self.spool.fileno(), int(row[_SPOOL_SIZE]), int(row[_SPOOL_OFFSET]))
        message = decode_message(channel, decompress_payload(payload))
        if message is None:
            self.malformed_counts[channel.topic] += 1
        return message


@contextmanager
def read_contents(
    bag: Bag, should_spool: Callable[[Channel], bool], progress: ProgressCallback
) -> Iterator[BagContents]:
    """Read all poses in `bag`, and the scan and grid channels that `should_spool` accepts.

    The spool file is deleted when the context exits.
    """

    def should_read(channel: Channel) -> bool:
        if channel.message_type in POSE_TYPES:
            return True
        return channel.message_type in (SCAN, GRID) and should_spool(channel)

    with tempfile.TemporaryFile(buffering=1 << 20) as spool:
        builder = _ContentsBuilder(BagContents(bag, spool))
        # The lists are flat, because one tuple per message would slow the garbage collector.
        batch: dict[Channel, list[Any]] = defaultdict(list)
        batch_size = 0
        for channel, order, receive_time_ns, payload in bag.read_messages(should_read):
            batch[channel] += order, receive_time_ns, payload
            batch_size += len(payload) + _MESSAGE_OVERHEAD
            if batch_size > _BATCH_SIZE:
                progress(f"reading {bag.path.name}", int(1000 * bag.get_fraction_read(order)), 1000)
                builder.add_batch(batch)
                batch = defaultdict(list)
                batch_size = 0
        builder.add_batch(batch)
        yield builder.build_contents()


def _downsample_poses(table: Floats) -> Floats:
    """Return `table` with one pose per period or per `_POSE_SPACING`, to bound memory use."""
    distances = compute_arc_lengths(table[:, POSE])
    period = _POSE_PERIOD if distances[-1] else _JOINT_PERIOD
    times = table[:, STAMP] if np.ptp(table[:, STAMP]) else table[:, RECEIVED]
    starts_new_bin = (np.diff(times // period) != 0) | (np.diff(distances // _POSE_SPACING) > 0)
    is_kept = np.ones(len(table), bool)  # the first and the last pose are always kept
    is_kept[1:-1] = starts_new_bin[:-1]
    return table[is_kept]


class _ContentsBuilder:
    """Fills a `BagContents` from batches of serialised messages."""

    def __init__(self, contents: BagContents) -> None:
        self._contents = contents
        self._spool_size = 0
        self._pose_chunks: dict[PoseKey, list[Floats]] = defaultdict(list)
        self._spool_rows: dict[Channel, list[tuple[float, ...]]] = {}
        self._last_grids: dict[Channel, tuple[object, ...]] = {}

    def add_batch(self, batch: dict[Channel, list[Any]]) -> None:
        """Add `batch`, whose lists repeat the order, receive time [ns] and payload of messages."""
        for channel, values in batch.items():
            orders, receive_times_ns, payloads = values[::3], values[1::3], values[2::3]
            arrivals = np.array([orders, receive_times_ns], float).T * (1, 1e-9)
            # `decompress_payload` returns an uncompressed payload itself. Test the first and last.
            samples = payloads[0], payloads[-1]
            if any(decompress_payload(sample) is not sample for sample in samples):
                payloads = list(map(decompress_payload, payloads))
            if channel.message_type in POSE_TYPES:
                self._add_poses(channel, arrivals, payloads)
                continue
            add_message = self._add_scan if channel.message_type == SCAN else self._add_grid
            for order, receive_time, payload in zip(*arrivals.T.tolist(), payloads, strict=True):
                add_message(channel, (order, receive_time, peek_stamp(channel, payload)), payload)

    def build_contents(self) -> BagContents:
        contents = self._contents
        for key, chunks in self._pose_chunks.items():
            table = np.concatenate(chunks)
            contents.pose_tables[key] = table[np.argsort(table[:, ORDER], kind="stable")]
        self._pose_chunks.clear()
        contents.spool_tables = {
            channel: np.array(rows) for channel, rows in self._spool_rows.items()
        }
        contents.spool.flush()
        return contents

    def _add_poses(self, channel: Channel, arrivals: Floats, payloads: list[bytes]) -> None:
        """Add the poses in `payloads`, whose (N, 2) `arrivals` are `ORDER` and `RECEIVED`."""
        is_well_formed = np.fromiter(map(len, payloads), int, len(payloads)) <= _MAX_EMPTY_TF_SIZE
        for parent, child, indices, stamps, decoded_poses in decode_poses(channel, payloads):
            is_valid = poses.is_valid(decoded_poses)
            is_well_formed[indices[is_valid]] = True
            if is_valid.any():
                table = np.column_stack([arrivals[indices], stamps, decoded_poses])[is_valid]
                self._pose_chunks[PoseKey(channel, parent, child)].append(_downsample_poses(table))
        if not is_well_formed.all():
            self._contents.malformed_counts[channel.topic] += int((~is_well_formed).sum())

    def _add_scan(self, channel: Channel, row: tuple[float, ...], payload: bytes) -> None:
        """Spool a scan, unless it follows the previous one within `_MIN_SCAN_PERIOD`."""
        if rows := self._spool_rows.get(channel):
            interval = row[STAMP] - rows[-1][STAMP]
            if interval == 0:  # the stamps are unset
                interval = row[RECEIVED] - rows[-1][RECEIVED]
            if abs(interval) < _MIN_SCAN_PERIOD:
                return
        self._spool_payload(channel, row, payload)

    def _add_grid(self, channel: Channel, row: tuple[float, ...], payload: bytes) -> None:
        """Spool a grid, unless it is malformed or equal to the previous one."""
        message = decode_message(channel, payload)
        if message is None or not 0 < len(message.data) == message.info.width * message.info.height:
            self._contents.malformed_counts[channel.topic] += 1
            return
        info, frame = message.info, get_frame_id(message)
        grid = info.width, info.resolution, info.origin, frame, message.data.tobytes()
        if grid != self._last_grids.get(channel):
            self._last_grids[channel] = grid
            self._spool_payload(channel, row, zstd.compress(payload, 1))

    def _spool_payload(self, channel: Channel, row: tuple[float, ...], payload: bytes) -> None:
        self._spool_rows.setdefault(channel, []).append((*row, self._spool_size, len(payload)))
        self._spool_size += self._contents.spool.write(payload)
