"""Subscribes to the map and its layers, and transforms the layers to the global frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

from irl_planner.core.errors import InputError, IrlPlannerError
from irl_planner.core.transforms import TransformTree
from irl_planner.navigation.live_map import LiveMap
from irl_planner.perception import messages
from irl_planner.ros import topics
from irl_planner.ros.base_node import IrlNode

_TF_CACHE_DURATION = 2.0  # [s]


class MapListener:
    """Updates `live_map` from the map and layer topics."""

    def __init__(self, node: IrlNode) -> None:
        self._node = node
        self.live_map = LiveMap(node.settings)
        self.errors: dict[str, str] = {}
        """By topic, why its messages are currently rejected."""
        self._transforms = TransformTree(cache_duration=_TF_CACHE_DURATION)
        self._global_frame = node.settings.frames.global_frame
        self._pending_grids: dict[str | None, Any] = {}
        """Messages that wait for a transform, by layer name. The map's key is None."""
        self._is_subscribed_to_tf = False
        self._grid_subscriber = topics.GridSubscriber(node, self._on_grid)
        node.create_steady_timer(topics.GRAPH_POLL_PERIOD, self._retry_pending_grids)

    def _subscribe_to_tf(self) -> None:
        """Subscribe on first use only, because deserialising /tf costs much CPU time."""
        if not self._is_subscribed_to_tf:
            self._is_subscribed_to_tf = True
            topics.subscribe_to_tf(self._node, self._on_tf)

    def _on_tf(self, is_static: bool, message: Any) -> None:
        for transform in messages.to_transforms(message):
            self._transforms.add_transform(transform, static=is_static)

    def _on_grid(self, layer: str | None, message: Any) -> None:
        self._pending_grids[layer] = message
        topic = self._grid_subscriber.topics[layer]
        self._handle_message(topic, partial(self._apply_grid, layer), message)

    def _retry_pending_grids(self) -> None:
        """Retry, because a latched grid can arrive before the transform of its frame."""
        for layer, message in list(self._pending_grids.items()):
            self._on_grid(layer, message)

    def _apply_grid(self, layer: str | None, message: Any) -> None:
        frame = messages.get_frame_id(message) or self._global_frame
        if frame != self._global_frame:
            self._subscribe_to_tf()
        frame_pose = self._transforms.lookup_transform(self._global_frame, frame)
        del self._pending_grids[layer]
        topic = self._node.resolve_topic_name(self._grid_subscriber.topics[layer])
        grid_map = messages.to_grid_map(message, topic)
        if layer is not None:
            self.live_map.set_layer(layer, grid_map, frame_pose)
        elif frame == self._global_frame:
            self.live_map.set_map(grid_map)
        else:
            raise InputError(
                f"the map is in frame '{frame}', but frames.global_frame is "
                f"'{self._global_frame}'; set it to '{frame}'"
            )

    def _handle_message(self, topic: str, handler: Callable[[Any], None], message: Any) -> None:
        """Call `handler` with `message`, and set or clear the entry of `topic` in `errors`."""
        try:
            handler(message)
        except IrlPlannerError as error:
            # Keep the first error. Later ones differ in their stamps and would flood the log.
            self.errors.setdefault(topic, f"{topic}: {error}")
        else:
            self.errors.pop(topic, None)
