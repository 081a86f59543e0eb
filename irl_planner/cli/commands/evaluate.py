"""Evaluate a model on demonstrations, against the shortest path and Nav2's default costs.

Each planner is given only a demonstration's start and goal. Use demonstrations that the model was
not trained on.
"""

import argparse
import json
from pathlib import Path

from irl_planner.cli.options import read_settings
from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.cli.sources import add_source_arguments, load_sources
from irl_planner.core.errors import InputError

_MAX_PRINTED_FAILURES = 10  # --json lists all of them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `evaluate` to `parser`."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="model file written by train")
    add_source_arguments(parser, "planning.site", "robot.robot_radius", "device")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write an HTML report with plots"
    )
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")


def run_command(arguments: argparse.Namespace) -> int:
    """Evaluate the model, print its metrics and return 0."""
    if arguments.report and arguments.report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report is {arguments.report}; expected a path that ends in .html")

    from irl_planner.model.robot_description import resolve_settings
    from irl_planner.model.serialization import load_model
    from irl_planner.pipeline.evaluation import evaluate

    model = load_model(arguments.model)
    settings = resolve_settings(read_settings(arguments), model)
    demonstrations = load_sources(arguments, settings)
    with open_progress_bar() as progress:
        evaluation = evaluate(model, demonstrations, settings, progress)
    metrics = evaluation.figures()
    if arguments.json:
        print(json.dumps(metrics, indent=2))
    else:
        print(f"{metrics['demonstrations']} demonstrations, {metrics['driven_m']:.0f} m")
        print(evaluation.format_text())
        for failure in metrics["failures"][:_MAX_PRINTED_FAILURES]:
            print(f"no plan for {failure['demonstration']}: {failure['reason']}")
    if arguments.report:
        from irl_planner.visualization.report import save_report

        save_report(arguments.report, evaluation, f"Evaluation of {arguments.model.name}")
    return 0
