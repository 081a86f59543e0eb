"""The planner's velocity publisher, which also detects commands from the operator."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from irl_planner.core.motion import ZERO_VELOCITY, Velocity
from irl_planner.ros import topics
from irl_planner.ros.base_node import IrlNode
from irl_planner.ros.message_builders import make_header, make_twist

_OPERATOR_TIMEOUT = 0.5  # [s] for which an operator command stays active, as in twist_mux
_MAX_PENDING_ECHOES = 200  # published commands that have not yet been received back


class CommandPublisher:
    """Publishes velocity commands as Twist or TwistStamped, whichever the robot subscribes to."""

    def __init__(self, node: IrlNode, on_operator_command: Callable[[str], None]) -> None:
        """Call `on_operator_command` with the topic name for each command from another node."""
        self._node = node
        self._on_operator_command = on_operator_command
        self._topic = node.resolve_topic_name(node.settings.topics.cmd_vel)
        self.command_type = ""
        """A key of `topics.COMMAND_TYPES`, or "" until the type is known."""
        self.error = f"nothing subscribes to {self._topic}"
        """Why commands would not reach the robot, or "" if they would."""
        self._last_velocity = ZERO_VELOCITY
        self._publisher: Any = None
        self._echo_subscription: Any = None
        self._pending_echoes: deque[Velocity] = deque(maxlen=_MAX_PENDING_ECHOES)
        self._operator_motion_time = -math.inf
        self._teleop_subscription = self._subscribe_to_teleop()
        node.create_steady_timer(topics.GRAPH_POLL_PERIOD, self._poll_graph)

    def publish_velocity(self, velocity: Velocity) -> None:
        """Publish `velocity`: vx, vy [m/s] and wz [rad/s] in the robot's base frame.

        A repeated zero is skipped, because it would block the other inputs of a multiplexer.
        """
        is_repeated_zero = not any(velocity) and not any(self._last_velocity)
        if self._publisher is None or is_repeated_zero:
            return
        header = None
        if self.command_type == "stamped":
            header = make_header(self._node.get_time(), self._node.settings.frames.robot_base_frame)
        self._pending_echoes.append(velocity)
        self._publisher.publish(make_twist(velocity, header))
        self._last_velocity = velocity

    def is_operator_driving(self) -> bool:
        """Return whether the last command from another node is non-zero and still active."""
        return 0 <= self._node.get_time() - self._operator_motion_time < _OPERATOR_TIMEOUT

    def _subscribe_to_teleop(self) -> topics.AdaptiveSubscription | None:
        if not self._node.settings.topics.teleop:
            return None
        teleop_topic = self._node.resolve_topic_name(self._node.settings.topics.teleop)
        if teleop_topic == self._topic:
            return None
        return topics.AdaptiveSubscription(
            self._node,
            teleop_topic,
            list(topics.COMMAND_TYPES.values()),
            lambda _, message: self._on_external_command(teleop_topic, message),
            depth=10,
        )

    def _on_cmd_vel(self, message: Any) -> None:
        # Humble does not identify a message's publisher, so our commands are matched by value.
        velocity = topics.get_velocity(message)
        if velocity not in self._pending_echoes:
            self._on_external_command(self._topic, message)
            return
        # Also discard the older commands, whose echoes were lost.
        while self._pending_echoes.popleft() != velocity:
            pass

    def _on_external_command(self, topic: str, message: Any) -> None:
        is_moving = any(topics.get_velocity(message))
        self._operator_motion_time = self._node.get_time() if is_moving else -math.inf
        self._on_operator_command(topic)

    def _poll_graph(self) -> None:
        """Select the command type from the current subscribers of cmd_vel, and update `error`."""
        if self._teleop_subscription is not None:
            self._teleop_subscription.match_publishers()
        # This node and the recorder subscribe with whichever type is published.
        ignored_nodes = self._node.get_name(), topics.RECORDER_NODE_NAME
        subscribed_type_names = {
            info.topic_type
            for info in self._node.get_subscriptions_info_by_topic(self._topic)
            if info.node_name not in ignored_nodes
        }
        accepted_types = [
            command_type
            for command_type, message_type in topics.COMMAND_TYPES.items()
            if topics.get_type_name(message_type) in subscribed_type_names
        ]
        command_type = self._node.settings.planner.cmd_vel_type
        if command_type == "auto":
            command_type = accepted_types[0] if len(accepted_types) == 1 else self.command_type
        if not accepted_types:
            self.error = f"nothing subscribes to {self._topic}"
        elif command_type not in accepted_types:
            self.error = (
                f"the subscribers of {self._topic} expect "
                f"{' and '.join(sorted(subscribed_type_names))}; "
                f"set planner.cmd_vel_type to {' or '.join(accepted_types)}"
            )
        else:
            self.error = ""
        if command_type != self.command_type:
            self._recreate_publisher(command_type)

    def _recreate_publisher(self, command_type: str) -> None:
        node = self._node
        message_type = topics.COMMAND_TYPES[command_type]
        if self._publisher is not None:
            self.publish_velocity(ZERO_VELOCITY)
            node.destroy_subscription(self._echo_subscription)
            node.destroy_publisher(self._publisher)
        self.command_type = command_type
        self._pending_echoes.clear()
        self._publisher = node.create_publisher(message_type, self._topic, 10)
        self._echo_subscription = node.create_subscription(
            message_type, self._topic, self._on_cmd_vel, topics.make_best_effort_qos(50)
        )
