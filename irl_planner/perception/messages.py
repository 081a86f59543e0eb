"""Conversion of ROS messages to arrays. Messages from rosbags and rclpy have the same fields."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core import poses
from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import OCCUPIED, UNKNOWN, GridMap
from irl_planner.core.limits import CLOUD_POINTS, MAP_CELLS
from irl_planner.core.transforms import Transform, normalise_frame_name

# The NumPy type code for each value of sensor_msgs/PointField.datatype.
_POINT_FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_MAX_SWEEP_DURATION = 0.5  # [s] from the first beam of a scan to the last


@dataclass(frozen=True)
class Scan:
    """One scan of a planar laser, in the sensor's frame."""

    stamp: float
    frame: str
    angles: Floats
    """(N,) [rad] about the z axis of `frame`."""
    ranges: Floats
    """(N,) [m], as in REP 117: +inf is no return, -inf too close to measure, NaN no reading."""
    range_min: float
    range_max: float
    time_increment: float = 0.0
    """Time [s] between two beams."""

    def to_points(self) -> Floats:
        """Return the (M, 3) end points [m], in `frame`, of the beams with a finite range."""
        is_finite = np.isfinite(self.ranges)
        ranges, angles = self.ranges[is_finite], self.angles[is_finite]
        return np.column_stack(
            [ranges * np.cos(angles), ranges * np.sin(angles), np.zeros_like(ranges)]
        )


@dataclass(frozen=True)
class CloudMessage:
    """The valid points of a PointCloud2: none is NaN, infinite or at the sensor's origin."""

    stamp: float
    frame: str
    points: Floats
    """(N, 3) float64 [m] in `frame`."""
    intensity: Floats | None
    """(N,) in the sensor's own units."""
    colours: Floats | None
    """(N, 3) red, green and blue in 0..1."""

    def select_points(self, selection: Ints | Bools) -> "CloudMessage":
        """Return the cloud of the points in `selection`, an index array or an (N,) mask."""
        intensity = None if self.intensity is None else self.intensity[selection]
        colours = None if self.colours is None else self.colours[selection]
        return CloudMessage(self.stamp, self.frame, self.points[selection], intensity, colours)


def get_stamp(message: Any) -> float:
    """Return the header stamp [s] of `message`."""
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def get_frame_id(message: Any) -> str:
    """Return the header frame of `message`, without a leading slash."""
    return normalise_frame_name(message.header.frame_id)


def to_pose(message: Any) -> Floats:
    """Return the (7,) position [m] and quaternion x, y, z, w of `message`.

    `message` is a Pose, a Transform, or a message that wraps one, such as Odometry. An all-zero
    quaternion is read as the identity.
    """
    while hasattr(message, "pose") or hasattr(message, "transform"):
        message = message.pose if hasattr(message, "pose") else message.transform
    if hasattr(message, "position"):
        position, rotation = message.position, message.orientation
    else:
        position, rotation = message.translation, message.rotation
    is_unset = not (rotation.x or rotation.y or rotation.z or rotation.w)
    w = 1.0 if is_unset else rotation.w
    return np.array([position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, w])


def to_transforms(message: Any) -> list[Transform]:
    """Return the transforms of `message`, which is a TFMessage or a single stamped pose.

    The child frame is "" if the message has no `child_frame_id`.
    """
    return [
        Transform(
            get_frame_id(stamped),
            normalise_frame_name(getattr(stamped, "child_frame_id", "")),
            get_stamp(stamped),
            to_pose(stamped),
        )
        for stamped in getattr(message, "transforms", [message])
    ]


def to_grid_map(message: Any, name: str) -> GridMap:
    """Convert the OccupancyGrid `message` to a map in its header frame.

    `name`, usually the topic, names the map in errors. Values outside 0..100 become unknown.
    """
    info = message.info
    MAP_CELLS.check_amount(info.width * info.height, name)
    occupancy = np.array(message.data, np.int8)
    if not occupancy.size or occupancy.size != info.width * info.height:
        raise InputError(
            f"{name}: data has {occupancy.size} cells for a width x height of "
            f"{info.width} x {info.height}; publish a complete, non-empty map"
        )
    occupancy[(occupancy < 0) | (occupancy > OCCUPIED)] = UNKNOWN
    origin = to_pose(info.origin)
    if not poses.is_valid(origin):
        raise InputError(f"{name}: info.origin is {origin}; publish a finite pose")
    x, y, yaw = map(float, poses.to_planar(origin))
    resolution = float(str(np.float32(info.resolution)))  # 0.05, not 0.05000000074505806
    grid = Grid((info.height, info.width), resolution, (x, y, yaw))
    return GridMap(grid, occupancy.reshape(grid.shape), name=name)


def to_layer(source: GridMap, grid: Grid, source_pose: ArrayLike = poses.IDENTITY) -> Floats:
    """Resample the values 0..100 of `source` to a float32 layer on `grid`, in 0..1.

    `source_pose` is the (7,) pose of the frame of `source` in the frame of `grid`. Cells that are
    unknown in `source`, or outside it, are 0.
    """
    values = resample_occupancy(source, grid, source_pose)
    return np.maximum(values, 0).astype(np.float32) / np.float32(OCCUPIED)


def resample_occupancy(source: GridMap, grid: Grid, source_pose: ArrayLike = poses.IDENTITY) -> Any:
    """Return the (rows, columns) int8 occupancy of `source` at the cell centres of `grid`.

    `source_pose` is the (7,) pose of the frame of `source` in the frame of `grid`. Cells outside
    `source` are unknown.
    """
    x, y, yaw = poses.to_planar(
        poses.compose_poses(source_pose, poses.from_planar(source.grid.origin))
    )
    source_grid = Grid(source.grid.shape, source.grid.resolution, (x, y, yaw))
    if source_grid == grid:
        return source.occupancy
    # The mapping between the grids is affine, so three cell centres determine it.
    first, next_column, next_row = source_grid.to_cells(
        grid.to_world([(0.5, 0.5), (1.5, 0.5), (0.5, 1.5)])
    )
    column_step, row_step = next_column - first, next_row - first
    rows, columns = np.arange(grid.shape[0])[:, None], np.arange(grid.shape[1])
    u, v = (
        np.floor(first[axis] + columns * column_step[axis] + rows * row_step[axis])
        .clip(-1, size)
        .astype(np.intp)
        for axis, size in enumerate(source_grid.shape[::-1])
    )
    # The indices -1 and `size` both select the padding.
    return np.pad(source.occupancy, (0, 1), constant_values=UNKNOWN)[v, u]


def to_scan(message: Any, ranges: ArrayLike | None = None) -> Scan:
    """Convert the LaserScan `message` to a `Scan` whose ranges follow REP 117.

    A range of 0 or below `range_min` becomes NaN, and one at or above `range_max` becomes +inf.
    (K, N) `ranges` [m] replace those of `message`, to convert K scans of one geometry at once.
    """
    ranges = np.array(message.ranges if ranges is None else ranges, np.float32)
    range_min, range_max = float(message.range_min), float(message.range_max)
    if not range_max > range_min:  # the driver left the limits unset
        range_min, range_max = 0.0, np.inf
    ranges[((ranges < range_min) | (ranges == 0)) & (ranges > -np.inf)] = np.nan
    ranges[ranges >= range_max] = np.inf
    angles = message.angle_min + message.angle_increment * np.arange(ranges.shape[-1])
    time_increment = float(message.time_increment)
    if not 0 < time_increment * len(angles) < _MAX_SWEEP_DURATION:  # unset, or in another unit
        time_increment = 0.0
    stamp, frame = get_stamp(message), get_frame_id(message)
    return Scan(stamp, frame, angles, ranges, range_min, range_max, time_increment)


def to_cloud(message: Any, name: str = "point cloud") -> CloudMessage:
    """Convert the PointCloud2 `message`, of any field layout. `name` names it in errors."""
    CLOUD_POINTS.check_amount(message.width * message.height, name)
    fields = {field.name: field for field in message.fields}
    stamp, frame = get_stamp(message), get_frame_id(message)
    if message.width * message.height == 0:
        return CloudMessage(stamp, frame, np.empty((0, 3)), None, None)

    intensity_field = fields.get("intensity") or fields.get("reflectivity")
    colour_field = fields.get("rgb") or fields.get("rgba")
    intensity = colours = None
    try:
        points = np.stack([_read_field(message, fields[axis]) for axis in "xyz"], axis=1)
        points = points.astype(float)
        is_valid = np.isfinite(points).all(axis=1) & points.any(axis=1)
        if intensity_field:
            values = _read_field(message, intensity_field)[is_valid]
            intensity = np.nan_to_num(values.astype(np.float32))
        if colour_field:
            packed = _read_field(message, colour_field, "u4")[is_valid, None]
            colours = ((packed >> np.array([16, 8, 0], np.uint32)) & 255) / np.float32(255)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{name}: {len(message.data)} bytes with fields {', '.join(fields)} do not hold "
            f"{message.width} x {message.height} points; publish complete clouds with x, y and z"
        ) from None
    return CloudMessage(stamp, frame, points[is_valid], intensity, colours)


def _read_field(message: Any, field: Any, type_code: str | None = None) -> Any:
    """Return the (N,) values of a PointCloud2 `field`, read as `type_code` if that is given."""
    byte_order = ">" if message.is_bigendian else "<"
    dtype = byte_order + (type_code or _POINT_FIELD_TYPES[field.datatype])
    shape = message.height, message.width
    strides = message.row_step if message.height > 1 else 0, message.point_step
    return np.ndarray(shape, dtype, memoryview(message.data), field.offset, strides).ravel()
