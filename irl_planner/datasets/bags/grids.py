"""Selection and reading of the map and the layers among a bag's OccupancyGrid topics."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from irl_planner.config.sources import NO_TOPIC, SourceSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import OCCUPIED, OCCUPIED_THRESHOLD, GridMap
from irl_planner.core.paths import TIME
from irl_planner.datasets.bags import frames
from irl_planner.datasets.bags.clock_segments import ClockSegment
from irl_planner.datasets.bags.contents import ORDER, BagContents
from irl_planner.datasets.bags.pose_source import PoseSource
from irl_planner.datasets.segmentation import POINT_SPACING
from irl_planner.io.bags.decoding import GRID
from irl_planner.io.bags.files import normalise_topic_name
from irl_planner.io.bags.storage import Channel
from irl_planner.perception.messages import get_frame_id, resample_occupancy, to_grid_map, to_layer

_LAYER_TOPIC = re.compile(r".*/layers/(\w+)")
_MAP_TOPIC = re.compile(r"(?!.*(cost|mask|keepout|speed|semantic)).*/[^/]*(map|grid)[^/]*", re.I)
_LAYER_SAMPLE_SPACING = 0.5  # [m] driven between two samples of a time-varying layer

# Limits within which a later map is an extension of an earlier one.
_MIN_RETAINED_FREE_FRACTION = 0.95  # of the earlier map's free cells that are still free
_MAX_CLEARED_WALL_FRACTION = 0.4  # of the earlier map's occupied cells that have become free


class GridMessage(NamedTuple):
    """A decoded OccupancyGrid and its header frame."""

    grid_map: GridMap
    frame: str


class GridTopic:
    """The sequence of distinct grids on one topic.

    Attributes:
        topic: The name of the topic.
        grid_count: The number of grids, at least 1.
        read_grid: Returns the `GridMessage` at an index. Recent results are cached.
    """

    def __init__(self, contents: BagContents, channel: Channel) -> None:
        self._contents = contents
        self._channel = channel
        self._table = contents.spool_tables[channel]
        self.topic = channel.topic
        self.grid_count = len(self._table)
        self.read_grid = lru_cache(maxsize=4)(self._decode_grid)

    def read_last_grid(self) -> GridMessage:
        """Return the grid that was published last."""
        return self.read_grid(self.grid_count - 1)

    def find_indices(self, clock_segment: ClockSegment, times: Floats) -> list[int]:
        """Return the index of the latest grid at each of `times` [s] in `clock_segment`.

        The index is 0 for a time before the first grid.
        """
        start, stop = np.searchsorted(self._table[:, ORDER], clock_segment.order_range)
        grid_times = np.maximum.accumulate(clock_segment.compute_times(self._table[start:stop]))
        return list(np.maximum(start - 1 + np.searchsorted(grid_times, times, "right"), 0))

    def read_map_at(self, clock_segment: ClockSegment, time: float) -> GridMap:
        """Return the latest map at `time` [s], or the last map if that extends it, as in SLAM."""
        index = self.find_indices(clock_segment, np.array([time]))[0]
        last_map = self.read_last_grid().grid_map
        if index == self.grid_count - 1:
            return last_map
        current_map = self.read_grid(index).grid_map
        return last_map if _is_extension(last_map, current_map) else current_map

    def is_static_in(self, frame: str) -> bool:
        """Return whether the topic has a single grid, which is in `frame` or names no frame."""
        return self.grid_count == 1 and self.read_grid(0).frame in (frame, "")

    def _decode_grid(self, index: int) -> GridMessage:
        message = self._contents.read_message(self._channel, self._table[index])
        name = f"{self._contents.bag.path}:{self.topic}"
        return GridMessage(to_grid_map(message, name), get_frame_id(message))


def is_grid_candidate(topic: str, settings: SourceSettings) -> bool:
    """Return whether the OccupancyGrid `topic` could be the map or a layer under `settings`."""
    if topic == normalise_topic_name(settings.map_topic):
        return True
    if topic in _parse_layer_setting(settings).values():
        return True
    return bool(_LAYER_TOPIC.fullmatch(topic) or _MAP_TOPIC.fullmatch(topic))


def find_map_topic(
    contents: BagContents, namespace: str, settings: SourceSettings
) -> GridTopic | None:
    """Return the topic `settings.map_topic`, or else the most likely map topic, if any.

    Topics called `map` rank first, then topics near the robot's `namespace`.

    Raises:
        InputError: The requested topic is missing, or equally ranked topics have different maps.
    """
    if settings.map_topic == NO_TOPIC:
        return None
    if settings.map_topic:
        return _open_requested_topic(contents, settings.map_topic, "--map-topic")
    layers = find_layer_topics(contents, namespace, settings)
    layer_topics = {layer.topic for layer in layers.values()}
    scores = {
        channel: (
            frames.get_leaf_name(channel.topic) == "map",
            frames.score_namespace_match(channel.topic, namespace),
        )
        for channel in contents.spool_tables
        if channel.message_type == GRID
        and channel.topic not in layer_topics
        and _MAP_TOPIC.fullmatch(channel.topic)
        and not _LAYER_TOPIC.fullmatch(channel.topic)
    }
    if not scores:
        return None
    best_score = max(scores.values())
    candidates = [
        GridTopic(contents, channel) for channel, score in scores.items() if score == best_score
    ]
    distinct_maps = {
        candidate.read_last_grid().grid_map.occupancy.tobytes() for candidate in candidates
    }
    if len(distinct_maps) > 1:
        topics = ", ".join(candidate.topic for candidate in candidates)
        raise InputError(f"{topics} contain different maps; select one with --map-topic")
    return candidates[0]


def find_layer_topics(
    contents: BagContents, namespace: str, settings: SourceSettings
) -> dict[str, GridTopic]:
    """Return, by layer name, the topics in `settings.layer` and those called `layers/NAME`.

    Of several `layers/NAME` topics with one name, the nearest to the robot's `namespace` is used.
    """
    requested_topics = _parse_layer_setting(settings)
    channels = sorted(
        contents.spool_tables,
        key=lambda channel: frames.score_namespace_match(channel.topic, namespace),
    )
    layers = {}
    for channel in channels:
        match = _LAYER_TOPIC.fullmatch(channel.topic)
        is_requested = channel.topic in requested_topics.values()
        if match and channel.message_type == GRID and not is_requested:
            layers[match[1]] = GridTopic(contents, channel)
    for name, topic in requested_topics.items():
        layers[name] = _open_requested_topic(contents, topic, "--layer")
    return dict(sorted(layers.items()))


def add_static_layers(site: GridMap, frame: str, layers: dict[str, GridTopic]) -> GridMap:
    """Return the map `site`, which is in `frame`, with those `layers` that are static in it."""
    rasters = {
        name: to_layer(layer.read_grid(0).grid_map, site.grid)
        for name, layer in layers.items()
        if layer.is_static_in(frame)
    }
    return replace(site, layers={**site.layers, **rasters}) if rasters else site


def sample_layer_along_track(
    layer: GridTopic,
    clock_segment: ClockSegment,
    pose_source: PoseSource,
    frame: str,
    track: Floats,
    grid: Grid,
) -> Floats:
    """Return a time-varying `layer` as one float32 raster on `grid`, with values in 0..1.

    Each cell has its value from the time at which the robot was nearest to it. `grid` and the
    (N, 4) `track` are in `frame`.

    Raises:
        InputError: No transform connects the layer's frame to `frame`.
    """
    samples = track[:: round(_LAYER_SAMPLE_SPACING / POINT_SPACING)]
    indices = layer.find_indices(clock_segment, samples[:, TIME])
    if len(set(indices)) == 1:
        samples = samples[[len(samples) // 2]]
        indices = indices[:1]
    raster = np.zeros(grid.shape, np.float32)
    min_squared_distances = np.full(grid.shape, np.inf, np.float32)
    rows, columns = (np.arange(size, dtype=np.float32) for size in grid.shape)
    for sample, index in zip(samples, indices, strict=True):
        source, source_frame = layer.read_grid(index)
        if source_frame in (frame, ""):
            source_pose = np.array(poses.IDENTITY)
        elif pose_source.tree.are_connected(frame, source_frame):
            source_pose = pose_source.lookup_pose(source_frame, frame, sample[TIME])
        else:
            raise InputError(
                f"layer {layer.topic} is in frame '{source_frame}', which no transform connects "
                f"to '{frame}'; also record /tf and /tf_static"
            )
        values = resample_occupancy(source, grid, source_pose)
        u, v = grid.to_cells(sample[:2]).astype(np.float32)
        squared_distances = np.square(rows - v)[:, None] + np.square(columns - u)
        is_updated = (values >= 0) & (squared_distances < min_squared_distances)
        np.copyto(min_squared_distances, squared_distances, where=is_updated)
        np.copyto(raster, values, where=is_updated)
    return raster / np.float32(OCCUPIED)


def _parse_layer_setting(settings: SourceSettings) -> dict[str, str]:
    """Return the topic for each NAME=TOPIC entry of `settings.layer`."""
    pairs = (entry.split("=", 1) for entry in settings.layer)
    return {name.strip(): normalise_topic_name(topic) for name, topic in pairs}


def _open_requested_topic(contents: BagContents, topic: str, flag: str) -> GridTopic:
    channel = contents.bag.channels.get((normalise_topic_name(topic), GRID))
    if channel is None or channel not in contents.spool_tables:
        raise contents.bag.make_missing_topic_error(flag, topic, GRID)
    return GridTopic(contents, channel)


def _is_extension(later_map: GridMap, earlier_map: GridMap) -> bool:
    """Return whether `later_map` retains most free cells and most walls of `earlier_map`."""
    later_occupancy = resample_occupancy(later_map, earlier_map.grid)
    is_free_later = (later_occupancy >= 0) & (later_occupancy < OCCUPIED_THRESHOLD)
    is_wall_cleared = is_free_later[earlier_map.occupancy >= OCCUPIED_THRESHOLD]
    is_still_free = is_free_later[~earlier_map.blocked]
    return bool(
        is_still_free.sum() >= _MIN_RETAINED_FREE_FRACTION * is_still_free.size
        and is_wall_cleared.sum() <= _MAX_CLEARED_WALL_FRACTION * is_wall_cleared.size
    )
