"""Settings for converting a point cloud to a map with terrain layers."""

from dataclasses import dataclass

from irl_planner.config.schema import Section, declare_setting


@dataclass(frozen=True)
class TerrainSettings(Section):
    """The `sources.terrain` section."""

    SECTION_NAME = "sources.terrain"

    cell_size: float = declare_setting(
        0.1,
        "Resolution of maps built from a point cloud [m]; doubled while the cloud is too sparse",
        minimum=0.01,
    )
    robot_height: float = declare_setting(
        1.5, "Height above the ground beyond which points are ignored as overhangs [m]", above=0
    )
    max_step: float = declare_setting(
        0.15, "Maximum traversable step height; higher edges and objects are obstacles [m]", above=0
    )
    max_slope: float = declare_setting(
        30.0,
        "Maximum traversable slope; steeper ground is an obstacle [degrees]",
        above=0,
        maximum=60,
    )
    max_gap: float = declare_setting(
        0.8,
        "Maximum gap between ground returns that is interpolated; wider gaps stay unknown [m]",
        minimum=0,
        maximum=20,
    )
