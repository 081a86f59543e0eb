"""Synthetic drives through a room, with exact laser scans, and functions to write them as bags."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from irl_planner.config.sources import SourceSettings
from irl_planner.core import poses
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.transforms import Transform
from irl_planner.datasets.sources import read_recordings
from irl_planner.io.bags.writer import BagWriter
from irl_planner.perception.messages import Scan

STORE = get_typestore(Stores.ROS2_HUMBLE)
RATE = 10  # [Hz] of poses; scans are published at half this rate
START_TIME = 100.0  # [s] stamp of the first pose
ANGLES = np.radians(np.arange(-180, 180))  # [rad] of the laser's beams
ROOM = (-2.0, -1.0, 10.0, 6.0)  # a box: left, bottom, right, top [m]
PILLAR = (3.0, 2.5, 4.0, 3.5)  # a box inside the room
ROUTE = [(0, 1), (6, 1), (8, 4)]  # waypoints [m] of the default drive
LENGTH = 6 + np.hypot(2, 3)  # [m] of ROUTE


def make_track(waypoints, speed=0.5, stop=0.0):
    """Return (N, 3) x, y [m] and yaw [rad] at `RATE`, along straight lines through `waypoints`.

    The robot drives at `speed` [m/s], rotates in place at 1 rad/s, and finally waits `stop` [s].
    """
    rows = []
    yaw = None
    for start, end in pairwise(np.asarray(waypoints, float)):
        dx, dy = end - start
        heading = np.arctan2(dy, dx)
        if yaw is not None:
            rotation = np.angle(np.exp(1j * (heading - yaw)))
            angles = np.linspace(yaw, yaw + rotation, int(abs(rotation) * RATE))
            rows += [(*start, angle) for angle in angles]
        yaw = heading
        step_count = int(np.hypot(dx, dy) / speed * RATE)
        rows += [(*point, yaw) for point in np.linspace(start, end, step_count + 1)]
    return np.array(rows + rows[-1:] * int(stop * RATE))


def cast_rays(boxes, pose, angles=ANGLES):
    """Return the ranges [m] from the (3,) `pose` to the sides of `boxes`, at `angles` [rad]."""
    directions = np.column_stack([np.cos(pose[2] + angles), np.sin(pose[2] + angles)]) + 1e-12
    ranges = np.full(len(angles), np.inf)
    for box in boxes:  # slab method
        t0, t1 = ((np.array(corner) - pose[:2]) / directions for corner in (box[:2], box[2:]))
        t_entry = np.minimum(t0, t1).max(axis=1)
        t_exit = np.maximum(t0, t1).min(axis=1)
        distances = np.where(t_entry > 0, t_entry, t_exit)
        is_hit = (t_entry < t_exit) & (distances > 0)
        ranges = np.where(is_hit, np.minimum(ranges, distances), ranges)
    return ranges


def compute_wall_distances(points, boxes=(ROOM, PILLAR)):
    """Return the distance [m] from each of the (..., 2) `points` to the nearest side of `boxes`."""
    distances = []
    for box in np.array(boxes):
        offsets = abs(points - (box[:2] + box[2:]) / 2) - (box[2:] - box[:2]) / 2
        outside_distances = np.hypot(offsets[..., 0].clip(0), offsets[..., 1].clip(0))
        inside_distances = -offsets.max(axis=-1).clip(max=0)
        distances.append(outside_distances + inside_distances)
    return np.min(distances, axis=0)


def make_room_map(boxes=(ROOM, PILLAR), **layers):
    """Return a map with `layers` in which the sides of `boxes` are occupied."""
    grid = Grid((80, 130), 0.1, (-2.5, -1.5, 0.0))
    is_wall = compute_wall_distances(grid.compute_centres(), boxes) < 0.1
    return GridMap(grid, np.where(is_wall, 100, 0).astype(np.int8), layers)


@dataclass
class RecordedRobot:
    """The messages that a robot publishes while it drives. An empty topic is not published."""

    track: np.ndarray = field(default_factory=lambda: make_track(ROUTE))
    """(N, 3) true poses in the map frame."""
    odometry: np.ndarray | None = None
    """(N, 3) poses in the odometry frame, if they differ from `track`."""
    localised: bool = True
    """Whether map -> odom is published."""
    has_odom_tf: bool = True
    """Whether odom -> base_link is published."""
    odom_topic: str = "/odom"
    scan_topic: str = "/scan"
    frame_prefix: str = ""
    mount: tuple | None = tuple(poses.from_planar((0.1, 0, 0), z=0.2))
    """(7,) pose of the laser on the robot. With None it faces backwards and is not in TF."""
    start_time: float = START_TIME
    get_boxes: object = lambda elapsed: (ROOM, PILLAR)
    """Returns the obstacles at a time [s] after the start."""
    corrupt_ranges: object = lambda ranges: ranges
    """Returns a corrupted version of the exact ranges of a scan."""

    def write_drive(self, bag, on_tick=lambda now, pose: None):
        """Write the drive to `bag`, calling `on_tick` with each time [s] and true pose."""
        odom, base, laser = (self.frame_prefix + name for name in ("odom", "base_link", "laser"))
        true_poses = poses.from_planar(self.track)
        odom_poses = poses.from_planar(self.track if self.odometry is None else self.odometry)
        corrections = poses.compose_poses(true_poses, poses.invert_pose(odom_poses))
        if self.mount:
            bag.write_transforms([Transform(base, laser, 0.0, self.mount)], static=True)
        for tick, pose in enumerate(self.track):
            now = self.start_time + tick / RATE
            odom_transform = Transform(odom, base, now, odom_poses[tick])
            if self.has_odom_tf:
                bag.write_transforms([odom_transform])
            if self.localised:
                bag.write_transforms([Transform("map", odom, now, corrections[tick])])
            if self.odom_topic:
                bag.write_odometry(odom_transform, topic=self.odom_topic)
            if self.scan_topic and tick % 2 == 0:
                bag.write_scan(self._simulate_scan(now, laser, true_poses[tick]), self.scan_topic)
            on_tick(now, pose)

    def _simulate_scan(self, now, frame, base_pose):
        sensor = poses.compose_poses(base_pose, self.mount or poses.from_planar((0, 0, np.pi)))
        beams = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), np.zeros_like(ANGLES)])
        directions = poses.transform_points(sensor, beams) - sensor[:3]
        bearings = np.arctan2(directions[:, 1], directions[:, 0])
        boxes = self.get_boxes(now - self.start_time)
        ranges = cast_rays(boxes, np.array([*sensor[:2], 0]), bearings)
        return Scan(now, frame, ANGLES, self.corrupt_ranges(ranges), 0.05, 20.0)


def write_bag(path, *robots, grid_map=None):
    """Write `grid_map` and the drives of `robots`, or of a default robot, to the bag `path`."""
    with BagWriter(path) as bag:
        if grid_map:
            bag.write_map(0.0, grid_map)
        for robot in robots or [RecordedRobot()]:
            robot.write_drive(bag)
    return path


def read_messages(path):
    """Return the topic, type, receive time [ns] and content of each message, read by rosbags."""
    with AnyReader([path]) as reader:
        return [
            (
                connection.topic,
                connection.msgtype,
                receive_time_ns,
                STORE.deserialize_cdr(payload, connection.msgtype),
            )
            for connection, receive_time_ns, payload in reader.messages()
        ]


def write_messages(path, messages):
    """Write `messages`, as from `read_messages` or with raw payloads, to the bag `path`."""
    with BagWriter(path) as bag:
        for topic, message_type, receive_time_ns, message in messages:
            is_raw = isinstance(message, bytes)
            payload = message if is_raw else STORE.serialize_cdr(message, message_type)
            bag.write_raw(topic, message_type, receive_time_ns / 1e9, bytes(payload))
    return path


def read_recording(path, grid_map=None, **settings):
    """Read the single bag at `path` with the given `SourceSettings` fields."""
    (recording,) = read_recordings(path, grid_map, SourceSettings(**settings))
    return recording


def assert_follows(recording, waypoints=ROUTE, tolerance=0.06):
    """Return the only demonstration of `recording`, which must match `waypoints` end to end.

    `tolerance` is the maximum deviation [m].
    """
    (demo,) = recording.demonstrations
    route = make_track(waypoints, speed=0.1)[:, :2]
    assert np.linalg.norm(demo.points[[0, -1]] - route[[0, -1]], axis=1).max() < tolerance
    assert np.linalg.norm(demo.points[:, None] - route, axis=2).min(axis=1).max() < tolerance
    return demo


def get_occupied_points(grid_map):
    """Return the (N, 2) centres [m] of the occupied cells of `grid_map`."""
    return grid_map.grid.compute_centres()[grid_map.occupancy == 100]
