"""Shared topic names and QoS profiles, and subscriptions that adapt to their publishers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from tf2_msgs.msg import TFMessage

from irl_planner.core.errors import InputError
from irl_planner.core.motion import Velocity
from irl_planner.ros.base_node import IrlNode

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
COMMAND_TYPES = {"twist": Twist, "stamped": TwistStamped}
"""The message type for each value of the `cmd_vel_type` settings."""
RECORDER_NODE_NAME = "irl_recorder"
DRIVING_TOPIC = "irl_planner/driving"
"""Latched Bool: whether the planner has a goal."""
ABANDONED_PLAN_TOPIC = "irl_planner/abandoned"
"""Path: the plan that the planner was following when the operator took over."""
GRAPH_POLL_PERIOD = 0.5  # [s] between queries of the ROS graph for publishers and subscribers

_TF_QUEUE_DEPTH = 100  # messages


def make_best_effort_qos(depth: int) -> QoSProfile:
    """Return a profile of queue size `depth` that matches reliable and best-effort publishers."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def get_velocity(message: Any) -> Velocity:
    """Return vx, vy [m/s] and wz [rad/s] of `message`, which is or contains a Twist."""
    while hasattr(message, "twist"):
        message = message.twist
    return message.linear.x, message.linear.y, message.angular.z


def get_type_name(message_type: Any) -> str:
    """Return the ROS name of the class `message_type`, such as "geometry_msgs/msg/Twist"."""
    return f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"


def subscribe_to_tf(
    node: IrlNode, callback: Callable[[bool, Any], None], raw: bool = False
) -> None:
    """Call `callback(is_static, message)` for each TFMessage on /tf_static and /tf.

    With `raw`, `message` is the serialised bytes.
    """
    static_qos = QoSProfile(depth=_TF_QUEUE_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    dynamic_qos = make_best_effort_qos(_TF_QUEUE_DEPTH)
    for topic, is_static, qos in (("/tf_static", True, static_qos), ("/tf", False, dynamic_qos)):
        _create_draining_subscription(
            node, TFMessage, topic, partial(callback, is_static), qos, raw
        )


class AdaptiveSubscription:
    """A subscription with the message type and the strongest QoS that the publishers offer.

    Only the ROS graph shows whether a map is latched, or a command is Twist or TwistStamped.
    The owner must call `match_publishers` periodically.
    """

    def __init__(
        self,
        node: IrlNode,
        topic: str,
        message_types: list[Any],
        callback: Callable[[Any, Any], None],
        *,
        depth: int = 1,
        raw: bool = False,
    ) -> None:
        """Prepare the subscription, which is created once `topic` has a publisher.

        Args:
            node: The subscribing node.
            topic: The topic name.
            message_types: The accepted message classes, in order of preference.
            callback: Called with the message class and the message.
            depth: The queue size.
            raw: Whether to pass the serialised bytes instead of the message.
        """
        self._node = node
        self._topic = node.resolve_topic_name(topic)
        self._types_by_name = {get_type_name(cls): cls for cls in message_types}
        self._callback = callback
        self._depth = depth
        self._raw = raw
        self._type_and_qos: tuple[Any, QoSProfile] | None = None
        self._subscription: Any = None

    def match_publishers(self) -> None:
        """Recreate the subscription if the publishers' message type or QoS has changed."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        published_names = {publisher.topic_type for publisher in publishers}
        type_name = next((name for name in self._types_by_name if name in published_names), None)
        if type_name is None:
            return
        message_type = self._types_by_name[type_name]
        offers = [info.qos_profile for info in publishers if info.topic_type == type_name]
        qos = make_best_effort_qos(self._depth)
        if all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers):
            qos.reliability = ReliabilityPolicy.RELIABLE
        if all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        if (message_type, qos) != self._type_and_qos:
            if self._subscription is not None:
                self._node.destroy_subscription(self._subscription)
            self._type_and_qos = message_type, qos
            callback = partial(self._callback, message_type)
            self._subscription = _create_draining_subscription(
                self._node, message_type, self._topic, callback, qos, self._raw
            )


class GridSubscriber:
    """Subscribes to the map, the layers in `topics.layers`, and every layers/NAME topic."""

    def __init__(
        self, node: IrlNode, callback: Callable[[str | None, Any], None], raw: bool = False
    ) -> None:
        """Call `callback(layer, message)` for each OccupancyGrid. `layer` is None for the map.

        With `raw`, `message` is the serialised bytes.
        """
        self._node = node
        self._callback = callback
        self._raw = raw
        self._subscriptions: dict[str | None, AdaptiveSubscription] = {}
        self.topics: dict[str | None, str] = {}
        """Topic names by layer name. The map's key is None."""
        if node.settings.topics.map:
            self._add_subscription(None, node.settings.topics.map)
        for entry in node.settings.topics.layers:
            layer, _, topic = (token.strip() for token in entry.partition("="))
            if not (layer.isidentifier() and topic):
                raise InputError(
                    f"topics.layers contains '{entry}'; expected NAME=TOPIC, such as people=/people"
                )
            self._add_subscription(layer, topic)
        node.create_steady_timer(GRAPH_POLL_PERIOD, self._poll_graph)

    def _add_subscription(self, layer: str | None, topic: str) -> None:
        def on_message(_: Any, message: Any) -> None:
            self._callback(layer, message)

        self.topics[layer] = topic
        self._subscriptions[layer] = AdaptiveSubscription(
            self._node, topic, [OccupancyGrid], on_message, raw=self._raw
        )

    def _poll_graph(self) -> None:
        layer_namespace = self._node.resolve_topic_name("layers")
        for topic, type_names in self._node.get_topic_names_and_types():
            namespace, _, layer = topic.rpartition("/")
            is_layer = namespace == layer_namespace and get_type_name(OccupancyGrid) in type_names
            if is_layer and layer not in self.topics:
                self._add_subscription(layer, topic)
        for subscription in self._subscriptions.values():
            subscription.match_publishers()


def _create_draining_subscription(
    node: IrlNode,
    message_type: Any,
    topic: str,
    callback: Callable[[Any], None],
    qos: QoSProfile,
    raw: bool,
) -> Any:
    """Return a subscription that processes its whole queue whenever it is executed.

    rclpy's executor takes one message per topic and iteration, so a high-rate topic would lag
    further and further while the node is busy.
    """

    def drain_queue(message: Any) -> None:
        callback(message)
        with subscription.handle:
            for _ in range(qos.depth - 1):
                message_and_info = subscription.handle.take_message(message_type, raw)
                if message_and_info is None:
                    break
                callback(message_and_info[0])

    subscription = node.create_subscription(message_type, topic, drain_queue, qos, raw=raw)
    return subscription
