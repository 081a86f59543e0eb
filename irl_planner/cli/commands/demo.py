"""Simulate an operator, train on the recorded bag, and drive in an unseen world.

It needs no ROS, GPU or download. The first run also compiles the kernels.
"""

import argparse
from pathlib import Path

from irl_planner.cli.options import add_setting_arguments, read_settings
from irl_planner.cli.progress_bar import open_progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `demo` to `parser`."""
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("demo"),
        metavar="DIR",
        help="output directory (default: %(default)s)",
    )
    parser.add_argument(
        "--world",
        choices=("corridors", "terrain"),
        default="corridors",
        help="corridors: keep right and off the grass; "
        "terrain: avoid slopes and rough ground measured by a 3D lidar",
    )
    add_setting_arguments(parser, "simulation.seed", "training.method", "training.model", "device")


def run_command(arguments: argparse.Namespace) -> int:
    """Run the demo and print its results. Return 0 if the robot arrived, and 1 otherwise."""
    settings = read_settings(arguments)

    from irl_planner.pipeline.demo import run_demo

    with open_progress_bar() as progress:
        result = run_demo(arguments.out, arguments.world, settings, progress)
    print("\nEvaluation in an unseen world, against the operator's demonstrations there:")
    print(result.evaluation.format_text(), "", *result.summary, sep="\n")
    print(f"\nOpen {arguments.out / 'report.html'}")
    return 0 if result.arrived else 1
