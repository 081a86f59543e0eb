"""Grouping storage files into bags, and reading a bag's messages as one stream."""

import re
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path
from typing import Any

from irl_planner.config.yaml_files import read_yaml
from irl_planner.core.errors import InputError
from irl_planner.io.bags import mcap_file, ros1_file, sqlite_file
from irl_planner.io.bags.mcap_file import zstd
from irl_planner.io.bags.storage import BagRecord, Channel, ChannelSelector, CorruptBagError

METADATA_FILE = "metadata.yaml"
# Groups: the stem, the split index, the storage suffix and the compression suffix.
_STORAGE_FILE_PATTERN = re.compile(r"(.*?)(?:_(\d+))?\.(db3|mcap|bag)(?:\.active)?(\.zstd?)?", re.I)
_NO_SPLIT_INDEX = -1  # of a file whose name has no _N suffix
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SEQUENCE_NUMBERS_PER_FILE = 1 << 36  # size of the range that is reserved for each storage file


@dataclass
class Bag:
    """The storage files of one recording. They define its content; metadata.yaml is only a hint."""

    path: Path
    files: list[Path]
    declared_message_count: int = 0
    """The count in metadata.yaml, or 0 if it is unknown."""
    channels: dict[tuple[str, str], Channel] = field(default_factory=dict)
    """The channels encountered so far, by topic and message type."""
    read_errors: dict[object, str] = field(default_factory=dict)
    """A description of each missing or corrupt file encountered so far."""

    def read_messages(self, is_requested: Callable[[Channel], bool]) -> Iterator[BagRecord]:
        """Yield the messages of the channels that `is_requested` accepts, in order of arrival.

        A corrupt file yields its intact messages and is recorded in `losses`.
        """

        def select_channel(topic: str, stored_type: str, encoding: str) -> Channel | None:
            key = normalise_topic_name(topic), _normalise_message_type(stored_type)
            channel = self.channels.setdefault(key, Channel(*key, encoding == "ros1"))
            return channel if encoding in ("cdr", "ros1") and is_requested(channel) else None

        for file_index, path in enumerate(self.files):
            try:
                yield from _read_file(path, select_channel, file_index * _SEQUENCE_NUMBERS_PER_FILE)
            except CorruptBagError as error:
                self.read_errors[path] = f"{path.name} {error}"
            except OSError as error:
                self.read_errors[path] = f"{path.name} cannot be read: {error.strerror or error}"
            except (EOFError, LookupError, RuntimeError, ValueError, struct.error, zstd.ZstdError):
                self.read_errors[path] = f"{path.name} is corrupt"

    def make_missing_topic_error(self, flag: str, topic: str, message_type: str) -> InputError:
        """Return the error for a `flag` that names a `topic` with no messages of `message_type`."""
        candidates = [name for name, channel_type in self.channels if channel_type == message_type]
        return InputError(
            f"{flag} names {topic}, which has no {message_type.rpartition('/')[2]} messages; "
            f"topics of that type: {', '.join(candidates) or 'none'}"
        )

    def get_fraction_read(self, sequence_number: int) -> float:
        """Return the approximate fraction of the bag that precedes `sequence_number`."""
        if self.declared_message_count and len(self.files) == 1:
            return min(sequence_number / self.declared_message_count, 1.0)
        return sequence_number // _SEQUENCE_NUMBERS_PER_FILE / len(self.files)


def normalise_topic_name(topic: str) -> str:
    """Return `topic` with exactly one leading slash and no trailing slash."""
    return "/" + topic.strip().strip("/")


def decompress_payload(payload: bytes) -> bytes:
    """Decompress `payload` if the bag uses per-message compression, or else return it unchanged."""
    try:
        return zstd.decompress(payload) if payload.startswith(_ZSTD_MAGIC) else payload
    except zstd.ZstdError:
        return payload  # decoding will fail, and the message will be counted as malformed


def is_storage_file(path: Path) -> bool:
    """Return whether `path` is named like a bag's storage file."""
    return _STORAGE_FILE_PATTERN.fullmatch(path.name) is not None


def find_bags(directory: Path, file_names: Iterable[str]) -> list[Bag]:
    """Group the `file_names` in `directory` into bags. NAME_0, NAME_1 and so on form one bag."""
    file_names = set(file_names)
    declared_names, message_count = None, 0
    if METADATA_FILE in file_names:
        declared_names, message_count = _read_metadata(directory / METADATA_FILE)

    series: dict[tuple[str, str], dict[int, Path]] = {}  # by stem and suffix, then by split index
    for name in sorted(file_names):
        if (match := _STORAGE_FILE_PATTERN.fullmatch(name)) and not name.startswith("."):
            stem, split_index, suffix, _ = match.groups()
            # Playing a compressed bag leaves a decompressed copy next to it. The copy sorts first,
            # so the original replaces it here.
            paths_by_index = series.setdefault((stem, suffix), {})
            paths_by_index[int(split_index or _NO_SPLIT_INDEX)] = directory / name

    groups: list[list[Path]] = []
    for paths_by_index in series.values():
        if _NO_SPLIT_INDEX in paths_by_index:
            groups.append([paths_by_index.pop(_NO_SPLIT_INDEX)])
        paths = [paths_by_index[index] for index in sorted(paths_by_index)]
        is_split = 0 in paths_by_index or any(path.name in (declared_names or ()) for path in paths)
        groups += [paths] if is_split else [[path] for path in paths]
    if len(groups) > 1 or (declared_names is None and not any(len(group) > 1 for group in groups)):
        return [Bag(group[0], group) for group in groups]

    bag = Bag(directory, groups[0] if groups else [], message_count)
    if declared_names and len(declared_names) > len(bag.files):
        missing_names = ", ".join(name for name in declared_names if name not in file_names)
        bag.read_errors[METADATA_FILE] = (
            f"{METADATA_FILE} lists {missing_names}, which does not exist"
        )
    return [bag]


def _normalise_message_type(message_type: str) -> str:
    """Return the ROS 2 name of a ROS 1 or ROS 2 `message_type`."""
    package, name = message_type.partition("/")[0], message_type.rpartition("/")[2]
    return "tf2_msgs/msg/TFMessage" if name == "tfMessage" else f"{package}/msg/{name}"


def _read_metadata(path: Path) -> tuple[list[str] | None, int]:
    """Return the file names and the message count in a metadata.yaml; (None, 0) if invalid."""
    with suppress(InputError, LookupError, TypeError, ValueError):
        metadata = read_yaml(path)["rosbag2_bagfile_information"]
        file_names = [Path(name).name for name in metadata["relative_file_paths"]]
        return file_names, int(metadata.get("message_count", 0))
    return None, 0


class _TruncationTolerantStream(RawIOBase):
    """Treats the truncation of a compressed stream as EOF. The format reader detects the loss."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with suppress(EOFError):
            return self._stream.readinto1(buffer)
        return 0


def _read_file(
    path: Path, select_channel: ChannelSelector, sequence_offset: int
) -> Iterator[BagRecord]:
    with path.open("rb") as file:
        if file.peek().startswith(_ZSTD_MAGIC):
            with zstd.open(file) as stream:
                decompressed = BufferedReader(_TruncationTolerantStream(stream))
                yield from _read_stream(decompressed, None, select_channel, sequence_offset)
        else:
            yield from _read_stream(file, path, select_channel, sequence_offset)


def _read_stream(
    file: BufferedIOBase, path: Path | None, select_channel: ChannelSelector, sequence_offset: int
) -> Iterator[BagRecord]:
    """Choose the reader by the magic bytes. `path` is a file with the same bytes, if one exists."""
    magic = file.read(len(mcap_file.MAGIC))
    if magic == mcap_file.MAGIC:
        return mcap_file.read_mcap(file, select_channel, sequence_offset)
    magic += file.read(len(ros1_file.MAGIC) - len(magic))
    if magic == ros1_file.MAGIC:
        return ros1_file.read_ros1(file, select_channel, sequence_offset)
    if magic != sqlite_file.MAGIC[: len(ros1_file.MAGIC)]:
        raise OSError("it is not a sqlite3, MCAP or ROS 1 bag file" if magic else "it is empty")
    if path is None:
        return _read_sqlite_copy(magic, file, select_channel, sequence_offset)
    return sqlite_file.read_sqlite(path, select_channel, sequence_offset)


def _read_sqlite_copy(
    prefix: bytes, remainder: BufferedIOBase, select_channel: ChannelSelector, sequence_offset: int
) -> Iterator[BagRecord]:
    """Read a database through a temporary file, as SQLite cannot read a stream."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "bag.db3"
        with path.open("wb") as copy:
            copy.write(prefix)
            shutil.copyfileobj(remainder, copy)
        yield from sqlite_file.read_sqlite(path, select_channel, sequence_offset)
