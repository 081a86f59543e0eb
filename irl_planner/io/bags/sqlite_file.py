"""A reader of rosbag2 sqlite3 files of any schema version, with recovery of corrupt files."""

import mmap
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from irl_planner.io.bags.storage import (
    MAX_RECORD_SIZE,
    BagRecord,
    Channel,
    ChannelSelector,
    CorruptBagError,
)

MAGIC = b"SQLite format 3\0"

# The file layout, from sqlite.org/fileformat.html.
_PAGE_SIZE_OFFSET = 16  # [bytes] in the file header
_CELL_COUNT_OFFSET = 3  # [bytes] in a page
_CELL_POINTERS_OFFSET = 8  # [bytes] in a leaf page
_TABLE_LEAF_PAGE_TYPE = 13
_SCALAR_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)  # [bytes] by serial type
_MAX_RECORD_HEADER_SIZE = 64  # [bytes] that are parsed; enough for the tables of a bag

_Row = tuple[int, list[Any]]
"""A row's id and its column values."""


def read_sqlite(
    path: Path, select_channel: ChannelSelector, sequence_offset: int
) -> Iterator[BagRecord]:
    """Yield the messages of the channels that `select_channel` returns, without modifying `path`.

    A message's sequence number is `sequence_offset` plus its row id.
    """
    # A killed recorder leaves its newest messages in the write-ahead log; `immutable` ignores it.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    channels: dict[int, Channel | None] = {}  # by topic id
    last_row_id = 0
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
            topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
            for topic_id, topic, message_type, encoding in topics:
                channels[topic_id] = select_channel(topic, message_type, encoding)
            selected = {topic_id: channel for topic_id, channel in channels.items() if channel}
            placeholders = ",".join("?" for _ in selected)
            messages = database.execute(
                "SELECT id, topic_id, timestamp, data FROM messages "
                f"WHERE +topic_id IN ({placeholders}) ORDER BY id",
                list(selected),
            )
            for last_row_id, topic_id, receive_time, payload in messages:
                yield selected[topic_id], sequence_offset + last_row_id, receive_time, payload
    except sqlite3.DatabaseError as error:
        for row_id, values in _recover_rows(path):
            match values:
                case [None, str(topic), str(message_type), "cdr", *_]:
                    channels[row_id] = select_channel(topic, message_type, "cdr")
                case [None, int(topic_id), int(receive_time), bytes(payload)]:
                    if row_id > last_row_id and (channel := channels.get(topic_id)):
                        yield channel, sequence_offset + row_id, receive_time, payload
        raise CorruptBagError(f"is truncated or corrupt ({error})") from None


def _recover_rows(path: Path) -> Iterator[_Row]:
    """Yield every intact row of any table, topics first, by parsing the B-tree's leaf pages.

    SQLite cannot do this, as the interior pages that lead to the first rows may have been lost.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        page_size = _read_uint(pages, _PAGE_SIZE_OFFSET, 2)
        page_size = 65536 if page_size == 1 else max(page_size, 512)
        leaves = []
        for page_offset in range(page_size, len(pages) - page_size + 1, page_size):
            cell_count = _read_uint(pages, page_offset + _CELL_COUNT_OFFSET, 2)
            if pages[page_offset] != _TABLE_LEAF_PAGE_TYPE or not 0 < cell_count < page_size // 6:
                continue
            cell_offsets = _read_cell_offsets(pages, page_offset)
            if max(cell_offsets) < page_offset + page_size:
                first_row = _read_row(pages, cell_offsets[0], page_size)
                is_topic_page = first_row is not None and "cdr" in first_row[1]
                _, row_id_offset = _read_varint(pages, cell_offsets[0])
                first_row_id, _ = _read_varint(pages, row_id_offset)
                leaves.append((not is_topic_page, first_row_id, page_offset))
        for _, _, page_offset in sorted(leaves):
            for cell_offset in _read_cell_offsets(pages, page_offset):
                if row := _read_row(pages, cell_offset, page_size):
                    yield row


def _read_cell_offsets(pages: mmap.mmap, page_offset: int) -> list[int]:
    """Return the file offsets of the cells of the leaf page at `page_offset`."""
    cell_count = _read_uint(pages, page_offset + _CELL_COUNT_OFFSET, 2)
    pointers_offset = page_offset + _CELL_POINTERS_OFFSET
    return [
        page_offset + _read_uint(pages, pointers_offset + 2 * index, 2)
        for index in range(cell_count)
    ]


def _read_row(pages: mmap.mmap, offset: int, page_size: int) -> _Row | None:
    """Return the row in the cell at `offset`, or None if it is corrupt or lacks overflow pages."""
    size, offset = _read_varint(pages, offset)
    row_id, offset = _read_varint(pages, offset)
    if size > min(len(pages), MAX_RECORD_SIZE):
        return None
    # The file format's rule for how much of a record is stored in the leaf page itself.
    max_local_size = page_size - 35
    min_local_size = (page_size - 12) * 32 // 255 - 23
    local_size = size
    if size > max_local_size:
        local_size = min_local_size + (size - min_local_size) % (page_size - 4)
        if local_size > max_local_size:
            local_size = min_local_size
    record = bytearray(pages[offset : offset + local_size])
    overflow_page_number = _read_uint(pages, offset + local_size, 4)
    while len(record) < size:
        page_offset = (overflow_page_number - 1) * page_size
        if not 0 < page_offset <= len(pages) - page_size:
            return None
        record += pages[page_offset + 4 : page_offset + page_size]
        overflow_page_number = _read_uint(pages, page_offset, 4)
    return row_id, _parse_record(bytes(record[:size]))


def _parse_record(record: bytes) -> list[Any]:
    """Return the column values of `record`."""
    header_size, header_offset = _read_varint(record, 0)
    values: list[Any] = []
    value_offset = header_size
    while header_offset < min(header_size, len(record), _MAX_RECORD_HEADER_SIZE):
        serial_type, header_offset = _read_varint(record, header_offset)
        is_scalar = serial_type < len(_SCALAR_SIZES)
        size = _SCALAR_SIZES[serial_type] if is_scalar else (serial_type - 12) // 2
        data = record[value_offset : value_offset + size]
        value_offset += size
        if not is_scalar:  # odd types are text, and even types are blobs
            values.append(data.decode(errors="replace") if serial_type % 2 else data)
        elif serial_type == 0:
            values.append(None)
        elif serial_type in (8, 9):  # the constants 0 and 1
            values.append(serial_type - 8)
        else:
            values.append(int.from_bytes(data, "big", signed=True))
    return values


def _read_uint(pages: mmap.mmap, offset: int, size: int) -> int:
    return int.from_bytes(pages[offset : offset + size], "big")


def _read_varint(data: bytes | mmap.mmap, offset: int) -> tuple[int, int]:
    """Return the variable-length integer at `offset`, and the offset after it."""
    value = 0
    for byte in data[offset : offset + 8]:
        value = (value << 7) | (byte & 0x7F)
        offset += 1
        if byte < 0x80:
            break
    return value, offset
