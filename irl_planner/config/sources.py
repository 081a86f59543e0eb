"""Settings for reading recordings and segmenting them into demonstrations."""

from dataclasses import dataclass, field

from irl_planner.config.schema import Section, declare_setting
from irl_planner.config.terrain import TerrainSettings
from irl_planner.core.errors import InputError

NO_TOPIC = "none"
"""The value of a map, scan or cloud topic setting that disables that input."""


@dataclass(frozen=True)
class SourceSettings(Section):
    """The `sources` section. A topic or frame that is left empty is detected from the bag."""

    SECTION_NAME = "sources"

    pose_topic: str = declare_setting("", "Odometry, pose or TF topic of the robot's pose")
    base_frame: str = declare_setting("", "TF frame of the robot")
    map_frame: str = declare_setting("", "TF frame of the map")
    map_topic: str = declare_setting("", "OccupancyGrid topic of the map, or 'none'")
    scan_topic: tuple[str, ...] = declare_setting((), "LaserScan topic, or 'none'; may be repeated")
    cloud_topic: str = declare_setting("", "PointCloud2 topic for terrain layers, or 'none'")
    layer: tuple[str, ...] = declare_setting(
        (), "OccupancyGrid layer as NAME=TOPIC; may be repeated"
    )
    min_length: float = declare_setting(
        1.0, "Minimum length of a demonstration; shorter ones are dropped [m]", above=0
    )
    max_length: float = declare_setting(
        50.0,
        "Maximum length of a demonstration from a bag; longer ones are split evenly [m]",
        minimum=2,
        maximum=5000,
    )
    stop_time: float = declare_setting(
        1.5, "Duration of standstill that ends a demonstration [s]", above=0
    )
    max_gap: float = declare_setting(
        2.0, "Maximum interval between poses; a longer one ends a demonstration [s]", above=0
    )
    max_jump: float = declare_setting(
        0.5, "Maximum pose discontinuity; a larger one ends a demonstration [m]", above=0
    )
    max_detour: float = declare_setting(
        2.0,
        "Maximum ratio of a demonstration's length to the shortest path; above it, it is split",
        minimum=1.25,
    )
    body_radius: float = declare_setting(
        0.2,
        "Distance from the driven path within which sensor returns are ignored, "
        "as they hit the robot or a dynamic obstacle [m]",
        above=0,
        maximum=5,
    )
    scan_cell_size: float = declare_setting(
        0.05, "Resolution of maps built from scans [m]", minimum=0.01
    )
    sensor_range: float = declare_setting(
        10.0, "Maximum range of the sensor returns used to build maps [m]", minimum=1, maximum=100
    )
    terrain: TerrainSettings = field(default_factory=TerrainSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        for entry in self.layer:
            name, _, topic = entry.partition("=")
            if not (name.strip() and topic.strip()):
                raise InputError(f"setting 'sources.layer' contains '{entry}'; expected NAME=TOPIC")
