"""The planner's RViz topics. A message is built only if its topic has a subscriber."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from nav_msgs.msg import OccupancyGrid, Path
from visualization_msgs.msg import Marker

from irl_planner.core.errors import PlanningError
from irl_planner.core.paths import resample_path
from irl_planner.online.model_reloader import ModelReloader
from irl_planner.ros import topics
from irl_planner.ros.base_node import IrlNode
from irl_planner.ros.message_builders import (
    make_header,
    make_line_marker,
    make_occupancy_grid,
    make_path,
)
from irl_planner.visualization.overlays import compute_arrow_polylines, compute_heat_map

if TYPE_CHECKING:
    from irl_planner.pipeline.navigator import Navigator

_LOG = logging.getLogger(__name__)

_UPDATE_PERIOD = 0.25  # [s]
_SAMPLE_SPACING = 0.25  # [m] between the points of a sampled path
_ROLLOUT_COUNT = 12  # controller trajectories to show
_ROLLOUT_STRIDE = 3  # time steps between the points of a trajectory
_SAMPLE_COLOUR = 0, 0.75, 0.9, 0.35  # RGBA: cyan
_ROLLOUT_COLOUR = 1, 0.6, 0, 0.6  # RGBA: orange
_ARROW_COLOUR = 1, 1, 1, 0.9  # RGBA: white
_SAMPLE_LINE_WIDTH = 0.02  # [m]
_ROLLOUT_LINE_WIDTH = 0.01  # [m]
_ARROW_LINE_WIDTH = 0.025  # [m]


class VisualizationPublisher:
    """Publishes the plan, sampled paths, controller rollouts, cost and preferred directions.

    Messages are built on a background thread, because a large one takes longer than a control tick.
    """

    def __init__(self, node: IrlNode, model_reloader: ModelReloader) -> None:
        self._node = node
        self._model_reloader = model_reloader
        self._publishers = {
            name: node.create_publisher(message_type, f"~/{name}", topics.LATCHED_QOS)
            for name, message_type in (
                ("plan", Path),
                ("samples", Marker),
                ("rollouts", Marker),
                ("cost", OccupancyGrid),
                ("directions", Marker),
            )
        }
        self._published_sources: dict[str, object] = {}
        """By topic name, the object from which the last message was built."""
        self._executor = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None
        node.create_steady_timer(_UPDATE_PERIOD, self._schedule_update)

    def close(self) -> None:
        """Wait for the background thread. Call this before the publishers are destroyed."""
        self._executor.shutdown()

    def _schedule_update(self) -> None:
        if self._job is not None:
            if not self._job.done():
                return
            if error := self._job.exception():
                _LOG.error("cannot publish the visualization topics: %r", error)
        navigator = self._model_reloader.navigator
        if navigator is not None:
            self._job = self._executor.submit(self._publish_topics, navigator)

    def _publish_topics(self, navigator: "Navigator") -> None:
        header = make_header(self._node.get_time(), self._node.settings.frames.global_frame)
        planner = navigator.planner
        plan = navigator.plan
        field = planner.field
        grid_map = planner.map

        def make_plan_message() -> Any:
            return Path(header=header) if plan is None else make_path(header, plan.path)

        def make_rollouts_message() -> Any:
            trajectories = navigator.get_trajectories(_ROLLOUT_COUNT)
            polylines = (trajectory[::_ROLLOUT_STRIDE] for trajectory in trajectories)
            return make_line_marker(header, polylines, _ROLLOUT_COLOUR, _ROLLOUT_LINE_WIDTH)

        def make_samples_message() -> Any:
            sample_count = self._node.settings.planner.shown_samples
            paths = []
            if plan is not None and sample_count:
                # Planning can fail between the endpoints of a path that a client supplied.
                with suppress(PlanningError):
                    paths = planner.sample(plan.path[0], plan.path[-1], sample_count)
            polylines = (resample_path(path, _SAMPLE_SPACING) for path in paths)
            return make_line_marker(header, polylines, _SAMPLE_COLOUR, _SAMPLE_LINE_WIDTH)

        def make_cost_message() -> Any:
            return make_occupancy_grid(header, field.grid, compute_heat_map(field, grid_map))

        def make_directions_message() -> Any:
            arrows = compute_arrow_polylines(field, grid_map)
            return make_line_marker(header, arrows, _ARROW_COLOUR, _ARROW_LINE_WIDTH)

        # Rollouts change at every tick while there is a plan, and `header` is new at every update.
        rollouts_source = None if plan is None else header
        self._publish_if_changed("plan", plan, make_plan_message)
        self._publish_if_changed("rollouts", rollouts_source, make_rollouts_message)
        self._publish_if_changed("samples", plan, make_samples_message)
        self._publish_if_changed("cost", field, make_cost_message)
        self._publish_if_changed("directions", field, make_directions_message)

    def _publish_if_changed(
        self, name: str, source: object, make_message: Callable[[], Any]
    ) -> None:
        """Publish on ~/`name` if it has a subscriber and the identity of `source` has changed."""
        publisher = self._publishers[name]
        if source is not self._published_sources.get(name) and publisher.get_subscription_count():
            self._published_sources[name] = source
            publisher.publish(make_message())
