"""Reading of one bag: selects the pose, map and sensor topics, and extracts the demonstrations."""

from collections.abc import Callable
from functools import cached_property

from irl_planner.config.sources import NO_TOPIC, SourceSettings
from irl_planner.core import poses
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.progress import ProgressCallback
from irl_planner.core.transforms import Transform
from irl_planner.datasets.bags import frames, grids
from irl_planner.datasets.bags.clock_segments import ClockSegment, split_at_clock_resets
from irl_planner.datasets.bags.cloud_topic import CloudTopic, find_cloud_topic
from irl_planner.datasets.bags.contents import BagContents, read_contents
from irl_planner.datasets.bags.demonstration_extractor import DemonstrationExtractor
from irl_planner.datasets.bags.lasers import find_laser_topics, is_scan_candidate
from irl_planner.datasets.bags.localization import find_map_frame
from irl_planner.datasets.bags.map_builder import DemonstrationMapBuilder
from irl_planner.datasets.bags.pose_source import PoseSource, find_pose_source
from irl_planner.datasets.recording import Recording
from irl_planner.io.bags.decoding import GRID
from irl_planner.io.bags.files import Bag
from irl_planner.io.bags.storage import Channel

_MAX_LISTED_TOPICS = 12  # in the message for a bag without poses


def read_bag(
    bag: Bag,
    grid_map: GridMap | None,
    settings: SourceSettings,
    progress: ProgressCallback,
    intern_map: Callable[[GridMap], GridMap],
) -> Recording:
    """Return the demonstrations in `bag`, with the diagnostics of reading it.

    Args:
        bag: The bag's files.
        grid_map: A static map that replaces the map in the bag, or None.
        settings: Selects topics and frames, and controls the segmentation.
        progress: Called while the bag is read and while maps are built.
        intern_map: Returns one shared object for all equal maps, also across bags.

    Raises:
        InputError: The bag is unreadable, a requested topic is missing, or a choice is ambiguous.
    """

    def should_spool(channel: Channel) -> bool:
        if channel.message_type == GRID:
            return grids.is_grid_candidate(channel.topic, settings)
        return is_scan_candidate(channel.topic, settings)

    try:
        with read_contents(bag, should_spool, progress) as contents:
            if not bag.channels and (bag.read_errors or not bag.files):
                cause = "; ".join(bag.read_errors.values()) or "the bag has no .db3 or .mcap file"
                raise InputError(f"{cause}; copy or record the bag again")
            return _BagImporter(contents, grid_map, settings, intern_map).build_recording(progress)
    except InputError as error:
        raise InputError(f"{bag.path}: {error}") from None


class _BagImporter:
    """Holds the topics selected in one bag, and fills in its `Recording`."""

    def __init__(
        self,
        contents: BagContents,
        grid_map: GridMap | None,
        settings: SourceSettings,
        intern_map: Callable[[GridMap], GridMap],
    ) -> None:
        self._contents = contents
        self._map_override = grid_map
        self._settings = settings
        self._intern_map = intern_map
        self._recording = Recording(contents.bag.path, "bag")
        self._namespace = ""  # the robot's; the cached properties read it on first use
        self._sites_with_layers: dict[GridMap, GridMap] = {}

    def build_recording(self, progress: ProgressCallback) -> Recording:
        contents, recording = self._contents, self._recording
        tables = contents.pose_tables
        static_tables = {key: table for key, table in tables.items() if frames.is_static(key)}
        dynamic_tables = {key: table for key, table in tables.items() if key not in static_tables}
        for index, clock_segment in enumerate(split_at_clock_resets(dynamic_tables)):
            if index > 0:
                recording.dropped.append(
                    "the step across a clock reset; times in later entries restart at 0 s"
                )
            segment_tables = static_tables | clock_segment.pose_tables
            pose_source = find_pose_source(segment_tables, self._settings)
            if pose_source is not None:
                self._namespace = pose_source.namespace
                self._read_clock_segment(clock_segment, pose_source, progress)

        has_drop_reason = recording.used_inputs and recording.dropped
        if not recording.demonstrations and not has_drop_reason:
            recording.dropped.append(self._explain_empty_result(has_poses=bool(dynamic_tables)))
        if self._map_topic is not None:
            last_map, frame = self._map_topic.read_last_grid()
            recording.map = grids.add_static_layers(last_map, frame, self._layer_topics)
        recording.dropped = self._describe_read_errors() + recording.dropped
        recording.warnings = list(dict.fromkeys(recording.warnings))
        return recording

    @cached_property
    def _map_topic(self) -> grids.GridTopic | None:
        if self._map_override is not None:
            return None
        return grids.find_map_topic(self._contents, self._namespace, self._settings)

    @cached_property
    def _layer_topics(self) -> dict[str, grids.GridTopic]:
        return grids.find_layer_topics(self._contents, self._namespace, self._settings)

    @cached_property
    def _cloud_topic(self) -> CloudTopic | None:
        return find_cloud_topic(self._contents, self._namespace, self._settings)

    def _read_clock_segment(
        self, clock_segment: ClockSegment, pose_source: PoseSource, progress: ProgressCallback
    ) -> None:
        """Add the demonstrations in `clock_segment` to the recording."""
        recording = self._recording
        builder, map_name = self._make_map_builder(clock_segment, pose_source)
        self._report_used_topics(builder, map_name)

        def get_site(time: float) -> GridMap | None:
            return self._get_site(clock_segment, time, builder.frame) if map_name else None

        extractor = DemonstrationExtractor(builder, get_site)
        demonstrations, segment_count = extractor.extract_demonstrations(recording, progress)
        # Without localisation, odometry is assumed to be in the map frame if every segment fits.
        if map_name and not builder.is_localised and segment_count:
            frame = builder.frame
            remedy = f"record /tf with localisation, or pass --map-frame {frame} if that is correct"
            if len(demonstrations) < segment_count:
                recording.dropped.append(
                    f"the entire drive: the robot is not localised, and its poses in '{frame}' "
                    f"do not fit the map; {remedy}"
                )
                return
            recording.warnings.append(
                f"the robot is not localised, so '{frame}' is assumed to be the map frame; {remedy}"
            )
        recording.demonstrations += demonstrations

    def _make_map_builder(
        self, clock_segment: ClockSegment, pose_source: PoseSource
    ) -> tuple[DemonstrationMapBuilder, str]:
        """Return the map builder, and the name of the static map or "" if none is used."""
        settings, map_topic = self._settings, self._map_topic
        map_name = header_frame = ""
        if self._map_override is not None:
            map_name = self._map_override.name
        elif map_topic is not None:
            map_name = map_topic.topic
            header_frame = map_topic.read_last_grid().frame
        map_frame = find_map_frame(pose_source, header_frame, settings) if map_name else None

        laser_topics = find_laser_topics(self._contents, clock_segment, pose_source, settings)
        cloud_topic = self._select_cloud_topic(
            pose_source,
            has_scans=bool(laser_topics or settings.scan_topic),
            has_map=map_frame is not None,
        )
        odom_frame = pose_source.odom_frame
        if map_topic is not None and map_frame is None and (laser_topics or cloud_topic):
            map_name = ""
            self._recording.warnings.append(
                f"{map_topic.topic} is not used, because no transform connects '{header_frame}' to "
                f"'{odom_frame}'; if they are the same frame, pass --map-frame {odom_frame}"
            )
        builder = DemonstrationMapBuilder(
            clock_segment,
            pose_source,
            frame=map_frame or odom_frame,
            is_localised=bool(map_frame),
            laser_topics=laser_topics,
            cloud_topic=cloud_topic,
            layer_topics=self._layer_topics,
            settings=settings,
        )
        return builder, map_name

    def _select_cloud_topic(
        self, pose_source: PoseSource, has_scans: bool, has_map: bool
    ) -> CloudTopic | None:
        """Return the cloud topic to use, if any.

        A problem with it is an error if it was requested or there is no map, and else a warning.
        """
        is_requested = self._settings.cloud_topic not in ("", NO_TOPIC)
        if has_scans and not is_requested:
            return None
        tree, base_frame = pose_source.tree, pose_source.base_frame
        try:
            clouds = self._cloud_topic
            if clouds is not None and not tree.are_connected(base_frame, clouds.frame):
                problem = (
                    f"no transform connects {clouds.topic} (frame '{clouds.frame}') "
                    f"to '{base_frame}'"
                )
                if has_map or not frames.is_sensor_frame(clouds.frame):
                    raise InputError(f"{problem}; also record /tf and /tf_static")
                identity = Transform(base_frame, clouds.frame, 0, poses.IDENTITY)
                tree.add_transform(identity, static=True)
                self._recording.warnings.append(f"{problem}, so the identity is assumed")
        except InputError as error:
            if is_requested or not has_map:
                raise
            self._recording.warnings.append(f"obstacle detection is skipped: {error}")
            return None
        return clouds

    def _get_site(self, clock_segment: ClockSegment, time: float, frame: str) -> GridMap | None:
        """Return the static map at `time` [s], with the layers that are static in `frame`."""
        site = self._map_override
        if self._map_topic is not None:
            site = self._map_topic.read_map_at(clock_segment, time)
        if site is None:
            return None
        if site not in self._sites_with_layers:
            site_with_layers = grids.add_static_layers(site, frame, self._layer_topics)
            self._sites_with_layers[site] = self._intern_map(site_with_layers)
        return self._sites_with_layers[site]

    def _report_used_topics(self, builder: DemonstrationMapBuilder, map_name: str) -> None:
        layers = [f"{name}={layer.topic}" for name, layer in builder.layer_topics.items()]
        used = {
            "pose": builder.pose_source.label,
            "map": map_name,
            "scans": ", ".join(laser.label for laser in builder.laser_topics),
            "clouds": builder.cloud_topic.topic if builder.cloud_topic else "",
            "layers": ", ".join(layers),
        }
        self._recording.used_inputs |= {key: value for key, value in used.items() if value}

    def _describe_read_errors(self) -> list[str]:
        contents = self._contents
        lines = [
            f"part of the bag is unreadable: {loss}" for loss in contents.bag.read_errors.values()
        ]
        for topic, count in contents.malformed_counts.items():
            lines.append(f"{count} malformed message(s) on {topic}")
        return lines

    def _explain_empty_result(self, has_poses: bool) -> str:
        if has_poses:
            return "the robot does not move; record while driving it"
        topics = list(dict.fromkeys(topic for topic, _ in self._contents.bag.channels))
        if not topics:
            return "the bag contains no messages; record /tf, /tf_static, /odom, /scan and /map"
        listed_topics = ", ".join(topics[:_MAX_LISTED_TOPICS])
        if len(topics) > _MAX_LISTED_TOPICS:
            listed_topics += ", ..."
        return f"no robot pose on {listed_topics}; also record /tf or /odom"
