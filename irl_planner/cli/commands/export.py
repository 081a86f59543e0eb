"""Write the masks and parameters with which an unmodified Nav2 follows the learned cost."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from irl_planner.cli.options import add_setting_arguments, read_settings
from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `export` to `parser`."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="model file written by train")
    parser.add_argument("--map", type=Path, required=True, metavar="YAML", help="Nav2 map")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    add_setting_arguments(parser, "robot.robot_radius", "planning.site", "device")


def run_command(arguments: argparse.Namespace) -> int:
    """Export the model, print the export report and return 0."""
    from irl_planner.io.maps import load_map
    from irl_planner.model.robot_description import resolve_settings
    from irl_planner.model.serialization import load_model
    from irl_planner.pipeline.export import export_for_nav2
    from irl_planner.planning.queries import make_planner

    model = load_model(arguments.model)
    if model.policy is not None:
        raise InputError(
            f"{arguments.model} contains a policy, which cannot be exported as a mask; "
            "train a cost model, for example with --method maxent"
        )
    settings = resolve_settings(read_settings(arguments), model)
    planner = make_planner(model, load_map(arguments.map, settings.sources.terrain), settings)
    with open_progress_bar() as progress:
        report = export_for_nav2(planner, settings.robot, arguments.out, progress)
    print(
        f"Wrote {arguments.out}: merge nav2_params.yaml into Nav2's parameters, "
        "and launch masks.launch.yaml."
    )
    _print_report(report)
    return 0


def _print_report(report: Mapping[str, Any]) -> None:
    from irl_planner.nav2_export.masks import MAX_COST_RATIO
    from irl_planner.pipeline.export import UNROTATED_MAP_FILE

    print(
        f"The inflation is for a robot that reaches {report['robot_reach_m']:.3g} m from its "
        "origin. If yours is larger, export again with --robot-radius or robot.footprint."
    )
    if report["map_unrotated"]:
        print(
            f"Nav2 ignores the yaw of this map's origin: load {UNROTATED_MAP_FILE} in Nav2 instead."
        )
    if report["speed_learned"]:
        print(
            f"The speed mask allows at most {report['top_speed_m_s']:g} m/s (robot.vx_max). "
            "Keep that at or below your controller's maximum speed, or Nav2 will exceed it."
        )
    else:
        print("The model has no learned speed, so the speed mask sets no limit.")
    if report["clipped_share"]:
        print(
            f"{report['clipped_share']:.2%} of the cells are clipped to a cost ratio of "
            f"{MAX_COST_RATIO:g}."
        )
    print(
        f"A mask is isotropic: the {report['directional_share']:.0%} of this cost's variance that "
        "depends on the direction of travel is lost."
    )
    if report.get("trips"):
        print(f"Compared with the model's routes on {report['trips']} queries:")
        for key, label in (("mask", "with the mask"), ("nav2_default", "with Nav2's defaults")):
            print(
                f"  {label:21}{report[f'{key}_extra_cost']:6.1%} more learned cost, "
                f"at a distance of {report[f'{key}_distance_m']:.2f} m"
            )
