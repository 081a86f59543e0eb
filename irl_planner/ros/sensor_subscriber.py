"""The planner's inputs: TF, odometry, laser scans, point clouds, the map and its layers."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan, PointCloud2

from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.motion import Rays, RobotState
from irl_planner.core.transforms import TransformError
from irl_planner.perception import messages
from irl_planner.perception.cloud_keyframes import CloudKeyframe
from irl_planner.perception.cloud_rays import CloudProjector
from irl_planner.perception.scan_rays import project_scan
from irl_planner.robots.footprint import make_footprint
from irl_planner.ros import topics
from irl_planner.ros.base_node import IrlNode
from irl_planner.ros.map_listener import MapListener

_MAX_STAMP_LEAD = 2.0  # [s]; a stamp further in the future comes from a different clock


class SensorSubscriber(MapListener):
    """Extends `MapListener` with the robot's state and its range sensors, in the global frame."""

    def __init__(self, node: IrlNode, on_rays: Callable[[Rays], None]) -> None:
        """Call `on_rays` for each laser scan and point cloud, once every sensor has sent one."""
        super().__init__(node)
        self._on_rays = on_rays
        self._base_frame = node.settings.frames.robot_base_frame
        self.footprint = make_footprint(node.settings.robot)
        """Cloud points inside it are the robot's own body. A new model can change its radius."""
        self._odometry: Any = None
        self._subscribe_to_tf()
        names = node.settings.topics
        scan_topics = [topic for topic in (names.scan, *names.extra_scans) if topic]
        cloud_topics = [topic for topic in (names.cloud, *names.extra_clouds) if topic]
        terrain = node.settings.sources.terrain
        self._cloud_projectors = {topic: CloudProjector(terrain) for topic in cloud_topics}
        self._sensor_topics = {*scan_topics, *cloud_topics}
        self._silent_topics = set(self._sensor_topics)
        for message_type, topic, handler in (
            (Odometry, names.odom, partial(self._on_odometry)),
            *((LaserScan, topic, partial(self._on_scan, topic)) for topic in scan_topics),
            *((PointCloud2, topic, partial(self._on_cloud, topic)) for topic in cloud_topics),
        ):
            if topic:
                callback = partial(self._handle_message, topic, handler)
                qos = topics.make_best_effort_qos(1)
                node.create_subscription(message_type, topic, callback, qos)

    def clear_stamped_data(self) -> None:
        """Discard all time-stamped data, which a clock jump invalidates."""
        self._transforms.clear_dynamic()
        self.live_map.clear_keyframes()
        for projector in self._cloud_projectors.values():
            projector.clear_memory()
        self._odometry = None
        self._silent_topics = set(self._sensor_topics)

    def get_robot_state(self) -> RobotState:
        """Return the latest pose, stamped with the time of the oldest transform in its TF chain.

        The velocity is None unless the odometry's stamp is within `control.pose_timeout` of that.

        Raises:
            TransformError: TF has no usable pose of the base frame in the global frame.
        """
        latest_stamp = self._transforms.get_time_range(self._global_frame, self._base_frame)[1]
        stamp = self._validate_stamp(latest_stamp, f"'{self._base_frame}'")
        odom_frame = self._find_odom_frame()
        localisation = self._transforms.lookup_transform(self._global_frame, odom_frame)
        base_pose = self._transforms.lookup_transform(odom_frame, self._base_frame)
        pose = tuple(poses.to_planar(poses.compose_poses(localisation, base_pose)).tolist())
        odom_pose = None
        if odom_frame != self._global_frame:
            odom_pose = tuple(poses.to_planar(base_pose).tolist())
        timeout = self._node.settings.control.pose_timeout
        velocity = None
        if self._odometry and abs(messages.get_stamp(self._odometry) - stamp) <= timeout:
            velocity = topics.get_velocity(self._odometry)
        return RobotState(stamp, pose, velocity, odom_pose)

    def to_global_frame(self, frame: str, pose_messages: list[Any]) -> Floats:
        """Return `pose_messages`, given in `frame`, as (N, 3) global x, y [m] and yaw [rad].

        The latest transform of `frame` is used, whatever the stamps of the messages.

        Raises:
            InputError: `pose_messages` is empty or contains an invalid pose.
            TransformError: TF does not connect `frame` to the global frame.
        """
        local_poses = [messages.to_pose(message) for message in pose_messages]
        if not local_poses:
            raise InputError("the message contains no poses; expected at least one")
        if not poses.is_valid(local_poses).all():
            raise InputError("a pose is not finite, is out of range or has a zero quaternion")
        frame_pose = self._transforms.lookup_transform(self._global_frame, frame)
        return poses.to_planar(poses.compose_poses(frame_pose, poses.normalise_pose(local_poses)))

    def _on_odometry(self, message: Any) -> None:
        self._odometry = message

    def _on_scan(self, topic: str, message: Any) -> None:
        scan = messages.to_scan(message)
        stamp = self._validate_stamp(scan.stamp, "the scan")
        self._forward_rays(topic, project_scan(scan, self._lookup_pose(scan.frame, stamp), stamp))

    def _on_cloud(self, topic: str, message: Any) -> None:
        cloud = messages.to_cloud(message, topic)
        stamp = self._validate_stamp(cloud.stamp, "the cloud")
        cloud = replace(cloud, stamp=stamp)
        sensor_pose = self._lookup_pose(cloud.frame, stamp)
        base_pose = self._lookup_pose(self._base_frame, stamp)
        if topic == self._node.settings.topics.cloud:
            self._add_keyframe(cloud, sensor_pose, base_pose)
        projector = self._cloud_projectors[topic]
        rays = projector.project_cloud(cloud, sensor_pose, base_pose, self.footprint)
        self._forward_rays(topic, rays)

    def _add_keyframe(
        self, cloud: messages.CloudMessage, sensor_pose: Floats, base_pose: Floats
    ) -> None:
        """Add `cloud` to the live map if it is due. The (7,) poses are in the odometry frame."""
        localisation = self._transforms.lookup_transform(
            self._global_frame, self._find_odom_frame()
        )
        planar_pose = poses.to_planar(poses.compose_poses(localisation, base_pose))
        if self.live_map.needs_keyframe(cloud.stamp, planar_pose):
            global_pose = poses.compose_poses(localisation, sensor_pose)
            global_cloud = replace(cloud, points=poses.transform_points(global_pose, cloud.points))
            is_on_robot = self.footprint.contains_points(
                global_cloud.points[:, :2], tuple(planar_pose.tolist())
            )
            keyframe = CloudKeyframe(global_cloud.select_points(~is_on_robot), planar_pose)
            self.live_map.add_keyframe(keyframe)

    def _forward_rays(self, topic: str, rays: Rays) -> None:
        """Pass on `rays`. The navigator times out each sensor, but knows only those it has seen."""
        self._silent_topics.discard(topic)
        if self._silent_topics and self._node.settings.control.require_scan:
            raise InputError(f"ignored, because nothing has arrived on {min(self._silent_topics)}")
        is_in_odom_frame = self._find_odom_frame() != self._global_frame
        self._on_rays(replace(rays, source=topic, is_in_odom_frame=is_in_odom_frame))

    def _lookup_pose(self, frame: str, stamp: float) -> Floats:
        """Return the (7,) pose of `frame` at `stamp` [s], in the frame of `_find_odom_frame`."""
        tolerance = self._node.settings.control.pose_timeout
        return self._transforms.lookup_transform(self._find_odom_frame(), frame, stamp, tolerance)

    def _find_odom_frame(self) -> str:
        """Return the child of the global frame in which the base moves, else the global frame."""
        ancestors = self._transforms.get_ancestors(self._base_frame)
        odom_frame = self._global_frame
        if self._global_frame in ancestors:
            odom_frame = ancestors[max(ancestors.index(self._global_frame) - 1, 0)]
        latest_stamp = self._transforms.get_time_range(odom_frame, self._base_frame)[1]
        return odom_frame if math.isfinite(latest_stamp) else self._global_frame

    def _validate_stamp(self, stamp: float, subject: str) -> float:
        """Return `stamp` [s], clamped to the current time. `subject` names its source in errors."""
        now = self._node.get_time()
        if stamp == math.inf:
            raise TransformError(
                f"/tf has no dynamic transform between '{self._global_frame}' and {subject}"
            )
        if stamp > now + _MAX_STAMP_LEAD:
            raise TransformError(
                f"the stamp of {subject} is more than {_MAX_STAMP_LEAD:g} s in the future; "
                "give all nodes the same use_sim_time"
            )
        return min(stamp, now)
