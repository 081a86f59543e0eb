"""A sequential reader of MCAP files (mcap.dev/spec) that needs neither the index nor the footer."""

import struct
import sys
import zlib
from collections.abc import Iterator
from io import BufferedIOBase

import lz4.frame

from irl_planner.io.bags.storage import (
    MAX_RECORD_SIZE,
    BagRecord,
    Channel,
    ChannelSelector,
    CorruptBagError,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC = b"\x89MCAP0\r\n"

# Record opcodes.
_OP_FOOTER = 2
_OP_SCHEMA = 3
_OP_CHANNEL = 4
_OP_MESSAGE = 5
_OP_CHUNK = 6

_RECORD_HEADER = struct.Struct("<BQ")  # opcode, content length
_MESSAGE_HEADER = struct.Struct("<H4xQ8x")  # channel id, receive time [ns]
_CHUNK_HEADER = struct.Struct("<16xQI")  # uncompressed size, CRC-32


def read_mcap(
    file: BufferedIOBase, select_channel: ChannelSelector, sequence_offset: int
) -> Iterator[BagRecord]:
    """Yield the messages of the channels that `select_channel` returns.

    `file` must be positioned after `MAGIC`. Sequence numbers start at `sequence_offset` + 1.
    """
    message_types: dict[int, str] = {}  # by schema id
    channels: dict[int, Channel | None] = {}  # by channel id
    sequence_number = sequence_offset
    for block in _iter_blocks(file):
        offset, block_size = 0, len(block)
        while offset + _RECORD_HEADER.size <= block_size:
            opcode, length = _RECORD_HEADER.unpack_from(block, offset)
            start = offset + _RECORD_HEADER.size
            offset = start + length
            if offset > block_size or not opcode:
                break
            if opcode == _OP_MESSAGE:
                sequence_number += 1
                channel_id, receive_time = _MESSAGE_HEADER.unpack_from(block, start)
                if channel := channels.get(channel_id):
                    payload = block[start + _MESSAGE_HEADER.size : offset]
                    yield channel, sequence_number, receive_time, payload
            elif opcode == _OP_SCHEMA:
                (schema_id,) = struct.unpack_from("<H", block, start)
                message_types[schema_id], _ = _read_string(block, start + 2)
            elif opcode == _OP_CHANNEL:
                channel_id, schema_id = struct.unpack_from("<HH", block, start)
                topic, topic_end = _read_string(block, start + 4)
                encoding, _ = _read_string(block, topic_end)
                message_type = message_types.get(schema_id, "")
                channels[channel_id] = select_channel(topic, message_type, encoding)


def _iter_blocks(file: BufferedIOBase) -> Iterator[bytes]:
    """Yield blocks of records, with chunks decompressed. The last block may be truncated."""
    corrupt_chunk_count = 0
    while len(header := file.read(_RECORD_HEADER.size)) == _RECORD_HEADER.size:
        opcode, length = _RECORD_HEADER.unpack(header)
        if not opcode or length > MAX_RECORD_SIZE:
            break
        if opcode == _OP_FOOTER:
            if corrupt_chunk_count:
                raise CorruptBagError(f"has {corrupt_chunk_count} corrupt chunk(s)")
            return
        content = file.read(length)
        if opcode == _OP_CHUNK:
            try:
                yield _decompress_chunk(content, is_complete=len(content) == length)
            except (ValueError, RuntimeError, struct.error, zstd.ZstdError):
                corrupt_chunk_count += 1
        elif opcode in (_OP_SCHEMA, _OP_CHANNEL, _OP_MESSAGE):
            yield header + content
    raise CorruptBagError("is truncated")


def _decompress_chunk(chunk: bytes, is_complete: bool) -> bytes:
    """Return the records in `chunk`. Their size and checksum are verified if it `is_complete`."""
    size, checksum = _CHUNK_HEADER.unpack_from(chunk)
    compression, compression_end = _read_string(chunk, _CHUNK_HEADER.size)
    records = chunk[compression_end + 8 :]  # after their uint64 length
    max_size = min(size, MAX_RECORD_SIZE)
    if compression == "zstd":
        records = zstd.ZstdDecompressor().decompress(records, max_size)
    elif compression == "lz4":
        records = lz4.frame.LZ4FrameDecompressor().decompress(records, max_size)
    if is_complete and (len(records) != size or (checksum and zlib.crc32(records) != checksum)):
        raise ValueError("the chunk does not match its declared size or checksum")
    return records


def _read_string(data: bytes, offset: int) -> tuple[str, int]:
    """Return the length-prefixed string at `offset`, and the offset after it."""
    (length,) = struct.unpack_from("<I", data, offset)
    start = offset + 4
    return data[start : start + length].decode(errors="replace"), start + length
