"""Construction of each demonstration's map, from a static map and the sensor data along it."""

from dataclasses import dataclass, replace

import numpy as np

from irl_planner.config.sources import SourceSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.grid_map import OCCUPIED_THRESHOLD, GridMap
from irl_planner.core.paths import TIME, compute_path_length
from irl_planner.datasets.bags.clock_segments import ClockSegment
from irl_planner.datasets.bags.cloud_topic import CloudTopic, to_scan_keyframe
from irl_planner.datasets.bags.grids import GridTopic, sample_layer_along_track
from irl_planner.datasets.bags.lasers import LaserTopic
from irl_planner.datasets.bags.pose_source import PoseSource
from irl_planner.datasets.keyframe_terrain import build_terrain_along_track, build_terrain_on_grid
from irl_planner.perception import scan_maps
from irl_planner.perception.cloud_keyframes import CloudKeyframe, are_planar_scans

_SCAN_TIME_MARGIN = 2.0  # [s] before and after a segment in which scans are also used
_MAX_BLOCKED_FRACTION = 0.2  # of a segment's points that may be in obstacles or outside the map
_MAX_KEYFRAME_DISTANCE = 3.0  # [m] from a point of a segment to the nearest keyframe

# Minimum fraction of the visible mapped walls that the scans must confirm. Furniture moves and
# glass gives no return, so localisation is trusted unless most walls are missing.
_MIN_AGREEMENT_LOCALISED = 0.3
_MIN_AGREEMENT_UNLOCALISED = 0.75


class UnusableSegmentError(Exception):
    """A segment cannot be used for training. The message is the reason."""


@dataclass(frozen=True)
class SensorKeyframes:
    """The sensor data along one segment: planar scans, 3D clouds, or both."""

    scans: list[scan_maps.ScanKeyframe]
    scan_poses: Floats
    """(K, 3) x, y [m] and yaw [rad] of the robot at each scan, in the fixed frame."""
    clouds: list[CloudKeyframe]


@dataclass(frozen=True)
class DemonstrationMapBuilder:
    """Builds the maps for the segments that were driven in one clock segment of a bag.

    A segment is an (N, 4) track in `frame`, as in `datasets.segmentation`.
    """

    clock_segment: ClockSegment
    pose_source: PoseSource
    frame: str
    """The fixed frame of the segments and their maps."""
    is_localised: bool
    """Whether `frame` is known to be the frame of a static map."""
    laser_topics: list[LaserTopic]
    cloud_topic: CloudTopic | None
    layer_topics: dict[str, GridTopic]
    settings: SourceSettings

    def read_keyframes(self, segment: Floats, continuous_track: Floats) -> SensorKeyframes:
        """Read the sensor data along `segment`, which is a part of `continuous_track`.

        Segments must be passed in the order in which they were driven.
        """
        time_range = segment[0, TIME] - _SCAN_TIME_MARGIN, segment[-1, TIME] + _SCAN_TIME_MARGIN
        start, stop = np.searchsorted(continuous_track[:, TIME], time_range)
        scan_track = continuous_track[start:stop] if stop - start > 1 else segment
        scans = []
        for laser in self.laser_topics:
            scans += laser.read_keyframes(scan_track, self.settings)
        clouds = []
        if self.cloud_topic is not None:
            clouds = self.cloud_topic.read_keyframes(
                self.clock_segment, self.pose_source, self.frame, segment
            )
        if clouds and not clouds[0].covers_site and are_planar_scans(clouds):
            scans += map(to_scan_keyframe, clouds)
            clouds = []
        scans.sort(key=lambda scan: scan.time)
        times = np.array([scan.time for scan in scans])
        base_poses = self.pose_source.lookup_pose(self.pose_source.base_frame, self.frame, times)
        return SensorKeyframes(scans, poses.to_planar(base_poses), clouds)

    def build_from_site(
        self, segment: Floats, keyframes: SensorKeyframes, site: GridMap
    ) -> GridMap:
        """Return the static map `site` around `segment`, updated with what was observed there.

        The obstacles in `keyframes` and the time-varying layers are added. If there is nothing to
        add, the result is the uncropped object `site` itself.

        Raises:
            UnusableSegmentError: The segment or its scans contradict `site`.
        """
        points = segment[:, :2]
        is_blocked = ~site.grid.contains_points(points) | site.blocked[site.grid.to_indices(points)]
        if is_blocked.mean() > _MAX_BLOCKED_FRACTION:
            raise UnusableSegmentError(
                f"{is_blocked.mean():.0%} of the path is not on free cells of {site.name}; "
                "check that this is the map that the robot was localised on"
            )
        # The map must contain every shortcut that the operator did not take.
        margin = max(self.settings.sensor_range, compute_path_length(segment) / 2)
        cropped_site = site.crop_window(site.grid.find_window_around(points, margin))
        if keyframes.clouds:
            grid_map = self._add_terrain(cropped_site, keyframes, segment)
        elif keyframes.scans:
            grid_map = self._add_scanned_obstacles(cropped_site, keyframes, segment, site.name)
        else:
            grid_map = cropped_site
        varying_layers = {
            name: layer
            for name, layer in self.layer_topics.items()
            if not layer.is_static_in(self.frame)
        }
        grid_map = self._add_layers(grid_map, varying_layers, segment)
        return site if grid_map is cropped_site else grid_map

    def build_from_sensors(
        self, segment: Floats, keyframes: SensorKeyframes, name: str
    ) -> tuple[GridMap, Floats]:
        """Build the map `name` from `keyframes` alone, and return it with `segment` aligned to it.

        Raises:
            UnusableSegmentError: The sensor data does not cover the segment.
        """
        if not self.laser_topics and self.cloud_topic is None:
            raise UnusableSegmentError(
                "there is no map, and no scan or cloud to build one from; pass --map"
            )
        if not _has_sensor_coverage(keyframes, segment):
            raise UnusableSegmentError(
                "there is no map, and too few scans or clouds in that interval; pass --map"
            )
        if keyframes.clouds:
            grid_map = build_terrain_along_track(keyframes.clouds, segment, self.settings, name)
        else:
            grid_map, segment = scan_maps.build_map_from_scans(
                keyframes.scans, keyframes.scan_poses, segment, self.settings, name
            )
        return self._add_layers(grid_map, self.layer_topics, segment), segment

    def _add_scanned_obstacles(
        self, grid_map: GridMap, keyframes: SensorKeyframes, segment: Floats, site_name: str
    ) -> GridMap:
        is_occupied, agreement = scan_maps.compare_scans_with_map(
            keyframes.scans, keyframes.scan_poses, grid_map
        )
        threshold = _MIN_AGREEMENT_LOCALISED if self.is_localised else _MIN_AGREEMENT_UNLOCALISED
        if agreement < threshold:
            raise UnusableSegmentError(
                f"the scans pass through the walls of {site_name} ({agreement:.0%} of the visible "
                f"walls give returns; expected at least {threshold:.0%}); check the map and the "
                "localisation, or pass --scan-topic none to skip this check"
            )
        return scan_maps.add_unmapped_obstacles(grid_map, is_occupied, segment, self.settings)

    def _add_terrain(
        self, grid_map: GridMap, keyframes: SensorKeyframes, segment: Floats
    ) -> GridMap:
        settings = self.settings
        terrain = build_terrain_on_grid(keyframes.clouds, grid_map.grid, settings, grid_map.name)
        is_occupied = terrain.occupancy >= OCCUPIED_THRESHOLD
        grid_map = scan_maps.add_unmapped_obstacles(grid_map, is_occupied, segment, settings)
        # A model trained on terrain layers rejects a map without them, so they are opt-in.
        if not settings.cloud_topic:
            return grid_map
        return replace(grid_map, layers={**terrain.layers, **grid_map.layers})

    def _add_layers(
        self, grid_map: GridMap, layers: dict[str, GridTopic], segment: Floats
    ) -> GridMap:
        rasters = {
            name: sample_layer_along_track(
                layer, self.clock_segment, self.pose_source, self.frame, segment, grid_map.grid
            )
            for name, layer in layers.items()
        }
        return replace(grid_map, layers={**grid_map.layers, **rasters}) if rasters else grid_map


def _has_sensor_coverage(keyframes: SensorKeyframes, segment: Floats) -> bool:
    """Return whether there are keyframes all along `segment`. Unobserved cells act as walls."""
    if any(cloud.covers_site for cloud in keyframes.clouds):
        return True
    keyframe_poses = np.vstack([keyframes.scan_poses, *(cloud.pose for cloud in keyframes.clouds)])
    if len(keyframe_poses) < 2:
        return False
    distances = np.linalg.norm(segment[::10, None, :2] - keyframe_poses[:, :2], axis=2)
    return bool(distances.min(axis=1).max() < _MAX_KEYFRAME_DISTANCE)
