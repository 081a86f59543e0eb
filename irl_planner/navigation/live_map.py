"""Assembles the current map from live topics, as the bag reader does for training."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.grid_map import GridMap
from irl_planner.datasets.keyframe_terrain import build_terrain_along_track, build_terrain_on_grid
from irl_planner.perception.cloud_keyframes import CloudKeyframe
from irl_planner.perception.messages import to_layer

_KEYFRAME_SPACING = 0.25  # [m] between two keyframes
_MAX_KEYFRAME_AGE = 2.0  # [s] after which the latest keyframe is replaced
_MAX_KEYFRAMES = 60
_MAX_POINTS_PER_KEYFRAME = 60_000
_UNOBSERVED_VALUES = {"ground_height": 0.5}  # of terrain layers; the default is 0


class LiveMap:
    """The occupancy map, its layers, and the terrain from recent point clouds.

    The terrain replaces the occupancy map if there is no map topic. One thread may update the
    inputs while another calls `build_map`.
    """

    def __init__(self, settings: NodeSettings) -> None:
        self.version = 0
        """Incremented whenever the map or a layer changes, or a keyframe is added."""
        self._source_settings = settings.sources_for_robot
        self._cloud_topic = settings.topics.cloud
        self._has_map_topic = bool(settings.topics.map)
        self._map: GridMap | None = None
        self._layers: dict[str, tuple[GridMap, Floats]] = {}
        self._keyframes: deque[CloudKeyframe] = deque(maxlen=_MAX_KEYFRAMES)

    @property
    def is_empty(self) -> bool:
        """Whether the input that `build_map` needs is still missing."""
        return self._map is None if self._has_map_topic else not self._keyframes

    def set_map(self, grid_map: GridMap) -> None:
        """Store `grid_map`, whose size and origin may differ from those of the previous map."""
        if not _are_maps_equal(self._map, grid_map):
            self._map = grid_map
            self.version += 1

    def set_layer(self, name: str, layer: GridMap, frame_pose: Floats) -> None:
        """Store `layer`, a grid of any geometry, under `name`.

        `frame_pose` is the (7,) pose of the layer's frame in the map frame.
        """
        old_layer, old_pose = self._layers.get(name, (None, frame_pose))
        if not (_are_maps_equal(old_layer, layer) and np.array_equal(old_pose, frame_pose)):
            self._layers[name] = layer, frame_pose
            self.version += 1

    def needs_keyframe(self, stamp: float, pose: Floats) -> bool:
        """Return whether a cloud taken at `stamp` [s] from the planar `pose` should be added."""
        if not self._keyframes or not self._is_near_last_keyframe(pose):
            return True
        return abs(stamp - self._keyframes[-1].cloud.stamp) >= _MAX_KEYFRAME_AGE

    def add_keyframe(self, keyframe: CloudKeyframe) -> None:
        """Add `keyframe`, whose points are in the global frame, or replace a nearby latest one."""
        settings = self._source_settings
        keyframe = keyframe.subsample_points(
            settings.body_radius, settings.sensor_range, _MAX_POINTS_PER_KEYFRAME
        )
        if self._keyframes and self._is_near_last_keyframe(keyframe.pose):
            self._keyframes[-1] = replace(keyframe, pose=self._keyframes[-1].pose)
        else:
            self._keyframes.append(keyframe)
        self.version += 1

    def clear_keyframes(self) -> None:
        """Discard all keyframes, for example after their frame has jumped."""
        self._keyframes.clear()

    def build_map(self) -> GridMap | None:
        """Return the map with its layers, or None if there is none. This can take almost 1 s."""
        base_map = self._map
        keyframes = list(self._keyframes)
        if keyframes and not self._has_map_topic:
            track = np.array([keyframe.pose for keyframe in keyframes])
            base_map = build_terrain_along_track(
                keyframes, track, self._source_settings, self._cloud_topic
            )
        elif keyframes and base_map is not None:
            base_map = replace(base_map, layers=self._build_terrain_layers(keyframes, base_map))
        if base_map is None:
            return None
        layers = {
            name: to_layer(layer, base_map.grid, frame_pose)
            for name, (layer, frame_pose) in list(self._layers.items())
        }
        return replace(base_map, layers={**base_map.layers, **layers})

    def _is_near_last_keyframe(self, pose: Floats) -> bool:
        return math.dist(pose[:2], self._keyframes[-1].pose[:2]) < _KEYFRAME_SPACING

    def _build_terrain_layers(
        self, keyframes: list[CloudKeyframe], grid_map: GridMap
    ) -> dict[str, Floats]:
        """Return terrain layers for all of `grid_map`, with default values beyond sensor range."""
        positions = np.array([keyframe.pose[:2] for keyframe in keyframes])
        window = grid_map.grid.find_window_around(positions, self._source_settings.sensor_range)
        if not grid_map.occupancy[window].size:
            return {}
        terrain = build_terrain_on_grid(
            keyframes, grid_map.grid.crop_window(window), self._source_settings, self._cloud_topic
        )
        layers = {}
        for name, layer in terrain.layers.items():
            layers[name] = np.full(grid_map.grid.shape, _UNOBSERVED_VALUES.get(name, 0), np.float32)
            layers[name][window] = layer
        return layers


def _are_maps_equal(old: GridMap | None, new: GridMap) -> bool:
    return old is not None and old.grid == new.grid and np.array_equal(old.occupancy, new.occupancy)
