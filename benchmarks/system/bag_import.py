"""The import of a one-hour bag, against rosbags only deserialising the same topics.

The robot repeats a closed tour and stops at each goal. The bag has TF at 30 Hz and 10 Hz, odometry
at 30 Hz, scans of 360 beams at 10 Hz, a map, and unused images at 5 Hz. The peer reads only the
topics that the import uses, which excludes the odometry. Our time includes segmenting the
recording into demonstrations and building the map of each.
"""

import multiprocessing
import re
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from timing import time_interleaved

from irl_planner.config.sources import NO_TOPIC, SourceSettings
from irl_planner.core import poses
from irl_planner.core.transforms import Transform
from irl_planner.datasets.sources import load_demos
from irl_planner.io.bags.writer import BagWriter
from irl_planner.kernels.geometry.raycast import cast_rays
from irl_planner.perception.messages import Scan
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import World, make_world

BAG_DURATION = 3600  # [s]
ODOMETRY_RATE = 30  # [Hz]
STOP_DURATION = 3.0  # [s] at each goal
LASER_RANGE = 12.0  # [m]
BEAM_ANGLES = np.radians(np.arange(360))  # [rad]
IMAGE_PAYLOAD = np.random.default_rng(0).bytes(50_000)


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row for each bag format, for maps built from scans, and for a short bag."""
    with tempfile.TemporaryDirectory() as directory:
        long_bag = Path(directory) / "long"
        short_bag = Path(directory) / "short"
        mcap_bag = Path(directory) / "mcap"
        write_bag(long_bag, BAG_DURATION)
        write_bag(short_bag, BAG_DURATION / 10)
        convert_to_mcap(long_bag, mcap_bag)
        without_map_topic = SourceSettings(map_topic=NO_TOPIC)
        rows = [
            measure_import("1 h, sqlite3", long_bag, SourceSettings()),
            measure_import("1 h, sqlite3, maps from scans", long_bag, without_map_topic),
            measure_import("1 h, MCAP", mcap_bag, SourceSettings()),
            measure_import("6 min, sqlite3", short_bag, SourceSettings()),
        ]
    rows[0]["times_6_min"] = rows[0]["ours_s"] / rows[-1]["ours_s"]
    return rows


def measure_import(case: str, bag: Path, settings: SourceSettings) -> dict:
    """Return the row named `case` for importing `bag` with `settings`."""
    topics = {"/tf", "/tf_static", "/scan"}
    if settings.map_topic != NO_TOPIC:
        topics.add("/map")
    times = time_interleaved(
        {
            "ours": partial(load_demos, bag, None, settings),
            "peer": partial(deserialise_topics, bag, topics),
        }
    )
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        demonstration_count, peak_mb = pool.apply(measure_import_memory, (bag, settings))
    return {
        "case": case,
        "ours_s": times["ours"],
        "peer": "rosbags, deserialising only",
        "peer_s": times["peer"],
        "demonstrations": demonstration_count,
        "peak_mb": peak_mb,
    }


def deserialise_topics(bag: Path, topics: set[str]) -> None:
    """Deserialise every message of `topics` in `bag` with rosbags, and discard it."""
    with AnyReader([bag]) as reader:
        connections = [
            connection for connection in reader.connections if connection.topic in topics
        ]
        for connection, _, payload in reader.messages(connections):
            reader.deserialize(payload, connection.msgtype)


def measure_import_memory(bag: Path, settings: SourceSettings) -> tuple[int, int]:
    """Import `bag`; return the demonstration count and the process's peak memory [MB] (Linux)."""
    demonstration_count = len(load_demos(bag, None, settings))
    peak_match = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return demonstration_count, int(peak_match[1]) // 1024


def write_bag(path: Path, duration: float) -> None:
    """Write a sqlite3 bag of `duration` [s] to `path`."""
    world = make_world("corridors", 0, resolution=0.05)
    grid = world.map.grid
    random = np.random.default_rng(0)
    track = make_closed_tour(world)
    with BagWriter(path) as bag:
        bag.write_grid(0.0, world.map, "map", "/map")
        mount = poses.from_planar((0, 0, 0), z=0.2)
        bag.write_transforms([Transform("base_link", "laser", 0.0, mount)], static=True)
        for tick in range(int(duration * ODOMETRY_RATE)):
            stamp = 1000 + tick / ODOMETRY_RATE
            pose = track[tick % len(track)]
            odometry = Transform("odom", "base_link", stamp, poses.from_planar(pose))
            bag.write_transforms([odometry])
            bag.write_odometry(odometry)
            if tick % 3 == 0:
                localisation_error = poses.from_planar(random.normal(0, (0.01, 0.01, 0.0003)))
                bag.write_transforms([Transform("map", "odom", stamp, localisation_error)])
                u, v = grid.to_cells(pose[:2])
                range_cells = cast_rays(
                    world.map.blocked, u, v, BEAM_ANGLES + pose[2], LASER_RANGE / grid.resolution
                )
                ranges = range_cells * grid.resolution
                ranges += random.normal(0, 0.01, len(ranges))
                bag.write_scan(Scan(stamp, "laser", BEAM_ANGLES, ranges, 0.1, LASER_RANGE))
            if tick % 6 == 0:
                message_type = "sensor_msgs/msg/CompressedImage"
                bag.write_raw("/camera/compressed", message_type, stamp, IMAGE_PAYLOAD)


def make_closed_tour(world: World) -> np.ndarray:
    """Return (N, 3) x, y [m] and yaw [rad] at `ODOMETRY_RATE` along a closed tour of `world`."""
    goals = [goal for _, goal in world.sample_trips(8, 0)]
    operator = Operator(world, "right", 0)
    segments = []
    for start, goal in pairwise([*goals, goals[0]]):
        trip = operator.demonstrate(start, goal)
        times = np.arange(trip.times[0], trip.times[-1] + STOP_DURATION, 1 / ODOMETRY_RATE)
        columns = [*trip.points.T, np.unwrap(trip.yaws)]
        resampled = [np.interp(times, trip.times, column) for column in columns]
        segments.append(np.column_stack(resampled))
    return np.concatenate(segments)


def convert_to_mcap(source: Path, target: Path) -> None:
    """Copy the bag `source` to a new MCAP bag at `target`."""
    with (
        AnyReader([source]) as reader,
        Writer(target, version=9, storage_plugin=StoragePlugin.MCAP) as writer,
    ):
        target_connections = {
            connection.id: writer.add_connection(
                connection.topic, connection.msgtype, typestore=reader.typestore
            )
            for connection in reader.connections
        }
        for connection, receive_time, payload in reader.messages():
            writer.write(target_connections[connection.id], receive_time, payload)
