"""The recorder node: writes each demonstration to a rosbag2."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus as ActionGoalStatus
from action_msgs.msg import GoalStatusArray
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Joy, LaserScan, PointCloud2
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage

from irl_planner.core.errors import InputError, IrlPlannerError
from irl_planner.core.transforms import TransformTree
from irl_planner.online.bag_recorder import (
    CLOUD_TOPIC,
    BagRecorder,
    MotionMonitor,
    SerializedMessage,
)
from irl_planner.perception.messages import to_pose, to_transforms
from irl_planner.ros import topics
from irl_planner.ros.base_node import ERROR, OK, WARN, IrlNode
from irl_planner.training.takeovers import mark_takeover

_NAV2_CONTROLLER_STATUS_TOPIC = "follow_path/_action/status"
_TF_CACHE_DURATION = 1.0  # [s]
_MOTION_POLL_PERIOD = 0.1  # [s] of ROS time
_INPUT_TIMEOUT = 1.0  # [s] without a message, after which an input counts as missing
_MOTION_TIMEOUT = 0.5  # [s] after the last displacement, for which the robot counts as moving
_TAKEOVER_GRACE_PERIOD = 3.0  # [s] of extra standstill that is allowed right after a takeover


class RecorderNode(IrlNode):
    """Records on a service call, on a button press, or automatically while the operator drives.

    Bags use fixed topic names, whatever the robot's topics are called, so they load without flags.
    """

    def __init__(self) -> None:
        sections = ("directory", "topics", "frames", "recorder")
        super().__init__(topics.RECORDER_NODE_NAME, sections, dynamic_sections=("recorder",))
        self._bag_recorder = BagRecorder(self.workspace)
        self._motion_monitor = MotionMonitor()
        self._transforms = TransformTree(cache_duration=_TF_CACHE_DURATION)
        self._static_transforms: dict[str, Any] = {}
        """TransformStamped messages by child frame."""
        self._last_message_times: dict[str, float] = {}
        """ROS time [s] by bag topic. It is infinite for a latched topic, which never times out."""
        self._is_controller_active: dict[str, bool] = {}
        """By status topic, whether that autonomous controller is driving the robot."""
        self._previous_buttons: list[int] = []
        self._is_automatic_recording = False
        self._distance_at_start = 0.0
        self._is_waiting_for_standstill = False
        """Blocks automatic recording until the robot has stopped, after a stop or an error."""
        self._last_result = ""
        self._is_last_result_error = False
        self._missing_inputs: list[str] = []
        self._create_subscriptions()
        self.create_trigger_service("start", self._start_recording)
        self.create_trigger_service("stop", self._stop_recording)
        self.create_trigger_service("discard", self._discard_recording)
        self.add_clock_reset_callback(self._on_clock_reset)
        self.create_timer(
            _MOTION_POLL_PERIOD, partial(self._call_and_report_errors, self._poll_motion)
        )
        self.create_steady_timer(topics.GRAPH_POLL_PERIOD, self._flush_and_poll_graph)

    def get_diagnostic_values(self) -> dict[str, Any]:
        """Return the paths of the open bag and the last bag, and the missing inputs."""
        return {
            "recording": self._bag_recorder.path or "",
            "last": self._bag_recorder.last_path or "",
            "missing": "; ".join(self._missing_inputs),
        }

    def close(self) -> None:
        """Close the open bag."""
        if self._is_recording():
            self._call_and_report_errors(self._stop_recording)

    def _create_subscriptions(self) -> None:
        topic_names = self.settings.topics
        topics.subscribe_to_tf(self, self._on_tf, raw=True)
        self._grid_subscriber = topics.GridSubscriber(self, self._on_grid, raw=True)
        command_types = list(topics.COMMAND_TYPES.values())
        self._adaptive_subscriptions = [
            topics.AdaptiveSubscription(
                self,
                topic,
                message_types,
                partial(self._record_message, bag_topic),
                depth=50,
                raw=True,
            )
            for bag_topic, topic, message_types in (
                ("/odom", topic_names.odom, [Odometry]),
                ("/scan", topic_names.scan, [LaserScan]),
                (CLOUD_TOPIC, topic_names.cloud, [PointCloud2]),
                ("/cmd_vel", topic_names.cmd_vel, command_types),
                ("/cmd_vel_teleop", topic_names.teleop, command_types),
            )
            if topic
        ]
        if topic_names.joy:
            joy_qos = topics.make_best_effort_qos(10)
            self.create_subscription(Joy, topic_names.joy, self._on_joy, joy_qos)
        on_takeover = partial(self._call_and_report_errors, self._on_takeover)
        self.create_subscription(Path, topics.ABANDONED_PLAN_TOPIC, on_takeover, 1)
        self.create_subscription(
            Bool, topics.DRIVING_TOPIC, self._on_planner_driving, topics.LATCHED_QOS
        )
        self.create_subscription(
            GoalStatusArray, _NAV2_CONTROLLER_STATUS_TOPIC, self._on_nav2_status, topics.LATCHED_QOS
        )

    def _record_message(
        self, bag_topic: str, message_type: Any, data: bytes, latched: bool = False
    ) -> None:
        now = self.get_time()
        self._last_message_times[bag_topic] = math.inf if latched else now
        if self._is_driving_autonomously() and not latched:
            return  # training on a planner's own output would reinforce its errors
        message = SerializedMessage(
            bag_topic, topics.get_type_name(message_type), now, data, latched
        )
        self._call_and_report_errors(self._bag_recorder.add_message, message)
        if message_type is Odometry:
            x, y = to_pose(deserialize_message(data, Odometry))[:2]
            self._motion_monitor.update_position(now, bag_topic, (x, y))

    def _on_grid(self, layer: str | None, data: bytes) -> None:
        self._record_message(_get_grid_bag_topic(layer), OccupancyGrid, data, latched=True)

    def _on_tf(self, is_static: bool, data: bytes) -> None:
        message = deserialize_message(data, TFMessage)
        for transform in to_transforms(message):
            self._transforms.add_transform(transform, static=is_static)
        if is_static:
            # Each publisher sends only its own transforms, and a bag must begin with all of them.
            for stamped in message.transforms:
                self._static_transforms[stamped.child_frame_id] = stamped
            merged = TFMessage(transforms=list(self._static_transforms.values()))
            self._record_message("/tf_static", TFMessage, serialize_message(merged), latched=True)
        else:
            self._record_message("/tf", TFMessage, data)

    def _on_planner_driving(self, message: Any) -> None:
        self._is_controller_active[topics.DRIVING_TOPIC] = message.data

    def _on_nav2_status(self, message: Any) -> None:
        self._is_controller_active[_NAV2_CONTROLLER_STATUS_TOPIC] = any(
            goal.status == ActionGoalStatus.STATUS_EXECUTING for goal in message.status_list
        )

    def _on_takeover(self, abandoned_plan: Any) -> None:
        """Start a separate bag for the correction. If it replaces a manual one, it is manual."""
        if not self.settings.recorder.takeovers:
            return
        # The planner's message on DRIVING_TOPIC can arrive after this one.
        self._is_controller_active[topics.DRIVING_TOPIC] = False
        is_manual = self._is_recording() and not self._is_automatic_recording
        if self._is_recording():
            self._stop_recording()
        self._start_recording(automatic=not is_manual)
        self._motion_monitor.last_motion_time = self.get_time() + _TAKEOVER_GRACE_PERIOD
        assert self._bag_recorder.path is not None
        points = np.array([to_pose(pose)[:2] for pose in abandoned_plan.poses])
        mark_takeover(self._bag_recorder.path, points)

    def _on_joy(self, message: Any) -> None:
        buttons = list(message.buttons)
        newly_pressed = {
            index
            for index, was_down in enumerate(self._previous_buttons[: len(buttons)])
            if buttons[index] and not was_down
        }
        self._previous_buttons = buttons
        if self.settings.recorder.record_button in newly_pressed:
            toggle = self._stop_recording if self._is_recording() else self._start_recording
            self._call_and_report_errors(toggle)
        if self.settings.recorder.discard_button in newly_pressed:
            self._call_and_report_errors(self._discard_recording)

    def _on_clock_reset(self) -> None:
        """Close the open bag, whose messages are ordered by time and so cannot span a reset."""
        if self._is_recording():
            self._call_and_report_errors(self._stop_recording)
        self._transforms.clear_dynamic()
        self._bag_recorder.clear_lead_in()
        self._motion_monitor.reset()
        self._last_message_times = {
            topic: stamp for topic, stamp in self._last_message_times.items() if stamp == math.inf
        }

    def _start_recording(self, automatic: bool = False) -> str:
        missing_inputs, can_record = self._check_inputs()
        if not can_record:
            raise InputError(f"cannot record: {'; '.join(missing_inputs)}")
        self._bag_recorder.start_recording(self.get_time())
        self._is_automatic_recording = automatic
        self._distance_at_start = self._motion_monitor.distance
        return self._update_status("")

    def _stop_recording(self) -> str:
        distance = self._motion_monitor.distance - self._distance_at_start
        self._is_waiting_for_standstill = True
        min_length = self.settings.sources.min_length
        if self._is_recording() and self._is_automatic_recording and distance < min_length:
            self._bag_recorder.delete_recording()
            return self._update_status(
                f"dropped a recording of {distance:.1f} m, "
                f"which is below sources.min_length ({min_length:g} m)"
            )
        bag_path = self._bag_recorder.stop_recording()
        return self._update_status(f"saved {bag_path}, {distance:.1f} m")

    def _discard_recording(self) -> str:
        self._is_waiting_for_standstill = True
        destination = self._bag_recorder.discard_recording()
        return self._update_status(f"discarded to {destination}")

    def _poll_motion(self) -> None:
        """Start or stop an automatic recording, according to the robot's motion."""
        now = self.get_time()
        if self._is_driving_autonomously():
            self._bag_recorder.clear_lead_in()
            self._motion_monitor.reset()
        elif not self._is_receiving("/odom") and self._has_tf_pose():
            base_frame = self.settings.frames.robot_base_frame
            root_frame = self._transforms.get_ancestors(base_frame)[-1]
            x, y = self._transforms.lookup_transform(root_frame, base_frame)[:2]
            self._motion_monitor.update_position(now, root_frame, (x, y))
        standstill_time = self._motion_monitor.get_standstill_time(now)
        is_idle = standstill_time >= self.settings.recorder.idle_time
        is_moving = standstill_time < _MOTION_TIMEOUT
        if self._is_recording():
            if self._is_automatic_recording and is_idle:
                self._stop_recording()
                self._is_waiting_for_standstill = False
        elif is_idle:
            self._is_waiting_for_standstill = False
        elif self.settings.recorder.automatic and is_moving and not self._is_waiting_for_standstill:
            self._start_recording(automatic=True)

    def _flush_and_poll_graph(self) -> None:
        self._call_and_report_errors(self._bag_recorder.flush)
        for subscription in self._adaptive_subscriptions:
            subscription.match_publishers()
        for topic in self._is_controller_active:
            if self.count_publishers(topic) == 0:  # the controller's process has exited
                self._is_controller_active[topic] = False
        self._update_status(self._last_result, self._is_last_result_error)

    def _is_recording(self) -> bool:
        return self._bag_recorder.path is not None

    def _is_driving_autonomously(self) -> bool:
        return any(self._is_controller_active.values())

    def _is_receiving(self, bag_topic: str) -> bool:
        last_message_time = self._last_message_times.get(bag_topic, -math.inf)
        return last_message_time >= self.get_time() - _INPUT_TIMEOUT

    def _has_tf_pose(self) -> bool:
        """Return whether /tf is active and the base frame's chain has a dynamic transform."""
        base_frame = self.settings.frames.robot_base_frame
        root_frame = self._transforms.get_ancestors(base_frame)[-1]
        latest_stamp = self._transforms.get_time_range(root_frame, base_frame)[1]
        return self._is_receiving("/tf") and math.isfinite(latest_stamp)

    def _check_inputs(self) -> tuple[list[str], bool]:
        """Return a description of each missing input, and whether a recording would be usable."""
        topic_names = self.settings.topics
        expected_topics = {
            "/odom": topic_names.odom,
            "/scan": topic_names.scan,
            CLOUD_TOPIC: topic_names.cloud,
        }
        for layer, topic in self._grid_subscriber.topics.items():
            expected_topics[_get_grid_bag_topic(layer)] = topic
        missing_inputs = [
            f"no messages on {self.resolve_topic_name(topic)}"
            for bag_topic, topic in expected_topics.items()
            if topic and not self._is_receiving(bag_topic)
        ]
        global_frame = self.settings.frames.global_frame
        base_frame = self.settings.frames.robot_base_frame
        has_map = self._is_receiving("/map")
        if not self._has_tf_pose():
            missing_inputs.append(f"no pose of '{base_frame}' on /tf")
        elif has_map and not self._transforms.are_connected(global_frame, base_frame):
            missing_inputs.append(f"no transform from '{global_frame}' to '{base_frame}' on /tf")
        has_clock = self.get_time() != 0
        if not has_clock:
            missing_inputs.append("no messages on /clock, although use_sim_time is true")
        has_pose = self._has_tf_pose() or self._is_receiving("/odom")
        has_obstacle_data = any(map(self._is_receiving, ("/map", "/scan", CLOUD_TOPIC)))
        return missing_inputs, has_clock and has_pose and has_obstacle_data

    def _update_status(self, result: str, is_error: bool = False) -> str:
        """Set and return the status. `result` describes the last operation, or is empty."""
        self._last_result = result
        self._is_last_result_error = is_error
        self._missing_inputs, can_record = self._check_inputs()
        if self._is_recording():
            state = f"recording {self._bag_recorder.path}"
        elif result:
            state = result
        else:
            state = "ready" if can_record else "cannot record"
        if is_error:
            level = ERROR
        elif self._missing_inputs:
            level = WARN
        else:
            level = OK
        return self.set_status(level, "; ".join([state, *self._missing_inputs]))

    def _call_and_report_errors(self, operation: Callable[..., object], *arguments: Any) -> None:
        """Call `operation` with `arguments`, and report an expected error in the status."""
        try:
            operation(*arguments)
        except (IrlPlannerError, OSError) as error:
            self._is_waiting_for_standstill = True
            self._update_status(str(error), is_error=True)


def _get_grid_bag_topic(layer: str | None) -> str:
    return f"/layers/{layer}" if layer else "/map"
