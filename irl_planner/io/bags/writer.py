"""Writing a ROS 2 bag that every distribution can play, and that stays readable after a crash."""

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rosbags import interfaces
from rosbags.rosbag2 import Writer, WriterError
from rosbags.typesys import Stores, get_typestore

from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import OCCUPIED, GridMap
from irl_planner.core.transforms import Transform
from irl_planner.perception.messages import Scan

COMMIT_PERIOD = 0.5
"""The maximum time [s] between two database commits while messages keep arriving."""

_INFINITE_DURATION = interfaces.QosTime(9223372036, 854775807)  # [s, ns]: RMW_DURATION_INFINITE
_LATCHED_QOS = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=100,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=_INFINITE_DURATION,
    lifespan=_INFINITE_DURATION,
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_INFINITE_DURATION,
    avoid_ros_namespace_conventions=False,
)
_FLOAT32_DATATYPE = 7  # sensor_msgs/PointField.FLOAT32
_FLOAT32_SIZE = 4  # [bytes]


class BagWriter:
    """Creates a sqlite3 bag directory of metadata version 8. Not thread-safe. Stamps are in [s]."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if set(str(self.path)) & set("?#%"):  # rosbags opens the path as a URI
            raise InputError(
                f"{self.path}: a bag path cannot contain ?, # or %; choose another path"
            )
        self._typestore = get_typestore(Stores.ROS2_HUMBLE)
        self._connections: dict[tuple[str, str], interfaces.Connection] = {}
        self._last_commit_time = time.monotonic()
        with self._translate_errors():
            self._writer = Writer(self.path, version=8)
            self._writer.open()
            # rosbags commits only on close. With a write-ahead log, a commit needs no disk sync.
            self._database: sqlite3.Connection = self._writer.storage.conn  # type: ignore[union-attr]
            self._database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")

    def __enter__(self) -> "BagWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def write_raw(
        self, topic: str, message_type: str, stamp: float, payload: bytes, *, latched: bool = False
    ) -> None:
        """Write a CDR `payload` of a standard `message_type`, such as "nav_msgs/msg/Odometry".

        If the first message on `topic` is `latched`, the topic gets transient-local durability.
        """
        key = topic, message_type
        with self._translate_errors():
            if key not in self._connections:
                self._connections[key] = self._writer.add_connection(
                    topic,
                    message_type,
                    typestore=self._typestore,
                    offered_qos_profiles=[_LATCHED_QOS] if latched else [],
                )
            self._writer.write(self._connections[key], round(stamp * 1e9), payload)
        if time.monotonic() - self._last_commit_time >= COMMIT_PERIOD:
            self.flush()

    def write_transforms(self, transforms: Sequence[Transform], *, static: bool = False) -> None:
        """Write `transforms` as one message on /tf, or on /tf_static if `static`."""
        stamped_transforms = [
            self._make_message(
                "geometry_msgs/TransformStamped",
                header=self._make_header(stamp, parent),
                child_frame_id=child,
                transform=self._make_pose(pose, "Transform", "Vector3"),
            )
            for parent, child, stamp, pose in transforms
        ]
        message = self._make_message("tf2_msgs/TFMessage", stamped_transforms)
        topic = "/tf_static" if static else "/tf"
        self._write_message(topic, transforms[0].stamp, message, latched=static)

    def write_odometry(
        self, transform: Transform, v: float = 0.0, w: float = 0.0, topic: str = "/odom"
    ) -> None:
        """Write the robot's `transform` with its velocities `v` [m/s] and `w` [rad/s]."""
        pose = self._make_pose(transform.pose)
        twist = self._make_message(
            "geometry_msgs/Twist",
            linear=self._make_message("geometry_msgs/Vector3", v, 0, 0),
            angular=self._make_message("geometry_msgs/Vector3", 0, 0, w),
        )
        covariance = np.zeros(36)
        message = self._make_message(
            "nav_msgs/Odometry",
            header=self._make_header(transform.stamp, transform.parent),
            child_frame_id=transform.child,
            pose=self._make_message("geometry_msgs/PoseWithCovariance", pose, covariance),
            twist=self._make_message("geometry_msgs/TwistWithCovariance", twist, covariance),
        )
        self._write_message(topic, transform.stamp, message)

    def write_scan(self, scan: Scan, topic: str = "/scan") -> None:
        """Write `scan`, whose angles must be evenly spaced, as a LaserScan."""
        angle_min, angle_max = float(scan.angles[0]), float(scan.angles[-1])
        message = self._make_message(
            "sensor_msgs/LaserScan",
            header=self._make_header(scan.stamp, scan.frame),
            angle_min=angle_min,
            angle_max=angle_max,
            angle_increment=(angle_max - angle_min) / (len(scan.angles) - 1),
            time_increment=0.0,
            scan_time=0.0,
            range_min=scan.range_min,
            range_max=scan.range_max,
            ranges=scan.ranges.astype(np.float32),
            intensities=np.empty(0, np.float32),
        )
        self._write_message(topic, scan.stamp, message)

    def write_cloud(self, stamp: float, frame: str, points: Floats, topic: str = "/points") -> None:
        """Write `points`, (N, 3) x, y, z [m] in `frame` or (N, 4) with intensity, to `topic`."""
        field_names = ("x", "y", "z", "intensity")[: points.shape[1]]
        fields = [
            self._make_message(
                "sensor_msgs/PointField",
                name=name,
                offset=_FLOAT32_SIZE * index,
                datatype=_FLOAT32_DATATYPE,
                count=1,
            )
            for index, name in enumerate(field_names)
        ]
        data = np.ascontiguousarray(points, "<f4").view(np.uint8).ravel()
        message = self._make_message(
            "sensor_msgs/PointCloud2",
            header=self._make_header(stamp, frame),
            height=1,
            width=len(points),
            fields=fields,
            is_bigendian=False,
            point_step=_FLOAT32_SIZE * len(field_names),
            row_step=len(data),
            data=data,
            is_dense=False,
        )
        self._write_message(topic, stamp, message)

    def write_map(
        self, stamp: float, grid_map: GridMap, frame: str = "map", topic: str = "/map"
    ) -> None:
        """Write `grid_map` latched on `topic`, and each layer on /layers/NAME, scaled to 0..100."""
        self.write_grid(stamp, grid_map, frame, topic)
        for name, layer in grid_map.layers.items():
            values = np.rint(layer.clip(0, 1) * OCCUPIED).astype(np.int8)
            self.write_grid(stamp, GridMap(grid_map.grid, values), frame, f"/layers/{name}")

    def write_grid(self, stamp: float, grid_map: GridMap, frame: str, topic: str) -> None:
        """Write the occupancy of `grid_map`, without its layers, as a latched OccupancyGrid."""
        grid = grid_map.grid
        header = self._make_header(stamp, frame)
        metadata = self._make_message(
            "nav_msgs/MapMetaData",
            map_load_time=header.stamp,
            resolution=grid.resolution,
            width=grid.shape[1],
            height=grid.shape[0],
            origin=self._make_pose(poses.from_planar(grid.origin)),
        )
        cells = grid_map.occupancy.astype(np.int8).ravel()
        message = self._make_message("nav_msgs/OccupancyGrid", header, metadata, cells)
        self._write_message(topic, stamp, message, latched=True)

    def flush(self) -> None:
        """Commit all written messages, so that they persist if this process is killed."""
        with self._translate_errors():
            self._database.commit()
        self._last_commit_time = time.monotonic()

    def close(self) -> None:
        """Finish the bag and write its metadata.yaml. Further calls have no effect."""
        if self._writer.storage is not None:
            self.flush()
            with self._translate_errors():
                # Merge the write-ahead log, so that readers need no write access to the directory.
                with suppress(sqlite3.OperationalError):  # a reader already has the database open
                    self._database.executescript(
                        "PRAGMA busy_timeout=0; PRAGMA journal_mode=DELETE"
                    )
                self._writer.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, WriterError) as error:
            raise InputError(
                f"{self.path}: cannot be written ({error}); choose a new directory with free space"
            ) from None

    def _write_message(
        self, topic: str, stamp: float, message: Any, *, latched: bool = False
    ) -> None:
        payload = bytes(self._typestore.serialize_cdr(message, message.__msgtype__))
        self.write_raw(topic, message.__msgtype__, stamp, payload, latched=latched)

    def _make_message(self, message_type: str, *fields: Any, **named_fields: Any) -> Any:
        """Construct a message whose `message_type` is written as "package/Name"."""
        return self._typestore.types[message_type.replace("/", "/msg/")](*fields, **named_fields)

    def _make_header(self, stamp: float, frame: str) -> Any:
        seconds = math.floor(stamp)
        nanoseconds = min(round((stamp - seconds) * 1e9), 999_999_999)
        time_message = self._make_message("builtin_interfaces/Time", seconds, nanoseconds)
        return self._make_message("std_msgs/Header", time_message, frame)

    def _make_pose(
        self, pose: ArrayLike, pose_type: str = "Pose", translation_type: str = "Point"
    ) -> Any:
        components = np.asarray(pose, float).tolist()
        return self._make_message(
            f"geometry_msgs/{pose_type}",
            self._make_message(f"geometry_msgs/{translation_type}", *components[:3]),
            self._make_message("geometry_msgs/Quaternion", *components[3:]),
        )
