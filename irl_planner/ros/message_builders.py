"""Builds ROS messages from numbers and arrays. `perception.messages` does the reverse."""

import array
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point, Pose, PoseStamped, TransformStamped, Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid, Path
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.grid import Grid

_MARKER_HEIGHT = 0.02  # [m] above the map, so that RViz draws lines on top of it


def make_duration(seconds: float) -> Any:
    """Return a Duration of `seconds`."""
    sec, nanosec = _split_seconds(seconds)
    return Duration(sec=sec, nanosec=nanosec)


def make_header(stamp: float, frame: str) -> Any:
    """Return a Header with the time `stamp` [s] and the frame id `frame`."""
    sec, nanosec = _split_seconds(stamp)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame)


def make_pose(planar_pose: Sequence[float]) -> Any:
    """Return a Pose from `planar_pose`: x, y [m] and yaw [rad]."""
    x, y, yaw = map(float, planar_pose)
    message = Pose()
    message.position.x, message.position.y = x, y
    message.orientation.z, message.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


def make_transform(header: Any, child_frame: str, planar_pose: Sequence[float]) -> Any:
    """Return a TransformStamped from the frame of `header` to `child_frame`.

    `planar_pose` is x, y [m] and yaw [rad] of `child_frame` in the frame of `header`.
    """
    pose = make_pose(planar_pose)
    message = TransformStamped(header=header, child_frame_id=child_frame)
    message.transform.translation.x = pose.position.x
    message.transform.translation.y = pose.position.y
    message.transform.rotation = pose.orientation
    return message


def make_twist(velocity: Sequence[float], header: Any = None) -> Any:
    """Return a Twist, or with `header` a TwistStamped, of `velocity`: vx, vy [m/s], wz [rad/s]."""
    twist = Twist()
    twist.linear.x, twist.linear.y, twist.angular.z = map(float, velocity)
    return twist if header is None else TwistStamped(header=header, twist=twist)


def make_path(header: Any, points: Floats, final_yaw: float | None = None) -> Any:
    """Return a Path through the (N, 2) `points` [m], with each pose tangent to the path.

    `final_yaw` [rad], if given, is the heading of the last pose.
    """
    yaws = np.zeros(len(points))
    if len(points) > 1:
        dx, dy = np.gradient(points[:, :2], axis=0).T
        yaws = np.arctan2(dy, dx)
    if final_yaw is not None:
        yaws[-1:] = final_yaw
    planar_poses = np.column_stack([points[:, :2], yaws]).tolist()
    poses = [PoseStamped(header=header, pose=make_pose(pose)) for pose in planar_poses]
    return Path(header=header, poses=poses)


def make_occupancy_grid(header: Any, grid: Grid, values: Ints) -> Any:
    """Return an OccupancyGrid with the geometry `grid` and (rows, columns) `values` in -1..100."""
    # The message accepts an array.array as it is, whereas it validates each element of a list.
    data = array.array("b", values.astype(np.int8).tobytes())
    message = OccupancyGrid(header=header, data=data)
    message.info.height, message.info.width = map(int, grid.shape)
    message.info.resolution = float(grid.resolution)
    message.info.origin = make_pose(grid.origin)
    return message


def make_line_marker(
    header: Any, polylines: Iterable[Floats], colour: Sequence[float], width: float
) -> Any:
    """Return one Marker that draws all `polylines`, or a DELETE marker if they have no segment.

    Args:
        header: The stamp, and the frame of the points.
        polylines: (N, 2) arrays of x, y [m].
        colour: Red, green, blue and alpha, each in 0..1.
        width: The line width [m].
    """
    endpoints = []
    for points in polylines:
        # A LINE_LIST holds both endpoints of each segment, so interior points appear twice.
        endpoints += np.repeat(points[:, :2], 2, axis=0)[1:-1].tolist()
    action = Marker.ADD if endpoints else Marker.DELETE
    marker = Marker(header=header, type=Marker.LINE_LIST, action=action)
    red, green, blue, alpha = map(float, colour)
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=alpha)
    marker.scale.x = width
    marker.pose.orientation.w = 1.0
    marker.points = [Point(x=x, y=y, z=_MARKER_HEIGHT) for x, y in endpoints]
    return marker


def _split_seconds(seconds: float) -> tuple[int, int]:
    """Return whole seconds and nanoseconds."""
    return divmod(round(seconds * 1e9), 10**9)
