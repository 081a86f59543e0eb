"""Drive to a goal in the built-in simulator, and write the track as t,x,y,yaw,v,w.

The exit status is 0 on arrival. A drive that fails after it has started still writes its track.
"""

import argparse
import sys
from pathlib import Path

from irl_planner.cli.options import (
    add_setting_arguments,
    check_output_paths,
    make_coordinate_parser,
    read_settings,
)
from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `drive` to `parser`."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="model file written by train")
    parser.add_argument("--map", type=Path, required=True, metavar="YAML", help="Nav2 map")
    for endpoint in ("start", "goal"):
        parser.add_argument(
            f"--{endpoint}",
            type=make_coordinate_parser("X,Y,YAW"),
            required=True,
            metavar="X,Y,YAW",
            help=f"{endpoint} pose in the map frame [m, m, rad]",
        )
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help="output file")
    parser.add_argument(
        "--world", type=Path, metavar="YAML", help="ground-truth map to simulate (default: --map)"
    )
    parser.add_argument(
        "--animation", type=Path, metavar="GIF", help="write an animation of the drive"
    )
    add_setting_arguments(
        parser,
        "robot.robot_radius",
        "robot.motion_model",
        "planning.site",
        "simulation.seed",
        "device",
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Simulate the drive and write its track. Return 0 on arrival, and 1 otherwise."""
    from irl_planner.io.maps import list_map_files, load_map
    from irl_planner.io.tables import write_table

    input_paths = [arguments.model, arguments.config, *list_map_files(arguments.map)]
    if arguments.world:
        input_paths += list_map_files(arguments.world)
    check_output_paths((arguments.out, arguments.animation), input_paths)
    if arguments.animation and arguments.animation.suffix.lower() != ".gif":
        raise InputError(f"--animation is {arguments.animation}; expected a path that ends in .gif")

    from irl_planner.model.serialization import load_model
    from irl_planner.pipeline.driving import drive

    model = load_model(arguments.model)
    settings = read_settings(arguments)
    grid_map = load_map(arguments.map, settings.sources.terrain)
    world = load_map(arguments.world, settings.sources.terrain) if arguments.world else grid_map
    start, goal = arguments.start, arguments.goal
    with open_progress_bar() as progress:
        result = drive(model, grid_map, start, goal, settings, world=world, progress=progress)
    if result.plan is None:
        raise InputError(result.message)
    write_table(arguments.out, ["t", "x", "y", "yaw", "v", "w"], result.track)
    if arguments.animation:
        from irl_planner.visualization.animation import save_animation

        save_animation(result, grid_map, arguments.animation)
    for note in result.plan.notes:
        print(note, file=sys.stderr)
    time, x, y, yaw = result.track[-1, :4]
    final_state = f"at ({x:.2f}, {y:.2f}, {yaw:.2f}) after {time:.1f} s"
    if not result.arrived:
        print(f"irl-planner drive: stopped {final_state}: {result.message}", file=sys.stderr)
        return 1
    print(f"Arrived {final_state}.")
    return 0
