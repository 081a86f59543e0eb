"""All storage formats give the same recording, and corruption loses only the affected messages."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import lz4.frame
import numpy as np
import pytest
from bag_fixtures import (
    LENGTH,
    STORE,
    assert_follows,
    make_room_map,
    read_messages,
    read_recording,
    write_bag,
    write_messages,
)
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from irl_planner import load_demos
from irl_planner.core.errors import InputError
from irl_planner.io.bags.decoding import TF, decode_poses
from irl_planner.io.bags.mcap_file import zstd
from irl_planner.io.bags.storage import Channel
from irl_planner.io.bags.writer import BagWriter
from irl_planner.perception.messages import to_transforms

ROS1_TYPESTORE = get_typestore(Stores.ROS1_NOETIC)
ROS1_TYPESTORE.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))

# Each is STORAGE or STORAGE-COMPRESSION.
BAG_FORMATS = [
    "sqlite3",
    "sqlite3-file",
    "sqlite3-message",
    "mcap",
    "mcap-file",
    "mcap-storage",
    "mcap-message",
    "mcap-lz4",
    "ros1",
    "ros1-bz2",
    "ros1-lz4",
]
FRAME_NAMES = st.text("ab/é", max_size=9)


@pytest.fixture(scope="module")
def reference_bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "reference", grid_map=make_room_map())


@pytest.fixture(scope="module")
def messages(reference_bag):
    return read_messages(reference_bag)


def write_in_format(path, messages, bag_format):
    """Write `messages` with rosbags in one of `BAG_FORMATS`, and return the storage file's path."""
    storage, _, compression = bag_format.partition("-")
    is_ros1 = storage == "ros1"
    typestore = ROS1_TYPESTORE if is_ros1 else STORE
    if is_ros1:
        path = path.with_suffix(".bag")
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 20_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        mode = rosbag2.CompressionMode.__members__.get(
            compression.upper(), rosbag2.CompressionMode.NONE
        )
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        if bag_format == "mcap-lz4":  # rosbags has no option for it
            writer.storage.compression = "lz4"
            writer.storage.compressor = lz4.frame.compress
        connections = {}
        for topic, message_type, receive_time, message in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=typestore)
            payload = STORE.serialize_cdr(message, message_type)
            if is_ros1:
                payload = STORE.cdr_to_ros1(payload, message_type)
            writer.write(connections[topic], receive_time + 1, payload)
    return path if is_ros1 else next(path.glob(f"{path.name}.*"))


def make_message(message_type, *fields):
    return STORE.types[message_type.replace("/", "/msg/")](*fields)


def make_random_transform(rng, parent, child):
    stamp = make_message("builtin_interfaces/Time", *rng.integers(10**9, size=2).tolist())
    translation = make_message("geometry_msgs/Vector3", *rng.normal(size=3))
    rotation = make_message("geometry_msgs/Quaternion", *rng.normal(size=4))
    header = make_message("std_msgs/Header", stamp, parent)
    transform = make_message("geometry_msgs/Transform", translation, rotation)
    return make_message("geometry_msgs/TransformStamped", header, child, transform)


@pytest.mark.parametrize("bag_format", BAG_FORMATS)
def test_every_format_gives_the_same_recording(tmp_path, messages, bag_format):
    storage_path = write_in_format(tmp_path / "bag", messages, bag_format)
    for source in (storage_path, tmp_path):
        recording = read_recording(source)
        assert assert_follows(recording).site is not None
        assert recording.driven_distance == pytest.approx(LENGTH)
        assert recording.dropped == []


@pytest.mark.parametrize("metadata", [None, "", "{", "rosbag2_bagfile_information: {version: 99}"])
def test_metadata_may_be_missing_or_invalid(tmp_path, reference_bag, metadata):
    directory = tmp_path / "100% my bag #1?"
    directory.mkdir()
    shutil.copy(reference_bag / "reference.db3", directory / "renamed.db3")
    if metadata is not None:
        (directory / "metadata.yaml").write_text(metadata)
    assert_follows(read_recording(directory))


def test_splits_are_joined_in_numeric_order_and_a_missing_one_is_reported(tmp_path, messages):
    directory = tmp_path / "split"
    directory.mkdir()
    file_names = []
    for split_index, indices in enumerate(np.array_split(np.arange(len(messages)), 12)):
        stem = f"run_{split_index}"
        split_path = write_in_format(tmp_path / stem, [messages[i] for i in indices], "mcap")
        split_path.rename(directory / split_path.name)
        file_names.append(split_path.name)
    assert_follows(read_recording(directory))
    metadata = f"{{relative_file_paths: {file_names}, message_count: {len(messages)}}}"
    (directory / "metadata.yaml").write_text(f"rosbag2_bagfile_information: {metadata}")
    (directory / file_names[11]).unlink()
    assert "run_11.mcap, which does not exist" in read_recording(directory).dropped[0]


def test_compressed_file_and_its_decompressed_copy_are_read_once(tmp_path, messages):
    storage_path = write_in_format(tmp_path / "bag", messages, "sqlite3-file")
    storage_path.with_suffix("").write_bytes(zstd.decompress(storage_path.read_bytes()))
    assert_follows(read_recording(tmp_path))


def test_oldest_sqlite_schema_is_read_and_unknown_types_are_skipped(tmp_path, reference_bag):
    shutil.copy(reference_bag / "reference.db3", tmp_path)
    with closing(sqlite3.connect(tmp_path / "reference.db3")) as database:
        database.executescript(
            "DROP TABLE schema; DROP TABLE message_definitions; DROP TABLE metadata;"
            "CREATE TABLE old AS SELECT id, name, type, serialization_format FROM topics;"
            "DROP TABLE topics; ALTER TABLE old RENAME TO topics;"
            "INSERT INTO topics VALUES (99, '/bump', 'vendor/msg/Bump', 'cdr');"
            "INSERT INTO messages (topic_id, timestamp, data) VALUES (99, 5, x'0001');"
        )
    assert_follows(read_recording(tmp_path))


@pytest.mark.parametrize("is_zero_padded", [False, True])
@pytest.mark.parametrize("bag_format", ["sqlite3", "sqlite3-message", "mcap", "ros1", "ros1-lz4"])
def test_truncated_file_yields_its_intact_messages(tmp_path, messages, bag_format, is_zero_padded):
    storage_path = write_in_format(tmp_path / "bag", messages, bag_format)
    content = storage_path.read_bytes()
    truncated = content[: int(len(content) * 0.7)]
    storage_path.write_bytes(truncated.ljust(len(content), b"\0") if is_zero_padded else truncated)
    recording = read_recording(tmp_path)
    assert 0.5 * LENGTH < recording.driven_distance < 0.8 * LENGTH
    assert len(recording.demonstrations) == 1
    assert storage_path.name in recording.dropped[0]


@pytest.mark.parametrize("bag_format", ["mcap-storage", "mcap-file", "sqlite3-file"])
def test_truncated_compressed_file_yields_its_complete_blocks(tmp_path, messages, bag_format):
    storage_path = write_in_format(tmp_path / "bag", messages, bag_format)
    content = storage_path.read_bytes()
    storage_path.write_bytes(content[: int(len(content) * 0.8)])
    recording = read_recording(tmp_path)
    assert 0.2 * LENGTH < recording.driven_distance < LENGTH
    assert "is truncated" in recording.dropped[0]


def test_unclosed_last_chunk_of_a_ros1_bag_is_read(tmp_path, messages):
    content = write_in_format(tmp_path / "bag", messages, "ros1").read_bytes()
    chunk_offset = content.index(b"compression=none", len(content) // 2)
    # The header's `size` field is followed by the data length. Both are 0 in an unclosed chunk.
    offset = content.index(b"size=", chunk_offset) + len(b"size=")
    assert content[offset : offset + 4] == content[offset + 4 : offset + 8]
    active_path = tmp_path / "run.bag.active"
    distances = []
    for records in (b"", content[offset + 8 : offset + 15_000]):
        active_path.write_bytes(content[:offset] + bytes(8) + records)
        distances.append(read_recording(active_path).driven_distance)
    assert 0.4 * LENGTH < distances[0] < distances[1]


def test_sqlite_rows_are_recovered_without_their_interior_pages(tmp_path, messages):
    padding = [("/text", "std_msgs/msg/String", 0, bytes(3000))] * 1500
    storage_path = write_messages(tmp_path / "bag", messages + padding) / "bag.db3"
    storage_path.write_bytes(storage_path.read_bytes()[:1_000_000])
    assert_follows(read_recording(storage_path))


@pytest.mark.parametrize("bag_format", ["sqlite3", "mcap", "mcap-storage", "ros1", "ros1-bz2"])
def test_random_corruption_gives_a_recording_or_an_input_error(tmp_path, messages, bag_format):
    storage_path = write_in_format(tmp_path / "bag", messages[:300], bag_format)
    content = np.frombuffer(storage_path.read_bytes(), np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(10):
        corrupted = content.copy()
        corrupted[rng.integers(len(content), size=100)] = rng.integers(256, size=100)
        storage_path.write_bytes(corrupted.tobytes())
        try:
            assert np.isfinite(read_recording(storage_path).driven_distance)
        except InputError as error:
            assert str(tmp_path) in str(error)


def test_unreadable_bag_does_not_prevent_loading_the_others(tmp_path, reference_bag, caplog):
    for name in ("first", "second"):
        shutil.copytree(reference_bag, tmp_path / name)
    (tmp_path / "invalid.mcap").write_text("not a bag")
    (tmp_path / "empty.db3").touch()
    first, second = load_demos([tmp_path, tmp_path / "first"])
    assert first.site is second.site
    assert "invalid.mcap" in caplog.text
    assert "is empty" in caplog.text
    with pytest.raises(InputError, match=r"invalid\.mcap.*not a sqlite3, MCAP or ROS 1"):
        load_demos(tmp_path / "invalid.mcap")


def test_flushed_messages_are_readable_after_the_writer_is_killed(tmp_path):
    script = (
        "import os, signal, sys\n"
        f"sys.path[:0] = {sys.path!r}\n"
        "from bag_fixtures import RecordedRobot, make_room_map\n"
        "from irl_planner.io.bags.writer import BagWriter\n"
        "bag = BagWriter(sys.argv[1])\n"
        "bag.write_map(0, make_room_map())\n"
        "RecordedRobot().write_drive(bag)\n"
        "bag.flush()\n"
        "os.kill(os.getpid(), signal.SIGKILL)"
    )
    process = subprocess.run([sys.executable, "-c", script, tmp_path / "bag"], check=False)
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "bag" / "metadata.yaml").exists()
    assert_follows(read_recording(tmp_path / "bag"))


def test_writer_latches_static_topics_and_rejects_an_existing_path(reference_bag):
    with rosbag2.Reader(reference_bag) as reader:
        latched_topics = {
            connection.topic
            for connection in reader.connections
            if connection.ext.offered_qos_profiles
        }
    assert latched_topics == {"/map", "/tf_static"}
    assert "version: 8" in (reference_bag / "metadata.yaml").read_text()
    with pytest.raises(InputError, match="exists already"):
        BagWriter(reference_bag)


@given(
    st.lists(st.lists(st.tuples(FRAME_NAMES, FRAME_NAMES), max_size=3), min_size=1, max_size=6),
    st.sampled_from(["little", "big", "ros1"]),
)
def test_vectorised_pose_decoding_equals_rosbags(frame_pairs_by_message, encoding):
    rng = np.random.default_rng(0)
    tf_messages = [
        make_message("tf2_msgs/TFMessage", [make_random_transform(rng, *pair) for pair in pairs])
        for pairs in frame_pairs_by_message * 2  # so that every layout occurs more than once
    ]
    payloads = [
        bytes(STORE.serialize_cdr(message, TF, little_endian=encoding != "big"))
        for message in tf_messages
    ]
    if encoding == "ros1":
        payloads = [bytes(STORE.cdr_to_ros1(payload, TF)) for payload in payloads]
    channel = Channel("/tf", TF, is_ros1=encoding == "ros1")
    actual = [
        (index, parent, child, round(stamp, 4), *pose)
        for parent, child, indices, stamps, poses in decode_poses(channel, payloads)
        for index, stamp, pose in zip(indices, stamps, poses, strict=True)
    ]
    expected = [
        (index, parent, child, round(np.float64(stamp), 4), *pose)
        for index, message in enumerate(tf_messages)
        for parent, child, stamp, pose in to_transforms(message)
    ]
    assert sorted(actual) == sorted(expected)
