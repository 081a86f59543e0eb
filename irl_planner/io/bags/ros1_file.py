"""A sequential reader of ROS 1 bags (format 2.0) that tolerates truncation and a missing index."""

import bz2
import struct
from collections.abc import Iterator
from io import BufferedIOBase, BytesIO

import lz4.frame

from irl_planner.io.bags.storage import (
    MAX_RECORD_SIZE,
    BagRecord,
    Channel,
    ChannelSelector,
    CorruptBagError,
)

MAGIC = b"#ROSBAG V2.0\n"

# Record opcodes: the values of the header field `op`.
_OP_MESSAGE = b"\x02"
_OP_BAG_HEADER = b"\x03"
_OP_CHUNK = b"\x05"
_OP_CHUNK_INFO = b"\x06"
_OP_CONNECTION = b"\x07"

_DECOMPRESSORS = {b"bz2": bz2.BZ2Decompressor, b"lz4": lz4.frame.LZ4FrameDecompressor}
_UINT32 = struct.Struct("<I")

_HeaderFields = dict[bytes, bytes]


def read_ros1(
    file: BufferedIOBase, select_channel: ChannelSelector, sequence_offset: int
) -> Iterator[BagRecord]:
    """Yield the messages of the channels that `select_channel` returns.

    `file` must be positioned after `MAGIC`. Sequence numbers start at `sequence_offset` + 1.
    """
    channels: dict[bytes, Channel | None] = {}  # by connection id
    sequence_number = sequence_offset
    unindexed_chunk_count = 0
    is_closed = False
    for header, data in _iter_records(file):
        opcode = header[b"op"]
        if opcode == _OP_MESSAGE:
            sequence_number += 1
            if channel := channels.get(header[b"conn"]):
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield channel, sequence_number, seconds * 10**9 + nanoseconds, data
        elif opcode == _OP_CONNECTION:
            topic = header[b"topic"].decode()
            message_type = _parse_header(data)[b"type"].decode()
            channels[header[b"conn"]] = select_channel(topic, message_type, "ros1")
        elif opcode == _OP_BAG_HEADER:
            (unindexed_chunk_count,) = _UINT32.unpack(header[b"chunk_count"])
            is_closed = any(header[b"index_pos"])  # zero until the recorder closes the file
        elif opcode == _OP_CHUNK_INFO:
            unindexed_chunk_count -= 1
    if unindexed_chunk_count or not is_closed:
        raise CorruptBagError("is truncated")


def _iter_records(file: BufferedIOBase) -> Iterator[tuple[_HeaderFields, bytes]]:
    """Yield the header and data of each complete record, with chunks expanded to their records."""
    while True:
        header_bytes, _ = _read_length_prefixed(file)
        header = _parse_header(header_bytes)
        data, is_complete = _read_length_prefixed(file)
        if header.get(b"op") == _OP_CHUNK:
            if decompressor := _DECOMPRESSORS.get(header[b"compression"]):
                (size,) = _UINT32.unpack(header[b"size"])
                data = decompressor().decompress(data, min(size, MAX_RECORD_SIZE))
            yield from _iter_records(BytesIO(data))
        elif b"op" in header and is_complete:
            yield header, data
        else:
            return


def _read_length_prefixed(file: BufferedIOBase) -> tuple[bytes, bool]:
    """Return the bytes that follow a uint32 length, and whether they are complete."""
    prefix = file.read(_UINT32.size)
    if len(prefix) < _UINT32.size:
        return b"", False
    (size,) = _UINT32.unpack(prefix)
    if size > MAX_RECORD_SIZE:
        return b"", False
    data = file.read(size)
    return data, len(data) == size


def _parse_header(header: bytes) -> _HeaderFields:
    """Parse a sequence of length-prefixed `name=value` fields."""
    fields = {}
    offset = 0
    while offset + _UINT32.size < len(header):
        start = offset + _UINT32.size
        offset = start + _UINT32.unpack_from(header, offset)[0]
        name, _, value = header[start:offset].partition(b"=")
        fields[name] = value
    return fields
