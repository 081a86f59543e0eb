"""Plan paths on a map, and write them as id,x,y.

With --samples, paths are sampled from the learned distribution, and a last column has their index.
If some queries fail, the others are written, the failures are reported and the exit status is 1.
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
    """Add the arguments of `plan` to `parser`."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="model file written by train")
    parser.add_argument("--map", type=Path, required=True, metavar="YAML", help="Nav2 map")
    for endpoint in ("start", "goal"):
        parser.add_argument(
            f"--{endpoint}",
            type=make_coordinate_parser("X,Y"),
            metavar="X,Y",
            help=f"{endpoint} position in the map frame [m]",
        )
    parser.add_argument(
        "--queries",
        type=Path,
        metavar="CSV",
        help="file with the columns id,start_x,start_y,goal_x,goal_y",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help="output file")
    parser.add_argument("--samples", type=int, metavar="K", help="sample K paths for each query")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="random seed of --samples")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="plot the paths over the cost map")
    add_setting_arguments(parser, "planning.site", "robot.robot_radius", "device")


def run_command(arguments: argparse.Namespace) -> int:
    """Plan the queries and write the paths. Return 0 if all have a plan, and 1 otherwise."""
    from irl_planner.io.maps import list_map_files, load_map
    from irl_planner.io.tables import read_queries, write_table

    endpoints = arguments.start, arguments.goal
    has_valid_query = not any(endpoints) if arguments.queries else all(endpoints)
    if not has_valid_query:
        raise InputError("pass either --start and --goal, or --queries")
    input_paths = [arguments.model, arguments.queries, arguments.config]
    input_paths += list_map_files(arguments.map)
    check_output_paths((arguments.out, arguments.plot), input_paths)
    queries = read_queries(arguments.queries) if arguments.queries else [("0", *endpoints)]

    from irl_planner.model.robot_description import resolve_settings
    from irl_planner.model.serialization import load_model
    from irl_planner.planning.queries import make_planner, plan_queries

    model = load_model(arguments.model)
    settings = resolve_settings(read_settings(arguments), model)
    planner = make_planner(model, load_map(arguments.map, settings.sources.terrain), settings)
    with open_progress_bar() as progress:
        results = plan_queries(planner, queries, arguments.samples, arguments.seed, progress)
    for result in results:
        prefix = f"query {result.id}: " if arguments.queries else ""
        for message in result.messages:
            print(f"{prefix}{message}", file=sys.stderr)

    solved = [result for result in results if result.plan is not None]
    # An existing file is replaced even without a solution, so that no stale path remains in it.
    if solved or arguments.out.is_file():
        header = ["id", "x", "y"]
        if arguments.samples is not None:
            header.append("sample")
        write_table(arguments.out, header, (row for result in solved for row in result.iter_rows()))
    if solved and arguments.plot:
        from irl_planner.visualization.plots import save_plan_plot

        paths = [result.plan.path for result in solved if result.plan]
        samples = [sample for result in solved for sample in result.samples]
        save_plan_plot(arguments.plot, planner, paths, samples)

    failure_count = len(results) - len(solved)
    if failure_count and arguments.queries:
        print(f"{failure_count} of {len(results)} queries failed", file=sys.stderr)
    return 1 if failure_count else 0
