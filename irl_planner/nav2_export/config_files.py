"""The Nav2 parameter file and the launch file that accompany the exported masks."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from irl_planner.core.atomic_write import write_atomically
from irl_planner.nav2_export.masks import Nav2Masks
from irl_planner.robots.footprint import Footprint

# Values of `type` in a CostmapFilterInfo.
_KEEPOUT_FILTER_TYPE = 0
_ABSOLUTE_SPEED_FILTER_TYPE = 2  # limits in m/s

_MIN_INFLATION_PADDING = 0.02  # [m] beyond the footprint; covers Nav2's own footprint_padding
_PARAMETERS_HEADER = """\
# Merge these into the robot's Nav2 parameters. Append to `filters` if it has entries already.
# Inflation ends at the footprint: the mask holds the learned distance from walls, and Nav2 would
# take the larger of the two. On Humble the planner is spelt nav2_smac_planner/SmacPlanner2D.
# inflation_radius is for a robot that reaches {reach:.3g} m from its origin. If yours is larger,
# export again with --robot-radius or robot.footprint, or plans will pass too close to obstacles.
"""


def write_parameter_file(path: Path, masks: Nav2Masks, footprint: Footprint) -> None:
    """Write to `path` the Nav2 parameters that apply `masks`, with inflation for `footprint`.

    They do not set Nav2's footprint: Nav2 has the true one, and `footprint` may be a default.
    """
    header = _PARAMETERS_HEADER.format(reach=footprint.circumscribed_radius)
    _write_yaml(path, _build_parameters(masks, footprint), header)


def write_launch_file(path: Path, masks: Nav2Masks) -> None:
    """Write to `path` a YAML launch file that publishes `masks` from the files beside it."""
    _write_yaml(path, _build_launch_description(masks))


def _build_parameters(masks: Nav2Masks, footprint: Footprint) -> dict[str, Any]:
    planner = {
        "plugin": "nav2_smac_planner::SmacPlanner2D",
        "cost_travel_multiplier": round(masks.cost_travel_multiplier, 4),
        "allow_unknown": False,
    }
    filters = {
        "irl_cost_filter": {
            "plugin": "nav2_costmap_2d::KeepoutFilter",
            "enabled": True,
            "filter_info_topic": "/irl/cost_filter_info",
        },
        "irl_speed_filter": {
            "plugin": "nav2_costmap_2d::SpeedFilter",
            "enabled": True,
            "filter_info_topic": "/irl/speed_filter_info",
            "speed_limit_topic": "/speed_limit",
        },
    }
    inflation_radius = footprint.circumscribed_radius + max(
        footprint.padding, _MIN_INFLATION_PADDING
    )
    costmap = {
        "inflation_layer": {"inflation_radius": round(inflation_radius, 4)},
        "filters": list(filters),
        **filters,
    }
    return {
        "planner_server": {
            "ros__parameters": {"planner_plugins": ["GridBased"], "GridBased": planner}
        },
        "global_costmap": {"global_costmap": {"ros__parameters": costmap}},
    }


def _build_launch_description(masks: Nav2Masks) -> dict[str, Any]:
    nodes = [
        *_build_mask_servers("cost", _KEEPOUT_FILTER_TYPE, multiplier=1.0),
        *_build_mask_servers("speed", _ABSOLUTE_SPEED_FILTER_TYPE, multiplier=masks.speed_step),
    ]
    manager = {"autostart": True, "node_names": [node["name"] for node in nodes]}
    nodes.append(
        _build_node("nav2_lifecycle_manager", "lifecycle_manager", "irl_mask_manager", manager)
    )
    return {"launch": [{"node": node} for node in nodes]}


def _build_mask_servers(name: str, filter_type: int, multiplier: float) -> list[dict[str, Any]]:
    """Return the map server and the filter info server of the mask `name`."""
    mask_topic = f"/irl/{name}_mask"
    mask = {"yaml_filename": f"$(dirname)/{name}_mask.yaml", "topic_name": mask_topic}
    info = {
        "type": filter_type,
        "filter_info_topic": f"/irl/{name}_filter_info",
        "mask_topic": mask_topic,
        "base": 0.0,
        "multiplier": round(multiplier, 6),
    }
    package = "nav2_map_server"
    return [
        _build_node(package, "map_server", f"irl_{name}_mask_server", mask),
        _build_node(package, "costmap_filter_info_server", f"irl_{name}_info_server", info),
    ]


def _build_node(
    package: str, executable: str, name: str, parameters: dict[str, Any]
) -> dict[str, Any]:
    entries = [{"name": key, "value": value} for key, value in parameters.items()]
    return {"pkg": package, "exec": executable, "name": name, "param": entries}


def _write_yaml(path: Path, content: dict[str, Any], header: str = "") -> None:
    with write_atomically(path) as file:
        file.write(header.encode())
        YAML().dump(content, file)
