"""The job of `irl-planner export`: a directory of masks and configuration for a stock Nav2."""

import json
from pathlib import Path
from typing import Any

from irl_planner.config.robot import RobotSettings
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.grid_map import GridMap
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.io.maps import save_map
from irl_planner.io.output_directory import claim_directory
from irl_planner.model.robot_description import resolve_robot
from irl_planner.nav2_export.config_files import write_launch_file, write_parameter_file
from irl_planner.nav2_export.loss import measure_export_loss
from irl_planner.nav2_export.masks import compute_nav2_masks, make_unrotated_map
from irl_planner.planning.planner import Planner
from irl_planner.robots.footprint import make_footprint

UNROTATED_MAP_FILE = "unrotated_map.yaml"
"""File name of the axis-aligned copy of a map whose origin has a yaw."""

_OUTPUT_NAMES = (
    "cost_mask.yaml",
    "cost_mask.pgm",
    "speed_mask.yaml",
    "speed_mask.pgm",
    UNROTATED_MAP_FILE,
    "unrotated_map.pgm",
    "nav2_params.yaml",
    "masks.launch.yaml",
    "report.json",
)


def export_for_nav2(
    planner: Planner,
    robot: RobotSettings,
    output_directory: Path,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Write the masks, Nav2 parameters, a launch file that publishes the masks, and a report.

    Args:
        planner: Provides the map and the cost field.
        robot: Provides the footprint for the inflation radius, and the maximum speed. Settings
            that are not explicit come from the planner's model.
        output_directory: The destination, in which only an earlier export's files are replaced.
        progress: Called while routes are compared for the report.

    Returns:
        The contents of report.json.
    """
    robot = resolve_robot(robot, planner.model)
    masks = compute_nav2_masks(planner, robot.vx_max)
    footprint = make_footprint(robot)
    claim_directory(output_directory, "export", _OUTPUT_NAMES)
    report = {
        "cost_travel_multiplier": masks.cost_travel_multiplier,
        "speed_learned": bool(masks.speed.any()),
        "top_speed_m_s": robot.vx_max,
        "robot_reach_m": footprint.circumscribed_radius,
        "site_cost_included": planner.site is not None,
        "map_unrotated": bool(planner.map.grid.origin[2]),
        **measure_export_loss(planner, masks, progress),
    }
    save_map(GridMap(masks.grid, masks.cost), output_directory / "cost_mask.yaml", raw=True)
    save_map(GridMap(masks.grid, masks.speed), output_directory / "speed_mask.yaml", raw=True)
    if report["map_unrotated"]:
        save_map(make_unrotated_map(planner.map), output_directory / UNROTATED_MAP_FILE)
    write_parameter_file(output_directory / "nav2_params.yaml", masks, footprint)
    write_launch_file(output_directory / "masks.launch.yaml", masks)
    with write_atomically(output_directory / "report.json") as file:
        file.write(json.dumps(report, indent=2).encode() + b"\n")
    return report
