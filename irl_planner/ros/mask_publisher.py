"""Publishes the current model as masks for Nav2's costmap filters."""

import logging
import math
import time
from importlib.util import find_spec
from typing import Any, NamedTuple

from nav_msgs.msg import OccupancyGrid

from irl_planner.online.jobs import update_masks
from irl_planner.online.worker import Worker
from irl_planner.online.workspace import get_file_version
from irl_planner.ros import topics
from irl_planner.ros.base_node import IrlNode
from irl_planner.ros.map_listener import MapListener
from irl_planner.ros.message_builders import make_header, make_occupancy_grid

_LOG = logging.getLogger(__name__)

_FILTER_TYPES = {"cost": 0, "speed": 2}  # CostmapFilterInfo.type: keepout; speed limit in m/s
_MIN_UPDATE_INTERVAL = 5.0  # [s] between updates while only the map changes


class _InputVersions(NamedTuple):
    """Identifies the model file and the map from which masks are computed."""

    model: object
    map: int


class MaskPublisher:
    """Computes the masks in the learner's worker process, and publishes them."""

    def __init__(self, node: IrlNode, worker: Worker) -> None:
        self._node = node
        self._worker = worker
        self._live_map = MapListener(node).live_map
        self._mask_publishers = {
            name: node.create_publisher(
                OccupancyGrid, node.resolve_topic_name(f"irl/{name}_mask"), topics.LATCHED_QOS
            )
            for name in _FILTER_TYPES
        }
        self._info_publishers = {}
        if find_spec("nav2_msgs"):
            from nav2_msgs.msg import CostmapFilterInfo

            for name in _FILTER_TYPES:
                self._info_publishers[name] = node.create_publisher(
                    CostmapFilterInfo, f"irl/{name}_filter_info", topics.LATCHED_QOS
                )
        self.error = ""
        """Why the last update failed, or "" if it succeeded."""
        self.cost_travel_multiplier: float | None = None
        """The value with which Nav2's Smac 2D planner restores the learned cost ratios."""
        self._completed_versions: _InputVersions | None = None
        self._requested_versions = _InputVersions(model=None, map=-1)
        self._request_time = -math.inf

    def request_update(self) -> None:
        """Start a job if the model or map has changed, the worker is idle and a node subscribes."""
        versions = _InputVersions(
            get_file_version(self._node.workspace.current_model), self._live_map.version
        )
        is_rate_limited = (
            versions.model == self._requested_versions.model
            and time.monotonic() < self._request_time + _MIN_UPDATE_INTERVAL
        )
        if self._worker.job or versions == self._completed_versions or is_rate_limited:
            return
        publishers = [*self._mask_publishers.values(), *self._info_publishers.values()]
        if not any(publisher.get_subscription_count() for publisher in publishers):
            return
        if grid_map := self._live_map.build_map():
            self._requested_versions = versions
            self._request_time = time.monotonic()
            self._worker.start_job(update_masks, self._node.settings, grid_map)

    def on_job_finished(self, event: str, result: Any) -> None:
        """Publish the masks in `result`, or log `result` as the error if `event` is "failed"."""
        self._completed_versions = self._requested_versions
        if event == "failed":
            if result != self.error:
                _LOG.error("cannot compute the Nav2 masks: %s", result)
            self.error = result
            return
        self.error = ""
        header = make_header(self._node.get_time(), self._node.settings.frames.global_frame)
        for name, multiplier in (("cost", 1.0), ("speed", result["speed_step"])):
            mask_publisher = self._mask_publishers[name]
            mask_publisher.publish(make_occupancy_grid(header, result["grid"], result[name]))
            if info_publisher := self._info_publishers.get(name):
                info = info_publisher.msg_type(
                    header=header,
                    type=_FILTER_TYPES[name],
                    filter_mask_topic=mask_publisher.topic_name,
                    base=0.0,
                    multiplier=multiplier,
                )
                info_publisher.publish(info)
        self.cost_travel_multiplier = round(result["cost_travel_multiplier"], 3)
